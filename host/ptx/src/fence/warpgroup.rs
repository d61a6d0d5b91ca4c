//! Instructions that the four warps of a warpgroup must run together.
//!
//! A warp that runs one may wait for good if another has left. So they follow a *gate*: a barrier of the hardware for the four warps,
//! which they all pass or none does. No thread can leave between a gate and the instructions that it guards.
//!
//! Each warp writes the gate's number in its place of a row, waits at the barrier, and goes on only if all four places agree. So the
//! four also run the same products. A thread that leaves writes no number there, and the last lane of its warp arrives at the barrier
//! in the warp's stead. The other warps are thus let through, and leave too. Gates take turns between two rows: a warp is at most one
//! gate ahead of another, so it never writes to a row that is still being read.

use super::code::{Code, Is, Pred, U16, U32, U64, When};
use super::explain::SiteKind;
use super::safeguard::Safeguard;
use super::scratch::{GATES, REGISTERS_FREED, REGISTERS_WANTED};
use super::writer::{Gathered, Writer};
use crate::flat::BLOCK_BARRIER_KINDS;
use crate::limits;
use crate::typed::{Instruction, Modifier, Opcode, Tuning, Value, thread_count};

const THREADS: u32 = 128;
const ROW_BYTES: u32 = 8;
const FIRST_GATE: u32 = BLOCK_BARRIER_KINDS.len() as u32;

/// The registers in which a thread keeps its part in a warpgroup.
#[derive(Clone, Copy)]
pub(super) struct Membership {
    warpgroup: U32,
    /// The real address of its warp's place in the row of the next gate.
    place: U32,
    /// Whether the next gate expects its warp. None expects a short warpgroup, or follows one that has failed.
    is_expected: Pred,
    /// As many as `setmaxnreg` has left it.
    registers: U32,
}

#[derive(Clone, Copy)]
pub(super) struct NextGate {
    pub place: U32,
    pub is_expected: Pred,
}

impl Writer<'_> {
    /// Only a variant that keeps the kernel's own bounds can know how many registers a thread starts with.
    pub fn first_registers(&self) -> Option<u32> {
        self.kernel.team().first_registers.filter(|_| self.variant.max_threads.is_none())
    }

    fn required_threads(&self) -> Option<u32> {
        self.kernel.function().tuning.required_block.map(thread_count)
    }

    fn own_warpgroup(&mut self) -> U32 {
        let Tuning { required_block, max_block, .. } = self.kernel.function().tuning;
        // A barrier whose number is not constant makes a block take all 16, and so limits the blocks on a multiprocessor.
        if required_block
            .or(max_block)
            .is_some_and(|block| (1..=THREADS).contains(&thread_count(block)))
        {
            return 0.into();
        }
        let thread = self.thread_number();
        self.code.shift_right(thread, THREADS.ilog2())
    }

    pub fn join_warpgroup(&mut self) {
        let (thread, threads, warpgroup) =
            (self.thread_number(), self.block_threads(), self.own_warpgroup());
        let last = self.code.or(thread, THREADS - 1);
        let is_expected = self.code.test(last, Is::Below, threads);
        let (scratch, code) = (self.scratch(), &mut self.code);
        let warp: U32 = code.compute("bfe.u32", &[&thread, &5, &2]);
        let [rows, within] = [code.mul(warpgroup, 2 * ROW_BYTES), code.mul(warp, 2)];
        let offset = code.add(rows, within);
        let place = code.add(scratch, offset);
        let registers = self.code.copy(self.kernel.team().first_registers.unwrap_or(0));
        self.membership = Some(Membership { warpgroup, place, is_expected, registers });
    }

    fn member(&self) -> Membership {
        self.membership.expect(
            "the prologue has joined a warpgroup, since the kernel has an instruction for one",
        )
    }

    pub fn warpgroup_instruction(&mut self, index: usize, instruction: &Instruction) {
        if instruction.opcode == Opcode::Setmaxnreg {
            return self.trade_registers(instruction);
        }
        if self.overlaps[index].waits_for_product {
            return self.delayed_fence = Some(index);
        }
        let fence = self.delayed_fence.take().map(|it| &self.kernel.function().instructions[it]);
        let needs_gate = self.gathered != Gathered::Warpgroup;
        if needs_gate {
            self.approach_gate(fence.unwrap_or(instruction));
        }
        let product = instruction.warpgroup_product();
        let replaced = product.map(|product| self.operands_of_product(index, instruction, product));
        if needs_gate {
            // The verifier has limited the instructions that can have a gate.
            self.gates += 1;
            self.pass_gate(fence.unwrap_or(instruction), self.gates);
            self.gathered = Gathered::Warpgroup;
        }
        if let Some(fence) = fence {
            self.plain(When::Always, fence, &[]);
        }
        self.plain(When::Always, instruction, &replaced.unwrap_or_default());
        self.has_uncommitted_products |= instruction.has(Modifier::MmaAsync);
        self.has_uncommitted_products &= !instruction.has(Modifier::CommitGroup);
    }

    /// Tests that the warp is whole, and that its warpgroup has three more.
    fn approach_gate(&mut self, instruction: &Instruction) {
        if !self.keeps(Safeguard::Gate) {
            return;
        }
        if self.required_threads().is_some_and(|threads| threads.is_multiple_of(THREADS)) {
            return self.require_whole_warp(instruction);
        }
        let is_expected = self.member().is_expected;
        self.require_whole_warp_and(instruction, is_expected, SiteKind::PartialWarpgroup);
    }

    /// The warp has [approached](Self::approach_gate) it, and has done only arithmetic since.
    fn pass_gate(&mut self, instruction: &Instruction, number: u16) {
        if !self.keeps(Safeguard::Gate) {
            return;
        }
        let Membership { warpgroup, place, is_expected, .. } = self.member();
        let code = &mut self.code;
        code.store(When::Always, "volatile.shared", place.at(GATES), U16::from(number));
        let barrier = code.add(warpgroup, FIRST_GATE);
        code.emit(When::Always, "bar.sync", &[&barrier, &THREADS]);
        let row = code.and(place, !(ROW_BYTES - 1));
        let numbers: U64 = code.load("volatile.shared", row.at(GATES));
        let all_agree = code.test(numbers, Is::Equal, u64::from(number) * 0x0001_0001_0001_0001);
        let next_place = code.xor(place, ROW_BYTES);
        code.assign(When::Always, place, next_place);
        code.assign(When::Always, is_expected, all_agree);
        self.fault(When::Unless(all_agree), instruction, SiteKind::PartialWarpgroup, &[]);
    }

    /// What the thread's way out needs to know.
    pub fn next_gate(&self) -> Option<NextGate> {
        self.membership.map(|Membership { place, is_expected, .. }| NextGate { place, is_expected })
    }

    /// For each thread that leaves.
    pub fn miss_gate(&mut self, NextGate { place, .. }: NextGate) {
        self.code.store(When::Always, "volatile.shared", place.at(GATES), U16::from(0));
    }

    /// For the last lane of a warp to leave.
    pub fn open_gate(&mut self, NextGate { is_expected, .. }: NextGate) {
        let warpgroup = self.own_warpgroup();
        let barrier = self.code.add(warpgroup, FIRST_GATE);
        if self.keeps(Safeguard::Gate) {
            self.code.emit(When::If(is_expected), "barrier.arrive", &[&barrier, &THREADS]);
        }
    }

    /// The hardware makes a warp that wants registers wait until others have given enough back, which they may never do. So the
    /// warp first waits for that in a loop that polls. Warps with the same place in their warpgroups share a register file.
    fn trade_registers(&mut self, instruction: &Instruction) {
        let (had, asked) = (self.member().registers, self.typed::<u32>(&instruction.inputs[0]));
        let wants_more = instruction.has(Modifier::Inc);
        let [fewer, more] = if wants_more { [had, asked] } else { [asked, had] };
        let goes_the_right_way = self.code.test(fewer, Is::AtMost, more);
        self.fault(
            When::Unless(goes_the_right_way),
            instruction,
            SiteKind::RegisterCount,
            &[had.into(), asked.into()],
        );
        let change = self.code.sub(more, fewer);
        self.code.assign(When::Always, had, asked);
        let trades = self.first_registers().is_some();
        let thread = self.thread_number();
        let file = self.code.compute("bfe.u32", &[&thread, &5, &2]);
        let words = self.scratch_word(file);
        if trades && wants_more {
            let ask = |code: &mut Code| {
                let earlier: U32 = code.compute(
                    "atom.relaxed.cta.shared.add.u32",
                    &[&words.at(REGISTERS_WANTED), &change],
                );
                code.add(earlier, change)
            };
            self.wait_as_a_warp(ask, |code, wanted| {
                let freed: U32 = code.load("volatile.shared", words.at(REGISTERS_FREED));
                let spare = code.sub(freed, wanted);
                code.test(spare, Is::Below, 1 << 31)
            });
        }
        // Triton's warps ask for the same number at different places. So this gate has the number's name, and not the place's.
        let Value::Immediate(count) = instruction.inputs[0].value else {
            unreachable!("the form has a constant")
        };
        self.approach_gate(instruction);
        self.pass_gate(instruction, (limits::WARPGROUP_INSTRUCTIONS + count) as u16);
        if !trades {
            return;
        }
        self.plain(When::Always, instruction, &[]);
        if !wants_more {
            let is_first = self.code.lacks(thread, 31);
            self.code.emit(
                When::If(is_first),
                "red.relaxed.cta.shared.add.u32",
                &[&words.at(REGISTERS_FREED), &change],
            );
        }
    }
}
