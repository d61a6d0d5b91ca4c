use warpcell_core::{Buffer, Event, Kernel, Layout, NodeId, Scope, Size, Stream, Work};
use warpcell_device::{Kind, Result, ensure};

use super::wit::memory::Location;
use super::wit::streams::Extent;
use super::{Handle, Handles, Host, Plain, Reply, kernels, wit};

/// Bounds the host's own copy of the bytes, and the time spent where no deadline is watched.
const MAX_TRANSFER_BYTES: u64 = 64 << 20;

pub(super) fn check_transfer(size: u64) -> Result<()> {
    let limit = Size(MAX_TRANSFER_BYTES);
    ensure!(size <= limit.0, InvalidArgument, "{} pass the limit of {limit} a call", Size(size));
    Ok(())
}

impl Host {
    pub(super) fn enqueue(
        &mut self,
        name: &str,
        stream: Handle<Stream>,
        make: impl FnOnce(&Scope, &Handles) -> Result<Work>,
    ) -> Reply<()> {
        self.reply(name, |scope, handles| {
            scope.enqueue(handles.get(&stream)?, make(scope, handles)?)
        })
    }

    fn migrate(
        &mut self,
        name: &str,
        stream: Handle<Stream>,
        views: &[Handle<Buffer>],
        discards: bool,
        to: Option<&[Location]>,
    ) -> Reply<()> {
        let to: Option<Vec<_>> =
            to.map(|to| to.iter().map(|location| (*location).into()).collect());
        self.enqueue(name, stream, |scope, handles| {
            Work::migrate(scope, &handles.get_all(views)?, discards, to.as_deref())
        })
    }

    fn allocate(
        &mut self,
        name: &str,
        stream: Handle<Stream>,
        kind: Kind,
        size: u64,
    ) -> Reply<Handle<Buffer>> {
        self.create(name, |scope, handles| scope.allocate(handles.get(&stream)?, kind, size))
    }
}

impl wit::streams::Host for Host {}

impl wit::streams::HostStream for Host {
    fn main(&mut self) -> Reply<Handle<Stream>> {
        self.create("stream.main", |scope, _| Ok(scope.main_stream()))
    }

    fn create(&mut self) -> Reply<Handle<Stream>> {
        self.create("stream.create", |scope, _| scope.create_stream(0))
    }

    fn with_priority(&mut self, priority: i32) -> Reply<Handle<Stream>> {
        self.create("stream.with-priority", |scope, _| scope.create_stream(priority))
    }

    fn priority(&mut self, this: Handle<Stream>) -> Plain<i32> {
        Ok(self.handles.get(&this)?.priority())
    }

    fn id(&mut self, this: Handle<Stream>) -> Plain<u64> {
        Ok(self.handles.get(&this)?.id())
    }

    fn alloc_device(&mut self, this: Handle<Stream>, size: u64) -> Reply<Handle<Buffer>> {
        self.allocate("stream.alloc-device", this, Kind::Device, size)
    }

    fn alloc_scratch(&mut self, this: Handle<Stream>, size: u64) -> Reply<Handle<Buffer>> {
        self.create("stream.alloc-scratch", |scope, handles| {
            scope.allocate_scratch(handles.get(&this)?, size)
        })
    }

    fn alloc_managed(&mut self, this: Handle<Stream>, size: u64) -> Reply<Handle<Buffer>> {
        self.allocate("stream.alloc-managed", this, Kind::Managed, size)
    }

    fn alloc_pinned(&mut self, this: Handle<Stream>, size: u64) -> Reply<Handle<Buffer>> {
        self.allocate("stream.alloc-pinned", this, Kind::Pinned(None), size)
    }

    fn alloc_pinned_on(
        &mut self,
        this: Handle<Stream>,
        node: u32,
        size: u64,
    ) -> Reply<Handle<Buffer>> {
        self.allocate("stream.alloc-pinned-on", this, Kind::Pinned(Some(node)), size)
    }

    fn alloc_pageable(&mut self, this: Handle<Stream>, size: u64) -> Reply<Handle<Buffer>> {
        self.allocate("stream.alloc-pageable", this, Kind::Pageable, size)
    }

    fn alloc_table(
        &mut self,
        this: Handle<Stream>,
        contents: wit::kernels::Fields,
    ) -> Reply<Handle<Buffer>> {
        self.create("stream.alloc-table", |scope, handles| {
            check_transfer(contents.bytes.len() as u64)?;
            scope.allocate_table(handles.get(&this)?, &kernels::fields(handles, &contents)?)
        })
    }

    fn free(&mut self, this: Handle<Stream>, buffer: Handle<Buffer>) -> Reply<()> {
        self.reply("stream.free", |scope, handles| {
            scope.free(handles.get(&this)?, handles.get(&buffer)?)
        })
    }

    fn copy(
        &mut self,
        this: Handle<Stream>,
        target: Handle<Buffer>,
        source: Handle<Buffer>,
    ) -> Reply<()> {
        self.enqueue("stream.copy", this, |_, handles| {
            Work::copy(handles.get(&target)?, handles.get(&source)?)
        })
    }

    fn copy_batch(
        &mut self,
        this: Handle<Stream>,
        targets: Vec<Handle<Buffer>>,
        sources: Vec<Handle<Buffer>>,
    ) -> Reply<()> {
        self.reply("stream.copy-batch", |scope, handles| {
            scope.copy_batch(
                handles.get(&this)?,
                &handles.get_all(&targets)?,
                &handles.get_all(&sources)?,
            )
        })
    }

    fn fill(
        &mut self,
        this: Handle<Stream>,
        target: Handle<Buffer>,
        pattern: Vec<u8>,
    ) -> Reply<()> {
        self.enqueue("stream.fill", this, |_, handles| Work::fill(handles.get(&target)?, &pattern))
    }

    fn copy2d(
        &mut self,
        this: Handle<Stream>,
        target: Handle<Buffer>,
        target_pitch: u64,
        source: Handle<Buffer>,
        source_pitch: u64,
        Extent { width, height }: Extent,
    ) -> Reply<()> {
        let layout = Layout { width, height, pitches: [target_pitch, source_pitch] };
        self.enqueue("stream.copy2d", this, |_, handles| {
            Work::copy_2d(handles.get(&target)?, handles.get(&source)?, layout)
        })
    }

    fn fill2d(
        &mut self,
        this: Handle<Stream>,
        target: Handle<Buffer>,
        pitch: u64,
        Extent { width, height }: Extent,
        pattern: Vec<u8>,
    ) -> Reply<()> {
        let layout = Layout { width, height, pitches: [pitch; 2] };
        self.enqueue("stream.fill2d", this, |_, handles| {
            Work::fill_2d(handles.get(&target)?, &pattern, layout)
        })
    }

    fn launch(
        &mut self,
        this: Handle<Stream>,
        kernel: Handle<Kernel>,
        geometry: wit::kernels::Geometry,
        arguments: Vec<wit::kernels::Argument>,
    ) -> Reply<()> {
        self.reply("stream.launch", |scope, handles| {
            let (stream, kernel) = (handles.get(&this)?, handles.get(&kernel)?);
            kernels::with_arguments(handles, &arguments, |arguments| {
                scope.launch(stream, kernel, geometry.into(), arguments)
            })
        })
    }

    fn prefetch(&mut self, this: Handle<Stream>, view: Handle<Buffer>, to: Location) -> Reply<()> {
        self.migrate("stream.prefetch", this, &[view], false, Some(&[to]))
    }

    fn prefetch_batch(
        &mut self,
        this: Handle<Stream>,
        views: Vec<Handle<Buffer>>,
        to: Vec<Location>,
    ) -> Reply<()> {
        self.migrate("stream.prefetch-batch", this, &views, false, Some(&to))
    }

    fn discard(&mut self, this: Handle<Stream>, view: Handle<Buffer>) -> Reply<()> {
        self.migrate("stream.discard", this, &[view], true, None)
    }

    fn discard_batch(&mut self, this: Handle<Stream>, views: Vec<Handle<Buffer>>) -> Reply<()> {
        self.migrate("stream.discard-batch", this, &views, true, None)
    }

    fn discard_prefetch(
        &mut self,
        this: Handle<Stream>,
        view: Handle<Buffer>,
        to: Location,
    ) -> Reply<()> {
        self.migrate("stream.discard-prefetch", this, &[view], true, Some(&[to]))
    }

    fn discard_prefetch_batch(
        &mut self,
        this: Handle<Stream>,
        views: Vec<Handle<Buffer>>,
        to: Vec<Location>,
    ) -> Reply<()> {
        self.migrate("stream.discard-prefetch-batch", this, &views, true, Some(&to))
    }

    fn record_event(&mut self, this: Handle<Stream>, event: Handle<Event>) -> Reply<()> {
        self.enqueue("stream.record-event", this, |_, handles| {
            handles.get(&event).map(Work::record)
        })
    }

    fn wait_event(&mut self, this: Handle<Stream>, event: Handle<Event>) -> Reply<()> {
        self.enqueue("stream.wait-event", this, |_, handles| handles.get(&event).map(Work::wait))
    }

    fn synchronize(&mut self, this: Handle<Stream>) -> Reply<()> {
        self.reply("stream.synchronize", |scope, handles| scope.synchronize(handles.get(&this)?))
    }

    fn report_progress(&mut self, this: Handle<Stream>, done: u64, total: u64) -> Reply<()> {
        self.reply("stream.report-progress", |scope, handles| {
            scope.report_progress(handles.get(&this)?, done, total)
        })
    }

    fn last_node(&mut self, this: Handle<Stream>) -> Plain<Option<NodeId>> {
        Ok(self.handles.get(&this)?.last_node())
    }

    fn drop(&mut self, this: Handle<Stream>) -> Plain<()> {
        self.release(this)
    }
}
