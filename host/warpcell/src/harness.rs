//! Runs a call under observation, for an application's own tests and for traces.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use warpcell_core::{BufferPages, Journal, MemoryEvent, MemorySample, Operation, Scope, Scrutiny};

use crate::{Call, KernelCounters, Launch, Launched, Mismatch, Output, Plugin, Result, Runtime};

/// Runs each call in a fresh instance, and says what that did. The runtime's device is the profile.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Harness(pub(crate) Scrutiny);

impl Harness {
    /// One that only takes notes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also looks for races, reads of unwritten memory and divergent barriers, each of which ends the call
    /// as a fault. This needs the CPU device.
    pub fn sanitize(mut self, on: bool) -> Self {
        self.0.sanitizes = on;
        self
    }

    /// Also times each operation on the device. A graph then runs a node at a time.
    pub fn trace(mut self, on: bool) -> Self {
        self.0.times = on;
        self
    }

    /// Also counts what a GPU would spend on each kernel: its instructions, its traffic to memory and its divergence. This needs
    /// the CPU device.
    pub fn counters(mut self, on: bool) -> Self {
        self.0.counts_kernels = on;
        self
    }

    /// Lists operations only in a trace, and leftovers only under the sanitizer.
    #[doc(hidden)]
    pub fn brief(mut self, on: bool) -> Self {
        self.0.is_brief = on;
        self
    }

    /// Refuses the Nth allocation, counted from 1, with `out-of-memory`. A call's inputs do not count.
    pub fn fail_allocation(mut self, nth: u64) -> Self {
        self.0.failed_allocation = Some(nth);
        self
    }

    /// Refuses the Nth launch of a kernel or a graph, counted from 1, with `device-error`.
    pub fn fail_launch(mut self, nth: u64) -> Self {
        self.0.failed_launch = Some(nth);
        self
    }

    /// As [`Plugin::call`].
    pub fn call(&self, plugin: &Plugin, call: Call) -> Observed<Output> {
        self.observe(&plugin.runtime, |scope| plugin.call_in(scope, call))
    }

    /// As [`Runtime::launch`].
    pub fn launch(&self, runtime: &Runtime, launch: Launch) -> Observed<Launched> {
        self.observe(runtime, |scope| Ok(launch.run(scope)?))
    }

    fn observe<T>(&self, runtime: &Runtime, run: impl FnOnce(Scope) -> Result<T>) -> Observed<T> {
        let journal = Arc::new(Mutex::new(Journal::default()));
        let result = (|| {
            self.0.check(&*runtime.device.0)?;
            let mut scope = runtime.scope()?;
            let sanitizes = self.0.sanitizes || scope.is_sanitized();
            scope.observe(Scrutiny { sanitizes, ..self.0 }, journal.clone())?;
            run(scope)
        })();
        let journal = std::mem::take(&mut *journal.lock());
        Observed {
            result,
            operations: journal.operations(),
            pages: journal.pages(),
            peaks: journal.peaks(),
            memory_events: journal.memory_events(),
            kernels: journal.kernels,
            counts: journal.counts,
            memory: journal.samples,
            warnings: journal.warnings,
            mismatch: None,
            stdout: Vec::new(),
        }
    }
}

/// How a call ended, and what it did until then. Copies of its inputs and outputs are included.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct Observed<T> {
    /// What the call gave.
    pub result: Result<T>,
    /// Its first 262,144 operations, in the order in which they were queued. Those inside a conditional
    /// are seen only with the sanitizer or a trace.
    pub operations: Vec<Operation>,
    /// On the CPU device, each buffer of managed or host memory.
    pub pages: Vec<BufferPages>,
    /// In a trace, each change in the memory in use.
    pub memory: Vec<MemorySample>,
    /// In a trace, the first 65,536 of the host's accesses in place, and of the moves of pages in the CPU device's model.
    pub memory_events: Vec<MemoryEvent>,
    /// With [counters](Harness::counters), each kernel that ran.
    pub kernels: Vec<KernelCounters>,
    /// What was still allocated at the end, and the like.
    pub warnings: Vec<String>,
    /// For a job that failed its [grading](crate::Job::expect) by value, the worst element.
    pub mismatch: Option<Mismatch>,
    /// What a job's program printed, if that was [kept](crate::Job::keep_stdout).
    pub stdout: Vec<u8>,
    pub(crate) counts: BTreeMap<&'static str, u64>,
    pub(crate) peaks: BTreeMap<&'static str, u64>,
}

impl<T> Observed<T> {
    /// The result of work that nobody watched.
    pub(crate) fn unobserved(result: Result<T>) -> Self {
        Self {
            result,
            operations: Vec::new(),
            pages: Vec::new(),
            memory: Vec::new(),
            memory_events: Vec::new(),
            kernels: Vec::new(),
            warnings: Vec::new(),
            mismatch: None,
            stdout: Vec::new(),
            counts: BTreeMap::new(),
            peaks: BTreeMap::new(),
        }
    }

    /// Gives its result, and all that was seen with another in its place.
    #[doc(hidden)]
    pub fn replace_result<U>(self, result: Result<U>) -> (Result<T>, Observed<U>) {
        let seen = Observed {
            result,
            operations: self.operations,
            pages: self.pages,
            memory: self.memory,
            memory_events: self.memory_events,
            kernels: self.kernels,
            warnings: self.warnings,
            mismatch: self.mismatch,
            stdout: self.stdout,
            counts: self.counts,
            peaks: self.peaks,
        };
        (self.result, seen)
    }

    pub(crate) fn map<U>(self, change: impl FnOnce(T) -> U) -> Observed<U> {
        let (result, seen) = self.replace_result(Ok(()));
        seen.replace_result(result.map(change)).1
    }

    /// The number of operations of each [kind](Operation::kind) that there was.
    pub fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.counts.iter().map(|(kind, count)| (*kind, *count))
    }

    /// The number of operations of one [kind](Operation::kind), however many there were.
    pub fn count(&self, kind: &str) -> u64 {
        self.counts.get(kind).copied().unwrap_or(0)
    }

    /// How many operations are counted, and are not in [`operations`](Self::operations).
    pub fn operations_left_out(&self) -> u64 {
        self.counts.values().sum::<u64>().saturating_sub(self.operations.len() as u64)
    }

    /// The most bytes that were in use at once in a [pool](MemorySample::pool).
    pub fn peak_memory(&self, pool: &str) -> u64 {
        self.peaks.get(pool).copied().unwrap_or(0)
    }

    /// The demand faults of all buffers, on the device and on the host.
    pub fn page_faults(&self) -> u64 {
        self.pages.iter().map(|it| it.counts.device_faults + it.counts.host_faults).sum()
    }

    /// The pages of all buffers that moved, either way.
    pub fn pages_migrated(&self) -> u64 {
        self.pages.iter().map(|it| it.counts.migrated_to_device + it.counts.migrated_to_host).sum()
    }
}
