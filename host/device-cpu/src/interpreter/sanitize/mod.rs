//! Watches a launch that runs on one host thread, for what a GPU lets pass.
//!
//! `order` knows which accesses happen before which, and `shadow` asks it about each pair that
//! conflicts. `unwritten` with `taint`, and `divergence`, have a check each. `touches` makes the caller's list.
//! `background` follows bulk copies and products, with `mbarriers`, `groups` and `sums`; `peers` follows clusters.
//! `doubts` gathers what is only worth a warning, some of it from `shuffles`. `hooks` feeds them all.

mod background;
mod budget;
mod copies;
mod divergence;
mod doubts;
mod excuses;
mod groups;
mod hooks;
mod knowledge;
mod mbarriers;
mod order;
mod peers;
mod report;
mod shadow;
mod shuffles;
mod sparse;
mod sums;
mod taint;
mod timeline;
mod touches;
mod unwritten;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use warpcell_device::Doubt;
use warpcell_ptx::report::Intent;

use super::code::{Action, CopyGroup, Fate};
use super::count::Counter;
use super::execute::{self, Formation, PageMarker, Step};
use super::memory::{Access, Home, SharedGrants, Signal};
use super::registers::{LANES, Mask, Registers, each_lane, first_lane};
use super::{Code, Fault, Run, limits};
use budget::Budget;
use copies::Copies;
use divergence::{Divergence, Meetings, Position};
use doubts::Doubts;
use excuses::Evidence;
use groups::Groups;
use knowledge::Time;
use mbarriers::Mbarriers;
use order::{Order, Stamp};
use peers::Peers;
use report::Reporter;
use shadow::{Area, Excuses, Misgiving, Shadow, Visit};
use shuffles::Shuffles;
use sums::PendingSums;
use taint::{Blank, Escape, Taint};
use touches::Touches;
pub use touches::{Touch, TouchKind};
use unwritten::Written;

/// What the sanitizer has to say of a launch that it has let pass.
#[derive(Debug, Default, PartialEq)]
pub struct Examination {
    /// The bytes of its grants that it wrote, and those that it read before it had written them.
    pub touches: Vec<Touch>,
    pub doubts: Vec<Doubt>,
}

pub(super) fn examine(code: &Arc<Code>, run: Run) -> Result<Examination, Fault> {
    let Some(formation) = Formation::of(code, &run)? else { return Ok(Examination::default()) };
    let mut sanitizer = Sanitizer::new(code, &run, formation)?;
    execute::launch_observed(code, run, &mut sanitizer)?;
    let touches =
        sanitizer.touches.into_list(code).ok_or_else(|| sanitizer.reporter.too_large())?;
    Ok(Examination { touches, doubts: sanitizer.doubts.list })
}

struct Sanitizer<'a> {
    code: &'a Code,
    stop: Arc<AtomicBool>,
    /// For each grant, the first one that has its `Ram`.
    rams: Vec<u32>,
    warps: usize,
    /// Where the warps of the running block start among those of the team.
    first_warp: usize,
    has_cluster_barrier: bool,
    /// Those of the op in hand; and if it writes, what each of them found.
    accesses: Vec<Access>,
    overwritten: Vec<[u8; 16]>,
    signals: Vec<Signal>,
    order: Order,
    shadow: Shadow,
    /// For each block of the team, as are the `meetings`.
    copies: Vec<Copies>,
    mbarriers: Mbarriers,
    groups: Groups,
    /// For each warp of the team.
    sums: Vec<PendingSums>,
    peers: Peers,
    written: Written<'a>,
    /// A stricter twin, whose findings are only doubts. A register names one cause of its taint, so the two cannot share theirs.
    surely_written: Written<'a>,
    shuffles: Shuffles,
    doubts: Doubts,
    meetings: Vec<Meetings<'a>>,
    touches: Touches,
    counter: Option<Counter<'a>>,
    budget: Budget,
    reporter: Reporter<'a>,
    /// The use of unwritten shared memory. Until the block meets, its write may yet come and race.
    suspicion: Option<Fault>,
    finding: Option<Fault>,
}

/// At least what the sanitizer holds for a block apart from the records that it counts as they grow.
fn block_bytes(code: &Code, run: &Run, formation: &Formation) -> u64 {
    let registers = code.rows.max(code.predicates) * (4 * size_of::<Taint>() + size_of::<Stamp>());
    let thread =
        Meetings::THREAD_BYTES + Copies::THREAD_BYTES + code.footprint.local_bytes as usize / 4;
    let threads =
        formation.warps() * (registers + LANES * thread) + Order::block_bytes(formation.warps());
    (threads + size_of::<Meetings>()) as u64
        + 4 * u64::from(code.footprint.shared_bytes(run.shared_bytes))
}

impl<'a> Sanitizer<'a> {
    fn new(code: &'a Code, run: &Run, formation: Formation) -> Result<Self, Fault> {
        let (budget, warps, members) = (Budget::default(), formation.warps(), formation.members);
        let reporter = Reporter { code, formation, block: run.block };
        // The size of one block is bounded, and that of a team is not.
        let other_blocks = block_bytes(code, run, &formation) * (members as u64 - 1);
        if other_blocks > limits::SANITIZER_BYTES {
            return Err(reporter.too_large());
        }
        budget.charge(other_blocks as usize);
        // A variable's `Ram` has the variable's position for its number, also where a grant reaches it.
        let exposed = run.by_address.exposed.iter().flat_map(SharedGrants::as_given);
        let mut numbers: HashMap<_, u32> =
            code.variables.table.as_given().map(|it| Arc::as_ptr(&it.ram)).zip(0..).collect();
        let rams = run.grants.iter().chain(exposed).map(|grant| {
            let next = numbers.len() as u32;
            *numbers.entry(Arc::as_ptr(&grant.ram)).or_insert(next)
        });
        Ok(Sanitizer {
            code,
            stop: run.stop.clone(),
            rams: rams.collect(),
            warps,
            first_warp: 0,
            has_cluster_barrier: code.ops.iter().any(|op| matches!(op.action, Action::ClusterWait)),
            signals: Vec::new(),
            accesses: Vec::new(),
            overwritten: Vec::new(),
            order: Order::new(&formation, &budget),
            shadow: Shadow::new(&budget),
            copies: (0..members).map(|_| Copies::new(&budget)).collect(),
            mbarriers: Mbarriers::new(members, &budget),
            groups: Groups::new(&budget),
            sums: vec![PendingSums::default(); members * warps],
            peers: Peers::new(&formation, &budget),
            written: Written::new(code, run, formation, false),
            surely_written: Written::new(code, run, formation, true),
            shuffles: Shuffles::new(members * warps),
            doubts: Doubts::default(),
            meetings: (0..members).map(|_| Meetings::new(code, warps, &budget)).collect(),
            touches: Touches::new(&budget),
            counter: Counter::of(code, run),
            budget,
            reporter,
            suspicion: None,
            finding: None,
        })
    }

    /// The launch then ends with the turn, so the rest of that need not be watched.
    fn is_over(&self) -> bool {
        self.finding.is_some() || self.is_full()
    }

    fn is_full(&self) -> bool {
        self.budget.is_exceeded() || self.order.is_out_of_time()
    }

    fn judge<T>(&mut self, outcome: Result<T, Divergence>) -> Option<T> {
        let report = |divergence| self.reporter.divergence(&self.order, &divergence);
        outcome.map_err(report).map_err(|fault| self.finding.get_or_insert(fault)).ok()
    }

    fn confirm_suspicion(&mut self) {
        self.finding = self.finding.take().or(self.suspicion.take());
    }

    /// Those of the running block.
    fn meetings(&mut self) -> &mut Meetings<'a> {
        &mut self.meetings[self.order.member()]
    }

    /// Not for local memory.
    #[inline(always)]
    fn area_of(&self, home: Home) -> Area {
        match home {
            Home::Buffer(grant) => Area::Ram(self.rams[grant as usize]),
            Home::Variable(position) => Area::Ram(position),
            Home::Shared(member) => Area::Shared(member),
            Home::Local => unreachable!("only its own thread uses local memory"),
        }
    }

    /// For the op in hand, which synchronizes or is atomic.
    fn pass_flags(&mut self, step: &Step) {
        let observes = self.code.origins[step.pc as usize].fate != Fate::Dropped;
        let alike = self.accesses.chunk_by(|a, b| (a.start, a.home) == (b.start, b.home));
        for alike in alike.filter(|alike| alike[0].home != Home::Local) {
            let (area, bytes) = (self.area_of(alike[0].home), alike[0].bytes());
            for word in bytes.start / 4..bytes.end.div_ceil(4) {
                if alike[0].intent != Intent::Read {
                    self.order.publish(step.warp, (area, word));
                }
                if observes {
                    self.order.acquire(step.warp, sharing_lanes(alike), (area, word));
                }
            }
        }
    }

    /// `time_of` tells when each access of the op in hand is made.
    fn check_accesses(
        &mut self,
        step: &Step,
        time_of: impl Fn(&Access) -> Time,
    ) -> Result<(), Fault> {
        let escape = self.written.check(step, &self.accesses).err();
        if let Err(escape) = self.surely_written.check(step, &self.accesses) {
            self.doubt_value(&escape);
        }
        self.check_array(step);
        let lanes = sharing_lanes(&self.accesses);
        self.meetings().work(step.warp, step.pc, lanes);
        match step.action {
            Action::Atomic(_) => self.pass_flags(step),
            action if action.address().is_some_and(|it| it.synchronizes) => self.pass_flags(step),
            Action::Load(_) => thin_broadcasts(&mut self.accesses),
            _ => {}
        }
        self.check_races(step, time_of)?;
        if let Some(escape) = escape {
            self.suspect(&escape);
        }
        Ok(())
    }

    fn check_races(&mut self, step: &Step, time_of: impl Fn(&Access) -> Time) -> Result<(), Fault> {
        let origin = self.code.origins[step.pc as usize];
        let synchronizes = step.action.address().is_some_and(|address| address.synchronizes);
        let is_copy = matches!(step.action, Action::Copy(_));
        let only_writes = matches!(step.action, Action::Atomic(atomic) if atomic.only_writes());
        let observes = synchronizes && origin.fate != Fate::Dropped;
        let mut misgiving = None;
        for (index, access) in self.accesses.iter().enumerate() {
            if access.home == Home::Local {
                continue;
            }
            let area = self.area_of(access.home);
            let kind = match (access.intent, synchronizes) {
                (Intent::Read, false) => TouchKind::Read,
                (Intent::Read, true) => TouchKind::SyncRead,
                (Intent::Write, false) => TouchKind::Write,
                (Intent::Write, true) | (Intent::Update, _) => TouchKind::SyncWrite,
            };
            let thread = step.thread(access);
            let (bytes, stamp) = (access.bytes(), Stamp::new(time_of(access), step.pc, thread));
            let evidence = Evidence {
                code: self.code,
                step,
                access,
                earlier: &self.accesses[..index],
                overwritten: self.overwritten.get(index),
            };
            if let Area::Shared(member) = area {
                if member as usize != self.order.member() {
                    if self.peers.has_exited(member) {
                        return Err(self.reporter.host_has_exited(
                            &self.order,
                            stamp,
                            member,
                            access.start,
                        ));
                    }
                    // A block can wait for a flag or a copy with no fence, so only plain accesses must be ordered with its exit.
                    if matches!(step.action, Action::Load(_) | Action::Store(_)) && !synchronizes {
                        self.peers.visit(member, self.order.member(), stamp, *access);
                    }
                }
                if let Some(copy) = self.copies[member as usize].aimed_at(&bytes)
                    && !(is_copy && evidence.changes_nothing(bytes.clone()))
                {
                    return Err(self.race(step, access, [stamp, copy]));
                }
            }
            let visit = Visit { area, bytes: bytes.clone(), kind, stamp, observes };
            match self.shadow.visit(&visit, &self.order, &evidence) {
                Ok(None) => {}
                Ok(Some(Misgiving::Order(other, why))) => {
                    misgiving.get_or_insert((*access, [stamp, other], why));
                }
                Ok(Some(Misgiving::SpareRead)) => {
                    let blank =
                        Blank { reader: Position { thread, pc: step.pc }, access: Some(*access) };
                    let taint = Taint { lanes: 1 << access.lane, blank: Some(blank) };
                    let (results, _) = self.code.operands(step.pc);
                    self.surely_written.taints(step.warp).set(results, taint.lanes, taint);
                }
                Err(other) => return Err(self.race(step, access, [stamp, other])),
            }
            if let (Home::Buffer(grant), Area::Ram(ram)) = (access.home, area) {
                PageMarker::mark(step.memory, *access);
                if access.intent == Intent::Update && !only_writes {
                    self.touches.note(
                        [grant, ram],
                        bytes.clone(),
                        TouchKind::SyncRead,
                        origin.line,
                    );
                }
                self.touches.note([grant, ram], bytes, kind, origin.line);
            } else if is_copy && let Area::Shared(member) = area {
                self.copies[member as usize].issue(bytes, stamp);
            }
        }
        if let Some((access, stamps, why)) = misgiving {
            self.doubt_order(step, &access, stamps, why);
        }
        Ok(())
    }

    #[cold]
    fn race(&self, step: &Step, access: &Access, stamps: [Stamp; 2]) -> Fault {
        let mut fault = self.reporter.race(&self.order, step.memory, access, stamps);
        fault.message += &self.missing_wait(step, stamps[1]);
        fault
    }

    #[cold]
    fn suspect(&mut self, escape: &Escape) {
        let is_local = escape.blank.access.is_some_and(|it| it.home == Home::Local);
        let verdict = if is_local { &mut self.finding } else { &mut self.suspicion };
        verdict.get_or_insert_with(|| self.reporter.escape(&self.order, escape));
    }

    fn wait_for_copies(&mut self, thread: usize, group: CopyGroup) {
        let (member, now) = (self.order.member(), self.order.now());
        let copies = &mut self.copies[member];
        if group.commits {
            copies.commit(thread);
        }
        if let Some(spared) = group.waits_for_all_but {
            copies.wait(thread, spared, |bytes, write| {
                self.shadow.postpone(member, bytes, write, now)
            });
            if let Some(completion) = copies.handed_over(thread) {
                self.order.learn(thread / LANES, 1 << (thread % LANES), completion);
            }
        }
    }

    /// For an op that has run.
    fn check(&mut self, step: &Step) -> Result<(), Fault> {
        let Step { warp, lanes, .. } = *step;
        match step.action {
            Action::Bulk(copy) => return self.check_bulk_copy(step, copy),
            Action::Mbarrier(operation) => return self.check_mbarrier(step, operation),
            Action::Warpgroup(kind) => return self.check_warpgroup(step, kind),
            Action::AsyncOrder(order) => self.order_background(step, *order),
            Action::ClusterArrive { releases } => {
                self.peers.arrive(&mut self.order, warp, lanes, *releases)
            }
            Action::ClusterWait => self.peers.wait(&mut self.order, warp, lanes),
            Action::Fence(Some(scope)) => self.order.fence(warp, lanes, *scope),
            Action::CopyGroup(group) => {
                threads(step).for_each(|it| self.wait_for_copies(it, *group))
            }
            Action::Matrix(_) => self.synchronize_warp(warp),
            Action::Pass(passings) => {
                for (thread, passing) in
                    threads(step).flat_map(|thread| passings.iter().map(move |it| (thread, it)))
                {
                    self.written.pass(thread, passing.to, passing.len);
                    self.surely_written.pass(thread, passing.to, passing.len);
                }
            }
            action => {
                if let Some(scope) = action.address().and_then(|address| address.releases) {
                    self.order.fence(warp, lanes, scope);
                }
            }
        }
        if self.accesses.is_empty() {
            return Ok(());
        }
        let now = self.order.now();
        self.check_accesses(step, |_| now)?;
        if let Action::Matrix(_) = step.action {
            self.synchronize_warp(warp);
        }
        Ok(())
    }

    fn synchronize_warp(&mut self, warp: usize) {
        self.order.meet_in_warp(warp, Mask::MAX);
        self.order.note_synchronized(warp);
    }

    /// For an op that `lanes` are about to reach while their warp has products in flight.
    fn check_sums(&mut self, warp: usize, pc: u32, lanes: Mask, registers: &Registers) {
        let active = lanes & registers.predicate(self.code.ops[pc as usize].guard);
        if active != 0
            && let Err(product) = self.sums[self.first_warp + warp].follow(self.code, pc)
        {
            let user = Stamp::new(self.order.now(), pc, warp * LANES + first_lane(active));
            self.finding
                .get_or_insert_with(|| self.reporter.early_sum(&self.order, [user, product]));
        }
    }
}

/// The lanes that use global or shared memory.
fn sharing_lanes(accesses: &[Access]) -> Mask {
    accesses.iter().fold(0, |lanes, it| lanes | Mask::from(it.home != Home::Local) << it.lane)
}

/// When all lanes read the same bytes, the first and the last stand for them.
fn thin_broadcasts(accesses: &mut Vec<Access>) {
    if let [first, .., last] = accesses[..]
        && accesses.iter().all(|access| access.start == first.start && access.home == first.home)
    {
        accesses.truncate(1);
        accesses.push(last);
    }
}

fn threads(step: &Step) -> impl Iterator<Item = usize> + use<> {
    let first = step.warp * LANES;
    each_lane(step.lanes).map(move |lane| first + lane)
}
