//! The form in which a device is given a graph: a list of nodes, each after the ones it names.

use smallvec::SmallVec;

use crate::{Op, View};

#[derive(Clone)]
pub struct Node {
    pub op: Op,
    /// Positions of earlier nodes in the same list, each once.
    pub after: SmallVec<[u32; 2]>,
}

impl Node {
    /// Given what each node of a list follows, the positions of those that nothing follows.
    pub fn sinks<'a>(edges: impl ExactSizeIterator<Item = &'a [u32]>) -> SmallVec<[u32; 2]> {
        let mut is_sink = vec![true; edges.len()];
        edges.flatten().for_each(|position| is_sink[*position as usize] = false);
        (0..).zip(is_sink).filter(|(_, is_sink)| *is_sink).map(|(position, _)| position).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Branching {
    /// One body, and perhaps a second for a value of zero.
    If,
    /// One body.
    While,
    /// One body or more.
    Switch,
}

impl Branching {
    /// The position of the body that a value chooses. There may be none there.
    pub fn body(self, value: u32) -> usize {
        if self == Self::Switch { value as usize } else { usize::from(value == 0) }
    }
}

/// A stopped instance starts no more passes of a loop.
#[derive(Clone)]
pub struct Conditional {
    pub branching: Branching,
    /// One aligned `u32`.
    pub value: View,
    /// They hold no events and no migrations.
    pub bodies: Vec<Vec<Node>>,
    /// For each body, what one pass of it adds to its [instance's tally](crate::Tenant::tally).
    pub tallies: Vec<Tally>,
}

/// Counts of the operations inside conditionals, since only the device knows how often those run. Core says what each counts.
pub type Tally = [u64; 8];
