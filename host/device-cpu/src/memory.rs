//! Allocations. Their addresses are made up, so a kernel learns nothing of the host's.

use std::any::Any;
use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use warpcell_device::{
    ALIGNMENT, Advice, Info, Kind, Lent, Location, Memory, PageLog, Pages, Placement, Result, View,
    downcast, error,
};

use crate::interpreter::{FIRST_BUFFER_ADDRESS, Ram, RamGrant, VariableSpace};
use crate::paging::{Paging, Side};

/// Between any two allocations, so that a 32-bit index that strays is still blamed on its own.
const GAP: u64 = 1 << 37;

/// How many allocations an instance makes before its addresses come round again.
const SLOTS: u64 = 1 << 24;

/// One instance's addresses. Every run gets the same ones.
pub(crate) struct Heap {
    state: Arc<Mutex<Slots>>,
    paging: Arc<Mutex<Paging>>,
    pub variables: VariableSpace,
}

#[derive(Default)]
struct Slots {
    next: u64,
    taken: HashSet<u64>,
}

impl Heap {
    pub fn new(info: Arc<Info>) -> Self {
        Self {
            state: Arc::default(),
            paging: Arc::new(Mutex::new(Paging::new(info))),
            variables: VariableSpace::default(),
        }
    }

    pub fn allocate(&self, kind: Kind, size: u64, info: &Info) -> Result<CpuMemory> {
        let no_room = || error!(OutOfMemory, "the host has no room for {size} bytes");
        let mut ram = (size <= GAP).then(|| Ram::zeroed(size)).flatten().ok_or_else(no_room)?;
        if kind != Kind::Device {
            ram.track_pages();
        }
        self.place(Arc::new(ram), kind, size, info)
    }

    /// Its address keeps the alignment of the real one. Its pages are not modelled.
    pub fn borrow(&self, lent: Lent, info: &Info) -> Result<Option<CpuMemory>> {
        let Some(words) = lent.words.filter(|_| lent.size <= GAP - ALIGNMENT) else {
            return Ok(None);
        };
        let mut memory = self.place(Arc::new(Ram::lent(words)), Kind::Device, 0, info)?;
        memory.address += lent.address % ALIGNMENT;
        Ok(Some(memory))
    }

    /// A module's variable as a buffer, at the address that the module's kernels know it by.
    pub fn of_variable(&self, variable: &RamGrant, info: &Info) -> Result<CpuMemory> {
        let mut memory = self.place(variable.ram.clone(), Kind::Device, 0, info)?;
        memory.address = variable.address;
        Ok(memory)
    }

    fn place(&self, ram: Arc<Ram>, kind: Kind, size: u64, info: &Info) -> Result<CpuMemory> {
        let no_room = || error!(OutOfMemory, "the instance has too many allocations");
        let Slots { next, taken } = &mut *self.state.lock();
        let slot = (0..SLOTS)
            .map(|step| (*next + step) % SLOTS)
            .find(|slot| taken.insert(*slot))
            .ok_or_else(no_room)?;
        *next = slot + 1;
        let counts =
            self.paging.lock().add(slot, kind, size).inspect_err(|_| _ = taken.remove(&slot))?;
        Ok(CpuMemory {
            ram,
            pages: Pages::new(size, info),
            page_size: info.page_size,
            counts: (kind != Kind::Device).then_some(counts),
            slot,
            address: FIRST_BUFFER_ADDRESS + (2 * slot + 1) * GAP,
            slots: self.state.clone(),
            paging: self.paging.clone(),
        })
    }
}

pub(crate) struct CpuMemory {
    pub ram: Arc<Ram>,
    pages: Pages,
    page_size: u64,
    /// Device memory has none, since it never moves.
    counts: Option<Arc<Mutex<PageLog>>>,
    slot: u64,
    address: u64,
    slots: Arc<Mutex<Slots>>,
    paging: Arc<Mutex<Paging>>,
}

impl Drop for CpuMemory {
    fn drop(&mut self) {
        self.paging.lock().remove(self.slot);
        self.slots.lock().taken.remove(&self.slot);
    }
}

impl CpuMemory {
    pub fn of(view: &View) -> Result<&Self> {
        downcast(view.block.memory.as_ref() as &dyn Any)
    }

    fn advised(&self, offset: u64, size: u64) -> impl Iterator<Item = (u64, Placement)> {
        (offset / self.page_size..).zip(self.pages.each(offset, size))
    }

    pub fn prefetch(&self, offset: u64, size: u64, to: Location) {
        self.pages.prefetch(offset, size, to);
        self.bring(offset, size, if to == Location::Device { Side::Device } else { Side::Host });
    }

    /// Moves managed pages with no fault.
    pub fn bring(&self, offset: u64, size: u64, to: Side) {
        self.paging.lock().prefetch(self.slot, to, self.advised(offset, size));
    }

    pub fn discard(&self, offset: u64, size: u64) {
        self.paging
            .lock()
            .discard(self.slot, offset / self.page_size..(offset + size) / self.page_size);
    }

    /// Tells the model of the pages that kernels have touched since it was last told.
    pub fn count_kernel_touches(&self) {
        if self.counts.is_none() {
            return;
        }
        let mut pages: Vec<(u64, bool)> = self
            .ram
            .take_touched()
            .into_iter()
            .map(|(piece, writes)| (piece * Ram::PIECE_BYTES / self.page_size, writes))
            .collect();
        pages.dedup_by(|next, last| (next.0 == last.0).then(|| last.1 |= next.1).is_some());
        let advised =
            |(page, writes)| (page, self.pages.placement(page * self.page_size, 1), writes);
        self.paging.lock().touch(self.slot, Side::Device, pages.into_iter().map(advised));
    }

    fn count_host_touch(&self, offset: u64, size: usize, writes: bool) {
        let pages = self.advised(offset, size as u64).map(|(page, advice)| (page, advice, writes));
        self.paging.lock().touch(self.slot, Side::Host, pages);
    }
}

impl Memory for CpuMemory {
    fn address(&self) -> u64 {
        self.address
    }

    fn exposed(&self) -> (u64, bool) {
        (self.ram.host_address(), true)
    }

    fn release(self: Box<Self>) -> Result<u64, Box<dyn Memory>> {
        Err(self)
    }

    fn read(&self, offset: u64, out: &mut [u8]) {
        self.count_host_touch(offset, out.len(), false);
        self.ram.read(offset, out);
    }

    fn write(&self, offset: u64, bytes: &[u8]) {
        self.count_host_touch(offset, bytes.len(), true);
        self.ram.write(offset, bytes);
    }

    fn advise(&self, offset: u64, size: u64, advice: Advice, location: Location) -> Result<()> {
        self.pages.advise(offset, size, advice, location);
        Ok(())
    }

    fn placement(&self, offset: u64, size: u64) -> Result<Placement> {
        Ok(self.pages.placement(offset, size))
    }

    fn page_log(&self) -> Option<Arc<Mutex<PageLog>>> {
        self.counts.clone()
    }
}
