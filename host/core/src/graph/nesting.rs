//! Graphs inside nodes: children, and the bodies of conditionals.

use std::sync::Arc;

use warpcell_device::{Branching, Capability, Conditional, Op, QueueTime, Result, ensure, error};

use super::{Graph, Node};
use crate::work::Subject;
use crate::{Buffer, Scope, Stream, Work};

const MAX_DEPTH: u32 = 8;
/// A conditional cannot be cut into pieces, so it must fit in one.
const MAX_CONDITIONAL_NODES: u64 = 1000;

/// A stop is noticed only between passes, so one pass may not hold much more that cannot be stopped
/// than the whole queue does.
const MAX_CONDITIONAL_TIME: QueueTime = 1024;

fn check_size(bodies: &[Arc<Body>]) -> Result<()> {
    let count: u64 = bodies.iter().map(|body| body.cost.max(1)).sum();
    ensure!(
        count <= MAX_CONDITIONAL_NODES,
        InvalidArgument,
        "bodies of {count} nodes or more pass a conditional's limit of {MAX_CONDITIONAL_NODES}"
    );
    Ok(())
}

/// The limits that an update can break too. `op` is the node with its bodies lowered.
pub(super) fn check_conditional(node: &Node, op: &Op) -> Result<()> {
    if let Op::Conditional(_) = op {
        check_size(node.work.bodies())?;
        ensure!(
            op.unstoppable_time() <= MAX_CONDITIONAL_TIME,
            InvalidArgument,
            "the bodies of node {} pass the limit on work that cannot be interrupted: copies and fills of 64 GiB of device memory or 1 GiB of other kinds, or grids of 2^25 small blocks",
            node.id
        );
    }
    Ok(())
}

/// A graph as it was when it was put into a node.
pub(crate) struct Body {
    pub(super) nodes: Vec<Node>,
    pub(super) cost: u64,
    depth: u32,
}

impl Body {
    pub(super) fn new(nodes: Vec<Node>) -> Arc<Self> {
        let inner = nodes.iter().flat_map(|node| node.work.bodies());
        let depth = 1 + inner.map(|body| body.depth).max().unwrap_or(0);
        Arc::new(Self { cost: nodes.iter().map(Node::cost).sum(), nodes, depth })
    }

    fn of(graph: &Graph) -> Result<Arc<Self>> {
        let body = Self::new(graph.nodes());
        ensure!(body.depth <= MAX_DEPTH, InvalidArgument, "graphs nest at most {MAX_DEPTH} deep");
        Ok(body)
    }

    fn check_for_conditional(&self) -> Result<()> {
        let mut refused = None;
        let mut look = |node: &Node| {
            use Subject::*;
            if matches!(node.work.subject, Migrate { .. } | Record(_) | Wait(_) | Alloc | Free) {
                refused.get_or_insert((node.id, node.work.kind()));
            }
        };
        self.nodes.iter().for_each(|node| node.visit(&mut look));
        let Some((node, kind)) = refused else { return Ok(()) };
        Err(error!(
            InvalidArgument,
            "a conditional's body cannot hold node {node}, of kind `{kind}`"
        ))
    }
}

impl Scope {
    pub fn add_child(&mut self, stream: &Stream, child: &Graph) -> Result<()> {
        self.add_node(
            stream.recorder()?,
            Work::new(Op::Empty, Subject::Child(Body::of(child)?), &[]),
        )
    }

    pub fn add_conditional(
        &mut self,
        stream: &Stream,
        branching: Branching,
        value: &Buffer,
        graphs: &[&Graph],
    ) -> Result<()> {
        let recorder = stream.recorder()?;
        self.require(Capability::ConditionalNodes, "a conditional node")?;
        let size = value.size();
        ensure!(
            size == 4,
            InvalidArgument,
            "a condition is one u32, and the view of {value} has {size} bytes"
        );
        let offset = value.aligned_offset()?;
        ensure!(
            offset.is_multiple_of(4),
            Misaligned,
            "a condition cannot lie at offset {offset} of {value}"
        );
        ensure!(!graphs.is_empty(), InvalidArgument, "a switch has at least one case");
        let mut bodies = Vec::new();
        for graph in graphs {
            bodies.push(Body::of(graph)?);
            check_size(&bodies)?;
        }
        bodies.iter().try_for_each(|body| body.check_for_conditional())?;
        // Its bodies are lowered with the rest of the graph.
        let op = Op::Conditional(Conditional {
            branching,
            value: value.for_reading()?,
            bodies: Vec::new(),
            tallies: Vec::new(),
        });
        self.add_node(recorder, Work::new(op, Subject::Conditional(branching, bodies), &[value]))
    }
}
