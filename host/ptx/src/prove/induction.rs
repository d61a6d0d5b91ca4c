//! Finds what holds at the start of every pass of a loop.
//!
//! Guesses come from the first pass. They are then assumed for pass `k`, and kept only if they hold for pass
//! `k + 1`. Only a walk in which every guess is kept counts, so a bad guess costs time and nothing else.

use super::condition::Demand;
use super::knowledge::{Bounds, hull};
use super::linear::{Atom, Linear};
use super::shape::Loop;
use super::state::{Held, State};
use super::walk::{Pass, Walk};

/// No GPU lives through so many.
const MAX_PASSES: i128 = 1 << 60;
const MAX_ROUNDS: usize = 6;
const MAX_INVARIANTS: usize = 8;

#[derive(Clone, Copy)]
enum Guess {
    /// Each pass adds this.
    Step(i128),
    /// The register stays within these bounds, from the address of the view that it started in, if any.
    Within {
        bounds: Bounds,
        zero_bits: u32,
        has_grown: bool,
    },
    /// The register is an index that goes round from 0 to this, and is set back by a test for equality. No other guess finds that
    /// bound, since the test says nothing of a larger index.
    Ring(i128),
    Nothing,
}

struct Variable {
    slot: usize,
    bits: u32,
    first: Linear,
    guess: Guess,
    /// The guesses of a [`Guess::Ring`] that have not been tried, the next one last.
    rings: Vec<i128>,
}

impl Walk<'_> {
    /// Gives the states that leave the loop, and its work.
    pub fn repeat(&mut self, body: &Loop, entry: State) -> Option<(Vec<(usize, State)>, u64)> {
        let first = self.pass(Some(body), entry.clone())?;
        let Some(second) = &first.again else { return Some((first.exits, first.work)) };
        let count = self.atoms.add((0, MAX_PASSES));
        let mut variables = Vec::new();
        for &(slot, bits) in &body.written {
            let start = entry.slots[slot].sum().map(|sum| Linear::clone(sum));
            let step = start
                .as_ref()
                .zip(second.slots[slot].sum())
                .and_then(|(start, next)| next.plus(-1, start)?.wrapped(bits).as_constant());
            let mut variable = Variable {
                slot,
                bits,
                first: start.clone().unwrap_or_default(),
                guess: Guess::Step(step.unwrap_or(0)),
                // The index may be set back before it is used, or just after it has been raised.
                rings: body.ring.iter().flat_map(|stages| [*stages, stages - 1]).collect(),
            };
            match (start, step) {
                (None, _) => variable.guess = Guess::Nothing,
                (_, None) => self.weaken(&mut variable, &entry, second),
                _ => {}
            }
            variables.push(variable);
        }
        let mut invariants = self.guess_invariants(body, &entry, &variables, count)?;
        let last_round = MAX_ROUNDS + body.ring.map_or(0, |_| 2);
        for round in 0..=last_round {
            if round == last_round {
                invariants.clear();
                variables.iter_mut().for_each(|variable| variable.guess = Guess::Nothing);
            }
            let mut state = self.at_header(&entry, &variables, count);
            // They hold on entry, so they contradict one another only where the loop cannot be reached.
            invariants.iter().for_each(|invariant| _ = state.known.assume(&self.atoms, invariant));
            let last = state.known.most(&self.atoms, &Linear::term(count, 1));
            let Pass { again, exits, work, .. } = self.pass(Some(body), state)?;
            if again.is_none_or(|again| {
                self.all_hold(&entry, again, &mut variables, &mut invariants, count)
            }) {
                let passes = last.and_then(|last| u64::try_from(last.max(0) + 1).ok());
                return Some((exits, work.saturating_mul(passes.unwrap_or(u64::MAX))));
            }
        }
        None
    }

    fn base_of(&self, sum: &Linear) -> Linear {
        sum.split(|atom, _| atom < self.inputs.base_count()).0
    }

    fn at_header(&mut self, entry: &State, variables: &[Variable], count: Atom) -> State {
        let mut state = entry.clone();
        for Variable { slot, bits, first, guess, .. } in variables {
            let sum = match *guess {
                Guess::Step(step) => first.plus(step, &Linear::term(count, 1)),
                Guess::Within { bounds, zero_bits, .. } => {
                    self.base_of(first).plus(1, &self.atoms.fresh(bounds, zero_bits))
                }
                Guess::Ring(last) => Some(self.atoms.fresh((0, last), 0)),
                Guess::Nothing => None,
            };
            state.slots[*slot] = Held::number(sum, *bits);
        }
        state
    }

    /// What the last pass had to meet to get here, where that also holds on entry.
    fn guess_invariants(
        &mut self,
        body: &Loop,
        entry: &State,
        variables: &[Variable],
        count: Atom,
    ) -> Option<Vec<Linear>> {
        let mut state = self.at_header(entry, variables, count);
        state.known.narrow(count, (0, 0));
        let mut invariants = Vec::new();
        for demand in self.pass(Some(body), state)?.demands {
            let guess = match demand {
                Demand::AtLeastZero(sum) => sum.clone().offset(-sum.factor(count)),
                Demand::NotZero(sum) => sum.times(-sum.factor(count).signum()),
            };
            let is_about_the_count = |guess: &Linear| {
                guess.terms.last().is_some_and(|(atom, step)| *atom == count && *step < 0)
            };
            let Some(guess) = guess.filter(is_about_the_count) else { continue };
            let (_, on_entry) = guess.split(|atom, _| atom == count);
            if entry.known.implies(&self.atoms, &on_entry) {
                invariants.push(guess);
            } else if let Some(most) = entry.known.most(&self.atoms, &on_entry) {
                invariants.extend(Linear::term(count, guess.factor(count)).offset(most.max(0)));
            }
        }
        invariants.truncate(MAX_INVARIANTS);
        Some(invariants)
    }

    /// Weakens or drops each guess that does not.
    fn all_hold(
        &mut self,
        entry: &State,
        mut again: State,
        variables: &mut [Variable],
        invariants: &mut Vec<Linear>,
        count: Atom,
    ) -> bool {
        let before = invariants.len();
        invariants.retain(|it| {
            it.clone()
                .offset(it.factor(count))
                .is_some_and(|next| again.known.implies(&self.atoms, &next))
        });
        let mut all_hold = invariants.len() == before;
        for variable in variables {
            if self.holds(variable, &mut again, count) != Some(true) {
                self.weaken(variable, entry, &again);
                all_hold = false;
            }
        }
        all_hold
    }

    fn holds(&mut self, variable: &Variable, again: &mut State, count: Atom) -> Option<bool> {
        let (next, bits) = (again.slots[variable.slot].sum().cloned(), variable.bits);
        Some(match variable.guess {
            Guess::Nothing => true,
            Guess::Ring(last) => self.math(again).fit(&*next?, bits, (0, last)).is_some(),
            Guess::Step(step) => {
                let expected = variable.first.plus(step, &Linear::term(count, 1).offset(1)?)?;
                next?.plus(-1, &expected)?.wrapped(bits).as_constant() == Some(0)
            }
            Guess::Within { bounds, zero_bits, .. } => {
                let offset = next?.plus(-1, &self.base_of(&variable.first))?.wrapped(bits);
                let is_whole = (bounds.1 - bounds.0 + 1) >> bits > 0;
                offset.zero_bits() >= zero_bits
                    && (is_whole || self.math(again).fit(&offset, bits, bounds).is_some())
            }
        })
    }

    fn weaken(&self, variable: &mut Variable, entry: &State, again: &State) {
        let (base, bits) = (self.base_of(&variable.first), variable.bits);
        let offset = |state: &State| {
            let offset = state.slots[variable.slot].sum()?.plus(-1, &base)?.wrapped(bits);
            Some((state.known.range(&self.atoms, &offset)?, offset.zero_bits()))
        };
        let Some((on_entry, next)) = offset(entry).zip(offset(again)) else {
            return variable.guess = Guess::Nothing;
        };
        while let Some(last) = variable.rings.pop() {
            if base.terms.is_empty() && on_entry.0.0 >= 0 && on_entry.0.1 <= last {
                return variable.guess = Guess::Ring(last);
            }
        }
        let (mut bounds, mut zero_bits, mut has_grown) =
            (hull(on_entry.0, next.0), on_entry.1.min(next.1), false);
        let whole = (0, (1 << bits) - 1);
        if let Guess::Within { bounds: old, zero_bits: old_zero_bits, has_grown: again } =
            variable.guess
        {
            (bounds, zero_bits, has_grown) =
                (hull(bounds, old), zero_bits.min(old_zero_bits), true);
            if again {
                // What keeps falling most likely stops at zero.
                bounds = if bounds.1 == old.1 && bounds.0 >= 0 && old.0 > 0 {
                    (0, old.1)
                } else {
                    whole
                };
            }
        }
        let bounds = if (bounds.1 - bounds.0) >> bits > 0 { whole } else { bounds };
        variable.guess = Guess::Within { bounds, zero_bits, has_grown };
    }
}
