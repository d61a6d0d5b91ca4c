//! The device time of a whole call, over all of its streams.

use std::sync::Arc;
use std::time::Duration;

use warpcell_device::{Block, Event, EventFlags, Kind, Op, Result};

use crate::Scope;

impl Scope {
    /// Queues an event that takes the device's time when the queue gets there.
    pub(crate) fn record_time(&mut self, queue: u64) -> Result<Arc<dyn Event>> {
        let event = self.tenant.event(EventFlags { timing: true, ..EventFlags::default() })?;
        self.queues.submit(queue, Op::Record(event.clone()), None)?;
        Ok(event)
    }

    /// Queues work that leaves nothing of the inputs in the device's cache. It is the host's, and not charged.
    pub fn flush_cache(&mut self) -> Result<()> {
        let (main, size) = (self.main_stream().id(), 2 * self.info().cache_bytes);
        if size > 0 {
            self.queues.allocate(main, Kind::Device.time_to_move(size), |stream, watch| {
                Ok(Block::new(stream.allocate(Kind::Device, size, watch)?, Kind::Device, size, ()))
            })?;
        }
        Ok(())
    }

    /// The device is idle and its cache cold when this returns, so no stream's work can come before the event.
    pub fn start_timing(&mut self) -> Result<Arc<dyn Event>> {
        self.flush_cache()?;
        self.drain()?;
        let start = self.record_time(self.main_stream().id())?;
        start.wait(self.watch()).map(|()| start)
    }

    /// Marks the end of each stream's work so far.
    pub fn stop_timing(&mut self) -> Result<Vec<Arc<dyn Event>>> {
        self.queues.ids().into_iter().map(|queue| self.record_time(queue)).collect()
    }

    /// To the last of the ends.
    pub fn time_between(&mut self, start: &dyn Event, ends: &[Arc<dyn Event>]) -> Result<Duration> {
        self.drain()?;
        let latest = ends
            .iter()
            .try_fold(0, |latest, end| end.nanoseconds_since(start).map(|it| it.max(latest)))?;
        Ok(Duration::from_nanos(latest as u64))
    }
}
