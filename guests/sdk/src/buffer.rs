use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use bytemuck::Pod;

use crate::keyed::Keyed;
use crate::stream::{read_in_pieces, write_in_pieces};
use crate::{Error, Result, ensure, wit};

/// A range of device-visible memory, as elements of `T`. It starts as zeros, and is freed when its
/// last view is dropped and no queued work uses it.
///
/// Lengths are `u64`, since a buffer can be larger than the plugin's own address space.
pub struct Buffer<T = u8> {
    pub(crate) raw: Keyed<wit::memory::Buffer>,
    element: PhantomData<T>,
}

/// Too large a count becomes too large a size, which the host refuses.
pub(crate) fn byte_count<T>(elements: u64) -> u64 {
    elements.saturating_mul(size_of::<T>() as u64)
}

impl<T: Pod> Buffer<T> {
    pub(crate) fn new(raw: Result<wit::memory::Buffer, wit::errors::Error>) -> Result<Self> {
        const { assert!(size_of::<T>() > 0, "an element has at least one byte") };
        Ok(Self { raw: Keyed::new(raw.map_err(Error)?), element: PhantomData })
    }

    /// The number of elements.
    pub fn len(&self) -> u64 {
        self.raw.size() / size_of::<T>() as u64
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Names the allocation: equal for all of its views.
    pub fn id(&self) -> u64 {
        self.raw.id()
    }

    /// The kind of memory, such as `device`, `managed`, `pinned`, `pageable` or `graph`.
    pub fn kind(&self) -> String {
        self.raw.kind()
    }

    /// Whether this view may be written.
    pub fn is_writable(&self) -> bool {
        self.raw.writable()
    }

    /// Names the allocation in error messages.
    pub fn labelled(self, label: &str) -> Self {
        self.raw.set_label(label);
        self
    }

    /// A view of some of the elements.
    pub fn slice(&self, range: impl RangeBounds<u64>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(end) => *end,
            Bound::Unbounded => self.len().max(start),
        };
        ensure!(start <= end, "a slice cannot start at {start} and end at {end}");
        Self::new(self.raw.view(byte_count::<T>(start), byte_count::<T>(end - start)))
    }

    /// A view that neither operations nor kernels can write.
    pub fn read_only(&self) -> Result<Self> {
        Self::new(self.raw.read_only())
    }

    /// A view of the same bytes as elements of `U`.
    pub fn cast<U: Pod>(&self) -> Result<Buffer<U>> {
        let (offset, size) = (self.raw.offset(), self.raw.size());
        ensure!(
            size.is_multiple_of(size_of::<U>() as u64)
                && offset.is_multiple_of(align_of::<U>() as u64),
            "{size} bytes at offset {offset} are not whole, aligned elements of {}",
            std::any::type_name::<U>()
        );
        Buffer::new(self.raw.view(0, size))
    }

    /// Reads managed, pinned or pageable memory in place. Synchronize first with work that writes it.
    pub fn read(&self) -> Result<Vec<T>> {
        read_in_pieces(self, |offset, size| self.raw.read(offset, size))
    }

    /// Writes all of such memory in place.
    pub fn write(&self, elements: &[T]) -> Result {
        write_in_pieces(self, elements, |offset, piece| self.raw.write(offset, piece))
    }

    /// The address of its first element, as kernels see it. From now on a
    /// [launch by address](crate::Stream::launch_by_address) can reach this view, for as long as the allocation lives.
    pub fn address(&self) -> Result<u64> {
        wit::addresses::expose(&self.raw).map_err(Error)
    }

    /// Frees the whole allocation, even if other views of it remain.
    pub fn free(self) -> Result {
        self.raw.free().map_err(Error)
    }
}

impl<T: Pod> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer(#{}, {} elements, {})", self.id(), self.len(), self.kind())
    }
}
