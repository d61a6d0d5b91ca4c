//! The device's own times for the operations in a journal.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use warpcell_device::{Event, Result, Watch};

use super::Journal;
use crate::Scope;

const MAX_PENDING: usize = 4096;
/// How long the work of a failed call gets to end.
const GRACE: Duration = Duration::from_millis(50);

pub(super) struct Stopwatch {
    /// The same moment on the device and on the host.
    origin: (Arc<dyn Event>, Instant),
    pending: VecDeque<(usize, [Arc<dyn Event>; 2])>,
}

impl Stopwatch {
    pub fn start(scope: &mut Scope) -> Result<Self> {
        let event = scope.record_time(scope.main_stream().id())?;
        event.wait(&Watch::new(scope.policy.timeout, None))?;
        Ok(Self { origin: (event, Instant::now()), pending: VecDeque::new() })
    }

    pub fn start_on_host(&self) -> Instant {
        self.origin.1
    }

    pub fn now(&self) -> Duration {
        self.origin.1.elapsed()
    }

    pub fn add(
        &mut self,
        position: usize,
        events: [Arc<dyn Event>; 2],
        journal: &mut Journal,
        watch: &Watch,
    ) -> Result<()> {
        self.pending.push_back((position, events));
        if self.pending.len() > MAX_PENDING { self.read_oldest(journal, watch) } else { Ok(()) }
    }

    /// An operation that does not end has no time.
    pub fn finish(&mut self, journal: &mut Journal) {
        let watch = Watch::new(GRACE, None);
        while !self.pending.is_empty() {
            drop(self.read_oldest(journal, &watch));
        }
    }

    fn read_oldest(&mut self, journal: &mut Journal, watch: &Watch) -> Result<()> {
        let Some((position, [start, end])) = self.pending.pop_front() else { return Ok(()) };
        end.wait(watch)?;
        // A driver's figure loses precision as it grows, so the length has one of its own.
        let span = |to: &dyn Event, from: &dyn Event| {
            to.nanoseconds_since(from).map(|it| Duration::from_nanos(it.max(0) as u64))
        };
        let at = span(&*start, &*self.origin.0)?;
        journal.set_time(position, at..at + span(&*end, &*start)?);
        Ok(())
    }
}
