//! Bounds the work that a thread does between two looks at the stop flag.
//!
//! Each instruction has a weight, and a position: the weight of all before it. A thread's *mark* is the
//! position of its last poll, less the length of each jump back since. So a position less the mark is at least
//! the work since that poll. It is compared with [`FUEL`] for each jump back, and wherever control may enter a
//! later stretch of that length. In a loop of products that comes [ahead of the jump](super::overlap), and counts the work up to it.
//!
//! A wait and a bulk copy weigh far more than they usually take. So in a kernel that has such, a thread whose poll is due first
//! looks at its multiprocessor's clock.

use super::abi::{hidden, mailbox, record};
use super::code::{Code, Is, Label, Pred, U32, U64, When};
use super::explain::SiteKind;
use super::safeguard::Safeguard;
use super::writer::{Gathered, Writer, Written};
use crate::Verified;
use crate::effects::Action;
use crate::typed::{Instruction, Modifier};

/// The weight between two polls, which is about 10 ms at worst.
const FUEL: i32 = 1 << 17;
/// Every position stays below this, so that the arithmetic on a mark cannot overflow.
const POSITION_LIMIT: u64 = 1 << 30;
/// A sleep may be shorter than it asks for.
const MAX_SLEEP_NANOSECONDS: u32 = 100_000;
/// How often one of an instance's threads reads the mailbox, across the bus.
const RELAY_NANOSECONDS: u32 = 1_000_000;
/// One block in this many polls when it starts. The others read the record through the cache, which
/// that poll brings up to date.
const SAMPLED_BLOCKS: u32 = 64;

/// The least time between two polls of a thread that looks at the clock, which is under a millisecond.
const CYCLES_BETWEEN_POLLS: u32 = 1 << 19;

/// The most that a thread may do with no poll at all, where a proof has bounded it.
const UNPOLLED_FUEL: u64 = 300_000;

/// Where a kernel looks at the stop flag, from most to least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Polling {
    #[default]
    Throughout,
    AtTheStart,
    /// The host then counts the whole launch as work that cannot be stopped.
    Never,
}

impl Polling {
    /// For a thread whose work has this weight.
    pub fn for_work(work: u64) -> Polling {
        if work <= UNPOLLED_FUEL { Polling::AtTheStart } else { Polling::Throughout }
    }
}

pub(super) struct Odometer {
    /// One for each instruction, and one for the end.
    positions: Vec<i32>,
    /// [`FUEL`], in the unit of the positions.
    pub fuel: i32,
    mark: U32,
    /// The clock at the thread's last poll, if it looks at that.
    last_poll: Option<U32>,
}

/// What is taken off the fuel in a launch whose memory is `slowdown` times slower than the weights say.
pub(super) fn withheld_fuel(fuel: i32, slowdown: u32) -> u32 {
    fuel as u32 - fuel as u32 / slowdown.max(1)
}

impl Odometer {
    pub fn new(kernel: &Verified, code: &mut Code) -> Odometer {
        let indices = 0..kernel.function().instructions.len();
        let weights: Vec<u64> =
            indices.map(|index| kernel.weight(index).min(FUEL as u64)).collect();
        // A huge kernel counts in a larger unit. Rounding each weight up only makes it poll sooner.
        let unit = weights.iter().sum::<u64>() / (POSITION_LIMIT / 2) + 1;
        let ends = weights.iter().scan(0, |position, weight| {
            *position += weight.div_ceil(unit) as i32;
            Some(*position)
        });
        let positions = [0].into_iter().chain(ends).collect();
        Odometer {
            positions,
            fuel: FUEL / unit as i32,
            mark: code.fresh(),
            last_poll: kernel.team().needs_scratch().then(|| code.fresh()),
        }
    }

    fn stretch(&self, index: usize) -> i32 {
        self.positions[index] / self.fuel
    }
}

impl Writer<'_> {
    fn polls_throughout(&self) -> bool {
        self.variant.polling == Polling::Throughout && self.keeps(Safeguard::Poll)
    }

    /// Whether the thread is to leave at once, as the blocks of a large grid and the launches in a deep queue
    /// must. A variant that never polls gives nothing.
    pub fn poll_at_start(&mut self) -> Option<Pred> {
        if self.polls_throughout() {
            self.set_mark(0);
        }
        if let Some(last_poll) = self.odometer.last_poll {
            let now: U32 = self.code.symbol("%clock");
            self.code.assign(When::Always, last_poll, now);
        }
        if self.variant.polling == Polling::Never || !self.keeps(Safeguard::FirstPoll) {
            return None;
        }
        let mut hash = U32::from(0);
        for axis in ["%ctaid.x", "%ctaid.y", "%ctaid.z"] {
            let index = self.code.symbol(axis);
            let sum = self.code.add(index, hash);
            hash = self.code.mul(sum, 0x9e37_79b1);
        }
        let (sampled, started) = (self.code.label(), self.code.label());
        let is_sampled = self.code.test(hash, Is::AtMost, u32::MAX / SAMPLED_BLOCKS);
        self.code.jump(When::If(is_sampled), sampled);
        let (record, serial): (U64, U32) =
            (self.hidden(hidden::RECORD), self.hidden(hidden::SERIAL));
        let cached = self.code.load("global.ca", record.at(record::STOPPED));
        let is_stopped = self.code.test(serial, Is::Equal, cached);
        self.code.place(started);
        self.out_of_the_way(|writer| {
            writer.code.place(sampled);
            let answer = writer.poll();
            writer.code.assign(When::Always, is_stopped, answer);
            writer.code.jump(When::Always, started);
        });
        Some(is_stopped)
    }

    fn set_mark(&mut self, position: i32) {
        let withheld = self.hidden::<u32>(hidden::WITHHELD_FUEL);
        let mark = self.code.sub(U32::from(position as u32), withheld);
        self.code.assign(When::Always, self.odometer.mark, mark);
    }

    pub fn poll_before(&mut self, index: usize) {
        if index > 0 && self.odometer.stretch(index) > self.odometer.stretch(index - 1) {
            self.poll_if_due(self.odometer.positions[index]);
        }
    }

    pub fn branch(&mut self, index: usize, instruction: &Instruction, action: Action) {
        let [first, last] = [instruction.targets().min(), instruction.targets().max()]
            .map(|target| target.unwrap_or(0) as usize);
        let (when, goes_back) =
            (self.guard(instruction), first <= index && self.polls_throughout());
        if goes_back && self.overlaps[index].has_been_polled {
            self.move_mark_back(when, index, first);
            return self.jump(when, Label::Instruction(first as u32));
        }
        if goes_back && action == Action::Branch {
            return self.loop_back(when, index, first);
        }
        if goes_back || self.odometer.stretch(last) > self.odometer.stretch(index) {
            self.poll_if_due(self.odometer.positions[index]);
        }
        if goes_back {
            self.move_mark_back(When::Always, index, first);
        }
        match action {
            Action::BranchTable => self.branch_through_table(instruction),
            _ => self.jump(when, Label::Instruction(first as u32)),
        }
    }

    /// A test of the mark comes just before or just after each move. Moves that piled up could wrap it around.
    fn move_mark_back(&mut self, when: When, from: usize, to: usize) {
        let Odometer { ref positions, mark, .. } = self.odometer;
        let moved_back = self.code.sub(mark, (positions[from + 1] - positions[to]) as u32);
        self.code.assign(when, mark, moved_back);
    }

    /// A thread whose poll is due takes another way back, so that a pass through a loop has no more branches than it had.
    fn loop_back(&mut self, when: When, from: usize, to: usize) {
        // A wait usually ends at its first try, and should then pay for no more than its own branch.
        let is_wait = self.kernel.function().instructions[to].has(Modifier::TryWait);
        if is_wait && !matches!(when, When::Always) {
            let (goes_on, over) = (when.opposite(&mut self.code), self.code.label());
            self.jump(goes_on, over);
            self.loop_back(When::Always, from, to);
            return self.code.place(over);
        }
        self.move_mark_back(when, from, to);
        let (position, header) = (self.odometer.positions[to], Label::Instruction(to as u32));
        let is_due = self.is_due(position);
        let is_not_due = self.in_lockstep(When::If(is_due)).opposite(&mut self.code);
        let goes_straight = self.code.both(when, is_not_due);
        self.jump(goes_straight, header);
        self.detour_to_poll(when, position, header);
    }

    fn branch_through_table(&mut self, instruction: &Instruction) {
        let count = instruction.targets().count() as u32;
        let mut entry = self.code.copy(self.typed::<u32>(&instruction.inputs[0]));
        if self.keeps(Safeguard::BranchTable) {
            let is_past_the_end = self.code.test(entry, Is::AtLeast, count);
            self.fault(
                When::If(is_past_the_end),
                instruction,
                SiteKind::BranchTable(count as usize),
                &[entry.into()],
            );
            // A jump to just anywhere could land behind a clamp. So the entry has a wall too, with a limit that
            // the compiler cannot know.
            let zero: U32 = self.hidden(hidden::ZERO);
            let last = self.code.add(zero, count - 1);
            entry = self.code.min(entry, last);
        }
        let labels: Vec<String> =
            instruction.targets().map(|target| Label::Instruction(target).to_string()).collect();
        let table = self.code.label();
        self.code.emit(
            When::Always,
            format_args!("{table}: .branchtargets"),
            &[&labels.join(", ")],
        );
        self.code.emit(When::Always, "brx.idx", &[&entry, &table]);
        self.gathered = Gathered::Unknown;
    }

    pub fn sleep(&mut self, instruction: &Instruction) {
        let nanoseconds =
            self.code.min(self.typed::<u32>(&instruction.inputs[0]), MAX_SLEEP_NANOSECONDS);
        self.code.emit(self.guard(instruction), "nanosleep.u32", &[&nanoseconds]);
    }

    fn is_due(&mut self, position: i32) -> Pred {
        self.code.compute("setp.lt.s32", &[&self.odometer.mark, &(position - self.odometer.fuel)])
    }

    fn poll_if_due(&mut self, position: i32) {
        if self.polls_throughout() {
            let (is_due, polled) = (self.is_due(position), self.code.label());
            let is_due = self.in_lockstep(When::If(is_due));
            self.detour_to_poll(is_due, position, polled);
            self.code.place(polled);
        }
    }

    /// Comes before a wait for products, in place of the poll at the [jump back](super::overlap) that follows. The wait needs a whole
    /// warp, and only a warp that has taken the detour must be tested for that again.
    pub fn poll_for_loop(&mut self, index: usize, jump: usize) {
        if !self.polls_throughout() {
            return;
        }
        let wait = &self.kernel.function().instructions[index];
        self.commit_products();
        self.require_whole_warp(wait);
        let (position, gathered) = (self.odometer.positions[index], self.gathered);
        let [polled, whole] = [(); 2].map(|()| self.code.label());
        let is_due = self.is_due(self.odometer.positions[jump + 1]);
        let is_due = self.in_lockstep(When::If(is_due));
        self.detour_to_poll(is_due, position, polled);
        self.out_of_the_way(|writer| {
            writer.code.place(polled);
            writer.require_whole_warp(wait);
            writer.code.jump(When::Always, whole);
        });
        self.code.place(whole);
        self.gathered = gathered.min(Gathered::Warp);
    }

    /// Polls when the condition holds, and then goes on at `next`, which has this position.
    fn detour_to_poll(&mut self, when: When, position: i32, next: Label) {
        let detour = self.code.label();
        self.jump(when, detour);
        self.out_of_the_way(|writer| {
            writer.code.place(detour);
            writer.set_mark(position);
            let is_stopped = writer.poll_unless_early(next);
            writer.abandon(When::If(is_stopped));
            writer.code.jump(When::Always, next);
        });
    }

    /// As [`poll`](Self::poll), or goes on at `next` if the last one is recent.
    fn poll_unless_early(&mut self, next: Label) -> Pred {
        if let Some(last_poll) = self.odometer.last_poll {
            let now: U32 = self.code.symbol("%clock");
            let since = self.code.sub(now, last_poll);
            let is_late = self.code.test(since, Is::AtLeast, CYCLES_BETWEEN_POLLS);
            let is_early = self.in_lockstep(When::If(is_late)).opposite(&mut self.code);
            self.code.jump(is_early, next);
            self.code.assign(When::Always, last_poll, now);
        }
        self.poll()
    }

    /// A wait of the fence's own, which polls in every variant. One lane runs `begin`, and all run `is_over` on its result. They go round
    /// together, since the compiler would not trust a warp to be whole after one lane has spun alone. On a stop they all leave.
    pub fn wait_as_a_warp(
        &mut self,
        begin: impl FnOnce(&mut Code) -> U32,
        is_over: impl FnOnce(&mut Code, U32) -> Pred,
    ) {
        let begun = self.code.copy(0_u32);
        self.in_one_lane(|writer| {
            let result = begin(&mut writer.code);
            writer.code.assign(When::Always, begun, result);
        });
        let begun = self.code.compute("redux.sync.or.b32", &[&begun, &U32::from(u32::MAX)]);
        let [again, detour, polled] = [(); 3].map(|()| self.code.label());
        self.code.place(again);
        let is_over = is_over(&mut self.code, begun);
        let is_over = self.vote_of_warp("all", is_over);
        self.jump(When::Unless(is_over), detour);
        self.out_of_the_way(|writer| {
            writer.code.place(detour);
            let is_stopped = writer.code.copy(false);
            let answer = writer.poll_unless_early(polled);
            writer.code.assign(When::Always, is_stopped, answer);
            writer.code.place(polled);
            let leaves = writer.vote_of_warp("any", is_stopped);
            writer.abandon(When::If(leaves));
            writer.code.jump(When::Always, again);
        });
    }

    /// The input of a `try_wait` that says how long it may sleep, cut down as a sleep is.
    pub fn limited_patience(&mut self, instruction: &Instruction) -> Option<(usize, Written)> {
        const PATIENCE: usize = 2;
        let asked =
            instruction.inputs.get(PATIENCE).filter(|_| instruction.has(Modifier::TryWait))?;
        Some((
            PATIENCE,
            Written::Word(self.code.min(self.typed::<u32>(asked), MAX_SLEEP_NANOSECONDS).0),
        ))
    }

    /// Whether the instance is to stop. All threads read the record; one, now and then, reads the mailbox into it.
    pub fn poll(&mut self) -> Pred {
        let (record, mailbox): (U64, U64) =
            (self.hidden(hidden::RECORD), self.hidden(hidden::MAILBOX));
        let serial: U32 = self.hidden(hidden::SERIAL);
        let code = &mut self.code;
        let both_words = code.load("volatile.global", record.at(record::STOPPED));
        let [stopped, last_poll] = code.split(both_words);
        let is_known = code.test(stopped, Is::Equal, serial);

        // Another multiprocessor's clock may be a little ahead, so a relay is due outside a range around now.
        let now: U32 = code.symbol("%globaltimer_lo");
        let since = code.sub(now, last_poll);
        let since = code.add(since, RELAY_NANOSECONDS);
        let is_due = code.test(since, Is::AtLeast, 2 * RELAY_NANOSECONDS);
        let (found, flag) = (code.copy(now), code.copy(0_u32));
        code.emit(
            When::If(is_due),
            "atom.global.cas.b32",
            &[&found, &record.at(record::LAST_POLL), &last_poll, &now],
        );
        let has_won = code.test(found, Is::Equal, last_poll);
        let relays = code.and(is_due, has_won);
        code.emit(
            When::If(relays),
            "ld.volatile.global.u32",
            &[&flag, &mailbox.at(mailbox::STOP as u32)],
        );
        let is_asked = code.test(flag, Is::Unequal, 0);

        let is_stopped = code.or(is_known, is_asked);
        code.store(When::If(is_stopped), "global", record.at(record::STOPPED), serial);
        is_stopped
    }
}
