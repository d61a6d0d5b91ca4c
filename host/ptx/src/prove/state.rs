//! What one thread's registers hold at one point, whichever thread it is.

use std::rc::Rc;

use super::condition::Condition;
use super::knowledge::{Atoms, Knowledge, hull};
use super::linear::Linear;

#[derive(Clone, Default)]
pub(super) enum Held {
    #[default]
    Unknown,
    /// The register has the low bits of this sum, so wrap-around needs no care until it is compared or widened.
    Number(Rc<Linear>),
    /// The same, and it is zero unless the condition holds.
    Gated(Rc<Linear>, Condition),
    Predicate(Condition),
}

impl Held {
    pub fn number(sum: Option<Linear>, bits: u32) -> Held {
        /// Longer sums cost more than they tell.
        const MAX_TERMS: usize = 12;
        let sum = sum.map(|sum| sum.wrapped(bits)).filter(|sum| sum.terms.len() <= MAX_TERMS);
        sum.map_or(Held::Unknown, |sum| Held::Number(Rc::new(sum)))
    }

    pub fn sum(&self) -> Option<&Rc<Linear>> {
        match self {
            Held::Number(sum) | Held::Gated(sum, _) => Some(sum),
            _ => None,
        }
    }

    /// A value that is one or the other, each with what is known on its own path.
    pub fn either(atoms: &mut Atoms, [a, b]: [(&Held, &Knowledge); 2]) -> Held {
        match (a.0, b.0) {
            (Held::Predicate(ours), Held::Predicate(theirs)) if ours.is_same(theirs) => {
                return a.0.clone();
            }
            (Held::Gated(ours, _), Held::Gated(theirs, _)) if Rc::ptr_eq(ours, theirs) => {
                return a.0.clone();
            }
            _ => {}
        }
        let Some((ours, theirs)) = a.0.sum().zip(b.0.sum()) else { return Held::Unknown };
        if Rc::ptr_eq(ours, theirs) || ours == theirs {
            return Held::Number(ours.clone());
        }
        let (common, our_rest) = ours.split(|atom, factor| theirs.factor(atom) == factor);
        let (_, their_rest) = theirs.split(|atom, factor| ours.factor(atom) == factor);
        if let Some((ours, theirs)) = our_rest.as_constant().zip(their_rest.as_constant()) {
            let chosen = common.plus(ours.abs_diff(theirs) as i128, &atoms.fresh((0, 1), 0));
            return Held::number(chosen.and_then(|it| it.offset(ours.min(theirs))), 64);
        }
        let bounds = a.1.range(atoms, &our_rest).zip(b.1.range(atoms, &their_rest));
        let bounds = bounds
            .map(|(ours, theirs)| hull(ours, theirs))
            .filter(|(least, most)| (most - least) >> 65 == 0);
        let rest = atoms.fresh(
            bounds.unwrap_or((0, u64::MAX.into())),
            our_rest.zero_bits().min(their_rest.zero_bits()),
        );
        Held::number(common.plus(1, &rest), 64)
    }
}

#[derive(Clone)]
pub(super) struct State {
    /// The registers that outlive a block.
    pub slots: Vec<Held>,
    pub known: Knowledge,
}

impl State {
    pub fn join(&self, atoms: &mut Atoms, other: &State) -> State {
        atoms.spend(self.slots.len());
        let pairs = self.slots.iter().zip(&other.slots);
        let slots = pairs.map(|(ours, theirs)| {
            Held::either(atoms, [(ours, &self.known), (theirs, &other.known)])
        });
        State { slots: slots.collect(), known: self.known.join(atoms, &other.known) }
    }
}
