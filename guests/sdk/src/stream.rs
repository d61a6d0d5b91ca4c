use bytemuck::Pod;

use crate::buffer::byte_count;
use crate::keyed::Keyed;
use crate::{
    Arguments, Buffer, Buffers, Error, Event, Geometry, Kernel, Node, Result, ensure, landing, wit,
};

/// The pieces of a transfer. The host takes at most 64 MiB a call, and is quickest with the size of its pinned windows.
const PIECE_BYTES: usize = 8 << 20;

/// Runs operations in order, or, if it came from [`Graph::record`](crate::Graph::record), adds
/// them to a graph.
pub struct Stream(pub(crate) Keyed<wit::streams::Stream>);

impl Stream {
    /// The stream on which a call's inputs are ready.
    pub fn main() -> Result<Self> {
        wit::streams::Stream::main().map(Keyed::new).map(Self).map_err(Error)
    }

    /// Another stream, whose work has no order with that of the others.
    pub fn new() -> Result<Self> {
        wit::streams::Stream::create().map(Keyed::new).map(Self).map_err(Error)
    }

    /// Another stream with a priority: 0 is the default, and lower numbers go first.
    pub fn with_priority(priority: i32) -> Result<Self> {
        wit::streams::Stream::with_priority(priority).map(Keyed::new).map(Self).map_err(Error)
    }

    /// Its priority, clamped to what the device has.
    pub fn priority(&self) -> i32 {
        self.0.priority()
    }

    /// Equal for two handles to one stream.
    pub fn id(&self) -> u64 {
        self.0.id()
    }

    /// Allocates `len` zeros in device memory. On a recording stream this makes an allocation node,
    /// whose buffer can be sliced and given to later nodes at once.
    pub fn alloc<T: Pod>(&self, len: u64) -> Result<Buffer<T>> {
        Buffer::new(self.0.alloc_device(byte_count::<T>(len)))
    }

    /// Allocates device memory that is to be written before it is read. The sanitizer checks that it is, and on
    /// a recording stream that each run of the graph does so.
    pub fn alloc_scratch<T: Pod>(&self, len: u64) -> Result<Buffer<T>> {
        Buffer::new(self.0.alloc_scratch(byte_count::<T>(len)))
    }

    /// Allocates `len` zeros in managed memory.
    pub fn alloc_managed<T: Pod>(&self, len: u64) -> Result<Buffer<T>> {
        Buffer::new(self.0.alloc_managed(byte_count::<T>(len)))
    }

    /// Allocates `len` zeros in pinned host memory.
    pub fn alloc_pinned<T: Pod>(&self, len: u64) -> Result<Buffer<T>> {
        Buffer::new(self.0.alloc_pinned(byte_count::<T>(len)))
    }

    /// The same on one NUMA node of the host.
    pub fn alloc_pinned_on<T: Pod>(&self, numa_node: u32, len: u64) -> Result<Buffer<T>> {
        Buffer::new(self.0.alloc_pinned_on(numa_node, byte_count::<T>(len)))
    }

    /// Allocates `len` zeros in ordinary host memory, where kernels can reach that.
    pub fn alloc_pageable<T: Pod>(&self, len: u64) -> Result<Buffer<T>> {
        Buffer::new(self.0.alloc_pageable(byte_count::<T>(len)))
    }

    /// Frees a whole allocation. On a recording stream this makes a free node.
    pub fn free<T>(&self, buffer: &Buffer<T>) -> Result {
        self.0.free(&buffer.raw).map_err(Error)
    }

    /// Allocates device memory that holds a copy of `elements`.
    pub fn alloc_from<T: Pod>(&self, elements: &[T]) -> Result<Buffer<T>> {
        let buffer = self.alloc(elements.len() as u64)?;
        self.upload(&buffer, elements).map(|()| buffer)
    }

    /// Writes all of `target`.
    pub fn upload<T: Pod>(&self, target: &Buffer<T>, elements: &[T]) -> Result {
        write_in_pieces(target, elements, |offset, piece| self.0.upload(&target.raw, offset, piece))
    }

    /// Waits for the stream's work so far, and reads all of `source`.
    pub fn download<T: Pod>(&self, source: &Buffer<T>) -> Result<Vec<T>> {
        read_in_pieces(source, |offset, size| self.0.download(&source.raw, offset, size))
    }

    /// The same into `elements`, which are as many as `source` has.
    pub fn download_into<T: Pod>(&self, source: &Buffer<T>, elements: &mut [T]) -> Result {
        let (len, room) = (source.len(), elements.len());
        ensure!(len == room as u64, "a buffer of {len} elements cannot be read into {room}");
        read_pieces_into(elements, |offset, size| self.0.download(&source.raw, offset, size))
    }

    /// Copies between two buffers of equal length that do not overlap.
    pub fn copy<T: Pod>(&self, target: &Buffer<T>, source: &Buffer<T>) -> Result {
        self.0.copy(&target.raw, &source.raw).map_err(Error)
    }

    /// Copies each source to the target at its position, in no set order. No target may overlap a source or another
    /// target. If any part is refused, nothing is queued.
    pub fn copy_batch<'a, T: ?Sized>(
        &self,
        targets: impl Buffers<'a, T>,
        sources: impl Buffers<'a, T>,
    ) -> Result {
        self.0.copy_batch(&targets.handles(), &sources.handles()).map_err(Error)
    }

    /// Sets every element to a value of 1, 2, 4 or 8 bytes.
    pub fn fill<T: Pod>(&self, target: &Buffer<T>, value: T) -> Result {
        self.0.fill(&target.raw, bytemuck::bytes_of(&value)).map_err(Error)
    }

    /// Launches a kernel, as in `stream.launch(&saxpy, Geometry::covering(n, 256), (&y, &x, n))`.
    pub fn launch(&self, kernel: &Kernel, geometry: Geometry, arguments: impl Arguments) -> Result {
        kernel.check_scalars(&arguments);
        let by_keys = |words: &[u64], sizes: &[u8]| {
            let (on, kernel) =
                (self.0.key(wit::keys::of_stream), kernel.0.key(wit::keys::of_kernel));
            wit::keys::launch(on, kernel, geometry.raw(), words, sizes)
        };
        arguments
            .with_words(by_keys)
            .unwrap_or_else(|| {
                arguments.with_raw(|raw| self.0.launch(&kernel.0, geometry.raw(), raw))
            })
            .map_err(Error)
    }

    /// Launches a kernel whose pointers are [addresses](Buffer::address). `parameters` has the bytes of all of them,
    /// each at [its offset](Kernel::parameter_offsets), with no padding after the last.
    pub fn launch_by_address(
        &self,
        kernel: &Kernel,
        geometry: Geometry,
        parameters: &[u8],
    ) -> Result {
        let (on, kernel) = (self.0.key(wit::keys::of_stream), kernel.0.key(wit::keys::of_kernel));
        wit::addresses::launch(on, kernel, geometry.raw(), parameters).map_err(Error)
    }

    /// Makes `event` stand for the stream's work so far.
    pub fn record(&self, event: &Event) -> Result {
        self.0.record_event(&event.0).map_err(Error)
    }

    /// Holds later work until that of `event` has finished.
    pub fn wait(&self, event: &Event) -> Result {
        self.0.wait_event(&event.0).map_err(Error)
    }

    /// Waits for the stream's work.
    pub fn synchronize(&self) -> Result {
        self.0.synchronize().map_err(Error)
    }

    /// Tells the caller that `done` of `total` parts are finished, once the work so far is.
    pub fn report_progress(&self, done: u64, total: u64) -> Result {
        self.0.report_progress(done, total).map_err(Error)
    }

    /// The node that a recording stream's latest operation made.
    pub fn last_node(&self) -> Result<Node> {
        self.0.last_node().map(Node).ok_or_else(|| Error::failed("the stream has recorded no node"))
    }
}

pub(crate) fn write_in_pieces<T: Pod>(
    target: &Buffer<T>,
    elements: &[T],
    write: impl Fn(u64, &[u8]) -> Result<(), wit::errors::Error>,
) -> Result {
    let (given, len) = (elements.len() as u64, target.len());
    ensure!(given == len, "{given} elements cannot fill a buffer of {len}");
    if elements.is_empty() {
        // The host still refuses a stale or read-only buffer.
        return write(0, &[]).map_err(Error);
    }
    let pieces = bytemuck::cast_slice(elements).chunks(PIECE_BYTES);
    (0..)
        .step_by(PIECE_BYTES)
        .zip(pieces)
        .try_for_each(|(offset, piece)| write(offset, piece))
        .map_err(Error)
}

pub(crate) fn read_in_pieces<T: Pod>(
    source: &Buffer<T>,
    read: impl Fn(u64, u64) -> Result<Vec<u8>, wit::errors::Error>,
) -> Result<Vec<T>> {
    let len = source.len();
    ensure!(
        byte_count::<T>(len) <= isize::MAX as u64,
        "{len} elements do not fit in a plugin's memory"
    );
    let mut elements = vec![T::zeroed(); len as usize];
    read_pieces_into(&mut elements, read).map(|()| elements)
}

fn read_pieces_into<T: Pod>(
    elements: &mut [T],
    read: impl Fn(u64, u64) -> Result<Vec<u8>, wit::errors::Error>,
) -> Result {
    if size_of_val(elements) == 0 {
        return read(0, 0).map(drop).map_err(Error);
    }
    let pieces = bytemuck::cast_slice_mut::<T, u8>(elements).chunks_mut(PIECE_BYTES);
    for (offset, piece) in (0..).step_by(PIECE_BYTES).zip(pieces) {
        let size = piece.len() as u64;
        landing::read_into(piece, || read(offset, size)).map_err(Error)?;
    }
    Ok(())
}
