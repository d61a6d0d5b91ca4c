//! A model of where managed pages live. `docs/testing.md` states its rules.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use warpcell_device::{
    Capability, Info, Kind, Location, PageCounts, PageLog, Placement, Result, ensure,
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Host,
    Device,
}

#[derive(Clone, Copy, PartialEq)]
enum Home {
    Only(Side),
    /// Read-mostly, and copied.
    Both,
    /// Discarded.
    Nowhere,
}

impl Home {
    fn is_on(self, side: Side) -> bool {
        self == Home::Both || self == Home::Only(side)
    }
}

#[derive(Clone, Copy)]
struct Page {
    home: Home,
    /// How often it has come to the device.
    visits: u32,
}

struct Buffer {
    /// Empty unless it is managed.
    pages: Vec<Page>,
    device_bytes: u64,
    log: Arc<Mutex<PageLog>>,
}

/// One stay of a page on the device.
#[derive(Clone, Copy)]
struct Visit {
    slot: u64,
    page: u32,
    number: u32,
}

/// One instance's buffers, by their slots. It has the profile's whole GPU to itself.
pub(crate) struct Paging {
    info: Arc<Info>,
    buffers: BTreeMap<u64, Buffer>,
    /// Device memory, which is never evicted.
    fixed_bytes: u64,
    resident_pages: u64,
    /// Oldest first. Some are over, and are passed by when they are met.
    visits: VecDeque<Visit>,
    /// The pages that each buffer has lost to the host in the change in hand.
    evicted: BTreeMap<u64, PageCounts>,
}

impl Paging {
    pub fn new(info: Arc<Info>) -> Self {
        let (buffers, visits, evicted) = Default::default();
        Self { info, buffers, fixed_bytes: 0, resident_pages: 0, visits, evicted }
    }

    pub fn add(&mut self, slot: u64, kind: Kind, size: u64) -> Result<Arc<Mutex<PageLog>>> {
        let (device_bytes, capacity) =
            (if kind == Kind::Device { size } else { 0 }, self.info.total_memory);
        let free = capacity - self.fixed_bytes;
        ensure!(
            device_bytes <= free,
            OutOfMemory,
            "{size} bytes do not fit in the {free} that the profile's GPU has free"
        );
        let count = if kind == Kind::Managed { size.div_ceil(self.info.page_size) } else { 0 };
        let pages = vec![Page { home: Home::Only(Side::Host), visits: 0 }; count as usize];
        let log = Arc::default();
        self.buffers.insert(slot, Buffer { pages, device_bytes, log: Arc::clone(&log) });
        self.fixed_bytes += device_bytes;
        self.evict();
        self.log_evictions();
        Ok(log)
    }

    pub fn remove(&mut self, slot: u64) {
        if let Some(Buffer { pages, device_bytes, .. }) = self.buffers.remove(&slot) {
            self.fixed_bytes -= device_bytes;
            self.resident_pages -=
                pages.iter().filter(|it| it.home.is_on(Side::Device)).count() as u64;
        }
    }

    /// Each page comes with its advice, and with whether it is written.
    pub fn touch(
        &mut self,
        slot: u64,
        by: Side,
        pages: impl Iterator<Item = (u64, Placement, bool)>,
    ) {
        let mut counts = PageCounts::default();
        for (page, advice, writes) in pages {
            let Some(home) = self.home(slot, page) else {
                counts.remote_accesses += u64::from(by == Side::Device);
                continue;
            };
            if home.is_on(by) && (home != Home::Both || !writes) {
                continue;
            }
            if !home.is_on(by) && home != Home::Nowhere && self.stays_remote(by, advice) {
                counts.remote_accesses += 1;
                continue;
            }
            match by {
                Side::Host => counts.host_faults += 1,
                Side::Device => counts.device_faults += 1,
            }
            self.bring(slot, page, by, advice.is_read_mostly && !writes, &mut counts);
        }
        self.log(slot, "demand", counts);
    }

    /// Whether this side uses a page with this advice where it lies.
    fn stays_remote(&self, by: Side, advice: Placement) -> bool {
        !advice.is_read_mostly
            && match by {
                Side::Device => {
                    advice.is_accessed_by_device
                        || advice.preferred.is_some_and(|it| it != Location::Device)
                }
                Side::Host => {
                    self.info.has(Capability::PageableMemory)
                        && (advice.is_accessed_by_host
                            || advice.preferred == Some(Location::Device))
                }
            }
    }

    pub fn prefetch(&mut self, slot: u64, to: Side, pages: impl Iterator<Item = (u64, Placement)>) {
        let mut counts = PageCounts::default();
        for (page, advice) in pages {
            self.bring(slot, page, to, advice.is_read_mostly, &mut counts);
        }
        self.log(slot, "prefetch", counts);
    }

    pub fn discard(&mut self, slot: u64, pages: Range<u64>) {
        pages.for_each(|page| self.set(slot, page, Home::Nowhere));
    }

    fn page(&self, slot: u64, page: u64) -> Option<Page> {
        self.buffers.get(&slot)?.pages.get(page as usize).copied()
    }

    fn home(&self, slot: u64, page: u64) -> Option<Home> {
        self.page(slot, page).map(|page| page.home)
    }

    fn bring(
        &mut self,
        slot: u64,
        page: u64,
        to: Side,
        keeps_a_copy: bool,
        counts: &mut PageCounts,
    ) {
        let Some(old) = self.home(slot, page) else { return };
        let moves = !old.is_on(to) && old != Home::Nowhere;
        match to {
            Side::Host => counts.migrated_to_host += u64::from(moves),
            Side::Device => counts.migrated_to_device += u64::from(moves),
        }
        let is_copied = keeps_a_copy && (moves || old == Home::Both);
        self.set(slot, page, if is_copied { Home::Both } else { Home::Only(to) });
        self.evict();
    }

    fn set(&mut self, slot: u64, page: u64, home: Home) {
        let buffer = self.buffers.get_mut(&slot);
        let Some(it) = buffer.and_then(|buffer| buffer.pages.get_mut(page as usize)) else {
            return;
        };
        match (mem::replace(&mut it.home, home).is_on(Side::Device), home.is_on(Side::Device)) {
            (true, false) => self.resident_pages -= 1,
            (false, true) => {
                self.resident_pages += 1;
                it.visits = it.visits.wrapping_add(1);
                self.visits.push_back(Visit { slot, page: page as u32, number: it.visits });
                self.forget_old_visits();
            }
            _ => {}
        }
    }

    fn lasts(&self, visit: Visit) -> bool {
        let page = self.page(visit.slot, visit.page.into());
        page.is_some_and(|it| it.visits == visit.number && it.home.is_on(Side::Device))
    }

    /// Keeps the list within about twice the resident pages.
    fn forget_old_visits(&mut self) {
        const SLACK: u64 = 1024;
        if self.visits.len() as u64 > 2 * self.resident_pages + SLACK {
            let mut visits = mem::take(&mut self.visits);
            visits.retain(|visit| self.lasts(*visit));
            self.visits = visits;
        }
    }

    /// The page that came first goes first, since a driver does not see a page being used once it is there.
    fn evict(&mut self) {
        let room = (self.info.total_memory - self.fixed_bytes) / self.info.page_size;
        while self.resident_pages > room
            && let Some(visit) = self.visits.pop_front()
        {
            if self.lasts(visit) {
                let (slot, page) = (visit.slot, visit.page.into());
                let has_a_copy = self.home(slot, page) == Some(Home::Both);
                self.evicted.entry(slot).or_default().migrated_to_host += u64::from(!has_a_copy);
                self.set(slot, page, Home::Only(Side::Host));
            }
        }
    }

    fn log(&mut self, slot: u64, cause: &'static str, counts: PageCounts) {
        self.buffers.get(&slot).into_iter().for_each(|it| it.log.lock().add(cause, counts));
        self.log_evictions();
    }

    fn log_evictions(&mut self) {
        for (slot, counts) in mem::take(&mut self.evicted) {
            self.buffers
                .get(&slot)
                .into_iter()
                .for_each(|it| it.log.lock().add("eviction", counts));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its GPU holds four pages, and buffers 0 and 1 have three each.
    fn small(profile: &str) -> (Paging, [Arc<Mutex<PageLog>>; 2]) {
        let info = crate::profile::info(profile).unwrap();
        let size = 3 * info.page_size;
        let mut paging = Paging::new(Arc::new(Info { total_memory: 4 * info.page_size, ..info }));
        let counts = [0, 1].map(|slot| paging.add(slot, Kind::Managed, size).unwrap());
        (paging, counts)
    }

    fn figures(log: &Mutex<PageLog>) -> [u64; 5] {
        log.lock().counts.figures().map(|(_, count)| *count)
    }

    #[test]
    fn advice_decides_between_a_fault_and_a_remote_access() {
        let none = Placement::default();
        let on_device = Placement { preferred: Some(Location::Device), ..none };
        for (profile, advice, expected) in [
            ("h100", none, [2, 1, 2, 1, 0]),
            ("h100", Placement { is_read_mostly: true, ..none }, [2, 0, 1, 0, 0]),
            ("h100", Placement { is_accessed_by_device: true, ..none }, [0, 0, 0, 0, 2]),
            ("h100", on_device, [2, 1, 2, 1, 0]),
            ("gh200", on_device, [1, 0, 1, 0, 1]),
        ] {
            let (mut paging, counts) = small(profile);
            for (side, writes) in [(Side::Device, false), (Side::Host, false), (Side::Device, true)]
            {
                paging.touch(0, side, [(0, advice, writes)].into_iter());
            }
            assert_eq!(figures(&counts[0]), expected, "{profile} {advice:?}");
        }
    }

    #[test]
    fn a_full_gpu_evicts_what_came_first() {
        let (mut paging, counts) = small("h100");
        for slot in [0, 1] {
            paging.prefetch(slot, Side::Device, (0..3).map(|page| (page, Placement::default())));
        }
        assert_eq!(counts.each_ref().map(|it| figures(it)), [[0, 0, 3, 2, 0], [0, 0, 3, 0, 0]]);
        assert!(paging.add(2, Kind::Device, 5 << 12).is_err());
    }

    #[test]
    fn a_cycle_over_more_than_fits_faults_on_every_page_and_keeps_a_short_list() {
        let (mut paging, counts) = small("h100");
        let pages = || (0..3).map(|page| (page, Placement::default(), true));
        for slot in [0, 1].repeat(1000) {
            paging.touch(slot, Side::Device, pages());
        }
        assert_eq!(counts.each_ref().map(|it| figures(it)[0]), [3000, 3000]);
        for side in [Side::Host, Side::Device].repeat(1000) {
            paging.remove(1);
            paging.touch(0, side, pages());
        }
        assert!(paging.resident_pages == 3 && paging.visits.len() < 2000);
    }

    #[test]
    fn a_discarded_page_faults_and_does_not_move() {
        let (mut paging, counts) = small("h100");
        paging.discard(0, 0..1);
        paging.touch(0, Side::Device, [(0, Placement::default(), true)].into_iter());
        assert_eq!(figures(&counts[0]), [1, 0, 0, 0, 0]);
    }
}
