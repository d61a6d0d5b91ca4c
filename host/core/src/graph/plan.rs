//! A checked graph, cut into the pieces that a device replays.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use warpcell_device::{self as device, QueueTime, Result};

use super::Node;
use super::flatten::Flat;
use super::lifetime::{Span, check_spans};
use super::nesting::check_conditional;
use crate::usage::LaunchCount;
use crate::work::Subject;
use crate::{Buffer, Charge, Event, Scope, Work};

/// Launching a graph of about 8,000 nodes can fill the driver's queue and block, and no deadline
/// interrupts the instantiation of one. So a large graph runs as several.
pub(super) const MAX_PIECE_WEIGHT: u32 = 1024;
/// Nodes take far less of the queue than launches do.
const NODES_PER_QUEUE_SLOT: u32 = 8;
/// Edges too make an instantiation take longer.
const EDGES_PER_NODE: usize = 16;

pub(super) struct Plan {
    pub source: Vec<Node>,
    pub flat: Flat,
    pub pieces: Vec<Piece>,
    pub operands: Operands,
    pub spans: Vec<Span>,
    pub recorded_events: Vec<Event>,
    pub launches: LaunchCount,
    _charge: Charge,
}

/// Nodes that, run one piece after another, keep every edge.
#[derive(Clone)]
pub(super) struct Piece {
    pub range: Range<usize>,
    /// Missing for a node that no driver graph can hold, and in a plan that is not lowered yet.
    pub on_device: Option<Arc<dyn device::Executable>>,
    pub slots: u32,
    pub unstoppable_time: QueueTime,
}

impl Piece {
    pub fn weight(&self) -> u32 {
        let slots = if self.on_device.is_some() {
            self.slots.div_ceil(NODES_PER_QUEUE_SLOT)
        } else {
            self.slots
        };
        slots.saturating_add(self.unstoppable_time)
    }
}

/// One view of each ordinary allocation that the nodes use, with the number of its uses.
#[derive(Default)]
pub(super) struct Operands(HashMap<u64, (Buffer, usize)>);

impl Operands {
    pub fn add(&mut self, work: &Work) {
        for buffer in work.buffers.iter().filter(|buffer| buffer.graph_life().is_none()) {
            self.0.entry(buffer.id()).or_insert_with(|| (buffer.clone(), 0)).1 += 1;
        }
    }

    pub fn remove(&mut self, work: &Work) {
        for buffer in &work.buffers {
            if let Some((_, uses)) = self.0.get_mut(&buffer.id()) {
                *uses -= 1;
                if *uses == 0 {
                    self.0.remove(&buffer.id());
                }
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Buffer> {
        self.0.values().map(|(buffer, _)| buffer)
    }
}

fn cut(nodes: &[device::Node]) -> Vec<Piece> {
    let mut pieces: Vec<Piece> = Vec::new();
    for (position, device::Node { op, after }) in nodes.iter().enumerate() {
        let (slots, unstoppable_time) =
            (op.slots() + (after.len() / EDGES_PER_NODE) as u32, op.unstoppable_time());
        let has_room = |piece: &Piece| {
            let weight = [piece.slots, piece.unstoppable_time, slots, unstoppable_time]
                .into_iter()
                .fold(0, u32::saturating_add);
            op.fits_in_graph()
                && nodes[piece.range.start].op.fits_in_graph()
                && weight <= MAX_PIECE_WEIGHT
        };
        match pieces.last_mut().filter(|piece| has_room(piece)) {
            Some(piece) => {
                piece.range.end += 1;
                piece.slots += slots;
                piece.unstoppable_time += unstoppable_time;
            }
            None => pieces.push(Piece {
                range: position..position + 1,
                on_device: None,
                slots,
                unstoppable_time,
            }),
        }
    }
    pieces
}

impl Plan {
    /// Runs every check, and touches no device.
    pub fn check(scope: &mut Scope, source: Vec<Node>) -> Result<Self> {
        let _charge = scope.charge(|quotas| &quotas.nodes, source.iter().map(Node::cost).sum())?;
        let flat = Flat::new(&source);
        for (lowered, origin) in flat.nodes.iter().zip(&flat.origins) {
            origin.iter().try_for_each(|node| check_conditional(node, &lowered.op))?;
        }
        let (mut operands, mut recorded_events) = (Operands::default(), Vec::new());
        for (_, node) in flat.all_nodes() {
            operands.add(&node.work);
            if let Subject::Record(event) = &node.work.subject {
                recorded_events.push(event.clone());
            }
        }
        let spans = check_spans(&flat, scope.watch())?;
        Ok(Self {
            source,
            pieces: cut(&flat.nodes),
            launches: flat.launches(),
            flat,
            operands,
            spans,
            recorded_events,
            _charge,
        })
    }

    pub fn check_live(&self) -> Result<()> {
        self.operands.iter().try_for_each(|buffer| buffer.ready().map(drop))
    }

    /// Has the device instantiate one piece.
    pub fn lower(&mut self, scope: &Scope, index: usize) -> Result<()> {
        scope.watch().check()?;
        let piece = &mut self.pieces[index];
        let (nodes, first) = (&self.flat.nodes[piece.range.clone()], piece.range.start as u32);
        if nodes[0].op.fits_in_graph() {
            let within = |node: &device::Node| device::Node {
                op: node.op.clone(),
                after: node.after.iter().filter_map(|edge| edge.checked_sub(first)).collect(),
            };
            piece.on_device =
                Some(scope.tenant.instantiate(&nodes.iter().map(within).collect::<Vec<_>>())?);
        }
        Ok(())
    }
}
