//! Remembers who last used each piece of global and shared memory, and finds the races.
//!
//! For each kind of access a cell keeps two stamps: of those that nothing orders, the two that lie
//! furthest apart. Whichever barrier of a block or a warp comes after both comes after all.

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;

use super::TouchKind::{self, Read, SyncRead, SyncWrite, Write};
use super::budget::Budget;
use super::knowledge::Time;
use super::order::{Order, Stamp, WordId};
use super::sparse::{PAGE_BYTES, Sparse};
use crate::interpreter::registers::{LANES, Mask, each_lane};

type Pair = [Stamp; 2];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Area {
    /// By its number, which all its grants have in common.
    Ram(u32),
    /// That of the block with this position in the team.
    Shared(u32),
}

#[derive(Default)]
struct Page {
    /// A cell is a word, halved this many times to suit the finest access so far.
    halvings: u32,
    /// By kind; empty until the page has an access of that kind.
    layers: [Box<[Pair]>; 4],
}

impl Page {
    /// The cells of `bytes`, which lie in this page.
    #[inline(always)]
    fn cells(&mut self, bytes: &Range<u64>, budget: &Budget) -> Range<usize> {
        let halvings = 2 - (bytes.start | bytes.end | 4).trailing_zeros();
        if halvings > self.halvings {
            self.split(halvings, budget);
        }
        let (start, shift) = (bytes.start % PAGE_BYTES, 2 - self.halvings);
        (start >> shift) as usize..((start + bytes.end - bytes.start) >> shift) as usize
    }

    #[cold]
    fn split(&mut self, halvings: u32, budget: &Budget) {
        let parts = 1 << (halvings - self.halvings);
        for layer in &mut self.layers {
            budget.charge(size_of_val(&**layer) * (parts - 1));
            *layer = layer.iter().flat_map(|pair| std::iter::repeat_n(*pair, parts)).collect();
        }
        self.halvings = halvings;
    }

    #[cold]
    fn add_layer(&mut self, kind: TouchKind, budget: &Budget) {
        let cells = (PAGE_BYTES as usize / 4) << self.halvings;
        budget.charge(cells * size_of::<Pair>());
        self.layers[kind as usize] = vec![Pair::default(); cells].into();
    }

    #[inline(always)]
    fn get(&self, kind: TouchKind, cell: usize) -> Option<Pair> {
        self.layers[kind as usize].get(cell).copied()
    }
}

/// An access in the shadow's terms. An atomic update is a `SyncWrite`.
pub(super) struct Visit {
    pub area: Area,
    pub bytes: Range<u64>,
    pub kind: TouchKind,
    pub stamp: Stamp,
    /// It synchronizes, and the thread uses the value that it found.
    pub observes: bool,
}

/// What the shadow asks about accesses that nothing orders.
pub(super) trait Excuses {
    /// Whether the visit is a store that leaves these bytes as they were.
    fn changes_nothing(&self, bytes: Range<u64>) -> bool;
    fn is_atomic(&self, stamp: Stamp) -> bool;
    fn is_compare_and_swap(&self, stamp: Stamp) -> bool;
    fn moves_volatile_data(&self, stamp: Stamp) -> bool;
    /// Whether the kernel is Triton's, in which spare threads load an element too, and store their own copies of a sum.
    fn is_tritons(&self) -> bool;
}

/// Why the order of two accesses is in doubt.
#[derive(Clone, Copy)]
pub(super) enum Doubtful {
    OnlyExchanged,
    OnlyVolatile,
}

/// What is left to say of a visit that does not surely race.
#[derive(Clone, Copy)]
pub(super) enum Misgiving {
    /// About its order with an earlier access.
    Order(Stamp, Doubtful),
    /// It is a read that races, but does no harm if its thread drops the value.
    SpareRead,
}

/// The lanes of a warp that stored what a word already held, and since when.
type Crowd = (Mask, Time);
type CrowdKey = (WordId, [usize; 2]);
const CROWD_BYTES: usize = 2 * size_of::<(CrowdKey, Crowd)>();

pub(super) struct Shadow {
    pages: Sparse<Page>,
    /// Of the running team, by word, block and warp. Each member may read the word back.
    crowds: HashMap<CrowdKey, Crowd>,
    /// Of the running team's shared memory: the last volatile store to each word. A cell forgets it once any thread has read it.
    volatile_stores: HashMap<WordId, Stamp>,
    budget: Budget,
}

fn page_of<'a>(pages: &'a mut Sparse<Page>, area: Area, bytes: &Range<u64>) -> &'a mut Page {
    let number = match area {
        Area::Ram(ram) => u64::from(ram),
        Area::Shared(member) => !u64::from(member),
    };
    pages.page((number, bytes.start / PAGE_BYTES))
}

impl Shadow {
    pub fn new(budget: &Budget) -> Shadow {
        Shadow {
            pages: Sparse::new(budget),
            crowds: HashMap::new(),
            volatile_stores: HashMap::new(),
            budget: budget.clone(),
        }
    }

    pub fn start_team(&mut self) {
        self.budget.refund(std::mem::take(&mut self.crowds).len() * CROWD_BYTES);
        self.volatile_stores.clear();
    }

    /// Records the visit, or returns an earlier access that races with it.
    #[inline(always)]
    pub fn visit(
        &mut self,
        visit: &Visit,
        order: &Order,
        excuses: &impl Excuses,
    ) -> Result<Option<Misgiving>, Stamp> {
        let page = page_of(&mut self.pages, visit.area, &visit.bytes);
        let cells = page.cells(&visit.bytes, &self.budget);
        if page.layers[visit.kind as usize].is_empty() {
            page.add_layer(visit.kind, &self.budget);
        }
        let origin = if matches!(visit.area, Area::Ram(_)) { 1 } else { order.team_start() };
        let (crowds, budget) = (&mut self.crowds, &self.budget);
        let mut check = Check {
            visit,
            order,
            origin,
            excuses,
            page,
            crowds,
            budget,
            misgiving: Cell::default(),
        };
        if matches!((visit.kind, visit.area), (SyncRead | SyncWrite, Area::Shared(_)))
            && visit.bytes.end - visit.bytes.start >= 4
        {
            cells.clone().for_each(|cell| check.doubt_volatile(cell, &mut self.volatile_stores));
        }
        for cell in cells {
            if visit.kind.writes() { check.write(cell)? } else { check.read(cell)? }
        }
        Ok(check.misgiving.get())
    }

    /// For each cell of `bytes`, its last plain write, and perhaps another of the same value.
    pub fn plain_writes(&mut self, area: Area, bytes: &Range<u64>) -> &[Pair] {
        let page = page_of(&mut self.pages, area, bytes);
        let cells = page.cells(bytes, &self.budget);
        page.layers[Write as usize].get(cells).unwrap_or_default()
    }

    /// Moves a thread's write of shared memory to the time at which it completed.
    pub fn postpone(&mut self, member: usize, bytes: &Range<u64>, write: Stamp, to: Time) {
        let page = page_of(&mut self.pages, Area::Shared(member as u32), bytes);
        let cells = page.cells(bytes, &self.budget);
        let pairs = page.layers[Write as usize].get_mut(cells).unwrap_or_default();
        for stamp in pairs.as_flattened_mut().iter_mut().filter(|stamp| **stamp == write) {
            *stamp = Stamp::new(to, write.pc(), write.thread());
        }
    }
}

struct Check<'a, E> {
    visit: &'a Visit,
    order: &'a Order,
    origin: Time,
    excuses: &'a E,
    page: &'a mut Page,
    crowds: &'a mut HashMap<CrowdKey, Crowd>,
    budget: &'a Budget,
    misgiving: Cell<Option<Misgiving>>,
}

impl<E: Excuses> Check<'_, E> {
    #[inline(always)]
    fn follows(&self, earlier: Stamp) -> bool {
        earlier == Stamp::NONE
            || self.order.precedes(earlier, self.visit.stamp.thread(), self.origin)
    }

    /// Fails with an access of that kind which neither comes before the visit nor is excused.
    #[inline(always)]
    fn require(
        &self,
        kind: TouchKind,
        cell: usize,
        excused: impl Fn(Stamp) -> bool,
    ) -> Result<(), Stamp> {
        let Some(pair) = self.page.get(kind, cell) else { return Ok(()) };
        for stamp in pair {
            if !self.follows(stamp) && !excused(stamp) {
                return Err(stamp);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn read(&mut self, cell: usize) -> Result<(), Stamp> {
        // Two plain writes are of one value, so it is enough to follow either.
        match self.page.get(Write, cell) {
            Some([first, Stamp::NONE]) if self.follows(first) => {
                let thread = self.visit.stamp.thread();
                self.doubt(
                    first,
                    Doubtful::OnlyExchanged,
                    self.order.rests_on_an_exchange(first, thread),
                );
            }
            Some([first, second])
                if !self.follows(first)
                    && (second == Stamp::NONE
                        || !self.follows(second) && !self.follows_crowd(cell, first)) =>
            {
                if !self.may_be_spare(first) {
                    return Err(first);
                }
                self.misgiving.set(Some(Misgiving::SpareRead));
            }
            _ => {}
        }
        if self.visit.kind == Read {
            // A loop around a compare-and-swap starts from a plain guess.
            self.require(SyncWrite, cell, |write| self.excuses.is_compare_and_swap(write))?;
        }
        self.remember(cell);
        Ok(())
    }

    fn write(&mut self, cell: usize) -> Result<(), Stamp> {
        let Visit { area, kind, stamp, .. } = *self.visit;
        // Copies of a sum can differ by rounding, and Triton's user has no say in its shared memory.
        let is_copy_of_a_sum = |other: Stamp| {
            self.excuses.is_tritons() && matches!(area, Area::Shared(_)) && other.pc() == stamp.pc()
        };
        let repeats = |other| {
            !self.excuses.is_atomic(other)
                && (is_copy_of_a_sum(other) || self.excuses.changes_nothing(self.bytes_of(cell)))
        };
        self.require(Write, cell, repeats)?;
        if kind == SyncWrite {
            self.require(Read, cell, |_| self.excuses.is_compare_and_swap(stamp))?;
            self.remember(cell);
            return Ok(());
        }
        self.require(SyncWrite, cell, repeats)?;
        if self.require(Write, cell, |_| false).is_err() {
            self.join_crowd(cell);
            return Ok(());
        }
        self.require(Read, cell, |read| self.may_be_spare(read) && self.has_twin(read, cell))?;
        self.require(SyncRead, cell, |_| false)?;
        self.page.layers[Write as usize][cell] = [stamp, Stamp::NONE];
        Ok(())
    }

    #[inline(always)]
    fn doubt(&self, other: Stamp, why: Doubtful, applies: bool) {
        if applies {
            self.misgiving.set(Some(Misgiving::Order(other, why)));
        }
    }

    /// Volatile accesses never race. But data that passes so between two warps of a block needs a barrier all the same.
    #[inline(never)]
    fn doubt_volatile(&self, cell: usize, stores: &mut HashMap<WordId, Stamp>) {
        let Visit { area, stamp, kind, .. } = *self.visit;
        let word = (area, self.bytes_of(cell).start / 4);
        if !self.excuses.moves_volatile_data(stamp) {
            // The word is a flag or an atomic.
            stores.remove(&word);
            return;
        }
        let others = if kind == SyncWrite {
            stores.insert(word, stamp);
            self.page.get(SyncRead, cell)
        } else {
            stores.get(&word).map(|store| [*store, Stamp::NONE])
        };
        for other in others.into_iter().flatten() {
            let is_loose = !self.follows(other) && other.warp() != stamp.warp();
            self.doubt(
                other,
                Doubtful::OnlyVolatile,
                is_loose && self.excuses.moves_volatile_data(other),
            );
        }
    }

    /// Whether the reader, of the visit and this access, may be one of Triton's spare threads, which drop what they load.
    #[cold]
    fn may_be_spare(&self, other: Stamp) -> bool {
        self.excuses.is_tritons()
            && matches!(self.visit.area, Area::Ram(_))
            && self.order.is_own(other)
    }

    /// Whether another thread has made the same read.
    fn has_twin(&self, read: Stamp, cell: usize) -> bool {
        let mut reads = self.page.get(Read, cell).into_iter().flatten();
        reads.any(|it| it != read && it != Stamp::NONE && it.pc() == read.pc())
    }

    #[inline(always)]
    fn remember(&mut self, cell: usize) {
        let Visit { kind, stamp, observes, .. } = *self.visit;
        // Who has seen a synchronizing write comes after it, with or without a fence.
        if observes && let Some(writes) = self.page.get(SyncWrite, cell) {
            self.page.layers[SyncWrite as usize][cell] =
                writes.map(|write| if self.follows(write) { write } else { Stamp::NONE });
        }
        let [first, second] = self.page.layers[kind as usize][cell];
        self.page.layers[kind as usize][cell] = match (self.follows(first), self.follows(second)) {
            (true, true) => [stamp, Stamp::NONE],
            (true, false) => [second, stamp],
            (false, true) => [first, stamp],
            (false, false) => [first, self.further_from(first, second)],
        };
    }

    /// Of the visit and `rival`. The visit wins a tie.
    #[inline(always)]
    fn further_from(&self, first: Stamp, rival: Stamp) -> Stamp {
        let is_near = first.warp() == self.visit.stamp.warp() && self.order.is_own(first);
        if is_near && rival != Stamp::NONE && rival.warp() != first.warp() {
            rival
        } else {
            self.visit.stamp
        }
    }

    fn bytes_of(&self, cell: usize) -> Range<u64> {
        let len = 4 >> self.page.halvings;
        let start = self.visit.bytes.start / PAGE_BYTES * PAGE_BYTES + cell as u64 * len;
        start..start + len
    }

    fn crowd_key(&self, cell: usize) -> CrowdKey {
        (
            (self.visit.area, self.bytes_of(cell).start / 4),
            [self.order.member(), self.visit.stamp.warp()],
        )
    }

    #[inline(never)]
    fn join_crowd(&mut self, cell: usize) {
        let (stamp, [first, second]) = (self.visit.stamp, self.page.layers[Write as usize][cell]);
        self.page.layers[Write as usize][cell][1] = self.further_from(first, second);
        let crowd = self.crowds.entry(self.crowd_key(cell)).or_insert_with(|| {
            self.budget.charge(CROWD_BYTES);
            Crowd::default()
        });
        if crowd.1 < first.time() {
            *crowd = (0, stamp.time());
        }
        crowd.0 |= 1 << (stamp.thread() % LANES);
    }

    #[inline(never)]
    fn follows_crowd(&self, cell: usize, first: Stamp) -> bool {
        let Some(&(lanes, time)) = self.crowds.get(&self.crowd_key(cell)) else { return false };
        let member = |lane| Stamp::new(time, 0, self.visit.stamp.warp() * LANES + lane);
        time >= first.time() && each_lane(lanes).any(|lane| self.follows(member(lane)))
    }
}
