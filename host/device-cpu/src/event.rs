//! Events, each standing for its latest signal.

use std::any::Any;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use warpcell_device::{Event, Result, Watch, downcast, error};

use crate::tenant::handle_of;

/// One point in one stream's work. A stopped stream still raises its signals.
#[derive(Default)]
pub(crate) struct Signal {
    raised_at: Mutex<Option<Instant>>,
    raised: Condvar,
}

impl Signal {
    pub fn raise(&self) {
        *self.raised_at.lock() = Some(Instant::now());
        self.raised.notify_all();
    }

    pub fn wait(&self, watch: &Watch) -> Result<()> {
        let mut raised_at = self.raised_at.lock();
        while raised_at.is_none() {
            watch.check()?;
            self.raised.wait_for(&mut raised_at, Watch::INTERVAL);
        }
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct CpuEvent(Mutex<Option<Arc<Signal>>>);

impl CpuEvent {
    pub fn of(event: &dyn Event) -> Result<&Self> {
        downcast(event as &dyn Any)
    }

    pub fn latest(&self) -> Option<Arc<Signal>> {
        self.0.lock().clone()
    }

    /// Makes the event stand for a new signal.
    pub fn renew(&self) -> Arc<Signal> {
        self.0.lock().insert(Arc::default()).clone()
    }

    fn time(&self) -> Option<Instant> {
        *self.latest()?.raised_at.lock()
    }
}

impl Event for CpuEvent {
    fn handle(&self) -> u64 {
        handle_of(self)
    }

    fn is_done(&self) -> Result<bool> {
        Ok(self.latest().is_none() || self.time().is_some())
    }

    fn wait(&self, watch: &Watch) -> Result<()> {
        self.latest().map_or(Ok(()), |signal| signal.wait(watch))
    }

    fn nanoseconds_since(&self, start: &dyn Event) -> Result<i64> {
        let times = Self::of(start)?.time().zip(self.time());
        let (start, end) = times.ok_or_else(|| error!(DeviceError, "an event is not done"))?;
        Ok((end - start).as_nanos() as i64 - (start - end).as_nanos() as i64)
    }
}
