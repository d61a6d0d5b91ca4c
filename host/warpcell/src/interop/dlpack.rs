//! Tensors to and from DLPack, in its versioned form and in the one before 1.0.

#![expect(unsafe_code, reason = "this is the boundary to DLPack")]

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::slice;

use warpcell_device::{ensure, error};

use super::lingering::Lingering;
use crate::data::{MAX_DIMENSIONS, byte_size};
use crate::{DType, Device, Place, Result, Tensor};

const MAJOR_VERSION: u32 = 1;
const READ_ONLY: u64 = 1;
/// The flag of memory that was copied for the consumer, and is its alone.
const IS_COPIED: u64 = 2;
const PLACES: [(Place, i32); 4] =
    [(Place::Host, 1), (Place::Device, 2), (Place::Pinned, 3), (Place::Managed, 13)];
const TYPE_CODES: [(DType, u8); 15] = {
    use DType::*;
    [
        (I8, 0),
        (I16, 0),
        (I32, 0),
        (I64, 0),
        (U8, 1),
        (U16, 1),
        (U32, 1),
        (U64, 1),
        (F16, 2),
        (F32, 2),
        (F64, 2),
        (BF16, 4),
        (Bool, 6),
        (F8E4M3, 10),
        (F8E5M2, 12),
    ]
};

/// `DLTensor`.
#[repr(C)]
struct Description {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    dimensions: i32,
    type_code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

type Deleter = Option<unsafe extern "C" fn(*mut c_void)>;

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Deleter,
    flags: u64,
    tensor: Description,
}

/// `DLManagedTensor`.
#[repr(C)]
struct Legacy {
    tensor: Description,
    context: *mut c_void,
    deleter: Deleter,
}

/// Calls the producer's deleter.
struct Imported(NonNull<c_void>, Deleter);

// SAFETY: DLPack lets any thread call a deleter, and nothing else is done with it.
unsafe impl Send for Imported {}
// SAFETY: as above.
unsafe impl Sync for Imported {}

impl Drop for Imported {
    fn drop(&mut self) {
        // SAFETY: this is the managed tensor's one owner.
        self.1.inspect(|delete| unsafe { delete(self.0.as_ptr()) });
    }
}

/// Starts with what the consumer sees.
#[repr(C)]
struct Exported<T> {
    managed: T,
    _tensor: Lingering,
    _extents: Vec<i64>,
}

unsafe extern "C" fn delete<T>(managed: *mut c_void) {
    // SAFETY: `export` leaked this box, and the consumer deletes it once.
    drop(unsafe { Box::from_raw(managed.cast::<Exported<T>>()) });
}

fn ordinal(device: &Device) -> Option<i32> {
    device.name().strip_prefix("cuda:")?.parse().ok()
}

/// In elements. The shape is one that has a size.
fn compact_strides(shape: &[u64]) -> Vec<i64> {
    (1..=shape.len())
        .map(|axis| shape[axis..].iter().map(|extent| *extent.max(&1) as i64).product())
        .collect()
}

/// # Safety
///
/// The description is valid until `owner` is dropped.
unsafe fn import(device: &Device, given: &Description, owner: Imported) -> Result<Tensor> {
    let Description { device_type, device_id, dimensions, type_code, bits, lanes, .. } = *given;
    let place = PLACES.iter().find(|(_, code)| *code == device_type);
    let (place, _) = *place.ok_or_else(|| {
        error!(BadInput, "DLPack's device type {device_type} is neither the host nor CUDA")
    })?;
    ensure!(
        place != Place::Device || ordinal(device) == Some(device_id),
        BadInput,
        "the tensor is on cuda:{device_id}, not on {}",
        device.name()
    );
    let dtype = TYPE_CODES
        .iter()
        .find(|(dtype, code)| (*code, 8 * dtype.size(), 1) == (type_code, bits.into(), lanes));
    let (dtype, _) = *dtype.ok_or_else(|| {
        error!(BadInput, "DLPack's type {type_code} of {lanes} x {bits} bits has no dtype here")
    })?;
    let count = usize::try_from(dimensions).ok().filter(|count| *count <= MAX_DIMENSIONS);
    let count = count.ok_or_else(|| {
        error!(BadInput, "a tensor has up to {MAX_DIMENSIONS} dimensions, not {dimensions}")
    })?;
    let list = |start: *const i64| {
        // SAFETY: a list that is not null has a number for each dimension.
        (!start.is_null() && count > 0).then(|| unsafe { slice::from_raw_parts(start, count) })
    };
    let shape: Vec<u64> =
        list(given.shape).unwrap_or_default().iter().map(|extent| *extent as u64).collect();
    if let (Some(strides), 1..) = (list(given.strides), byte_size(dtype, &shape)?) {
        let has_gaps = strides
            .iter()
            .zip(compact_strides(&shape))
            .zip(&shape)
            .any(|((own, compact), extent)| *own != compact && *extent > 1);
        ensure!(
            !has_gaps,
            BadInput,
            "the tensor has gaps or is not in C order: its shape {shape:?} has the strides {strides:?}; make it contiguous"
        );
    }
    let address = (given.data.expose_provenance() as u64).wrapping_add(given.byte_offset);
    // SAFETY: the memory is as described until the deleter is called.
    unsafe { Tensor::from_raw(device, place, address, dtype, &shape, owner) }
}

impl Tensor {
    /// Takes over a `DLManagedTensorVersioned`, and deletes it in the end, also if it is refused.
    ///
    /// # Safety
    ///
    /// It is valid, and has no other consumer. The rules of [`from_raw`](Self::from_raw) hold for its memory.
    pub unsafe fn from_dlpack(device: &Device, managed: NonNull<c_void>) -> Result<Self> {
        let versioned = managed.cast::<Versioned>().as_ptr();
        // SAFETY: every version starts with these fields.
        let ([major, _], owner) =
            unsafe { ((*versioned).version, Imported(managed, (*versioned).deleter)) };
        ensure!(
            major == MAJOR_VERSION,
            BadInput,
            "the tensor is of DLPack {major}, not {MAJOR_VERSION}"
        );
        // SAFETY: the caller vouches for it, and the owner keeps it.
        let (flags, tensor) = unsafe {
            ((*versioned).flags, import(device, &ptr::read(&raw const (*versioned).tensor), owner)?)
        };
        Ok(if flags & READ_ONLY == 0 { tensor } else { tensor.read_only() })
    }

    /// The same for a `DLManagedTensor`.
    ///
    /// # Safety
    ///
    /// As for [`from_dlpack`](Self::from_dlpack).
    pub unsafe fn from_legacy_dlpack(device: &Device, managed: NonNull<c_void>) -> Result<Self> {
        // SAFETY: the caller vouches for it, and the owner keeps it.
        unsafe {
            let legacy = managed.cast::<Legacy>().read();
            import(device, &legacy.tensor, Imported(managed, legacy.deleter))
        }
    }

    /// A `DLManagedTensorVersioned` that shares the memory. Its consumer calls its deleter. This waits for the tensor's
    /// [event](Self::after), which DLPack cannot carry. A call's result outlives the deleter until the default stream's work
    /// is done; work on a stream that does not wait for that one must be done first.
    pub fn to_dlpack(&self) -> Result<NonNull<c_void>> {
        self.to_flagged_dlpack(false)
    }

    /// Whether a `DLManagedTensorVersioned` says that its producer made a copy for it.
    ///
    /// # Safety
    ///
    /// It is valid.
    #[doc(hidden)]
    pub unsafe fn is_dlpack_a_copy(managed: NonNull<c_void>) -> bool {
        let versioned = managed.cast::<Versioned>().as_ptr();
        // SAFETY: the flags are read only in the version whose layout this is.
        unsafe { (*versioned).version[0] == MAJOR_VERSION && (*versioned).flags & IS_COPIED != 0 }
    }

    /// As `to_dlpack`, and tells the consumer if the tensor is a copy that was made for it.
    #[doc(hidden)]
    pub fn to_flagged_dlpack(&self, is_copy: bool) -> Result<NonNull<c_void>> {
        let flags =
            if self.is_writable() { 0 } else { READ_ONLY } | if is_copy { IS_COPIED } else { 0 };
        self.export(|tensor, deleter| Versioned {
            version: [MAJOR_VERSION, 1],
            context: ptr::null_mut(),
            deleter,
            flags,
            tensor,
        })
    }

    /// The same as a `DLManagedTensor`, which cannot say that it is read-only.
    pub fn to_legacy_dlpack(&self) -> Result<NonNull<c_void>> {
        ensure!(self.is_writable(), BadInput, "a read-only tensor needs DLPack 1.0");
        self.export(|tensor, deleter| Legacy { tensor, context: ptr::null_mut(), deleter })
    }

    /// DLPack's type and number of its device.
    pub fn dlpack_device(&self) -> (i32, i32) {
        let code =
            PLACES.iter().find(|(place, _)| *place == self.place()).map_or(0, |(_, code)| *code);
        (code, ordinal(&self.device).filter(|_| self.place() == Place::Device).unwrap_or(0))
    }

    fn export<T>(&self, manage: impl FnOnce(Description, Deleter) -> T) -> Result<NonNull<c_void>> {
        self.ready.as_ref().map_or(Ok(()), |event| event.synchronize())?;
        let (shape, (device_type, device_id)) = (self.shape(), self.dlpack_device());
        let extents: Vec<i64> =
            shape.iter().map(|extent| *extent as i64).chain(compact_strides(shape)).collect();
        let description = Description {
            data: ptr::with_exposed_provenance_mut(self.address() as usize),
            device_type,
            device_id,
            dimensions: shape.len() as i32,
            type_code: TYPE_CODES
                .iter()
                .find(|(dtype, _)| *dtype == self.dtype())
                .map_or(u8::MAX, |(_, code)| *code),
            bits: 8 * self.dtype().size() as u8,
            lanes: 1,
            shape: extents.as_ptr(),
            strides: extents[shape.len()..].as_ptr(),
            byte_offset: 0,
        };
        let exported = Exported {
            managed: manage(description, Some(delete::<T>)),
            _tensor: Lingering(self.clone()),
            _extents: extents,
        };
        Ok(NonNull::from(Box::leak(Box::new(exported))).cast())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::Array;

    /// Exports six floats, changes the description, and takes it back.
    fn round_trip(change: impl FnOnce(&mut Versioned)) -> Result<Array> {
        let device = Device::open("cpu")?;
        let tensor = Tensor::from_array(
            &device,
            Array::from_slice(&[2, 3], &[0.0_f32, 1.0, 2.0, 3.0, 4.0, 5.0])?,
        )?;
        let managed = tensor.to_dlpack()?;
        // SAFETY: it was made just now, and no change makes it reach further.
        let imported = unsafe {
            change(managed.cast().as_mut());
            Tensor::from_dlpack(&device, managed)
        };
        let array = imported.and_then(|imported| imported.to_array());
        assert_eq!(Arc::strong_count(&tensor.owner), 1, "the deleter has not run");
        array
    }

    #[test]
    fn a_compact_tensor_comes_back_however_it_is_described() {
        assert_eq!(round_trip(|it| it.tensor.strides = ptr::null()).unwrap().shape(), [2, 3]);
        let second_row = round_trip(|it| {
            (it.tensor.shape, it.tensor.strides) =
                (const { &[1, 3] }.as_ptr(), const { &[99, 1] }.as_ptr());
            it.tensor.byte_offset = 12;
        });
        assert_eq!(second_row.unwrap().to_vec::<f32>().unwrap(), [3.0, 4.0, 5.0]);
    }

    #[test]
    fn what_cannot_be_lent_is_refused_by_name() {
        type Change = fn(&mut Versioned);
        let cases: [(Change, &str); 9] = [
            (|it| it.tensor.shape = const { &[2, 2] }.as_ptr(), "has gaps"),
            (|it| it.tensor.strides = const { &[1, 2] }.as_ptr(), "not in C order"),
            (|it| it.tensor.shape = const { &[-2, 3] }.as_ptr(), "2^63"),
            (|it| it.tensor.dimensions = -1, "dimensions"),
            (|it| it.tensor.type_code = 5, "no dtype"),
            (|it| it.tensor.byte_offset = 2, "not aligned"),
            (|it| it.tensor.device_type = 2, "on cuda:0"),
            (|it| it.tensor.device_type = 8, "neither"),
            (|it| it.version[0] = 2, "DLPack 2"),
        ];
        for (change, words) in cases {
            let error = round_trip(change).unwrap_err();
            assert!(error.code() == "bad-input" && error.message().contains(words), "{error}");
        }
    }
}
