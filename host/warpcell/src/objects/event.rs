use std::sync::Arc;

use warpcell_device::{self as inner, EventFlags, Watch};

use super::EventHandle;
use super::registry::{Registration, Registry, by_identity};
use crate::{Device, Result};

static EVENTS: Registry<State> = Registry::new();

/// A point in a [`Stream`](crate::Stream)'s work. Clones are the same event, and equal.
#[derive(Clone)]
pub struct Event(Arc<State>);

by_identity!(Event);

struct State {
    device: Device,
    on_device: Arc<dyn inner::Event>,
    has_timing: Option<bool>,
    registration: Registration<State>,
}

impl Event {
    /// With timing, the driver can tell the time between two.
    pub fn new(device: &Device, timing: bool) -> Result<Self> {
        let event = device
            .0
            .admit(Arc::new(|_| {}))?
            .event(EventFlags { timing, ..EventFlags::default() })?;
        Self::register(device, event.handle(), Some(timing), || Ok(event))
    }

    /// The event that has this handle, or else a foreign one, which Warpcell never destroys.
    ///
    /// # Safety
    ///
    /// It is an event of the device's context, and lives as long as this and its clones. Its last record was not captured.
    pub unsafe fn import(device: &Device, handle: EventHandle) -> Result<Self> {
        Self::register(device, handle.0, None, || device.0.foreign_event(handle.0))
    }

    fn register(
        device: &Device,
        handle: u64,
        has_timing: Option<bool>,
        open: impl FnOnce() -> inner::Result<Arc<dyn inner::Event>>,
    ) -> Result<Self> {
        let make = |on_device, registration| State {
            device: device.clone(),
            on_device,
            has_timing,
            registration,
        };
        Ok(Self(EVENTS.find_or_add(device, handle, open, make)?))
    }

    /// Its raw handle.
    pub fn handle(&self) -> EventHandle {
        EventHandle(self.0.registration.handle())
    }

    /// Unknown for a foreign event.
    pub fn has_timing(&self) -> Option<bool> {
        self.0.has_timing
    }

    /// Waits for the work before its last record.
    pub fn synchronize(&self) -> Result<()> {
        Ok(self.0.on_device.wait(&Watch::unlimited())?)
    }

    pub(crate) fn in_context(&self, context: u64) -> inner::Result<Arc<dyn inner::Event>> {
        self.0.device.check_own(context, "event").map(|()| self.0.on_device.clone())
    }
}
