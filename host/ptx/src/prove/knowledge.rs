//! What is known of the atoms at one point of a kernel, and the bounds that follow for a sum of them.

use std::cell::Cell;
use std::rc::Rc;

use super::linear::{Atom, Linear};

/// The least and the greatest value.
pub(super) type Bounds = (i128, i128);

/// To forget is always sound, so all that grows has a limit.
const MAX_FACTS: usize = 24;
const MAX_NARROWED: usize = 32;
const MAX_FACTS_IN_A_BOUND: usize = 6;
/// How many quotients of quotients a bound looks through.
const MAX_NESTED_QUOTIENTS: u32 = 3;

/// A few milliseconds. Past it nothing is proved.
const MAX_EFFORT: u64 = 1 << 20;

/// How an atom was made: it is `numerator / divisor`, rounded down.
#[derive(Clone)]
pub(super) struct Quotient {
    pub numerator: Linear,
    pub divisor: i128,
}

/// What is true of an atom by its making. Its bounds hold only on paths that have made it, and so does this.
#[derive(Default)]
struct Making {
    quotient: Option<Quotient>,
    /// The bits that it may have, if logic has made it.
    possible_bits: Option<i128>,
    /// Each is at least zero.
    facts: Vec<Linear>,
}

/// An atom stands for one value in one thread. One that is made inside a loop stands for the latest pass.
#[derive(Default)]
pub(super) struct Atoms {
    bounds: Vec<Bounds>,
    makings: Vec<Making>,
    /// Counts the work of the whole proof.
    effort: Cell<u64>,
}

impl Atoms {
    pub fn add(&mut self, bounds: Bounds) -> Atom {
        self.bounds.push(bounds);
        self.makings.push(Making::default());
        self.count() - 1
    }

    pub fn count(&self) -> Atom {
        self.bounds.len() as Atom
    }

    /// Notes that `fact` is at least zero, by the making of the atom in `made`, which is fresh.
    pub fn define(&mut self, made: &Linear, fact: Option<Linear>) {
        if let (&[(atom, _)], Some(fact)) = (&made.terms[..], fact) {
            let common = fact.common_factor();
            self.makings[atom as usize].facts.push(fact.divided(common));
        }
    }

    /// Notes that the fresh atom in `made` equals this quotient.
    pub fn define_as(&mut self, made: &Linear, Quotient { numerator, divisor }: &Quotient) {
        let remainder = numerator.plus(-divisor, made);
        self.define(made, remainder.as_ref().and_then(|it| Linear::from(divisor - 1).plus(-1, it)));
        self.define(made, remainder);
    }

    /// A fresh atom for a quotient that lies within these bounds.
    pub fn fresh_quotient(&mut self, quotient: Quotient, bounds: Bounds) -> Linear {
        let made = self.fresh(bounds, 0);
        self.define_as(&made, &quotient);
        if let [(atom, _)] = made.terms[..] {
            self.makings[atom as usize].quotient = Some(quotient);
        }
        made
    }

    /// Any number up to `most` that has only bits of `possible`.
    pub fn fresh_bits(&mut self, possible: i128, most: i128) -> Linear {
        let zero_bits = possible.trailing_zeros().min(64);
        let made = self.fresh((0, possible.min(most)), zero_bits);
        if let [(atom, _)] = made.terms[..] {
            self.makings[atom as usize].possible_bits = Some(possible >> zero_bits);
        }
        made
    }

    /// The bits that an atom may have, unless it may be negative.
    pub fn possible_bits(&self, atom: Atom) -> Option<i128> {
        let (0.., most) = self.bounds[atom as usize] else { return None };
        let up_to_the_highest = i128::MAX >> (most.leading_zeros() - 1);
        Some(self.makings[atom as usize].possible_bits.unwrap_or(-1) & up_to_the_highest)
    }

    pub fn quotient(&self, atom: Atom) -> Option<&Quotient> {
        self.makings[atom as usize].quotient.as_ref()
    }

    fn facts_of<'a>(&'a self, sum: &'a Linear) -> impl Iterator<Item = &'a Linear> {
        sum.terms.iter().flat_map(|(atom, _)| &self.makings[*atom as usize].facts)
    }

    pub fn spend(&self, steps: usize) {
        self.effort.set(self.effort.get() + steps as u64);
    }

    /// Nothing once the effort is spent.
    pub fn afford(&self, steps: usize) -> Option<()> {
        self.spend(steps);
        (self.effort.get() <= MAX_EFFORT).then_some(())
    }

    /// Any number within bounds whose low `zero_bits` bits are zero.
    pub fn fresh(&mut self, (least, most): Bounds, zero_bits: u32) -> Linear {
        let (least, most) = (-(-least >> zero_bits), most >> zero_bits);
        match least >= most {
            true => Linear::from(most << zero_bits),
            false => Linear::term(self.add((least, most)), 1 << zero_bits),
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Knowledge {
    /// Each is at least zero.
    facts: Vec<Rc<Linear>>,
    /// Tighter than the atoms' own bounds.
    narrowed: Vec<(Atom, Bounds)>,
}

impl Knowledge {
    fn bounds(&self, atoms: &Atoms, atom: Atom) -> Bounds {
        let narrowed = self.narrowed.iter().find(|(known, _)| *known == atom);
        narrowed.map_or(atoms.bounds[atom as usize], |(_, bounds)| *bounds)
    }

    fn most_of_term(&self, atoms: &Atoms, atom: Atom, factor: i128) -> Option<i128> {
        let (least, most) = self.bounds(atoms, atom);
        factor.checked_mul(if factor > 0 { most } else { least })
    }

    /// From the bounds of its atoms alone.
    pub fn plain_most(&self, atoms: &Atoms, sum: &Linear) -> Option<i128> {
        atoms.spend(1 + sum.terms.len());
        let add = |most: i128, (atom, factor): &(Atom, i128)| {
            most.checked_add(self.most_of_term(atoms, *atom, *factor)?)
        };
        sum.terms.iter().try_fold(sum.constant, add)
    }

    pub fn plain_range(&self, atoms: &Atoms, sum: &Linear) -> Option<Bounds> {
        Some((
            self.plain_most(atoms, &sum.times(-1)?)?.checked_neg()?,
            self.plain_most(atoms, sum)?,
        ))
    }

    pub fn most(&self, atoms: &Atoms, sum: &Linear) -> Option<i128> {
        Some(self.raise(atoms, sum)?.0)
    }

    /// As [`most`](Self::most), and also bounds each quotient anew by its numerator, of which a test may have told
    /// more since the quotient was made.
    pub fn tightest_most(&self, atoms: &Atoms, sum: &Linear) -> Option<i128> {
        self.most_through_quotients(atoms, sum, MAX_NESTED_QUOTIENTS)
    }

    fn most_through_quotients(&self, atoms: &Atoms, sum: &Linear, depth: u32) -> Option<i128> {
        let (mut most, raised) = self.raise(atoms, sum)?;
        for &(atom, factor) in raised.as_ref().unwrap_or(sum).terms.iter().filter(|_| depth > 0) {
            let Some(Quotient { numerator, divisor }) = atoms.quotient(atom) else { continue };
            let sign = factor.signum();
            let Some(end) = self.most_through_quotients(atoms, &numerator.times(sign)?, depth - 1)
            else {
                continue;
            };
            let tighter = factor.checked_mul(end.checked_mul(sign)?.div_euclid(*divisor))?;
            most = most.checked_sub(
                self.most_of_term(atoms, atom, factor)?.checked_sub(tighter)?.max(0),
            )?;
        }
        Some(most)
    }

    /// Adding a multiple of a fact can only raise a sum. So this adds those that cancel a term, while that
    /// lowers the bound. It gives the bound, and the sum that has it if that is another.
    fn raise(&self, atoms: &Atoms, sum: &Linear) -> Option<(i128, Option<Linear>)> {
        let (mut most, mut raised) = (self.plain_most(atoms, sum), None);
        for _ in 0..MAX_FACTS_IN_A_BOUND {
            let (current, mut best): (&Linear, _) = (raised.as_ref().unwrap_or(sum), None);
            atoms.afford(self.facts.len())?;
            for fact in self.facts.iter().map(Rc::as_ref).chain(atoms.facts_of(current)) {
                let mut tried = 0;
                for (atom, theirs) in &fact.terms {
                    let ours = current.factor(*atom);
                    let times = if ours.signum() == -theirs.signum() {
                        ours.checked_div(*theirs)?.checked_neg()?
                    } else {
                        0
                    };
                    if times == 0 || std::mem::replace(&mut tried, times) == times {
                        continue;
                    }
                    let Some(candidate) = current.plus(times, fact) else { continue };
                    let bound = self.plain_most(atoms, &candidate);
                    if bound.is_some_and(|bound| most.is_none_or(|most| bound < most)) {
                        (most, best) = (bound, Some(candidate));
                    }
                }
            }
            let Some(best) = best else { break };
            raised = Some(best);
        }
        Some((most?, raised))
    }

    /// Nothing for a range so large that sums of its bounds could overflow.
    pub fn range(&self, atoms: &Atoms, sum: &Linear) -> Option<Bounds> {
        let (below, most) = (self.most(atoms, &sum.times(-1)?)?, self.most(atoms, sum)?);
        (below.unsigned_abs().max(most.unsigned_abs()) >> 120 == 0)
            .then(|| (-below, most.max(-below)))
    }

    /// Whether the sum is at least zero.
    pub fn implies(&self, atoms: &Atoms, sum: &Linear) -> bool {
        sum.times(-1).and_then(|negated| self.most(atoms, &negated)).is_some_and(|most| most <= 0)
    }

    /// Takes a sum to be at least zero. `false` if it cannot be.
    #[must_use]
    pub fn assume(&mut self, atoms: &Atoms, sum: &Linear) -> bool {
        let fact = sum.clone().divided(sum.common_factor());
        if self.most(atoms, &fact).is_some_and(|most| most < 0) {
            return false;
        }
        let Some((least, most)) = self.plain_range(atoms, &fact) else { return true };
        if least >= 0 {
            return true;
        }
        // Narrowing one atom may forget another, and `most` rests on them all as they were.
        let before: Vec<Bounds> =
            fact.terms.iter().map(|(atom, _)| self.bounds(atoms, *atom)).collect();
        for ((atom, factor), (low, high)) in fact.terms.iter().zip(before) {
            // How far this atom can be from the end that favours the fact.
            let slack = (most / factor).abs();
            if slack < high - low {
                self.narrow(
                    *atom,
                    if *factor > 0 { (high - slack, high) } else { (low, low + slack) },
                );
            }
        }
        if fact.terms.len() > 1 {
            if self.facts.len() == MAX_FACTS {
                self.facts.remove(0);
            }
            self.facts.push(Rc::new(fact));
        }
        true
    }

    pub fn narrow(&mut self, atom: Atom, bounds: Bounds) {
        self.narrowed.retain(|(known, _)| *known != atom);
        if self.narrowed.len() == MAX_NARROWED {
            self.narrowed.remove(0);
        }
        self.narrowed.push((atom, bounds));
    }

    /// What holds on either path.
    pub fn join(&self, atoms: &Atoms, other: &Knowledge) -> Knowledge {
        let is_in =
            |facts: &[Rc<Linear>], fact: &Rc<Linear>| facts.iter().any(|it| Rc::ptr_eq(it, fact));
        // One path may not have made an atom. A fact about it would bring in its making, which need not hold there.
        let follows = |known: &Knowledge, fact: &Linear| {
            let has_no_making = |atom: &Atom| atoms.makings[*atom as usize].facts.is_empty();
            fact.terms.iter().all(|(atom, _)| has_no_making(atom)) && known.implies(atoms, fact)
        };
        let ours =
            self.facts.iter().filter(|fact| is_in(&other.facts, fact) || follows(other, fact));
        let theirs =
            other.facts.iter().filter(|fact| !self.facts.contains(fact) && follows(self, fact));
        let widened = self.narrowed.iter().filter_map(|(atom, ours)| {
            let (_, theirs) = other.narrowed.iter().find(|(known, _)| known == atom)?;
            Some((*atom, hull(*ours, *theirs)))
        });
        Knowledge {
            facts: ours.chain(theirs).take(MAX_FACTS).cloned().collect(),
            narrowed: widened.collect(),
        }
    }
}

pub(super) fn hull(a: Bounds, b: Bounds) -> Bounds {
    (a.0.min(b.0), a.1.max(b.1))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const ATOMS: usize = 2 * MAX_NARROWED;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        /// There are more atoms and facts than can be remembered.
        #[test]
        fn true_facts_never_rule_out_the_true_values(
            values in prop::collection::vec(0..20_i128, ATOMS),
            facts in prop::collection::vec((prop::collection::vec((0..ATOMS, -3..4_i128), 1..4), 0..3_i128), 200),
        ) {
            let (mut atoms, mut known) = (Atoms::default(), Knowledge::default());
            (0..ATOMS).for_each(|_| _ = atoms.add((0, 1 << 32)));
            for (terms, spare) in facts {
                let value: i128 = terms.iter().map(|(atom, factor)| values[*atom] * factor).sum();
                let add = |sum: Linear, (atom, factor): &(usize, i128)| sum.plus(*factor, &Linear::term(*atom as Atom, 1)).unwrap();
                prop_assert!(known.assume(&atoms, &terms.iter().fold(Linear::from(spare - value), add)));
                prop_assert!(known.narrowed.iter().all(|(atom, (low, high))| (low..=high).contains(&&values[*atom as usize])));
            }
        }
    }

    #[test]
    fn once_the_effort_is_spent_no_bound_is_sought() {
        let (atoms, known) = (Atoms::default(), Knowledge::default());
        assert_eq!(known.most(&atoms, &Linear::from(5)), Some(5));
        atoms.spend(MAX_EFFORT as usize);
        assert_eq!(known.most(&atoms, &Linear::from(5)), None);
    }
}
