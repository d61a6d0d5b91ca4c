//! What the prover works out once for a kernel: its loops, and the instructions that an address or a
//! branch can depend on.

use std::collections::HashMap;

use super::semantics::is_understood;
use crate::effects::Action;
use crate::typed::{
    BasicBlock, Function, Instruction, Modifier, Opcode, Register, Value, basic_blocks,
};

const MAX_INSTRUCTIONS: usize = 1 << 16;
/// Each level of a nest is walked a few times for each walk of the one around it.
const MAX_DEPTH: u32 = 6;
const MAX_SLOTS_IN_ALL_BLOCKS: usize = 1 << 22;

pub(super) struct Loop {
    /// In order, the header first. Those of inner loops are among them.
    pub blocks: Vec<usize>,
    /// Its own blocks, and the header of each loop directly inside it.
    pub items: Vec<usize>,
    /// The slots that it writes, each with its width.
    pub written: Vec<(usize, u32)>,
    /// The number at which it seems to set an index back to zero, as a loop over the stages of a pipeline does.
    pub ring: Option<i128>,
}

pub(super) struct Shape {
    pub blocks: Vec<BasicBlock>,
    /// By block.
    pub loops: Vec<Option<Loop>>,
    /// Those of the whole kernel, as for a loop.
    pub items: Vec<usize>,
    /// By block, the instructions that matter.
    pub steps: Vec<Vec<u32>>,
    /// By register, for those that matter. The first `lasting_slots` outlive a block.
    pub slots: Vec<Option<u32>>,
    pub lasting_slots: usize,
    pub slot_count: usize,
}

impl Shape {
    /// Nothing for a kernel that is too large, or that enters a loop in the middle.
    pub fn new(function: &Function) -> Option<Shape> {
        let blocks =
            (function.instructions.len() <= MAX_INSTRUCTIONS).then(|| basic_blocks(function))?;
        let matters = registers_that_matter(function);
        let is_step = |index: &usize| {
            let instruction = &function.instructions[*index];
            let effects = instruction.effects();
            !effects.accesses.is_empty()
                || matches!(effects.action, Action::Call(_))
                || instruction.writes().any(|it| matters[it.0 as usize])
        };
        let steps = blocks
            .iter()
            .map(|block| {
                block.instructions.clone().filter(is_step).map(|index| index as u32).collect()
            })
            .collect();
        let lasts = registers_that_last(function, &blocks);
        let (mut slots, mut count, mut lasting_slots) = (vec![None; matters.len()], 0, 0);
        for is_lasting in [true, false] {
            lasting_slots = count;
            for register in (0..slots.len()).filter(|it| matters[*it] && lasts[*it] == is_lasting) {
                slots[register] = Some(count as u32);
                count += 1;
            }
        }
        if lasting_slots * blocks.len() > MAX_SLOTS_IN_ALL_BLOCKS {
            return None;
        }
        let mut shape = Shape {
            loops: blocks.iter().map(|_| None).collect(),
            items: Vec::new(),
            blocks,
            steps,
            slots,
            lasting_slots,
            slot_count: count,
        };
        shape.find_loops(function).map(|()| shape)
    }

    /// Inner loops have later headers, so they are found first.
    fn find_loops(&mut self, function: &Function) -> Option<()> {
        let count = self.blocks.len();
        let (mut depths, mut is_claimed, mut seen_for) =
            (vec![0; count], vec![false; count], vec![usize::MAX; count]);
        for header in (0..count).rev() {
            let mut pending: Vec<usize> = self.blocks[header]
                .predecessors
                .iter()
                .copied()
                .filter(|it| *it >= header)
                .collect();
            if pending.is_empty() {
                continue;
            }
            let mut blocks = vec![header];
            seen_for[header] = header;
            while let Some(block) = pending.pop() {
                if std::mem::replace(&mut seen_for[block], header) != header {
                    depths[block] += 1;
                    if block < header || depths[block] > MAX_DEPTH {
                        return None;
                    }
                    blocks.push(block);
                    pending.extend(&self.blocks[block].predecessors);
                }
            }
            blocks.sort_unstable();
            let items: Vec<usize> =
                blocks.iter().copied().filter(|block| !is_claimed[*block]).collect();
            blocks[1..].iter().for_each(|block| is_claimed[*block] = true);
            let instructions = blocks
                .iter()
                .flat_map(|block| &function.instructions[self.blocks[*block].instructions.clone()]);
            let slot = |Register(register)| {
                Some((
                    self.slots[register as usize]? as usize,
                    function.registers[register as usize].bits(),
                ))
            };
            let mut written: Vec<_> = instructions
                .clone()
                .flat_map(Instruction::writes)
                .filter_map(slot)
                .filter(|(slot, _)| *slot < self.lasting_slots)
                .collect();
            written.sort_unstable();
            written.dedup();
            let ring = find_ring(instructions);
            self.loops[header] = Some(Loop { blocks, items, written, ring });
        }
        self.items = (0..count).filter(|block| !is_claimed[*block]).collect();
        Some(())
    }
}

/// Looks for a choice of zero by a test of whether something equals a small constant. It only guides a guess.
fn find_ring<'a>(instructions: impl Iterator<Item = &'a Instruction>) -> Option<i128> {
    const MAX_STAGES: u64 = 64;
    let mut compared_with = HashMap::new();
    for instruction in instructions {
        let tests_equality = instruction.has(Modifier::Eq) || instruction.has(Modifier::Ne);
        match (instruction.opcode, &instruction.inputs[..]) {
            (Opcode::Setp, [_, constant]) if tests_equality => {
                if let Value::Immediate(stages @ 2..=MAX_STAGES) = constant.value {
                    compared_with.extend(instruction.writes().map(|outcome| (outcome, stages)));
                }
            }
            (Opcode::Selp, [one, other, choice]) => {
                let is_reset = [[one, other], [other, one]].iter().any(|[zero, index]| {
                    zero.value == Value::Immediate(0) && index.register().is_some()
                });
                let stages = choice.register().and_then(|it| compared_with.get(&it));
                if let (true, Some(stages)) = (is_reset, stages) {
                    return Some((*stages).into());
                }
            }
            _ => {}
        }
    }
    None
}

fn registers_that_matter(function: &Function) -> Vec<bool> {
    let mut writers: Vec<(u32, u32)> = Vec::new();
    let mut pending: Vec<Register> = Vec::new();
    for (index, instruction) in (0..).zip(&function.instructions) {
        if is_understood(instruction) {
            writers.extend(instruction.writes().map(|register| (register.0, index)));
        }
        let effects = instruction.effects();
        pending.extend(effects.steering(instruction));
        if matches!(effects.action, Action::Branch | Action::Exit) {
            pending.extend(instruction.guard.map(|it| it.register));
        }
    }
    writers.sort_unstable();
    let mut matters = vec![false; function.registers.len()];
    while let Some(Register(register)) = pending.pop() {
        if !std::mem::replace(&mut matters[register as usize], true) {
            let first = writers.partition_point(|(written, _)| *written < register);
            let own = writers[first..].iter().take_while(|(written, _)| *written == register);
            pending
                .extend(own.flat_map(|(_, index)| function.instructions[*index as usize].reads()));
        }
    }
    matters
}

/// Those that some block may read before it has written them.
fn registers_that_last(function: &Function, blocks: &[BasicBlock]) -> Vec<bool> {
    let (mut written_in, mut lasts) =
        (vec![usize::MAX; function.registers.len()], vec![false; function.registers.len()]);
    for (index, block) in blocks.iter().enumerate() {
        for instruction in &function.instructions[block.instructions.clone()] {
            let kept = instruction.writes().filter(|_| instruction.guard.is_some());
            instruction.reads().chain(kept).for_each(|Register(read)| {
                lasts[read as usize] |= written_in[read as usize] != index
            });
            instruction.writes().for_each(|Register(written)| written_in[written as usize] = index);
        }
    }
    lasts
}
