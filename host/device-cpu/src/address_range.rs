//! Shares a range of made-up addresses among an instance's modules, so that no two variables have the same one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

/// Every part starts at a multiple of this, and this much lies unused after it.
const UNIT: u64 = warpcell_ptx::limits::ALIGNMENT;

pub(crate) struct AddressRange {
    whole: Range<u64>,
    parts: Arc<Mutex<Parts>>,
}

struct Parts {
    /// The end of each part, by its start.
    taken: BTreeMap<u64, u64>,
    /// Where the search for room begins, so that addresses come round again as late as they can.
    next: u64,
}

/// Addresses that are one module's until this is dropped.
pub(crate) struct Reservation {
    pub start: u64,
    parts: Arc<Mutex<Parts>>,
}

impl AddressRange {
    pub fn new(whole: Range<u64>) -> Self {
        let parts = Parts { taken: BTreeMap::new(), next: whole.start };
        Self { whole, parts: Arc::new(Mutex::new(parts)) }
    }

    pub fn reserve(&self, bytes: u64) -> Option<Reservation> {
        let bytes = bytes.checked_next_multiple_of(UNIT)?.checked_add(UNIT)?;
        let Parts { taken, next } = &mut *self.parts.lock();
        let first_gap_from = |mut start: u64| {
            for (part_start, part_end) in taken.iter() {
                if start.checked_add(bytes)? <= *part_start {
                    break;
                }
                start = start.max(*part_end);
            }
            (start.checked_add(bytes)? <= self.whole.end).then_some(start)
        };
        let start = first_gap_from(*next).or_else(|| first_gap_from(self.whole.start))?;
        *next = start + bytes;
        taken.insert(start, *next);
        Some(Reservation { start, parts: self.parts.clone() })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.parts.lock().taken.remove(&self.start);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_come_round_again_last_and_only_where_they_are_free() {
        let range = AddressRange::new(0..6 * UNIT);
        let (first, second) = (range.reserve(1).unwrap(), range.reserve(UNIT).unwrap());
        assert_eq!([first.start, second.start], [0, 2 * UNIT]);
        drop(second);
        let third = range.reserve(1).unwrap();
        assert_eq!(third.start, 4 * UNIT);
        assert!(range.reserve(UNIT + 1).is_none() && range.reserve(u64::MAX).is_none());
        assert_eq!(range.reserve(1).unwrap().start, 2 * UNIT);
    }
}
