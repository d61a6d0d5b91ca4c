//! Arrays that are lent and given back in place.

#![expect(unsafe_code, reason = "the application's memory comes in here")]

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::{fmt, ptr, slice};

use parking_lot::RwLock;
use warpcell_core::{Buffer, Detached, Scope};
use warpcell_device::{self as inner, Kind, Lent, ensure, error};

use super::{Array, DType, DeviceArray, byte_size};
use crate::{Device, Event, Result};

/// The kind of memory that a [`Tensor`] lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// Plain host memory, which is also all that the CPU device has. A GPU that cannot reach it works on a copy.
    Host,
    /// Host memory that is pinned, and has the same address on the GPU.
    Pinned,
    /// Managed memory.
    Managed,
    /// A GPU's own memory.
    Device,
}

/// An array in C order with no gaps, which a call can [borrow](crate::Call::lend) with no copy. Clones and
/// [rows](Self::rows) share its memory, and keep its owner.
#[derive(Clone)]
pub struct Tensor {
    pub(crate) device: Device,
    pub(crate) owner: Arc<dyn Any + Send + Sync>,
    place: Place,
    address: u64,
    size: u64,
    dtype: DType,
    shape: Vec<u64>,
    is_writable: bool,
    pub(crate) ready: Option<Event>,
    /// Held while the host copies from or to it.
    copying: Arc<RwLock<()>>,
}

/// Host memory that the CPU device's threads may touch at once.
struct Words {
    address: u64,
    count: usize,
}

impl AsRef<[AtomicU32]> for Words {
    fn as_ref(&self) -> &[AtomicU32] {
        // SAFETY: the words are aligned and not null, and the device asks only while core holds their owner.
        unsafe {
            slice::from_raw_parts(ptr::with_exposed_provenance(self.address as usize), self.count)
        }
    }
}

impl Tensor {
    /// Takes the array's bytes, as [`Place::Host`]. They are copied only if a clone of the array shares them.
    pub fn from_array(device: &Device, array: Array) -> Result<Self> {
        let (dtype, shape, mut bytes) = (array.dtype(), array.shape().to_vec(), array.into_bytes());
        let address =
            if bytes.is_empty() { 0 } else { bytes.as_mut_ptr().expose_provenance() as u64 };
        // SAFETY: the owner is these bytes, and nothing else refers to them.
        unsafe { Self::from_raw(device, Place::Host, address, dtype, &shape, bytes) }
    }

    /// Copies an array into the device's own memory.
    pub fn upload(device: &Device, array: &Array) -> Result<Self> {
        let scope = &mut device.scope()?;
        let uploaded = DeviceArray::upload(scope, "tensor", array)?;
        Ok(scope.drain().and_then(|()| Self::detach(device, scope, uploaded))?)
    }

    /// Describes memory by its address. The driver is never asked about it, so it may be that of a graph that has not
    /// been launched yet. `owner` is dropped when no clone is left and no kernel can touch the memory; after a call that
    /// failed, that can be later than the call's end.
    ///
    /// # Safety
    ///
    /// The memory is of this kind, and of the device's context. From the point in a call's [stream](crate::Call::on_stream)
    /// or the tensor's [event](Self::after) at which it is used, and until `owner` is dropped, it is valid for the whole
    /// shape, and writable unless the tensor is made [read-only](Self::read_only). While it is lent, nothing holds a Rust
    /// reference that the loan's right would break. A plugin may write any bits.
    pub unsafe fn from_raw(
        device: &Device,
        place: Place,
        address: u64,
        dtype: DType,
        shape: &[u64],
        owner: impl Any + Send + Sync,
    ) -> Result<Self> {
        let size = byte_size(dtype, shape)?;
        ensure!(
            size == 0 || (address != 0 && address.checked_add(size).is_some()),
            BadInput,
            "{size} bytes cannot lie at the address {address:#x}"
        );
        ensure!(
            address.is_multiple_of(dtype.size() as u64),
            BadInput,
            "the address {address:#x} is not aligned for {dtype}"
        );
        ensure!(
            place != Place::Device || device.0.context() != 0,
            BadInput,
            "{} cannot reach a GPU's memory",
            device.name()
        );
        Ok(Self {
            device: device.clone(),
            owner: Arc::new(owner),
            place,
            address,
            size,
            dtype,
            shape: shape.to_vec(),
            is_writable: true,
            ready: None,
            copying: Arc::default(),
        })
    }

    /// Every use then waits for the event, which must have been recorded by the time of that use.
    #[must_use]
    pub fn after(self, event: &Event) -> Self {
        Self { ready: Some(event.clone()), ..self }
    }

    /// One that cannot be lent for writing.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { is_writable: false, ..self }
    }

    /// A part of its first dimension. A plugin that borrows this reaches no other row.
    pub fn rows(&self, rows: Range<u64>) -> Result<Self> {
        let (count, rest) = self
            .shape
            .split_first()
            .ok_or_else(|| error!(BadInput, "a tensor of no dimensions has no rows"))?;
        ensure!(
            rows.start <= rows.end && rows.end <= *count,
            BadInput,
            "the rows {rows:?} are not among the tensor's {count}"
        );
        let shape = [&[rows.end - rows.start], rest].concat();
        Ok(self.view(rows.start * byte_size(self.dtype, rest)?, self.dtype, &shape)?)
    }

    /// The range lies inside the tensor.
    pub(crate) fn view(&self, offset: u64, dtype: DType, shape: &[u64]) -> inner::Result<Self> {
        let (address, size) = (self.address + offset, byte_size(dtype, shape)?);
        ensure!(
            address.is_multiple_of(dtype.size() as u64),
            Misaligned,
            "{dtype} cannot lie at offset {offset} of the loan"
        );
        Ok(Self { address, size, dtype, shape: shape.to_vec(), ..self.clone() })
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Its extent in each dimension.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The kind of its memory.
    pub fn place(&self) -> Place {
        self.place
    }

    /// The device that it was made for.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The address of its first element.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Whether it can be lent for writing.
    pub fn is_writable(&self) -> bool {
        self.is_writable
    }

    /// Copies it to the host. It waits for its [event](Self::after), and for no other work.
    pub fn to_array(&self) -> Result<Array> {
        let scope = &mut self.device.scope()?;
        let (buffer, _) = self.lend(scope, "tensor", false)?;
        Array::from_bytes(self.dtype, &self.shape, scope.download(&scope.main_stream(), &buffer)?)
    }

    /// Gives the plugin's view, and whether that is of the tensor itself and not of a copy.
    pub(crate) fn lend(
        &self,
        scope: &mut Scope,
        name: &str,
        writable: bool,
    ) -> inner::Result<(Buffer, bool)> {
        ensure!(self.is_writable || !writable, BadInput, "the tensor is read-only");
        let Self { address, size, .. } = *self;
        let kind = match self.place {
            Place::Host => Kind::Pageable,
            // A pool's pinned memory is mapped for one GPU alone.
            Place::Pinned if ![0, scope.context()].contains(&self.device.0.context()) => {
                Kind::Pageable
            }
            Place::Pinned => Kind::Pinned(None),
            Place::Managed => Kind::Managed,
            Place::Device => {
                self.device.check_own(scope.context(), "tensor").map(|()| Kind::Device)?
            }
        };
        if size == 0 {
            return Ok((scope.borrow_copy(name, &[], writable)?, false));
        }
        if let Some(event) = &self.ready {
            scope.follow(event.in_context(scope.context())?)?;
        }
        let has_words = kind != Kind::Device && (address | size).is_multiple_of(4);
        let words = has_words.then(|| Box::new(Words { address, count: size as usize / 4 }) as _);
        if let Some(buffer) =
            scope.borrow(name, Lent { address, size, kind, words }, writable, self.owner.clone())?
        {
            return Ok((buffer, true));
        }
        // The application's earlier work may still be writing it.
        scope.drain()?;
        let _copying = self.copying.read();
        // SAFETY: a device refuses only memory that the host can read, and that is valid from here on.
        let bytes = unsafe {
            slice::from_raw_parts(ptr::with_exposed_provenance(address as usize), size as usize)
        };
        Ok((scope.borrow_copy(name, bytes, writable)?, false))
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.address.max(other.address) < (self.address + self.size).min(other.address + other.size)
    }

    /// Ends a writable loan that was of a copy. With the copy's `original`, it writes only the bytes that differ from that.
    pub(crate) fn write_back(&self, bytes: &[u8], original: Option<&[u8]>) {
        if bytes.len() as u64 != self.size || self.size == 0 {
            return;
        }
        let _copying = self.copying.write();
        let start = ptr::with_exposed_provenance_mut::<u8>(self.address as usize);
        // SAFETY: only host memory is copied, this loan has the right to write it, and no kernel runs any more.
        let own = unsafe { slice::from_raw_parts_mut(start, bytes.len()) };
        let Some(original) = original else { return own.copy_from_slice(bytes) };
        for ((own, new), _) in
            own.iter_mut().zip(bytes).zip(original).filter(|((_, new), old)| new != old)
        {
            *own = *new;
        }
    }

    /// All streams have drained.
    pub(crate) fn detach(
        device: &Device,
        scope: &mut Scope,
        array: DeviceArray,
    ) -> inner::Result<Self> {
        let Detached { memory, kind } = scope.detach(array.buffer)?;
        let (address, place) = match (memory.exposed(), kind) {
            ((address, true), _) | ((address, _), Kind::Pageable) => (address, Place::Host),
            ((address, _), Kind::Pinned(_)) => (address, Place::Pinned),
            ((address, _), Kind::Managed) => (address, Place::Managed),
            ((address, _), Kind::Device) => (address, Place::Device),
        };
        // SAFETY: the memory holds the array, and has no other owner.
        unsafe { Self::from_raw(device, place, address, array.dtype, &array.shape, memory) }
            .map_err(|error| error.0)
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({}, {:?}, {:?})", self.dtype, self.shape, self.place)
    }
}
