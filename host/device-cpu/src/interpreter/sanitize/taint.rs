//! Follows the values of unwritten memory through a block's registers.
//!
//! Tiled kernels compute with unwritten rows at a matrix's edge and drop the results, so such a read
//! is a fault only once its value matters.

use warpcell_ptx::typed::Opcode;

use super::divergence::Position;
use crate::interpreter::Code;
use crate::interpreter::code::{Action, CollectiveKind};
use crate::interpreter::execute::shuffle_source;
use crate::interpreter::memory::Access;
use crate::interpreter::registers::{
    Class, LANES, Mask, Registers, Slot, contains, first_lane, lanes_where,
};

/// A read that found nothing written, a shuffle that found no lane, or a spare thread's read that races.
#[derive(Clone, Copy)]
pub(super) struct Blank {
    pub reader: Position,
    /// A shuffle has none.
    pub access: Option<Access>,
}

/// Where the value of a blank read came to matter.
pub(super) struct Escape {
    pub blank: Blank,
    pub user: Position,
}

/// The lanes in which a register is tainted, and one of the reads that made it so.
#[derive(Clone, Copy, Default)]
pub(super) struct Taint {
    pub lanes: Mask,
    pub blank: Option<Blank>,
}

impl Taint {
    pub fn within(self, lanes: Mask) -> Taint {
        Taint { lanes: self.lanes & lanes, ..self }
    }

    pub fn or(self, other: Taint) -> Taint {
        Taint {
            lanes: self.lanes | other.lanes,
            blank: if self.lanes == 0 { other.blank } else { self.blank },
        }
    }

    /// Fails if any lane is tainted.
    pub fn forbid(self, warp: usize, pc: u32) -> Result<(), Escape> {
        let user = Position { thread: warp * LANES + first_lane(self.lanes), pc };
        self.blank.filter(|_| self.lanes != 0).map_or(Ok(()), |blank| Err(Escape { blank, user }))
    }
}

/// Those of one warp. It is empty, and costs nothing, until the warp's first blank read.
#[derive(Clone, Default)]
pub(super) struct Taints(Vec<Taint>);

fn key(slot: Slot) -> usize {
    slot.index as usize * 2 + usize::from(slot.class == Class::Predicate)
}

impl Taints {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of(&self, slot: Slot) -> Taint {
        self.0.get(key(slot)).copied().unwrap_or_default()
    }

    pub fn of_any(&self, slots: &[Slot]) -> Taint {
        slots.iter().fold(Taint::default(), |all, slot| all.or(self.of(*slot)))
    }

    pub fn set(&mut self, slots: &[Slot], lanes: Mask, taint: Taint) {
        for slot in slots {
            if taint.lanes & lanes != 0 && self.0.len() <= key(*slot) {
                self.0.resize(key(*slot) + 1, Taint::default());
            }
            if let Some(held) = self.0.get_mut(key(*slot)) {
                *held = taint.within(lanes).or(held.within(!lanes));
            }
        }
    }

    /// For an op that `lanes` are about to reach. What it moves to or from memory is left to the caller.
    pub fn follow(
        &mut self,
        code: &Code,
        registers: &Registers,
        warp: usize,
        pc: u32,
        lanes: Mask,
    ) -> Result<(), Escape> {
        let (op, (results, inputs)) = (&code.ops[pc as usize], code.operands(pc));
        let (guard, active) =
            (self.of(op.guard).within(lanes), lanes & registers.predicate(op.guard));
        if !matches!(op.action, Action::Compute(_) | Action::Special(..) | Action::AddressQuery(_))
        {
            guard.forbid(warp, pc)?;
        }
        let opcode = code.origins[pc as usize].opcode;
        let taint = match (&op.action, inputs) {
            (Action::Compute(_), [chosen, other, choice]) if opcode == Opcode::Selp => {
                let chooses = registers.predicate(*choice);
                self.of(*chosen)
                    .within(chooses)
                    .or(self.of(*other).within(!chooses))
                    .or(self.of(*choice))
            }
            // Compilers evaluate both sides of `in_range && test(value)`.
            (Action::Compute(_), [left, right])
                if matches!(opcode, Opcode::And | Opcode::Or)
                    && right.class == Class::Predicate =>
            {
                let decides = |slot: &Slot| {
                    let values = registers.predicate(*slot);
                    (if opcode == Opcode::Or { values } else { !values }) & !self.of(*slot).lanes
                };
                self.of_any(inputs).within(!(decides(left) | decides(right)))
            }
            (Action::Collective(collective), _) => {
                let value = self.of(collective.value);
                let lanes = match collective.kind {
                    CollectiveKind::Shuffle(mode) => {
                        let [selectors, clamps] =
                            collective.selectors.map(|slot| registers.row(slot.index));
                        let source =
                            |lane| shuffle_source(mode, lane, selectors[lane], clamps[lane]);
                        lanes_where(|lane| contains(value.lanes, source(lane).unwrap_or(lane)))
                    }
                    CollectiveKind::Reduce { .. } if value.lanes & active != 0 => active,
                    _ => value.lanes,
                };
                self.set(&results[..results.len().min(1)], active, Taint { lanes, ..value });
                self.set(results.get(1..).unwrap_or_default(), active, Taint::default());
                return Ok(());
            }
            (Action::Warpgroup(_), _) => return Ok(()),
            (Action::Matrix(_), _) if active != Mask::MAX => return Ok(()),
            // Elements change lanes, so only a wholly tainted input is sure to reach each result.
            (Action::Matrix(_), _) => {
                let mut taints = inputs.iter().map(|input| self.of(*input));
                taints.find(|taint| taint.lanes == Mask::MAX).unwrap_or_default()
            }
            (Action::Load(_) | Action::Store(_) | Action::Atomic(_), [address, ..]) => {
                self.of(*address).within(active).forbid(warp, pc).map(|()| Taint::default())?
            }
            (Action::Mbarrier(_), _) => {
                self.of_any(inputs).within(active).forbid(warp, pc).map(|()| Taint::default())?
            }
            (Action::Copy(_) | Action::Bulk(_) | Action::BranchTable(..), _) => {
                return self.of_any(inputs).within(active).forbid(warp, pc);
            }
            _ => self.of_any(inputs),
        };
        self.set(results, active | guard.lanes, taint.or(guard));
        Ok(())
    }
}
