//! The host's own graphs. A driver's stream capture is never used: one wrong call spoils it.

mod dot;
mod editing;
mod executable;
mod flatten;
mod lifetime;
mod memory;
mod nesting;
mod node_info;
mod plan;
mod stepwise;
mod tally;
mod update;
mod workspaces;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};
use warpcell_device::{Op, Result, ensure, error};

pub use self::executable::Executable;
pub(crate) use self::memory::GraphLife;
use self::memory::Spares;
pub(crate) use self::nesting::Body;
pub use self::node_info::{NodeInfo, Operand};
pub(crate) use self::tally::Passes;
use crate::stream::Target;
use crate::work::Subject;
use crate::{Charge, Event, Scope, Stream, Work};

pub type NodeId = u64;

/// Positions of earlier nodes, sorted.
type Edges = SmallVec<[u32; 2]>;

#[derive(Clone)]
pub(crate) struct Node {
    id: NodeId,
    work: Arc<Work>,
    after: Edges,
    /// Only an executable's own copy of a node is ever off.
    is_enabled: bool,
}

impl Node {
    /// What it counts as against `limits.nodes`, with the graphs inside it.
    fn cost(&self) -> u64 {
        let inner = self.work.bodies().iter().map(|body| body.cost + 1);
        cost(self.work.footprint(), self.after.len()) + inner.sum::<u64>()
    }

    /// Visits this node and those inside it.
    fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Node)) {
        visit(self);
        self.work.bodies().iter().flat_map(|body| &body.nodes).for_each(|node| node.visit(visit));
    }
}

/// One, and one more for each 4 KiB of parameters and edges.
fn cost(footprint: usize, edges: usize) -> u64 {
    1 + (footprint + edges * 64) as u64 / 4096
}

fn check_event(event: &Event) -> Result<()> {
    ensure!(!event.flags().ipc, InvalidArgument, "a graph cannot hold an IPC event");
    Ok(())
}

fn find(nodes: &[Node], id: NodeId) -> Option<usize> {
    nodes.binary_search_by_key(&id, |node| node.id).ok()
}

#[derive(Clone)]
pub struct Graph(Arc<Shared>);

struct Shared {
    id: u64,
    content: Mutex<Content>,
}

#[derive(Default)]
struct Content {
    /// In the order of their making, so ids rise and every edge points back.
    nodes: Vec<Node>,
    /// One for each node.
    charges: Vec<Charge>,
    /// For each event, the latest node that records it.
    records: HashMap<u64, u32>,
    spares: Spares,
}

impl Content {
    fn push(&mut self, node: Node) -> u32 {
        let position = self.nodes.len() as u32;
        if let Subject::Record(event) = &node.work.subject {
            self.records.insert(event.id(), position);
        }
        self.nodes.push(node);
        position
    }

    /// The edges of the node that a recording stream makes next.
    fn edges_after(&self, cursor: &Cursor) -> Result<Edges> {
        let position = |id: &NodeId| {
            let removed =
                || error!(InvalidArgument, "the stream follows node {id}, which has been removed");
            find(&self.nodes, *id).map(|position| position as u32).ok_or_else(removed)
        };
        cursor.after.iter().map(position).collect()
    }
}

impl Graph {
    pub fn id(&self) -> u64 {
        self.0.id
    }

    pub fn node_ids(&self) -> Vec<NodeId> {
        self.0.content.lock().nodes.iter().map(|node| node.id).collect()
    }

    pub fn edges(&self) -> Vec<(NodeId, NodeId)> {
        let nodes = &self.0.content.lock().nodes;
        let into = |node: &Node| {
            node.after.iter().map(|from| (nodes[*from as usize].id, node.id)).collect::<Vec<_>>()
        };
        nodes.iter().flat_map(into).collect()
    }

    fn nodes(&self) -> Vec<Node> {
        self.0.content.lock().nodes.clone()
    }

    fn position(&self, node: NodeId) -> Result<u32> {
        let found = find(&self.0.content.lock().nodes, node).map(|position| position as u32);
        found.ok_or_else(|| error!(InvalidArgument, "graph {} has no node {node}", self.id()))
    }
}

pub(crate) struct Recorder {
    pub id: u64,
    graph: Graph,
    cursor: Mutex<Cursor>,
    _charge: Charge,
}

struct Cursor {
    /// The nodes that the next one follows, sorted. Their positions would change when a node is removed.
    after: SmallVec<[NodeId; 2]>,
    last_node: Option<NodeId>,
}

impl Recorder {
    pub fn last_node(&self) -> Option<NodeId> {
        self.cursor.lock().last_node
    }
}

impl Scope {
    pub fn create_graph(&mut self) -> Graph {
        Graph(Arc::new(Shared { id: self.new_id(), content: Mutex::default() }))
    }

    pub fn record(&mut self, graph: &Graph, after: &[NodeId]) -> Result<Stream> {
        let (count, most) = (after.len() as u64, self.policy.nodes);
        ensure!(
            count <= most,
            QuotaExceeded,
            "{count} nodes pass the limit of {most} (`limits.nodes`)"
        );
        after.iter().try_for_each(|node| graph.position(*node).map(drop))?;
        let mut after = SmallVec::from_slice(after);
        after.sort_unstable();
        after.dedup();
        after.shrink_to_fit();
        let _charge = self.charge(|quotas| &quotas.nodes, cost(0, after.len()) - 1)?;
        let cursor = Mutex::new(Cursor { after, last_node: None });
        let recorder = Recorder { id: self.new_id(), graph: graph.clone(), cursor, _charge };
        Ok(Stream(Target::Recording(Arc::new(recorder))))
    }

    pub fn add_empty(&mut self, stream: &Stream) -> Result<()> {
        self.add_node(stream.recorder()?, Work::new(Op::Empty, Subject::Empty, &[]))
    }

    pub(crate) fn add_node(&mut self, recorder: &Recorder, work: Work) -> Result<()> {
        let id = self.new_id();
        self.add_numbered_node(recorder, id, work).map(drop)
    }

    /// Gives its position.
    fn add_numbered_node(
        &mut self,
        recorder: &Recorder,
        id: NodeId,
        mut work: Work,
    ) -> Result<u32> {
        if let Subject::Record(event) | Subject::Wait(event) = &work.subject {
            check_event(event)?;
        }
        let mut cursor = recorder.cursor.lock();
        let mut content = recorder.graph.0.content.lock();
        let mut after = content.edges_after(&cursor)?;
        // A wait for an event of this same graph is an edge, so forks and joins need no other API.
        if let Subject::Wait(event) = &work.subject
            && let Some(record) = content.records.get(&event.id())
        {
            if let Err(place) = after.binary_search(record) {
                after.insert(place, *record);
            }
            work.op = Op::Empty;
        }
        let node = Node { id, work: Arc::new(work), after, is_enabled: true };
        content.charges.push(self.charge(|quotas| &quotas.nodes, node.cost())?);
        let position = content.push(node);
        *cursor = Cursor { after: smallvec![id], last_node: Some(id) };
        Ok(position)
    }
}
