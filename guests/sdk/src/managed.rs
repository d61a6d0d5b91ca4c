use crate::wit::managed as raw;
use crate::{Advice, Buffer, Buffers, Error, Location, Result, Stream};

/// For managed memory. Each method works on all pages that the view touches.
impl<T> Buffer<T> {
    /// Gives a hint. Those on the preferred location and on access need a location.
    pub fn advise(&self, advice: Advice, location: impl Into<Option<Location>>) -> Result {
        raw::advise(&self.raw, advice, location.into()).map_err(Error)
    }

    /// Whether all of the pages are read-mostly.
    pub fn is_read_mostly(&self) -> Result<bool> {
        raw::is_read_mostly(&self.raw).map_err(Error)
    }

    /// The preferred location, if all of the pages have the same one.
    pub fn preferred_location(&self) -> Result<Option<Location>> {
        raw::preferred_location(&self.raw).map_err(Error)
    }

    /// Those of the device and the host for which all of the pages are kept mapped.
    pub fn accessed_by(&self) -> Result<Vec<Location>> {
        raw::accessed_by(&self.raw).map_err(Error)
    }

    /// Where the pages were last asked to go, if that is the same for all.
    pub fn last_prefetch_location(&self) -> Result<Option<Location>> {
        raw::last_prefetch_location(&self.raw).map_err(Error)
    }
}

/// For managed memory. A batch takes one location for all or one for each, and if any part of it is
/// refused, nothing is queued.
impl Stream {
    /// Moves the pages. Their contents stay.
    pub fn prefetch<T>(&self, buffer: &Buffer<T>, to: Location) -> Result {
        self.0.prefetch(&buffer.raw, to).map_err(Error)
    }

    /// Prefetches a batch, as in `stream.prefetch_batch((&weights, &indices), &[Location::Device])`.
    pub fn prefetch_batch<'a, T: ?Sized + 'a>(
        &self,
        buffers: impl Buffers<'a, T>,
        to: &[Location],
    ) -> Result {
        self.0.prefetch_batch(&buffers.handles(), to).map_err(Error)
    }

    /// Gives up the contents of the whole pages inside the view, so that they need not be moved.
    pub fn discard<T>(&self, buffer: &Buffer<T>) -> Result {
        self.0.discard(&buffer.raw).map_err(Error)
    }

    /// Discards a batch.
    pub fn discard_batch<'a, T: ?Sized + 'a>(&self, buffers: impl Buffers<'a, T>) -> Result {
        self.0.discard_batch(&buffers.handles()).map_err(Error)
    }

    /// Discards, then prefetches.
    pub fn discard_prefetch<T>(&self, buffer: &Buffer<T>, to: Location) -> Result {
        self.0.discard_prefetch(&buffer.raw, to).map_err(Error)
    }

    /// Discards a batch, then prefetches it.
    pub fn discard_prefetch_batch<'a, T: ?Sized + 'a>(
        &self,
        buffers: impl Buffers<'a, T>,
        to: &[Location],
    ) -> Result {
        self.0.discard_prefetch_batch(&buffers.handles(), to).map_err(Error)
    }
}
