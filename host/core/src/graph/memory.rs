//! A graph's own allocations. Each is backed by an ordinary block that the graph holds, not by the
//! driver's graph memory, whose pages other graphs share. So a mistake in a lifetime can reach only
//! this instance's own bytes, and such a graph can be cut, nested and updated like any other.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use warpcell_device::{Block, Kind, Label, Op, Pattern, Result, Rows, View, ensure, error};

use super::{Node, NodeId, Recorder};
use crate::buffer::{InUse, Life};
use crate::queue::{Point, Queues};
use crate::work::Subject;
use crate::{Buffer, Scope, Work};

/// Bound the search for a block to use again, so that adding a node takes the same time in any graph.
const MAX_SPARES: usize = 16;
const MAX_SEARCHED_NODES: usize = 1024;

/// A block that allocations of one graph take in turn.
struct Backing {
    in_use: InUse,
    /// When the block itself can be touched.
    created: Point,
    state: Mutex<Occupancy>,
}

#[derive(Default)]
struct Occupancy {
    occupant: Option<Occupant>,
    /// The latest use on each stream, which the next occupant's zeroing must follow.
    uses: Vec<Point>,
}

#[derive(Clone)]
pub(super) struct Occupant {
    pub label: Arc<Label>,
    pub node: NodeId,
    /// The run that made it live.
    since: Point,
}

pub(crate) struct GraphLife {
    backing: Arc<Backing>,
    pub(super) node: NodeId,
    /// Whether the sanitizer takes each run's zeros for unwritten.
    pub is_scratch: bool,
    absence: Mutex<Absence>,
}

/// Why it is not live, when it is not.
#[derive(Clone, Copy)]
enum Absence {
    NeverRan,
    FreedByCall,
    FreedByNode(NodeId),
}

impl GraphLife {
    pub fn block(&self) -> Arc<Block> {
        self.backing.in_use.block.clone()
    }

    /// Equal for the allocations that take one block in turn.
    pub(super) fn backing_id(&self) -> usize {
        Arc::as_ptr(&self.backing).addr()
    }

    pub(super) fn occupant(&self) -> Option<Occupant> {
        self.backing.state.lock().occupant.clone()
    }

    pub fn ready(&self, buffer: &Buffer) -> Result<Point> {
        if let Some(occupant) = self.occupant().filter(|occupant| occupant.node == self.node) {
            return Ok(occupant.since);
        }
        let why = match *self.absence.lock() {
            Absence::NeverRan => "has not run".into(),
            Absence::FreedByCall => "has not run since it was freed".into(),
            Absence::FreedByNode(free) => format!("has not run since node {free} freed it"),
        };
        Err(error!(
            StaleHandle,
            "{buffer} is not live: node {}, which allocates it, {why}", self.node
        ))
    }

    /// All that must finish before the block is zeroed again.
    pub(super) fn earlier_work(&self) -> Vec<Point> {
        [&self.backing.state.lock().uses[..], &[self.backing.created]].concat()
    }

    pub fn note_use(&self, point: Point, queues: &Queues) {
        let uses = &mut self.backing.state.lock().uses;
        uses.retain(|earlier| !earlier.shares_queue(point) && queues.is_pending(*earlier));
        uses.push(point);
    }

    pub(super) fn begin(&self, buffer: &Buffer, since: Point) {
        let label = buffer.allocation.label.clone();
        self.backing.state.lock().occupant = Some(Occupant { label, node: self.node, since });
    }

    pub fn end(&self, by: Option<NodeId>) {
        self.backing.state.lock().occupant = None;
        *self.absence.lock() = by.map_or(Absence::FreedByCall, Absence::FreedByNode);
    }
}

#[derive(Default)]
pub(super) struct Spares {
    /// Blocks that this graph allocates and frees, each with the position of the free node.
    blocks: VecDeque<(u32, Arc<Backing>)>,
    /// For each allocation that it frees, the node that does.
    freed: HashMap<u64, NodeId>,
}

impl Spares {
    /// For a node that leaves the graph.
    pub(super) fn forget(&mut self, position: u32, node: NodeId) {
        self.freed.retain(|_, free| *free != node);
        self.blocks.retain(|(free, _)| *free != position);
        self.blocks
            .iter_mut()
            .filter(|(free, _)| *free > position)
            .for_each(|(free, _)| *free -= 1);
    }

    /// The place in `blocks` of one that fits, and is sure to be free after `after`.
    fn find(&self, nodes: &[Node], after: &[u32], size: u64) -> Option<usize> {
        let oldest = self.blocks.front()?.0;
        let (mut ancestors, mut pending) =
            (HashSet::new(), VecDeque::from_iter(after.iter().copied()));
        for _ in 0..MAX_SEARCHED_NODES {
            let Some(position) = pending.pop_front() else { break };
            if position >= oldest && ancestors.insert(position) {
                pending.extend(nodes[position as usize].after.iter().rev().take(MAX_SPARES));
            }
        }
        let places =
            self.blocks.iter().enumerate().filter(|(_, (free, _))| ancestors.contains(free));
        let sizes = places.map(|(place, (_, backing))| (backing.in_use.block.size, place));
        sizes.filter(|(room, _)| *room >= size).min().map(|(_, place)| place)
    }
}

impl Scope {
    pub(crate) fn add_allocation_node(
        &mut self,
        recorder: &Recorder,
        size: u64,
        is_scratch: bool,
    ) -> Result<Buffer> {
        let spare = {
            let (cursor, content) = (recorder.cursor.lock(), recorder.graph.0.content.lock());
            let place = content.spares.find(&content.nodes, &content.edges_after(&cursor)?, size);
            place.map(|place| (place, content.spares.blocks[place].1.clone()))
        };
        let backing = match &spare {
            Some((_, backing)) => backing.clone(),
            None => {
                let (in_use, created) =
                    self.allocate_block(self.main_stream().queue()?, Kind::Device, size)?;
                Arc::new(Backing { in_use, created, state: Mutex::default() })
            }
        };
        let (id, node) = (self.new_id(), self.new_id());
        let life = GraphLife { backing, node, is_scratch, absence: Mutex::new(Absence::NeverRan) };
        let buffer = Buffer::new(id, Kind::Device, size, Life::Graph(life));
        let whole_words = size.max(1).next_multiple_of(8);
        let target = Rows::whole(View { size: whole_words, ..buffer.for_writing()? });
        let zeroing = Op::Fill { target, pattern: Pattern::ZERO };
        self.add_numbered_node(recorder, node, Work::new(zeroing, Subject::Alloc, &[&buffer]))?;
        if let Some((place, _)) = spare {
            recorder.graph.0.content.lock().spares.blocks.remove(place);
        }
        self.note_allocation(recorder.id, &buffer);
        Ok(buffer)
    }

    pub(crate) fn add_free_node(&mut self, recorder: &Recorder, buffer: &Buffer) -> Result<()> {
        buffer.for_writing()?;
        let Some(life) = buffer.graph_life() else {
            let kind = buffer.kind_name();
            return Err(error!(
                InvalidArgument,
                "{buffer} is {kind} memory; a node can free only what a node allocated"
            ));
        };
        let earlier = recorder.graph.0.content.lock().spares.freed.get(&buffer.id()).copied();
        ensure!(
            earlier.is_none(),
            StaleHandle,
            "node {} already frees {buffer}",
            earlier.unwrap_or_default()
        );
        let node = self.new_id();
        let position =
            self.add_numbered_node(recorder, node, Work::new(Op::Empty, Subject::Free, &[buffer]))?;
        let is_own = recorder.graph.position(life.node).is_ok();
        let spares = &mut recorder.graph.0.content.lock().spares;
        spares.freed.insert(buffer.id(), node);
        if is_own {
            spares.blocks.push_back((position, life.backing.clone()));
            if spares.blocks.len() > MAX_SPARES {
                spares.blocks.pop_front();
            }
        }
        Ok(())
    }
}
