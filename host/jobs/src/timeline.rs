//! The short form of a trace that a verdict has, and a report draws.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use warpcell::Observed;

use crate::trace::{self, Slice};

/// With more spans than this, those of a track and a kind that start close together become one.
const MAX_SINGLE_SPANS: usize = 1000;
/// How many stretches of time the run is then cut into.
const STRETCHES: f64 = 250.0;
const MAX_SPANS: usize = 2000;

#[derive(Serialize, Deserialize)]
pub struct Timeline {
    pub spans: Vec<Span>,
    /// The operations and events that found no room.
    pub left_out: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Span {
    pub track: String,
    pub kind: String,
    pub name: String,
    pub start_us: f64,
    pub end_us: f64,
    /// How many operations or events it stands for.
    pub count: u64,
    pub bytes: u64,
    pub page_faults: u64,
    pub pages_migrated: u64,
}

impl From<Slice<'_>> for Span {
    fn from(Slice { track, kind, name, start_us, end_us, bytes, pages }: Slice<'_>) -> Span {
        Span {
            track: track.to_string(),
            kind: kind.into(),
            name: name.into(),
            start_us,
            end_us,
            count: 1,
            bytes,
            page_faults: pages.device_faults + pages.host_faults,
            pages_migrated: pages.migrated_to_device + pages.migrated_to_host,
        }
    }
}

impl Span {
    fn absorb(&mut self, other: Span) {
        if self.name != other.name {
            self.name = "(several)".into();
        }
        (self.start_us, self.end_us) =
            (self.start_us.min(other.start_us), self.end_us.max(other.end_us));
        self.count += other.count;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.page_faults += other.page_faults;
        self.pages_migrated += other.pages_migrated;
    }
}

impl Timeline {
    pub fn of<T>(observed: &Observed<T>) -> Timeline {
        let slices = || trace::slices(observed);
        let is_long = slices().count() > MAX_SINGLE_SPANS;
        let end = slices().map(|slice| slice.end_us).fold(0.0, f64::max);
        let (mut spans, mut left_out) =
            (IndexMap::<_, Span>::new(), observed.operations_left_out());
        for (position, slice) in slices().enumerate() {
            let place =
                if is_long { (slice.start_us / end * STRETCHES) as usize } else { position };
            let (key, has_room) = ((slice.track, slice.kind, place), spans.len() < MAX_SPANS);
            match spans.get_mut(&key) {
                Some(span) => span.absorb(slice.into()),
                None if has_room => _ = spans.insert(key, slice.into()),
                None => left_out += 1,
            }
        }
        spans.sort_by_key(|(track, ..), _| *track);
        Timeline { spans: spans.into_values().collect(), left_out }
    }
}
