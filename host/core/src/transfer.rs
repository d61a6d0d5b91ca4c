//! Bytes between the host and a buffer. The device never sees the plugin's own memory.

use std::slice;

use bytes::Bytes;
use warpcell_device::{self as device, Access, Capability, Kind, Result, View, Watch, ensure};

use crate::observe::Step;
use crate::queue::Held;
use crate::{Buffer, Scope, Stream};

/// In-place copies look at the deadline this often.
const SLICE_BYTES: usize = 1 << 20;

impl Scope {
    pub fn upload(
        &mut self,
        stream: &Stream,
        target: &Buffer,
        offset: u64,
        bytes: &[u8],
    ) -> Result<()> {
        let queue = stream.queue()?;
        let view = target.view(offset, bytes.len() as u64)?.for_writing()?;
        let held = Held::Block(view.block.clone());
        self.use_on(queue, slice::from_ref(target), |scope| {
            scope.usage.uploaded_bytes += view.size;
            scope.take_live_step(queue, Step::Upload(&view), |scope| {
                scope
                    .queues
                    .run(queue, 1, held, |stream, _, watch| stream.upload(&view, bytes, watch))
            })
        })
    }

    pub fn download(&mut self, stream: &Stream, source: &Buffer) -> Result<Vec<u8>> {
        self.fetch(stream, source, |stream, view, watch| {
            let mut bytes = view.room_on_host()?;
            stream.download(view, &mut bytes, watch).map(|()| bytes)
        })
    }

    /// A download for a caller that copies the bytes on at once.
    pub fn peek(&mut self, stream: &Stream, source: &Buffer) -> Result<Bytes> {
        self.fetch(stream, source, |stream, view, watch| stream.peek(view, watch))
    }

    fn fetch<T: Default>(
        &mut self,
        stream: &Stream,
        source: &Buffer,
        how: fn(&mut dyn device::Stream, &View, &Watch) -> Result<T>,
    ) -> Result<T> {
        let (queue, view) = (stream.queue()?, source.for_reading()?);
        let (mut bytes, held) = (T::default(), Held::Block(view.block.clone()));
        self.use_on(queue, slice::from_ref(source), |scope| {
            scope.usage.downloaded_bytes += view.size;
            // Waiting here, batch by batch, keeps progress reports coming.
            scope.queues.synchronize(queue)?;
            scope.check()?;
            scope.take_live_step(queue, Step::Download(&view), |scope| {
                scope.queues.run(queue, 1, held, |stream, _, watch| {
                    how(stream, &view, watch).map(|fetched| bytes = fetched)
                })
            })
        })?;
        self.check()?;
        self.note_wait(Some(queue)).map(|()| bytes)
    }

    pub fn read_in_place(&mut self, source: &Buffer) -> Result<Vec<u8>> {
        let view = source.for_reading()?;
        if !self.wait_to_touch(source)? {
            return self.download(&self.main_stream(), source);
        }
        let mut bytes = view.room_on_host()?;
        bytes.resize(view.size as usize, 0);
        self.take_host_access(&view, Access::READ, |scope| {
            for (at, part) in
                (view.offset..).step_by(SLICE_BYTES).zip(bytes.chunks_mut(SLICE_BYTES))
            {
                scope.check()?;
                view.block.memory.read(at, part);
            }
            Ok(())
        })?;
        Ok(bytes)
    }

    pub fn write_in_place(&mut self, target: &Buffer, offset: u64, bytes: &[u8]) -> Result<()> {
        let view = target.view(offset, bytes.len() as u64)?.for_writing()?;
        if !self.wait_to_touch(target)? {
            let stream = self.main_stream();
            return self
                .upload(&stream, target, offset, bytes)
                .and_then(|()| self.synchronize(&stream));
        }
        self.take_host_access(&view, Access::WRITE, |scope| {
            for (at, part) in (view.offset..).step_by(SLICE_BYTES).zip(bytes.chunks(SLICE_BYTES)) {
                scope.check()?;
                view.block.memory.write(at, part);
            }
            Ok(())
        })
    }

    /// Waits until the host may use the buffer, and says whether it may touch the memory itself.
    fn wait_to_touch(&mut self, buffer: &Buffer) -> Result<bool> {
        let kind = buffer.kind_name();
        ensure!(
            buffer.kind() != Kind::Device,
            InvalidArgument,
            "{buffer} is {kind} memory, which the host reaches only by a stream's upload and download"
        );
        // There a touch crashes the process while any kernel runs, even another instance's.
        if buffer.kind() == Kind::Managed && !self.info().has(Capability::ConcurrentManagedAccess) {
            return self.drain().map(|()| false);
        }
        // A stopped device may have skipped the zeroing.
        self.queues.wait_for(buffer.ready()?).and_then(|()| self.check()).map(|()| true)
    }
}
