//! Follows every path through a kernel at once, joining states where paths meet.

use std::collections::BTreeMap;

use super::condition::Demand;
use super::inputs::Inputs;
use super::knowledge::Atoms;
use super::linear::Linear;
use super::shape::{Loop, Shape};
use super::state::{Held, State};
use super::{Position, Verdict};
use crate::Verified;
use crate::effects::Action;
use crate::typed::{Opcode, Service};

pub(super) struct Walk<'a> {
    pub kernel: &'a Verified,
    pub shape: &'a Shape,
    /// By block.
    pub weights: &'a [u64],
    pub inputs: Inputs<'a>,
    pub atoms: Atoms,
    /// The registers that do not outlive a block.
    pub passing: Vec<Held>,
    /// By access. Each walk of a block replaces its verdicts, and the last is the sound one.
    pub verdicts: Vec<Verdict>,
    pub positions: Vec<Position>,
    /// The addresses of the latest accesses in the block at hand that are their own anchors, with their numbers.
    pub anchors: Vec<(Linear, u32)>,
}

/// What comes of one pass through a loop, or through the kernel.
#[derive(Default)]
pub(super) struct Pass {
    /// At the jump back to the header.
    pub again: Option<State>,
    pub exits: Vec<(usize, State)>,
    /// What its branches ask of a thread that stays inside.
    pub demands: Vec<Demand>,
    /// The weight of all that it can run. It saturates.
    pub work: u64,
}

impl Walk<'_> {
    /// Nothing once the effort is spent.
    pub fn pass(&mut self, within: Option<&Loop>, start: State) -> Option<Pass> {
        let shape = self.shape;
        let items = within.map_or(&shape.items, |it| &it.items);
        let is_outside =
            |block: usize| within.is_some_and(|it| it.blocks.binary_search(&block).is_err());
        let (mut pass, mut waiting) = (Pass::default(), BTreeMap::from([(items[0], start)]));
        for &item in items {
            self.atoms.afford(1 + shape.lasting_slots / 4)?;
            let inner = shape.loops[item].as_ref().filter(|_| within.is_none() || item != items[0]);
            let (exits, work) = match (waiting.remove(&item), inner) {
                (None, _) => {
                    inner
                        .map_or(&[item][..], |it| &it.blocks)
                        .iter()
                        .for_each(|block| self.pass_over(*block, 0));
                    continue;
                }
                (Some(state), Some(inner)) => self.repeat(inner, state)?,
                (Some(state), None) => {
                    (self.block(item, state, &is_outside, &mut pass.demands)?, self.weights[item])
                }
            };
            pass.work = pass.work.saturating_add(work);
            for (target, state) in exits {
                self.atoms.afford(1)?;
                if is_outside(target) {
                    pass.exits.push((target, state));
                    continue;
                }
                let is_back = target == items[0];
                let earlier = if is_back { pass.again.take() } else { waiting.remove(&target) };
                let joined =
                    earlier.map(|earlier| earlier.join(&mut self.atoms, &state)).unwrap_or(state);
                if is_back {
                    pass.again = Some(joined);
                } else {
                    waiting.insert(target, joined);
                }
            }
        }
        // Every other edge goes forward, so no state is left behind.
        waiting.is_empty().then_some(pass)
    }

    /// No thread gets to these steps.
    fn pass_over(&mut self, block: usize, first: usize) {
        let steps = &self.shape.steps[block][first..];
        self.atoms.spend(1 + steps.len() / 8);
        for index in steps {
            let numbers = self.kernel.accesses().numbers(*index as usize);
            self.verdicts[numbers.clone()].fill(Verdict::Safe);
            self.positions[numbers].fill(Position::Nowhere);
        }
    }

    fn block(
        &mut self,
        index: usize,
        mut state: State,
        is_outside: &dyn Fn(usize) -> bool,
        demands: &mut Vec<Demand>,
    ) -> Option<Vec<(usize, State)>> {
        let (instructions, block) =
            (&self.kernel.function().instructions, &self.shape.blocks[index]);
        self.anchors.clear();
        for (position, step) in self.shape.steps[index].iter().enumerate() {
            let instruction = &instructions[*step as usize];
            self.atoms.afford(4)?;
            if instruction.effects().action == Action::Call(Some(Service::AssertFail)) {
                self.pass_over(index, position);
                return Some(Vec::new());
            }
            self.judge(&mut state, *step as usize, instruction);
            self.execute(&mut state, instruction);
        }
        let last = &instructions[block.instructions.end - 1];
        let is_two_way =
            matches!((last.opcode, block.successors.len()), (Opcode::Bra, 2) | (Opcode::Exit, 1));
        let taken = last.guard.filter(|_| is_two_way).map(|guard| self.guard(&mut state, guard));
        let may_leave =
            last.opcode == Opcode::Exit || block.successors.iter().any(|it| is_outside(*it));
        let mut exits = Vec::new();
        for &successor in &block.successors {
            let falls_through =
                self.shape.blocks[successor].instructions.start == block.instructions.end;
            let known = match taken.clone().map(|taken| taken.negated_if(falls_through)) {
                Some(condition) => {
                    if may_leave && !is_outside(successor) {
                        condition.demands(demands);
                    }
                    condition.given(&self.atoms, &state.known)
                }
                None => Some(state.known.clone()),
            };
            self.atoms.afford(1 + state.slots.len() / 4)?;
            exits.extend(
                known.map(|known| (successor, State { slots: state.slots.clone(), known })),
            );
        }
        Some(exits)
    }
}
