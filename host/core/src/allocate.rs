//! Allocates and frees memory, in a stream's order or as the nodes of a graph.

use parking_lot::Mutex;
use warpcell_device::{Block, Capability, Kind, Result};

use crate::buffer::{InUse, Life};
use crate::queue::Point;
use crate::stream::Target;
use crate::{Buffer, Scope, Stream};

impl Scope {
    pub fn allocate(&mut self, stream: &Stream, kind: Kind, size: u64) -> Result<Buffer> {
        if let (Target::Recording(recorder), Kind::Device) = (&stream.0, kind) {
            return self.add_allocation_node(recorder, size, false);
        }
        let queue = stream.queue()?;
        match kind {
            Kind::Device | Kind::Pinned(None) => {}
            Kind::Managed => self.require(Capability::ManagedMemory, "managed memory")?,
            Kind::Pageable => self.require(Capability::PageableMemory, "pageable memory")?,
            Kind::Pinned(Some(node)) => {
                self.require(Capability::HostNumaPools, "pinned memory on a NUMA node")?;
                self.check_numa_node(node)?;
            }
        }
        let (block, ready) = self.allocate_block(queue, kind, size)?;
        let life = Life::Plain { block: Mutex::new(Some(block)), ready };
        let buffer = Buffer::new(self.new_id(), kind, size, life);
        self.note_allocation(queue, &buffer);
        Ok(buffer)
    }

    /// It is zeroed like any other, but the sanitizer reports a read of what nothing has written.
    pub fn allocate_scratch(&mut self, stream: &Stream, size: u64) -> Result<Buffer> {
        if let Target::Recording(recorder) = &stream.0 {
            return self.add_allocation_node(recorder, size, true);
        }
        let buffer = self.allocate(stream, Kind::Device, size)?;
        self.sanitizer().map_or(Ok(()), |sanitizer| sanitizer.add_scratch(&buffer)).map(|()| buffer)
    }

    /// Has the sanitizer warn if a kernel reads a part of this buffer that nothing writes from now on.
    pub fn mark_as_output(&mut self, buffer: &Buffer) -> Result<()> {
        self.sanitizer().map_or(Ok(()), |sanitizer| sanitizer.add_output(buffer))
    }

    pub(crate) fn allocate_block(
        &mut self,
        queue: u64,
        kind: Kind,
        size: u64,
    ) -> Result<(InUse, Point)> {
        // An empty buffer takes room too, so that its address is its own.
        let padded = size.max(1).checked_next_multiple_of(kind.granularity());
        let padded = padded.ok_or_else(|| self.quotas.pool(kind).reserved.exceeded(size))?;
        self.admit_allocation()?;
        let (block, ready) = self.with_room(|scope| {
            let charge = scope.quotas.pool(kind).reserved.charge(padded)?;
            scope.queues.allocate(queue, kind.time_to_move(padded), |stream, watch| {
                Ok(Block::new(stream.allocate(kind, padded, watch)?, kind, padded, charge))
            })
        })?;
        Ok((InUse::new(block, self.quotas.pool(kind).used.charge(padded)?), ready))
    }

    pub fn free(&mut self, stream: &Stream, buffer: &Buffer) -> Result<()> {
        match &stream.0 {
            Target::Live(_) => buffer.free(),
            Target::Recording(recorder) => self.add_free_node(recorder, buffer),
        }
    }
}
