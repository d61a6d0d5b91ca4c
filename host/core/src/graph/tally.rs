//! Counts the operations inside conditionals. A device adds up a tally for each pass that it makes, so the counts are the
//! same as when the host runs the graph a node at a time.

use warpcell_device::{Branching, Tally};

use super::flatten::Flat;
use crate::usage::LaunchCount;

/// The kinds of operation that a body can hold, in the order of a tally. Its last count is of the kernels that have checks.
const KINDS: [&str; 7] = ["kernel", "copy", "fill", "empty", "if", "while", "switch"];

/// What one pass of a body counts as. The bodies inside it have tallies of their own.
pub(super) fn of_pass(body: &Flat, branching: Branching) -> Tally {
    let mut tally = Tally::default();
    let nodes = body.origins.iter().flatten().filter(|node| node.is_enabled);
    // After each pass, a loop tests its condition again.
    let test = (branching == Branching::While).then_some("while");
    for kind in nodes.map(|node| node.work.kind()).chain(test) {
        KINDS.iter().position(|known| *known == kind).into_iter().for_each(|at| tally[at] += 1);
    }
    tally[KINDS.len()] = body.launches().with_checks;
    tally
}

/// What a device's tally has grown by.
pub(crate) struct Passes(Tally);

impl Passes {
    pub fn between(earlier: &Tally, later: &Tally) -> Self {
        Self(std::array::from_fn(|at| later[at].saturating_sub(earlier[at])))
    }

    pub fn launches(&self) -> LaunchCount {
        let [all, .., with_checks] = self.0;
        LaunchCount { all, with_checks }
    }

    pub fn operations(&self) -> impl Iterator<Item = (&'static str, u64)> {
        KINDS.into_iter().zip(self.0).filter(|(_, count)| *count > 0)
    }
}
