//! Runs one block: gives each warp a turn, and keeps the barriers.

use std::sync::atomic::Ordering::Relaxed;

use warpcell_ptx::report::Culprit;
use warpcell_ptx::typed::Modifier;

use super::grid::Launch;
use super::lanes::State;
use super::observer::Observer;
use super::special::Place;
use super::warp::{Arrival, BARRIERS, Context, Pause, Storage, TURN_FUEL, Warp};
use crate::interpreter::code::Action;
use crate::interpreter::fault::Violation;
use crate::interpreter::memory::Bank;
use crate::interpreter::registers::{LANES, Mask, Row, each_lane, first_lane};
use crate::interpreter::{Code, Fault, FaultKind};

/// What changing to another warp costs, in instructions.
const SWITCH_FUEL: u64 = 8;

pub(super) enum Interruption {
    Fault(Fault),
    /// A lower block has failed, so this one no longer matters.
    Abandoned,
}

/// The warps that have reached one barrier.
#[derive(Clone, Copy, Default)]
struct Gathering {
    arrivals: u32,
    /// In warps; with none, every warp that is still running.
    expected: Option<u32>,
    waiting: Mask,
    threads: u32,
    votes: u32,
}

/// One host thread's state, which serves block after block.
pub(super) struct Block<'a, O> {
    observer: &'a mut O,
    launch: &'a Launch,
    id: [u32; 3],
    threads: usize,
    /// For each warp, `%tid`.
    thread_ids: Vec<[Row; 3]>,
    warps: Vec<Warp>,
    /// A warp that ends leaves its storage to the next, so that a kernel with no barrier uses one.
    spare: Vec<Storage>,
    params: Vec<u32>,
    shared: Vec<u32>,
    shared_bytes: u64,
    barriers: [Gathering; BARRIERS],
    /// Masks of warps.
    running: Mask,
    blocked: Mask,
}

/// Of a block in its grid, or a thread in its block.
pub(crate) fn coordinates(index: u64, size: [u32; 3]) -> [u32; 3] {
    let [width, height, _] = size.map(u64::from);
    [index % width, index / width % height, index / width / height].map(|id| id as u32)
}

pub(crate) fn stopped(code: &Code) -> Fault {
    Fault { kind: FaultKind::Stopped, message: format!("kernel `{}` was stopped", code.name()) }
}

/// The lowest `count` bits, of 32 at most.
fn lowest(count: usize) -> Mask {
    !Mask::MAX.unbounded_shl(count as u32)
}

impl<'a, O: Observer> Block<'a, O> {
    pub fn new(launch: &'a Launch, observer: &'a mut O) -> Self {
        let [width, height, depth] = launch.run.block;
        let threads = (width * height * depth) as usize;
        let mut thread_ids = vec![[Row::ZERO; 3]; threads.div_ceil(LANES)];
        let ids = (0..depth)
            .flat_map(|z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])));
        ids.enumerate().for_each(|(thread, id)| {
            for (row, coordinate) in thread_ids[thread / LANES].iter_mut().zip(id) {
                row.0[thread % LANES] = coordinate;
            }
        });
        let shared_bytes = u64::from(launch.code.footprint.shared_bytes(launch.run.shared_bytes));
        let word =
            |bytes: &[u8]| bytes.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte));
        Block {
            observer,
            launch,
            id: [0; 3],
            threads,
            warps: thread_ids.iter().map(|_| Warp::default()).collect(),
            thread_ids,
            spare: Vec::new(),
            params: launch.run.params.chunks(4).map(word).collect(),
            shared: vec![0; shared_bytes.div_ceil(4) as usize],
            shared_bytes,
            barriers: Default::default(),
            running: 0,
            blocked: 0,
        }
    }

    /// After each turn `goes_on` learns the fuel that was spent, and may end the block.
    pub fn run(
        &mut self,
        index: u64,
        goes_on: &mut impl FnMut(u64) -> bool,
    ) -> Result<(), Interruption> {
        self.reset(index);
        self.observer.start_block();
        let mut last = LANES - 1;
        while self.running != 0 {
            let ready = self.running & !self.blocked;
            if ready == 0 {
                return Err(self.deadlock(first_lane(self.running)));
            }
            let later = ready & !lowest(last + 1);
            last = first_lane(if later == 0 { ready } else { later });
            if self.launch.run.stop.load(Relaxed) {
                return Err(Interruption::Fault(stopped(&self.launch.code)));
            }
            let spent = self.turn(last);
            // What the observer found came before any fault that ended the turn.
            self.hear_observer()?;
            if !goes_on(spent? + SWITCH_FUEL) {
                return Err(Interruption::Abandoned);
            }
        }
        self.observer.end_block();
        self.hear_observer()
    }

    fn hear_observer(&mut self) -> Result<(), Interruption> {
        self.observer.verdict().map_or(Ok(()), |fault| Err(Interruption::Fault(fault)))
    }

    fn reset(&mut self, index: u64) {
        self.id = coordinates(index, self.launch.run.grid);
        self.shared.fill(self.launch.run.residue);
        self.barriers = Default::default();
        (self.running, self.blocked) = (lowest(self.warps.len()), 0);
        for (index, warp) in self.warps.iter_mut().enumerate() {
            warp.lanes
                .start(self.launch.code.entry, lowest(LANES.min(self.threads - index * LANES)));
        }
    }

    /// Returns the fuel that the warp spent.
    fn turn(&mut self, index: usize) -> Result<u64, Interruption> {
        let launch = self.launch;
        let warp = &mut self.warps[index];
        if warp.storage.is_empty() {
            warp.storage = self.spare.pop().unwrap_or_default();
            warp.storage.clear_for(&launch.code, launch.run.residue);
        }
        let context = Context {
            launch,
            place: Place {
                block: &self.id,
                warp: index as u32,
                thread_ids: &self.thread_ids[index],
            },
            params: Bank::new(&mut self.params, launch.run.params.len() as u64),
            shared: Bank::new(&mut self.shared, self.shared_bytes),
        };
        let mut fuel = TURN_FUEL;
        match warp.run(&context, &mut fuel, self.observer) {
            Ok(Pause::OutOfFuel) => {}
            Ok(Pause::Finished) => {
                self.spare.push(std::mem::take(&mut warp.storage));
                self.running &= !(1 << index);
                if self.blocked != 0 {
                    (0..BARRIERS).for_each(|barrier| self.release_if_complete(barrier));
                }
            }
            Ok(Pause::Barrier(arrival)) => self.arrive(index, arrival),
            Ok(Pause::Stuck) => return Err(self.deadlock(index)),
            Err((pc, violation)) => return Err(self.fault(index, pc, *violation)),
        }
        Ok(TURN_FUEL.abs_diff(fuel))
    }

    fn arrive(&mut self, index: usize, arrival: Arrival) {
        for group in self.warps[index].lanes.groups() {
            self.observer.arrive(arrival.barrier, index, group.pc, group.lanes);
        }
        let gathering = &mut self.barriers[arrival.barrier];
        gathering.arrivals += 1;
        gathering.expected = arrival.expected_warps;
        gathering.threads += self.warps[index].lanes.live().count_ones();
        gathering.votes += arrival.votes.count_ones();
        if arrival.waits {
            gathering.waiting |= 1 << index;
            self.blocked |= 1 << index;
        } else {
            self.warps[index].leave_barrier(&self.launch.code, |_| 0);
        }
        self.release_if_complete(arrival.barrier);
    }

    fn release_if_complete(&mut self, barrier: usize) {
        let gathering = self.barriers[barrier];
        if gathering.arrivals < gathering.expected.unwrap_or(self.running.count_ones()) {
            return;
        }
        self.barriers[barrier] = Gathering::default();
        self.blocked &= !gathering.waiting;
        self.observer.release(barrier, gathering.waiting);
        for index in each_lane(gathering.waiting) {
            self.warps[index].leave_barrier(&self.launch.code, |operator| match operator {
                Modifier::And => (gathering.votes == gathering.threads).into(),
                Modifier::Or => (gathering.votes > 0).into(),
                _ => gathering.votes,
            });
        }
    }

    /// Names where `warp` waits, and another place where a thread that it needs may be.
    fn deadlock(&self, warp: usize) -> Interruption {
        let code = &self.launch.code;
        let describe = |pc: u32| match &code.ops[pc as usize].action {
            Action::Barrier(_) => "a barrier",
            _ => "a warp operation",
        };
        let first =
            self.warps[warp].lanes.groups().iter().min_by_key(|group| group.lanes.trailing_zeros());
        let (pc, lanes) = first.map_or((code.entry, 1), |group| (group.pc, group.lanes));
        let mut detail =
            format!("deadlock: the thread waits at {} for threads that never arrive", describe(pc));
        let mut others = self.warps.iter().flat_map(|warp| warp.lanes.groups());
        if let Some(other) = others.find(|group| {
            group.pc != pc && matches!(group.state, State::AtBarrier | State::Gathering)
        }) {
            let line = code.origins[other.pc as usize].line;
            detail += &format!("; others wait at {} on PTX line {line}", describe(other.pc));
        }
        self.fault(
            warp,
            pc,
            Violation { kind: FaultKind::BarrierDivergence, lane: first_lane(lanes), detail },
        )
    }

    fn fault(
        &self,
        warp: usize,
        pc: u32,
        Violation { kind, lane, detail }: Violation,
    ) -> Interruption {
        let code = &self.launch.code;
        let origin = code.origins[pc as usize];
        let thread = self.thread_ids[warp].map(|row| row.0[lane]);
        let culprit = Culprit {
            module: &code.module,
            kernel: code.index,
            line: origin.line,
            location: origin.location,
            block: self.id,
            thread,
        };
        let message = format!("{culprit}: {detail}");
        Interruption::Fault(Fault { kind, message })
    }
}
