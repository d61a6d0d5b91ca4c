//! Passes each event of a running launch to the parts of the sanitizer that follow it.

use std::sync::atomic::Ordering::Relaxed;

use warpcell_ptx::report::Intent;

use super::copies::Copies;
use super::divergence::{Meetings, Position};
use super::sums::PendingSums;
use super::taint::{Blank, Taint};
use super::{Sanitizer, threads};
use crate::interpreter::Fault;
use crate::interpreter::code::{Action, CollectiveKind};
use crate::interpreter::execute::{self, Observer, Step};
use crate::interpreter::matrix::Warpgroup;
use crate::interpreter::memory::{Access, Home, Memory, Signal};
use crate::interpreter::registers::{LANES, Mask, Registers, first_lane};

impl Observer for Sanitizer<'_> {
    fn start_team(&mut self, index: u64) {
        self.order.start_team(index);
        self.shadow.start_team();
        self.written.start_team();
        self.surely_written.start_team();
        self.mbarriers.start_team();
        self.groups.start_team();
        self.peers.start_team();
        self.sums.fill(PendingSums::default());
        self.copies.iter_mut().for_each(Copies::start_block);
        self.meetings.iter_mut().for_each(Meetings::start_block);
    }

    fn enter_block(&mut self, member: usize) {
        self.first_warp = member * self.warps;
        self.order.enter_block(member);
        self.written.enter_block(member);
        self.surely_written.enter_block(member);
    }

    #[inline(always)]
    fn reach(&mut self, warp: usize, pc: u32, lanes: Mask, registers: &Registers) {
        if let Some(counter) = &mut self.counter {
            counter.reach(warp, pc, lanes, registers);
        }
        if !self.sums[self.first_warp + warp].is_empty() {
            self.check_sums(warp, pc, lanes, registers);
        }
        let taints = self.written.taints(warp);
        if !taints.is_empty()
            && let Err(escape) = taints.follow(self.code, registers, warp, pc, lanes)
        {
            self.suspect(&escape);
        }
        let taints = self.surely_written.taints(warp);
        if !taints.is_empty()
            && let Err(escape) = taints.follow(self.code, registers, warp, pc, lanes)
        {
            self.doubt_value(&escape);
        }
        if let Action::Collective(collective) = &self.code.ops[pc as usize].action {
            self.shuffles.reach(self.first_warp + warp, pc, lanes, collective, registers);
        }
    }

    fn before(&mut self, step: &Step) {
        let Step { memory, action, pc, .. } = *step;
        if let Some(counter) = &mut self.counter {
            counter.count_accesses(step);
        }
        self.accesses.clear();
        self.overwritten.clear();
        self.signals.clear();
        let note = &mut |access| self.accesses.push(access);
        match action {
            Action::Warpgroup(Warpgroup::Multiply(product)) => {
                product.survey(step.warp, memory, step.registers, note)
            }
            _ => memory.survey(action, step.registers, step.lanes, note),
        }
        let writes = |access: &Access| access.intent == Intent::Write && access.home != Home::Local;
        if action.may_store() {
            let old = |access| if writes(access) { memory.peek(access) } else { [0; 16] };
            self.overwritten.extend(self.accesses.iter().map(old));
        }
        if let Action::Call { .. } = action {
            threads(step).for_each(|thread| self.meetings().call(Position { thread, pc }));
        }
    }

    fn service_read(&mut self, _: &Memory, access: Access) {
        self.accesses.push(access);
    }

    fn after(&mut self, step: &Step) {
        // A turn can take long here, and records with a gap must not yield a list or a finding.
        if self.stop.load(Relaxed) {
            self.finding.get_or_insert_with(|| execute::stopped(self.code));
        }
        if !self.is_over()
            && let Err(fault) = self.check(step)
        {
            self.finding = Some(fault);
        }
    }

    fn signal(&mut self, signal: Signal) {
        self.signals.push(signal);
    }

    /// A thread that exits counts as one that arrives at the cluster's barrier.
    fn exit(&mut self, warp: usize, lanes: Mask) {
        if self.has_cluster_barrier {
            self.peers.arrive(&mut self.order, warp, lanes, true);
        }
    }

    fn end_cluster_phase(&mut self) {
        self.peers.end_phase(self.order.member());
    }

    fn meet(&mut self, warp: usize, pc: u32, peers: Mask, members: Mask) {
        self.order.meet_in_warp(warp, members);
        match &self.code.ops[pc as usize].action {
            Action::Collective(it) if matches!(it.kind, CollectiveKind::Shuffle(_)) => {
                let lanes = self.shuffles.reading_absent(self.first_warp + warp, pc, peers);
                let reader = Position { thread: warp * LANES + first_lane(lanes), pc };
                let taint = Taint { lanes, blank: Some(Blank { reader, access: None }) };
                self.surely_written.taints(warp).set(&[it.result], lanes, taint);
            }
            Action::Collective(it) if it.kind != CollectiveKind::Sync => {}
            _ => self.order.note_synchronized(warp),
        }
        if members != peers {
            let witness = Position { thread: warp * LANES + first_lane(peers), pc };
            let outcome = self.meetings().miss_in_warp(witness, members & !peers);
            self.judge(outcome);
        }
    }

    fn arrive(&mut self, barrier: usize, warp: usize, pc: u32, lanes: Mask) {
        let outcome = self.meetings().arrive(barrier, warp, pc, lanes);
        self.judge(outcome);
        if matches!(&self.code.ops[pc as usize].action, Action::Barrier(it) if it.threads.is_some())
        {
            self.order.arrive_at_named(barrier, warp);
        }
    }

    fn release(&mut self, barrier: usize, waiting: Mask) {
        let outcome = self.meetings().release(barrier);
        if self.judge(outcome) == Some(true) || waiting.count_ones() as usize == self.warps {
            self.order.meet_in_block(barrier);
            self.confirm_suspicion();
        } else {
            self.order.leave_named(barrier, waiting);
        }
    }

    fn end_block(&mut self) {
        self.confirm_suspicion();
        if let Some((barrier, copy)) = self.mbarriers.unawaited_copy(self.order.member()) {
            self.finding.get_or_insert_with(|| {
                self.reporter.copy_outlives_block(&self.order, copy, barrier)
            });
        }
        if let Some((user, access)) = self.peers.end_block(&self.order) {
            self.finding
                .get_or_insert_with(|| self.reporter.host_may_exit(&self.order, user, &access));
        }
    }

    fn verdict(&mut self) -> Option<Fault> {
        // Once the records are full they have gaps, so a finding could be false.
        if self.is_full() { Some(self.reporter.too_large()) } else { self.finding.take() }
    }
}
