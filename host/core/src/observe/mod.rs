//! Watches an instance for a test or a trace: what it does, what it holds, and whether it is in order.
//!
//! To be timed or sanitized, a graph runs a node at a time. Under the sanitizer each operation also ends
//! before the next starts, so that a report never depends on the speed of a thread.

mod clock;
mod history;
mod journal;
mod memory_events;
mod sanitizer;
mod stopwatch;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use warpcell_device::{Access, Device, Doubt, Examination, Kind, Op, Result, View, ensure};

pub(crate) use self::clock::Clock;
pub use self::journal::{BufferPages, Journal, KINDS, MemorySample, Operation, WarningSink};
use self::memory_events::MAX_EVENTS;
pub use self::memory_events::MemoryEvent;
use self::sanitizer::{Actor, Sanitizer};
use self::stopwatch::Stopwatch;
use crate::graph::Passes;
use crate::queue::{Held, Point};
use crate::{Buffer, NodeId, Scope, Work};

#[derive(Clone, Copy, Debug, Default)]
pub struct Scrutiny {
    pub sanitizes: bool,
    pub times: bool,
    pub counts_kernels: bool,
    /// Operations are listed only in a trace, and leftovers only by the sanitizer.
    pub is_brief: bool,
    /// Counted from 1.
    pub failed_allocation: Option<u64>,
    pub failed_launch: Option<u64>,
}

impl Scrutiny {
    pub fn check(&self, device: &dyn Device) -> Result<()> {
        let name = &device.info().name;
        ensure!(
            !self.sanitizes || device.can_examine(),
            Usage,
            "the sanitizer needs the CPU device, not {name}"
        );
        ensure!(
            !self.counts_kernels || device.can_examine(),
            Usage,
            "counters need the CPU device, not {name}; on a GPU, use ncu"
        );
        Ok(())
    }
}

/// Lets the Nth of something fail.
#[derive(Default)]
struct Fuse(Option<u64>);

impl Fuse {
    fn blows(&mut self) -> bool {
        let blows = self.0 == Some(1);
        self.0 = self.0.and_then(|left| left.checked_sub(1));
        blows
    }
}

pub(crate) struct Observer {
    scrutiny: Scrutiny,
    journal: Arc<Mutex<Journal>>,
    sanitizer: Option<Sanitizer>,
    stopwatch: Option<Stopwatch>,
    allocations: Fuse,
    launches: Fuse,
}

/// One operation on a stream.
#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    /// The operation is the work's own, or what its node made of that.
    Work(&'a Work, &'a Op, Option<NodeId>),
    Upload(&'a View),
    Download(&'a View),
}

impl Scope {
    /// Comes before the first call.
    pub fn observe(&mut self, scrutiny: Scrutiny, journal: Arc<Mutex<Journal>>) -> Result<()> {
        let stopwatch = scrutiny.times.then(|| Stopwatch::start(self)).transpose()?;
        journal.lock().omits_operations = scrutiny.is_brief && !scrutiny.times;
        if scrutiny.counts_kernels {
            self.tenant.start_counters();
        }
        self.observer = Some(Box::new(Observer {
            scrutiny,
            journal,
            sanitizer: scrutiny.sanitizes.then(Sanitizer::default),
            stopwatch,
            allocations: Fuse::default(),
            launches: Fuse::default(),
        }));
        Ok(())
    }

    /// Allocations and launches count toward an injected failure from here.
    pub fn arm_failures(&mut self) {
        if let Some(observer) = &mut self.observer {
            observer.allocations = Fuse(observer.scrutiny.failed_allocation);
            observer.launches = Fuse(observer.scrutiny.failed_launch);
        }
    }

    pub(crate) fn admit_allocation(&mut self) -> Result<()> {
        let fails = self.observer.as_mut().is_some_and(|observer| observer.allocations.blows());
        ensure!(!fails, OutOfMemory, "the harness made this allocation fail");
        Ok(())
    }

    pub(crate) fn admit_launch(&mut self) -> Result<()> {
        let fails = self.observer.as_mut().is_some_and(|observer| observer.launches.blows());
        ensure!(!fails, DeviceError, "the harness made this launch fail");
        Ok(())
    }

    pub(crate) fn goes_stepwise(&self) -> bool {
        self.observer.as_ref().is_some_and(|it| it.scrutiny.sanitizes || it.scrutiny.times)
    }

    pub fn is_sanitized(&self) -> bool {
        self.observer.as_ref().is_some_and(|observer| observer.sanitizer.is_some())
    }

    pub(crate) fn sanitizer(&mut self) -> Option<&mut Sanitizer> {
        self.observer.as_mut()?.sanitizer.as_mut()
    }

    /// A fault that the sanitizer finds ends the instance.
    fn sanitize(&mut self, check: impl FnOnce(&mut Sanitizer) -> Result<()>) -> Result<()> {
        let verdict = self.sanitizer().map_or(Ok(()), check);
        verdict.map_err(|error| self.end(error))
    }

    /// The host has waited for the stream or the event with this id; with none, for all work.
    pub(crate) fn note_wait(&mut self, id: Option<u64>) -> Result<()> {
        self.sanitize(|sanitizer| sanitizer.host_waited(id))
    }

    /// The host reads or writes a view in place, by `touch`.
    pub(crate) fn take_host_access(
        &mut self,
        view: &View,
        access: Access,
        touch: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.sanitize(|sanitizer| sanitizer.host_accessed(view, access))?;
        let start = self.time_in_trace();
        touch(self)?;
        if let (Some(observer), Some(start), Some(end)) =
            (&self.observer, start, self.time_in_trace())
        {
            let kind = if access.writes { "host-write" } else { "host-read" };
            let event =
                MemoryEvent { kind, time: start..end, bytes: view.size, ..MemoryEvent::default() };
            observer.journal.lock().events.add(event, &view.label);
        }
        Ok(())
    }

    fn time_in_trace(&self) -> Option<Duration> {
        self.observer.as_ref()?.stopwatch.as_ref().map(Stopwatch::now)
    }

    pub(crate) fn note_allocation(&mut self, queue: u64, buffer: &Buffer) {
        if let Some(observer) = &self.observer {
            let origin = observer.stopwatch.as_ref().map(Stopwatch::start_on_host);
            observer.journal.lock().add_buffer(queue, buffer, origin);
            self.note_memory();
        }
    }

    fn note_memory(&self) {
        let Some(observer) = &self.observer else { return };
        let (mut journal, now) = (observer.journal.lock(), self.time_in_trace());
        for kind in [Kind::Device, Kind::Pinned(None), Kind::Pageable] {
            journal.set_memory(kind.as_str(), self.quotas.pool(kind).used.used(), now);
        }
    }

    /// Gives the operation's position, if the journal has kept it.
    pub(crate) fn note_step(&self, queue: u64, step: Step<'_>) -> Option<usize> {
        self.observer.as_ref()?.journal.lock().add_step(queue, step)
    }

    pub(crate) fn note_end_of_call(&mut self) {
        self.note_memory();
        let passes = self.is_in_call().then(|| self.passes_of_call());
        let Some(observer) = &mut self.observer else { return };
        let mut journal = observer.journal.lock();
        for (kind, count) in passes.iter().flat_map(Passes::operations) {
            *journal.counts.entry(kind).or_default() += count;
        }
        observer.stopwatch.iter_mut().for_each(|stopwatch| stopwatch.finish(&mut journal));
        journal.kernels = self.tenant.counters();
        if journal.events.is_full() {
            journal.warn(format!(
                "the trace has only the first {MAX_EVENTS} host accesses and moves of pages"
            ));
        }
        if observer.sanitizer.as_ref().is_some_and(Sanitizer::has_forgotten) {
            journal
                .warn("the sanitizer had too much to remember, and may have missed a bug".into());
        }
    }

    /// Tells the journal, if there is one, and else whoever takes the scope's warnings.
    pub(crate) fn warn(&self, doubt: Doubt) {
        match &self.observer {
            Some(observer) => observer.journal.lock().note_doubt(doubt),
            None => self.on_warning.iter().for_each(|sink| sink(&doubt.message)),
        }
    }

    /// Warns of all that the plugin has kept.
    pub fn note_leftovers(&self) {
        if let Some(observer) = &self.observer
            && (observer.scrutiny.sanitizes || !observer.scrutiny.is_brief)
        {
            observer.journal.lock().warn_of_live_buffers();
        }
    }

    /// A step of a live stream, which `submit` queues.
    pub(crate) fn take_live_step(
        &mut self,
        queue: u64,
        step: Step<'_>,
        submit: impl FnOnce(&mut Self) -> Result<Point>,
    ) -> Result<Point> {
        self.sanitizer().into_iter().for_each(|sanitizer| sanitizer.resume(queue));
        let point = self.take_step(queue, step, submit)?;
        self.sanitizer().into_iter().for_each(|sanitizer| sanitizer.save(queue));
        Ok(point)
    }

    /// The sanitizer's clock stands at all that the step follows.
    pub(crate) fn take_step(
        &mut self,
        queue: u64,
        step: Step<'_>,
        submit: impl FnOnce(&mut Self) -> Result<Point>,
    ) -> Result<Point> {
        let position = self.note_step(queue, step);
        if !self.goes_stepwise() {
            return submit(self);
        }
        self.note_memory();
        let start = self.mark_time(queue, position)?;
        let (point, Examination { touches, mut doubts }) = match (self.sanitizer(), step) {
            (Some(_), Step::Work(_, Op::Launch(launch), _)) => {
                let point = self.queues.submit(queue, Op::Empty, None)?;
                self.queues.synchronize(queue)?;
                let examined = self.tenant.examine(launch.as_ref());
                self.check()?;
                (point, examined.map_err(|error| self.end(error))?)
            }
            _ => (submit(self)?, Examination::default()),
        };
        let end = self.mark_time(queue, position)?;
        if let (Some(observer), Some(((position, start), end))) =
            (&mut self.observer, position.zip(start).zip(end))
        {
            let (mut journal, watch) = (observer.journal.lock(), &self.queues.watch);
            observer
                .stopwatch
                .as_mut()
                .map_or(Ok(()), |it| it.add(position, [start, end], &mut journal, watch))?;
        }
        if self.sanitizer().is_some() {
            self.queues.synchronize(queue)?;
            self.sanitize(|sanitizer| sanitizer.step(Actor::of(queue, step), step, touches))?;
            doubts.extend(self.sanitizer().and_then(|sanitizer| sanitizer.doubt.take()));
        }
        doubts.into_iter().for_each(|doubt| self.warn(doubt));
        Ok(point)
    }

    fn mark_time(
        &mut self,
        queue: u64,
        position: Option<usize>,
    ) -> Result<Option<Arc<dyn warpcell_device::Event>>> {
        if position.is_none() || self.observer.as_ref().is_none_or(|it| it.stopwatch.is_none()) {
            return Ok(None);
        }
        self.record_time(queue).map(Some)
    }

    /// Queues one node of a graph by itself.
    pub(crate) fn take_node_step(
        &mut self,
        queue: u64,
        step: Step<'_>,
        op: &Op,
        held: Held,
    ) -> Result<Point> {
        let weight = op.weight();
        self.take_step(queue, step, |scope| {
            scope.queues.run(queue, weight, held, |stream, _, watch| stream.submit(op, watch))
        })
    }
}
