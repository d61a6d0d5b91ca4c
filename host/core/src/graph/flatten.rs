//! Turns a graph into the list that a device takes, with its children inlined.

use smallvec::smallvec;
use warpcell_device::{self as device, Conditional, Op};

use super::{Edges, Node, tally};
use crate::usage::LaunchCount;
use crate::work::Subject;

#[derive(Default)]
pub(super) struct Flat {
    pub nodes: Vec<device::Node>,
    /// What each was made from; nothing for the two that open and close a child.
    pub origins: Vec<Option<Node>>,
    /// Where each node of the outermost graph ends up.
    pub positions: Vec<u32>,
}

impl Flat {
    pub fn new(nodes: &[Node]) -> Self {
        let mut flat = Self::default();
        flat.positions = flat.append(nodes, &Edges::new());
        flat
    }

    /// Every node, with those in a conditional's bodies at the position of the conditional.
    pub fn all_nodes(&self) -> Vec<(usize, &Node)> {
        let mut all = Vec::new();
        for (position, origin) in self.origins.iter().enumerate() {
            origin.iter().for_each(|origin| origin.visit(&mut |node| all.push((position, node))));
        }
        all
    }

    /// The launches that every run makes, which are those outside conditionals.
    pub fn launches(&self) -> LaunchCount {
        let mut launches = LaunchCount::default();
        self.nodes.iter().for_each(|node| launches.add(&node.op));
        launches
    }

    /// Nodes that follow nothing in their own graph follow `start`.
    fn append(&mut self, nodes: &[Node], start: &Edges) -> Vec<u32> {
        let mut positions: Vec<u32> = Vec::with_capacity(nodes.len());
        for node in nodes {
            let translate =
                |edges: &Edges| edges.iter().map(|at| positions[*at as usize]).collect();
            let after = if node.after.is_empty() { start.clone() } else { translate(&node.after) };
            positions.push(match &node.work.subject {
                Subject::Child(body) => {
                    let opening = smallvec![self.push(Op::Empty, after, None)];
                    let inner = self.append(&body.nodes, &opening);
                    let sinks = device::Node::sinks(body.nodes.iter().map(|node| &node.after[..]));
                    let last: Edges = sinks.iter().map(|at| inner[*at as usize]).collect();
                    self.push(Op::Empty, if last.is_empty() { opening } else { last }, None)
                }
                _ => self.push(lower(node), after, Some(node.clone())),
            });
        }
        positions
    }

    fn push(&mut self, op: Op, after: Edges, origin: Option<Node>) -> u32 {
        self.nodes.push(device::Node { op, after });
        self.origins.push(origin);
        self.nodes.len() as u32 - 1
    }
}

pub(super) fn lower(node: &Node) -> Op {
    match &node.work.op {
        _ if !node.is_enabled => Op::Empty,
        Op::Conditional(conditional) => {
            let flats = node.work.bodies().iter().map(|body| Flat::new(&body.nodes));
            let (tallies, bodies) = flats
                .map(|body| (tally::of_pass(&body, conditional.branching), body.nodes))
                .unzip();
            Op::Conditional(Conditional { bodies, tallies, ..conditional.clone() })
        }
        op => op.clone(),
    }
}
