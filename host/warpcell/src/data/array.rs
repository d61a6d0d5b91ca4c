//! Arrays in host memory.

use std::fmt;
use std::sync::Arc;

use warpcell_device::{self as inner, ensure, error};

use crate::{DType, Element, Result};

pub(crate) const MAX_DIMENSIONS: usize = 32;

/// An array in C order, little-endian. Clones share the bytes.
#[derive(Clone, PartialEq, Eq)]
pub struct Array {
    dtype: DType,
    shape: Vec<u64>,
    bytes: Arc<Vec<u8>>,
}

pub(crate) fn byte_size(dtype: DType, shape: &[u64]) -> inner::Result<u64> {
    let count = shape.len();
    ensure!(
        count <= MAX_DIMENSIONS,
        BadInput,
        "{count} dimensions pass the limit of {MAX_DIMENSIONS}"
    );
    // An empty array must still have a shape that others can multiply out.
    let mut extents = shape.iter().map(|extent| *extent.max(&1));
    let size = extents.try_fold(dtype.size() as u64, u64::checked_mul);
    size.filter(|size| i64::try_from(*size).is_ok())
        .map(|size| if shape.contains(&0) { 0 } else { size })
        .ok_or_else(|| {
            error!(BadInput, "{dtype} of shape {shape:?} passes the limit of 2^63 bytes")
        })
}

pub(crate) fn check_size(dtype: DType, shape: &[u64], size: u64) -> inner::Result<()> {
    let expected = byte_size(dtype, shape)?;
    ensure!(
        size == expected,
        BadInput,
        "{dtype} of shape {shape:?} has {expected} bytes, not {size}"
    );
    Ok(())
}

impl Array {
    /// Copies the elements, of which there must be as many as the shape has.
    pub fn from_slice<T: Element>(shape: &[u64], elements: &[T]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, shape, T::to_bytes(elements))
    }

    /// Takes the bytes without a copy.
    pub fn from_bytes(dtype: DType, shape: &[u64], bytes: Vec<u8>) -> Result<Self> {
        check_size(dtype, shape, bytes.len() as u64)?;
        Ok(Self { dtype, shape: shape.to_vec(), bytes: Arc::new(bytes) })
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Its extent in each dimension.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// Its bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The same bytes as another type and shape of the same size.
    #[doc(hidden)]
    pub fn reinterpreted(&self, dtype: DType, shape: &[u64]) -> Result<Self> {
        check_size(dtype, shape, self.bytes.len() as u64)?;
        Ok(Self { dtype, shape: shape.to_vec(), bytes: self.bytes.clone() })
    }

    /// Copies only if a clone shares them.
    pub(crate) fn into_bytes(self) -> Vec<u8> {
        Arc::unwrap_or_clone(self.bytes)
    }

    /// Copies the elements out. `T` must be the array's own type.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        ensure!(self.dtype == T::DTYPE, BadInput, "the array is {}, not {}", self.dtype, T::DTYPE);
        Ok(T::from_bytes(&self.bytes))
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array({}, {:?})", self.dtype, self.shape)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elements_come_back_only_as_their_own_type() {
        let array = Array::from_slice(&[2, 1], &[1.5_f32, -2.0]).unwrap();
        assert_eq!(array.to_vec::<f32>().unwrap(), [1.5, -2.0]);
        assert_eq!(array.to_vec::<u32>().unwrap_err().message(), "the array is f32, not u32");
    }

    #[test]
    fn a_shape_must_match_and_must_not_overflow() {
        assert!(Array::from_slice(&[], &[7_u8]).is_ok());
        assert!(Array::from_slice::<u8>(&[3, 0], &[]).is_ok());
        assert!(Array::from_slice(&[3], &[7_u8]).is_err());
        assert!(Array::from_slice::<u8>(&[1 << 32, 1 << 32], &[]).is_err());
        assert!(Array::from_slice::<u8>(&[0, 1 << 32, 1 << 32], &[]).is_err());
        assert!(Array::from_slice(&[1; 33], &[7_u8]).is_err());
    }
}
