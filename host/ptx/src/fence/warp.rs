//! Operations across a warp. The registers of a lane that is not there hold what an earlier kernel
//! left, so nothing may read them.

use super::code::{Is, Pred, U32, When};
use super::explain::SiteKind;
use super::safeguard::Safeguard;
use super::writer::{Gathered, Writer};
use crate::Verified;
use crate::effects::Synchronization;
use crate::typed::{Instruction, Modifier, Opcode, Value};

const EVERY_LANE: u32 = u32::MAX;

/// Only a kernel that waits needs a roll call. A `match` of its own could answer for a lane that is elsewhere.
pub(super) fn may_call_rolls(kernel: &Verified, shuffles_whole_warps: bool) -> bool {
    use Synchronization::{AwaitsProducts, Shuffle, Warpgroup, WholeWarp};
    let instructions = &kernel.function().instructions;
    let needs_whole_warp = |it: &Instruction| match it.effects().synchronization {
        Shuffle => shuffles_whole_warps,
        other => matches!(other, WholeWarp | Warpgroup | AwaitsProducts),
    };
    (kernel.team().needs_scratch() || kernel.can_wait_for_others())
        && instructions.iter().any(needs_whole_warp)
        && instructions.iter().all(|it| it.opcode != Opcode::Match)
}

impl Writer<'_> {
    /// Whether fewer than all 32 lanes run this place together.
    pub fn is_warp_partial(&mut self) -> Pred {
        let active: U32 = self.code.compute("activemask.b32", &[]);
        self.code.test(active, Is::Unequal, EVERY_LANE)
    }

    pub fn require_whole_warp(&mut self, instruction: &Instruction) {
        if self.gathered == Gathered::Unknown && self.keeps(Safeguard::WholeWarp) {
            if !self.calls_rolls {
                self.meet_in_warp();
            }
            let is_partial = self.is_warp_partial();
            match self.calls_rolls {
                true => {
                    self.unless_all_is_well(is_partial, |writer| writer.call_the_roll(instruction))
                }
                false => self.fault(When::If(is_partial), instruction, SiteKind::PartialWarp, &[]),
            }
            self.gathered = Gathered::Warp;
        }
    }

    /// As [`require_whole_warp`](Self::require_whole_warp), and then reports `otherwise` unless the predicate holds. Usually one branch
    /// serves for both.
    pub fn require_whole_warp_and(
        &mut self,
        instruction: &Instruction,
        holds: Pred,
        otherwise: SiteKind,
    ) {
        if self.gathered != Gathered::Unknown
            || !self.calls_rolls
            || !self.keeps(Safeguard::WholeWarp)
        {
            self.require_whole_warp(instruction);
            return self.fault(When::Unless(holds), instruction, otherwise, &[]);
        }
        let active: U32 = self.code.compute("activemask.b32", &[]);
        let sound_lanes: U32 = self.code.compute("vote.sync.ballot.b32", &[&holds, &active]);
        let is_in_doubt = self.code.test(sound_lanes, Is::Unequal, EVERY_LANE);
        self.unless_all_is_well(is_in_doubt, |writer| {
            writer.require_whole_warp(instruction);
            writer.fault(When::Unless(holds), instruction, otherwise, &[]);
        });
        self.gathered = Gathered::Warp;
    }

    /// Has the threads that are in doubt take a detour through what `inquire` writes.
    fn unless_all_is_well(&mut self, is_in_doubt: Pred, inquire: impl FnOnce(&mut Self)) {
        let [inquiry, all_is_well] = [(); 2].map(|()| self.code.label());
        self.jump(When::If(is_in_doubt), inquiry);
        self.code.place(all_is_well);
        self.out_of_the_way(|writer| {
            writer.code.place(inquiry);
            inquire(writer);
            writer.code.jump(When::Always, all_is_well);
        });
    }

    /// Lanes that have spun in a wait may run apart afterwards, and `bar.warp.sync` does not join them. So each that is not with all the
    /// others says where it is. If all 32 are here, the compiler joins them for the instruction, as it does in any kernel.
    fn call_the_roll(&mut self, instruction: &Instruction) {
        let place = U32::from(self.faults.sites.len() as u32);
        let here: U32 = self.code.compute("match.any.sync.b32", &[&place, &U32::from(EVERY_LANE)]);
        let is_partial = self.code.test(here, Is::Unequal, EVERY_LANE);
        self.fault(When::If(is_partial), instruction, SiteKind::PartialWarp, &[]);
    }

    /// Comes before a `bar.warp.sync` with this mask. Lanes that are missing there may be at a roll call, and would wait for these.
    pub fn answer_rolls(&mut self, mask: U32) {
        if !self.calls_rolls {
            return;
        }
        let is_partial = self.is_warp_partial();
        let wants_all = self.code.test(mask, Is::Equal, EVERY_LANE);
        let answers = self.code.and(is_partial, wants_all);
        let (nowhere, unread) = (U32::from(u32::MAX), self.code.fresh::<u32>());
        self.code.emit(
            When::If(answers),
            "match.any.sync.b32",
            &[&unread, &nowhere, &U32::from(EVERY_LANE)],
        );
    }

    /// The instruction's last input is its mask of members.
    pub fn require_membership(&mut self, instruction: &Instruction) {
        let mask = &instruction.inputs[instruction.inputs.len() - 1];
        if mask.value != Value::Immediate(EVERY_LANE.into()) && self.keeps(Safeguard::Member) {
            let own_bit = self.code.symbol("%lanemask_eq");
            let is_outsider = self.code.lacks(own_bit, self.typed::<u32>(mask));
            self.fault(When::If(is_outsider), instruction, SiteKind::NotAMember, &[]);
        }
    }

    /// Gives zero for a lane that takes no part.
    pub fn shuffle(&mut self, instruction: &Instruction) {
        if self.shuffles_whole_warps {
            self.require_whole_warp(instruction);
            return self.plain(When::Always, instruction, &[]);
        }
        self.require_membership(instruction);
        let [value, selector, clamp, mask]: [U32; 4] =
            [0, 1, 2, 3].map(|input| self.typed(&instruction.inputs[input]));
        let (mut read, is_in_range): (U32, Pred) = (self.code.fresh(), self.code.fresh());
        let results = format!("{read}|{is_in_range}");
        self.code.emit(
            When::Always,
            instruction.mnemonic(),
            &[&results, &value, &selector, &clamp, &mask],
        );
        if self.keeps(Safeguard::IdleLane) {
            // A ballot can pair with one of the kernel's own, but a lane in this one outlived the shuffle.
            let yes = self.code.copy(true);
            let members: U32 = self.code.compute("vote.sync.ballot.b32", &[&yes, &mask]);
            let source = self.source_lane(instruction, selector, clamp);
            let source_bit = self.code.shift_left(U32::from(1), source);
            let absent = self.code.xor(members, EVERY_LANE);
            let absent_source = self.code.and(absent, source_bit);
            let mut is_idle = self.code.test(absent_source, Is::Unequal, 0);
            // Over the whole warp, a lane that is out of range has no bit.
            let whole_range = if instruction.has(Modifier::Up) { 0 } else { 31 };
            if instruction.inputs[2].value != Value::Immediate(whole_range) {
                let reads_another = match instruction.has(Modifier::Idx) {
                    true => self.is_index_in_range(selector, clamp),
                    false => is_in_range,
                };
                is_idle = self.code.and(is_idle, reads_another);
            }
            read = self.code.select(is_idle, 0.into(), read);
        }
        self.code.assign(When::Always, self.typed(&instruction.results[0]), read);
        if let Some(flag) = instruction.results.get(1) {
            self.code.assign(When::Always, self.typed(flag), is_in_range);
        }
    }

    /// The lane that a shuffle reads, where that is in range.
    fn source_lane(&mut self, instruction: &Instruction, selector: U32, clamp: U32) -> U32 {
        let (lane, selector) = (self.code.symbol("%laneid"), self.code.and(selector, 31));
        match instruction.modifiers.choice(&[Modifier::Up, Modifier::Down, Modifier::Bfly]) {
            Some(Modifier::Up) => self.code.sub(lane, selector),
            Some(Modifier::Down) => self.code.add(lane, selector),
            Some(_) => self.code.xor(lane, selector),
            // The segment's bits come from the lane, and the others from the selector.
            None => {
                let [segment, within] = self.segment_masks(clamp);
                let [upper, lower] =
                    [self.code.and(lane, segment), self.code.and(selector, within)];
                self.code.or(upper, lower)
            }
        }
    }

    /// The bits of a lane's number that name its segment, and the others.
    fn segment_masks(&mut self, clamp: U32) -> [U32; 2] {
        let shifted = self.code.shift_right(clamp, 8);
        let segment = self.code.and(shifted, 31);
        [segment, self.code.xor(segment, 31)]
    }

    /// What a `shfl.idx` says too. From this the compiler can see when all lanes get one value, which kernels use to name their warp.
    fn is_index_in_range(&mut self, selector: U32, clamp: U32) -> Pred {
        let [_, within] = self.segment_masks(clamp);
        let [index, last] = [selector, clamp].map(|it| self.code.and(it, within));
        self.code.test(index, Is::AtMost, last)
    }
}
