//! Events, with what a driver does not tell apart: whether one is timed, and whether it is recorded.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use warpcell_device::{self as device, EventFlags, Result, ensure};

use crate::Scope;

#[derive(Clone)]
pub struct Event(Arc<State>);

struct State {
    id: u64,
    flags: EventFlags,
    is_recorded: AtomicBool,
    on_device: Arc<dyn device::Event>,
}

impl Event {
    pub fn id(&self) -> u64 {
        self.0.id
    }

    pub fn flags(&self) -> EventFlags {
        self.0.flags
    }

    pub(crate) fn on_device(&self) -> Arc<dyn device::Event> {
        self.0.on_device.clone()
    }

    pub(crate) fn set_recorded(&self) {
        self.0.is_recorded.store(true, Ordering::Relaxed);
    }
}

impl Scope {
    pub fn create_event(&mut self, flags: EventFlags) -> Result<Event> {
        ensure!(!(flags.ipc && flags.timing), InvalidArgument, "an IPC event cannot have timing");
        let on_device = self.tenant.event(flags)?;
        let is_recorded = AtomicBool::new(false);
        Ok(Event(Arc::new(State { id: self.new_id(), flags, is_recorded, on_device })))
    }

    pub fn is_event_done(&mut self, event: &Event) -> Result<bool> {
        let is_done = event.0.on_device.is_done()?;
        self.check()?;
        if is_done {
            self.note_wait(Some(event.id()))?;
        }
        Ok(is_done)
    }

    pub fn synchronize_event(&mut self, event: &Event) -> Result<()> {
        event.0.on_device.wait(self.watch())?;
        self.check()?;
        self.note_wait(Some(event.id()))
    }

    /// Waits for all work, of which the last on the main stream is the record of an event of the host's own. A plugin's could be
    /// recorded again on another stream, and so be reached early.
    pub fn drain_to_own_event(&mut self) -> Result<()> {
        self.queues.close_batch_at_record(self.main_stream().id())?;
        self.drain()
    }

    /// The time between two timed events that the device is known to have reached.
    pub fn nanoseconds_between_reached(&self, start: &Event, end: &Event) -> Result<i64> {
        end.0.on_device.nanoseconds_since(start.0.on_device.as_ref())
    }

    pub fn nanoseconds_between(&mut self, start: &Event, end: &Event) -> Result<i64> {
        for (Event(state), which) in [(start, "start"), (end, "end")] {
            ensure!(
                state.flags.timing,
                InvalidArgument,
                "the {which} event was made without timing"
            );
            let is_recorded = state.is_recorded.load(Ordering::Relaxed);
            ensure!(is_recorded, InvalidArgument, "the {which} event has not been recorded");
        }
        self.synchronize_event(start)?;
        self.synchronize_event(end)?;
        self.nanoseconds_between_reached(start, end)
    }
}
