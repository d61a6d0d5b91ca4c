//! Which accesses happen before which.
//!
//! One clock serves the whole launch, and ticks at each event that synchronizes. Barriers of a whole
//! block or within a warp only raise a time; other barriers, flags and waits pass [`Knowledge`] along.

use std::collections::HashMap;
use std::rc::Rc;

use super::budget::Budget;
use super::knowledge::{Actor, Forest, Knowledge, Layer, Sighting, Time};
use super::shadow::Area;
use super::timeline::Timeline;
use crate::interpreter::code::Scope;
use crate::interpreter::execute::{BARRIERS, Formation};
use crate::interpreter::registers::{LANES, Mask, each_lane};

/// One access: its time, its op, and its thread within the block that ran at that time.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Stamp(u64);

impl Stamp {
    /// Comes before everything.
    pub const NONE: Stamp = Stamp(0);
    const THREAD_BITS: u32 = 10;

    #[inline(always)]
    pub fn new(time: Time, pc: u32, thread: usize) -> Stamp {
        Stamp(u64::from(time) << 32 | u64::from(pc << Self::THREAD_BITS) | thread as u64)
    }

    #[inline(always)]
    pub fn time(self) -> Time {
        (self.0 >> 32) as Time
    }

    pub fn pc(self) -> u32 {
        self.0 as u32 >> Self::THREAD_BITS
    }

    #[inline(always)]
    pub fn thread(self) -> usize {
        self.0 as usize % (1 << Self::THREAD_BITS)
    }

    #[inline(always)]
    pub fn warp(self) -> usize {
        self.thread() / LANES
    }
}

/// A word of memory, by its index in its area.
pub(super) type WordId = (Area, u64);

/// Accesses that a fence has made ready for a flag to publish.
#[derive(Clone, Default)]
struct Fenced {
    for_block: Knowledge,
    /// Part of `for_block`.
    for_grid: Knowledge,
}

impl Fenced {
    fn learn(&mut self, other: &Fenced) {
        self.for_block.learn(&other.for_block);
        self.for_grid.learn(&other.for_grid);
    }
}

/// What a barrier passes from those who arrive to those who wait.
#[derive(Clone, Default)]
pub(super) struct Parcel {
    pub known: Knowledge,
    fenced: Fenced,
}

impl Parcel {
    pub fn learn(&mut self, other: &Parcel) {
        self.known.learn(&other.known);
        self.fenced.learn(&other.fenced);
    }
}

#[derive(Clone, Default)]
struct WarpOrder {
    /// When all of its lanes last met.
    met: Time,
    /// When it last did anything that orders memory by the rules of PTX. A shuffle or a vote does not.
    synchronized: Time,
    /// For each lane, when it last heard from each other. Times of earlier blocks do no harm.
    heard: [[Time; LANES]; LANES],
    known: [Knowledge; LANES],
    /// The lanes whose `known` is not empty.
    knowing: Mask,
    /// It passes through barriers: code often fences, meets, and lets one thread raise the flag.
    fenced: Fenced,
}

impl WarpOrder {
    fn known_to(&self, lanes: Mask) -> Knowledge {
        let (mut all, mut last) = (Knowledge::default(), &Knowledge::default());
        for known in each_lane(lanes & self.knowing).map(|lane| &self.known[lane]) {
            if !known.is(last) {
                all.learn(known);
            }
            last = known;
        }
        all
    }

    fn heard_by(&self, lanes: Mask, now: Time) -> [Time; LANES] {
        let mut times = [0; LANES];
        for lane in each_lane(lanes) {
            times = std::array::from_fn(|other| times[other].max(self.heard[lane][other]));
        }
        each_lane(lanes).for_each(|lane| times[lane] = now);
        times
    }

    /// `all` includes what the lanes knew.
    fn replace_known(&mut self, lanes: Mask, all: &Knowledge) {
        if !all.is_empty() {
            each_lane(lanes).for_each(|lane| self.known[lane] = all.clone());
            self.knowing |= lanes;
        }
    }

    fn learn(&mut self, lanes: Mask, news: &Knowledge) {
        if news.is_empty() {
            return;
        }
        // Lanes that knew the same go on sharing it.
        let mut last: Option<[Knowledge; 2]> = None;
        for lane in each_lane(lanes) {
            let known = &mut self.known[lane];
            match &last {
                Some([before, after]) if before.is(known) => *known = after.clone(),
                _ => {
                    let before = known.clone();
                    known.learn(news);
                    last = Some([before, known.clone()]);
                }
            }
        }
        self.knowing |= lanes;
    }
}

type Flags = HashMap<WordId, Knowledge>;
const FLAG_BYTES: usize = 2 * size_of::<(WordId, Knowledge)>();

#[derive(Clone, Default)]
struct BlockOrder {
    /// When the whole block last met.
    met: Time,
    warps: Vec<WarpOrder>,
    /// What the warps that have reached each named barrier bring to it.
    brought: [Parcel; BARRIERS],
    /// What each word has published to this block alone.
    flags: Flags,
}

pub(super) struct Order {
    now: Time,
    timeline: Timeline,
    team_start: Time,
    /// The number of the team's first block, and the position in the team of the one that runs.
    first_block: u32,
    member: usize,
    /// From this time on, only the threads of the running block have acted.
    own_since: Time,
    forest: Rc<Forest>,
    /// That of the running block. Its place among the team's `blocks` is empty meanwhile.
    block: BlockOrder,
    blocks: Vec<BlockOrder>,
    /// What each word of shared memory has published to its cluster, and each other word to all.
    cluster_flags: Flags,
    grid_flags: Flags,
    has_clusters: bool,
    budget: Budget,
}

impl Order {
    /// What it holds for a block from the start.
    pub fn block_bytes(warps: usize) -> usize {
        size_of::<BlockOrder>() + warps * size_of::<WarpOrder>()
    }

    pub fn new(formation: &Formation, budget: &Budget) -> Order {
        let warps = vec![WarpOrder::default(); formation.warps()];
        let mut blocks = vec![BlockOrder { warps, ..BlockOrder::default() }; formation.members];
        // Each block takes a tick, so no more of them ever start.
        let numbers = (formation.teams * formation.members as u64).try_into().unwrap_or(Time::MAX);
        Order {
            now: 0,
            timeline: Timeline::new(budget),
            team_start: 0,
            first_block: 0,
            member: 0,
            own_since: 0,
            forest: Forest::new(numbers, budget),
            block: std::mem::take(&mut blocks[0]),
            blocks,
            cluster_flags: Flags::new(),
            grid_flags: Flags::new(),
            has_clusters: formation.cluster_blocks > 1,
            budget: budget.clone(),
        }
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn is_out_of_time(&self) -> bool {
        self.now == Time::MAX
    }

    fn tick(&mut self) -> Time {
        self.now = self.now.saturating_add(1);
        self.now
    }

    pub fn start_team(&mut self, index: u64) {
        self.first_block = (index * self.blocks.len() as u64) as u32;
        self.resume();
        self.team_start = self.now;
        for block in self.blocks.iter_mut().chain([&mut self.block]) {
            for warp in &mut block.warps {
                each_lane(warp.knowing).for_each(|lane| warp.known[lane] = Knowledge::default());
                (warp.knowing, warp.fenced) = Default::default();
            }
            (block.met, block.brought) = (self.team_start, Default::default());
            self.budget.refund(std::mem::take(&mut block.flags).len() * FLAG_BYTES);
        }
        self.budget.refund(std::mem::take(&mut self.cluster_flags).len() * FLAG_BYTES);
    }

    pub fn enter_block(&mut self, member: usize) {
        if member != self.member {
            for place in [self.member, member] {
                std::mem::swap(&mut self.block, &mut self.blocks[place]);
            }
            self.member = member;
            self.resume();
        }
    }

    /// Starts a period of the running block's threads.
    fn resume(&mut self) {
        self.own_since = self.tick();
        self.timeline.begin(self.now, self.block_number(self.member), None);
    }

    /// Gives a time at which only `actor` acts, for work that the running block starts.
    pub fn start_work(&mut self, actor: Actor) -> Time {
        let time = self.tick();
        self.timeline.begin(time, self.block_number(self.member), Some(actor));
        self.resume();
        time
    }

    /// What a thread knows once the work that `actor` has so far is complete.
    pub fn all_work_of(&mut self, actor: Actor) -> Knowledge {
        Knowledge::of_actor(actor, self.tick(), &self.forest)
    }

    #[inline(always)]
    pub fn team_start(&self) -> Time {
        self.team_start
    }

    /// The position in the team of the running block.
    #[inline(always)]
    pub fn member(&self) -> usize {
        self.member
    }

    pub fn block_number(&self, member: usize) -> u32 {
        self.first_block.saturating_add(member as u32)
    }

    /// The number of the block that ran at `time`.
    pub fn block_at(&self, time: Time) -> u32 {
        self.timeline.block_at(time)
    }

    pub fn actor_of(&self, stamp: Stamp) -> Actor {
        self.timeline.actor_of(stamp)
    }

    /// Whether a thread of the running block made the access.
    #[inline(always)]
    pub fn is_own(&self, stamp: Stamp) -> bool {
        stamp.time() >= self.own_since
            || stamp.time() >= self.team_start && self.is_of_running_block(self.actor_of(stamp))
    }

    fn is_of_running_block(&self, actor: Actor) -> bool {
        actor.layer == Layer::Threads && actor.block == self.block_number(self.member)
    }

    /// Whether `earlier` happens before what `thread` of the running block does now. All before
    /// `origin` does: that is when the memory came to be.
    #[inline(always)]
    pub fn precedes(&self, earlier: Stamp, thread: usize, origin: Time) -> bool {
        if earlier.time() >= self.own_since {
            return self.has_met(earlier, thread)
                || self.knows_any(thread) && self.has_heard(earlier, thread);
        }
        earlier.time() < origin
            || (earlier.time() >= self.team_start || self.knows_any(thread))
                && self.has_heard(earlier, thread)
    }

    /// For an access of the running block's threads.
    #[inline(always)]
    fn has_met(&self, earlier: Stamp, thread: usize) -> bool {
        let (time, other) = (earlier.time(), earlier.thread());
        let warp = &self.block.warps[thread / LANES];
        time < self.block.met
            || other / LANES == thread / LANES
                && (other == thread
                    || time < warp.met.max(warp.heard[thread % LANES][other % LANES]))
    }

    #[inline(always)]
    fn knows_any(&self, thread: usize) -> bool {
        self.block.warps[thread / LANES].knowing != 0
    }

    #[inline(never)]
    fn has_heard(&self, of: Stamp, thread: usize) -> bool {
        let actor = self.actor_of(of);
        self.is_of_running_block(actor) && self.has_met(of, thread)
            || self.known_to_thread(thread).covers(actor, of.time())
    }

    pub fn known_to_thread(&self, thread: usize) -> &Knowledge {
        &self.block.warps[thread / LANES].known[thread % LANES]
    }

    /// What any thread of the running block has learned.
    pub fn known_to_block(&self) -> Knowledge {
        let mut known = Knowledge::default();
        self.block.warps.iter().for_each(|warp| known.learn(&warp.known_to(Mask::MAX)));
        known
    }

    pub fn meet_in_warp(&mut self, warp: usize, lanes: Mask) {
        let now = self.tick();
        let warp = &mut self.block.warps[warp];
        if lanes == Mask::MAX {
            warp.met = now;
        } else {
            let times = warp.heard_by(lanes, now);
            each_lane(lanes).for_each(|lane| warp.heard[lane] = times);
        }
        warp.replace_known(lanes, &warp.known_to(lanes));
    }

    pub fn note_synchronized(&mut self, warp: usize) {
        self.block.warps[warp].synchronized = self.now;
    }

    /// For an access that [precedes](Self::precedes): whether it does so only by a shuffle, a vote or the like.
    #[inline(always)]
    pub fn rests_on_an_exchange(&self, earlier: Stamp, thread: usize) -> bool {
        earlier.warp() == thread / LANES
            && earlier.thread() != thread
            && earlier.time() >= self.own_since.max(self.block.met)
            && earlier.time() >= self.block.warps[thread / LANES].synchronized
            && !self.known_to_thread(thread).covers(self.actor_of(earlier), earlier.time())
    }

    pub fn meet_in_block(&mut self, barrier: usize) {
        self.block.met = self.tick();
        let (known, mut fenced) = (self.known_to_block(), Fenced::default());
        self.block.warps.iter().for_each(|warp| fenced.learn(&warp.fenced));
        for warp in &mut self.block.warps {
            warp.replace_known(Mask::MAX, &known);
            warp.fenced = fenced.clone();
        }
        self.block.brought[barrier] = Parcel::default();
    }

    /// All that happens before what any of `lanes` does next.
    fn past_of(&mut self, index: usize, lanes: Mask) -> Knowledge {
        let now = self.tick();
        let warp = &self.block.warps[index];
        let sighting = Sighting {
            layer: Layer::Threads,
            block: self.block_number(self.member),
            block_time: self.block.met,
            warp: index,
            warp_time: if lanes == Mask::MAX { now } else { warp.met },
            lane_times: warp.heard_by(lanes, now),
        };
        let mut past = Knowledge::of(&sighting, &self.forest);
        past.learn(&warp.known_to(lanes));
        past
    }

    /// What `lanes` bring to a barrier. Unless their arrival `releases`, that is only what their warp has fenced.
    pub fn send(&mut self, warp: usize, lanes: Mask, releases: bool) -> Parcel {
        let fenced = self.block.warps[warp].fenced.clone();
        let known = if releases { self.past_of(warp, lanes) } else { fenced.for_block.clone() };
        Parcel { known, fenced }
    }

    pub fn receive(&mut self, warp: usize, lanes: Mask, parcel: &Parcel) {
        self.learn(warp, lanes, &parcel.known);
        self.block.warps[warp].fenced.learn(&parcel.fenced);
    }

    pub fn learn(&mut self, warp: usize, lanes: Mask, news: &Knowledge) {
        self.block.warps[warp].learn(lanes, news);
    }

    pub fn arrive_at_named(&mut self, barrier: usize, warp: usize) {
        let parcel = self.send(warp, Mask::MAX, true);
        self.block.brought[barrier].learn(&parcel);
    }

    pub fn leave_named(&mut self, barrier: usize, warps: Mask) {
        let Parcel { known, fenced } = std::mem::take(&mut self.block.brought[barrier]);
        for warp in each_lane(warps) {
            self.block.warps[warp].replace_known(Mask::MAX, &known);
            self.block.warps[warp].fenced.learn(&fenced);
        }
    }

    pub fn fence(&mut self, warp: usize, lanes: Mask, scope: Scope) {
        let past = self.past_of(warp, lanes);
        self.note_synchronized(warp);
        let fenced = &mut self.block.warps[warp].fenced;
        fenced.for_block.learn(&past);
        if scope == Scope::Grid {
            fenced.for_grid = fenced.for_block.clone();
        }
    }

    /// A synchronizing write publishes what its warp has fenced, on top of what the word held.
    pub fn publish(&mut self, warp: usize, word: WordId) {
        let Fenced { for_block, for_grid } = &self.block.warps[warp].fenced;
        let add = |flags: &mut Flags, news: &Knowledge| {
            let flag = flags.entry(word).or_insert_with(|| {
                self.budget.charge(FLAG_BYTES);
                Knowledge::default()
            });
            flag.learn(news);
        };
        let is_shared = matches!(word.0, Area::Shared(_));
        let leaves_block = (self.has_clusters || !is_shared) && !for_grid.is_empty();
        if leaves_block {
            add(if is_shared { &mut self.cluster_flags } else { &mut self.grid_flags }, for_grid);
        }
        if !(for_block.is_empty() || leaves_block && for_block.is(for_grid)) {
            add(&mut self.block.flags, for_block);
        }
    }

    /// A synchronizing read needs no fence after it, since the usual idioms have none.
    pub fn acquire(&mut self, warp: usize, lanes: Mask, word: WordId) {
        let warp = &mut self.block.warps[warp];
        let is_shared = matches!(word.0, Area::Shared(_));
        let from_others = if is_shared { &self.cluster_flags } else { &self.grid_flags };
        let (in_grid, in_block) = (from_others.get(&word), self.block.flags.get(&word));
        let were_one = warp.fenced.for_block.is(&warp.fenced.for_grid);
        for news in in_grid.into_iter().chain(in_block) {
            warp.learn(lanes, news);
            warp.fenced.for_block.learn(news);
        }
        if were_one && in_block.is_none() {
            warp.fenced.for_grid = warp.fenced.for_block.clone();
        } else if let Some(news) = in_grid {
            warp.fenced.for_grid.learn(news);
        }
    }
}
