//! The host's accesses and the moves of pages, for a trace. A device's thread adds to them too.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use warpcell_device::{Label, PageCounts};

pub(super) const MAX_EVENTS: usize = 1 << 16;

/// Something that happened to a buffer apart from any stream's operations.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryEvent {
    /// `host-read` or `host-write`, for an access in place. On the CPU device, also why its model moved pages or reached them
    /// across the bus: `demand`, `prefetch` or `eviction`.
    pub kind: &'static str,
    /// The buffer's label, or `#` and its id.
    pub name: String,
    /// Since the instance was made. The model counts a kernel's pages at one moment, just before the kernel ends.
    pub time: Range<Duration>,
    /// The bytes that the host read or wrote.
    pub bytes: u64,
    /// What it added to the buffer's counts.
    pub pages: PageCounts,
}

/// A buffer is often labelled late, so each event has its label in place of its name.
#[derive(Clone, Default)]
pub(super) struct MemoryEvents(Arc<Mutex<Vec<Labelled>>>);

type Labelled = (MemoryEvent, Arc<Label>);

impl MemoryEvents {
    pub fn add(&self, event: MemoryEvent, label: &Arc<Label>) {
        let mut events = self.0.lock();
        if events.len() < MAX_EVENTS {
            events.push((event, label.clone()));
        }
    }

    pub fn is_full(&self) -> bool {
        self.0.lock().len() == MAX_EVENTS
    }

    pub fn named(&self) -> Vec<MemoryEvent> {
        let named =
            |(event, label): &Labelled| MemoryEvent { name: label.to_string(), ..event.clone() };
        self.0.lock().iter().map(named).collect()
    }
}
