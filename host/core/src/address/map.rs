//! An instance's exposed views, by address. A view leaves the map at the moment that its allocation ends.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use warpcell_device::{ByAddress, FormerViews, Result, View, ensure};

use super::directory::Directory;
use crate::Buffer;
use crate::buffer::Allocation;
use crate::queue::Point;

#[derive(Default)]
pub(crate) struct AddressMap(Arc<Mutex<State>>);

/// Dropping a buffer may take this lock, so none is dropped while it is held.
#[derive(Default)]
struct State {
    /// By first address. They are apart, and none is empty.
    entries: BTreeMap<u64, Entry>,
    /// Rises with each change of the entries.
    version: u64,
    /// That of this version, once a launch has needed it.
    directory: Option<Arc<Directory>>,
    former: Arc<FormerViews>,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub view: View,
    /// When the allocation is zeroed.
    pub ready: Point,
    pub is_loan: bool,
    allocation: Weak<Allocation>,
}

impl Entry {
    fn end(&self) -> u64 {
        self.view.address() + self.view.size
    }

    /// Whether it gives all that the other does.
    fn covers(&self, other: &Self) -> bool {
        self.view.address() <= other.view.address()
            && other.end() <= self.end()
            && (self.view.writable || !other.view.writable)
    }

    pub fn buffer(&self) -> Option<Buffer> {
        Some(Buffer::of_view(self.allocation.upgrade()?, &self.view))
    }
}

impl State {
    /// Starts a new version. The caller drops the last one's directory once it has let go of the lock.
    #[must_use]
    fn change(&mut self) -> Option<Arc<Directory>> {
        self.version += 1;
        self.directory.take()
    }
}

impl AddressMap {
    pub fn version(&self) -> u64 {
        self.0.lock().version
    }

    /// A launch's share of the present version, with no views yet.
    pub fn begin_launch(&self) -> ByAddress {
        let state = self.0.lock();
        ByAddress { version: state.version, exposed: None, former: state.former.clone() }
    }

    /// The view that holds an address, or else the one that ends there.
    pub fn find(&self, address: u64) -> Option<(Buffer, View)> {
        let state = self.0.lock();
        let (_, entry) = state.entries.range(..=address).next_back()?;
        let entry = Some(entry).filter(|entry| address <= entry.end())?;
        Some((entry.buffer()?, entry.view.clone()))
    }

    /// Exposes a view that is not empty, if the map then has at most `limit`.
    pub fn add(&self, buffer: &Buffer, limit: u64) -> Result<()> {
        let new = Entry {
            view: buffer.for_reading()?,
            ready: buffer.ready()?,
            is_loan: buffer.allocation.loan.is_some(),
            allocation: Arc::downgrade(&buffer.allocation),
        };
        let (start, block) = (new.view.address(), &new.view.block);
        let overlapped: Vec<Entry> = {
            let state = self.0.lock();
            let below_its_end = state.entries.range(..new.end()).rev().map(|(_, entry)| entry);
            below_its_end.take_while(|entry| entry.end() > start).cloned().collect()
        };
        for old in &overlapped {
            // Only loans can share bytes with another allocation. They end together, so one can stand for another.
            let is_of_the_same = Weak::ptr_eq(&old.allocation, &new.allocation);
            ensure!(
                (is_of_the_same || (old.is_loan && new.is_loan))
                    && (old.covers(&new) || new.covers(old)),
                InvalidArgument,
                "this view of {buffer} overlaps one that is exposed, and neither has all the bytes and rights of the other"
            );
            if !is_of_the_same {
                old.buffer().iter().chain([buffer]).for_each(Buffer::note_write);
            }
        }
        if overlapped.iter().any(|old| old.covers(&new)) {
            return Ok(());
        }
        let count = self.0.lock().entries.len() - overlapped.len();
        ensure!(
            (count as u64) < limit,
            QuotaExceeded,
            "one more would pass the limit of {limit} exposed views (`limits.handles`)"
        );
        buffer.keep_exposure(|| Exposure {
            state: Arc::downgrade(&self.0),
            id: buffer.id(),
            addresses: block.address..block.address + block.size,
        });
        let mut state = self.0.lock();
        for old in &overlapped {
            state.entries.remove(&old.view.address());
        }
        state.entries.insert(start, new);
        let outdated = state.change();
        drop(state);
        drop(outdated);
        Ok(())
    }

    pub(super) fn directory(&self) -> Option<Arc<Directory>> {
        self.0.lock().directory.clone()
    }

    /// All entries in the order of their addresses, with their version.
    pub(super) fn entries(&self) -> (Vec<Entry>, u64) {
        let state = self.0.lock();
        (state.entries.values().cloned().collect(), state.version)
    }

    /// Keeps a directory for later launches, unless an allocation has ended since its `version`.
    pub(super) fn keep_directory(&self, directory: &Arc<Directory>, version: u64) {
        let mut state = self.0.lock();
        if state.version == version {
            state.directory.get_or_insert_with(|| directory.clone());
        }
    }
}

/// Lives beside an allocation's block, and takes its views out of the map when that is let go.
pub(crate) struct Exposure {
    state: Weak<Mutex<State>>,
    /// The allocation's id, and all of its addresses.
    id: u64,
    addresses: Range<u64>,
}

impl Exposure {
    /// A device may keep labels with a directory, so a new label needs a new one.
    pub fn note_new_label(&self) {
        drop(self.state.upgrade().and_then(|state| state.lock().change()));
    }
}

impl Drop for Exposure {
    fn drop(&mut self) {
        let Some(state) = self.state.upgrade() else { return };
        let mut state = state.lock();
        let outdated = state.change();
        let is_its_own = |_: &u64, entry: &mut Entry| entry.view.label.id == self.id;
        let gone: Vec<_> = state.entries.extract_if(self.addresses.clone(), is_its_own).collect();
        gone.iter().for_each(|(_, entry)| state.former.add(&entry.view, state.version));
        drop(state);
        drop((outdated, gone));
    }
}
