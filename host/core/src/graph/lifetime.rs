//! The lives of graph allocations: checked against the edges once, and against what is live at
//! each run.

use std::collections::{HashMap, HashSet};

use warpcell_device::{Node as DeviceNode, Result, Watch, ensure, error};

use super::NodeId;
use super::flatten::Flat;
use crate::Buffer;
use crate::queue::{Point, Queues};
use crate::work::Subject;

/// A node's position in the flat list, and the number that the plugin knows it by.
type Place = (usize, NodeId);

/// What one run does with one graph allocation.
pub(super) struct Span {
    pub buffer: Buffer,
    alloc: Option<Place>,
    free: Option<Place>,
}

/// In the order of their first nodes, which for those that share a block is that of their lives.
pub(super) fn check_spans(flat: &Flat, watch: &Watch) -> Result<Vec<Span>> {
    let mut spans: Vec<(Span, Vec<Place>)> = Vec::new();
    let mut by_id = HashMap::new();
    for (position, node) in flat.all_nodes() {
        for buffer in node.work.buffers.iter().filter(|buffer| buffer.graph_life().is_some()) {
            let index = *by_id.entry(buffer.id()).or_insert_with(|| {
                spans.push((Span { buffer: buffer.clone(), alloc: None, free: None }, Vec::new()));
                spans.len() - 1
            });
            let (span, uses) = &mut spans[index];
            let (slot, verb) = match node.work.subject {
                Subject::Alloc => (&mut span.alloc, "allocated"),
                Subject::Free => (&mut span.free, "freed"),
                _ => {
                    uses.push((position, node.id));
                    continue;
                }
            };
            if let Some((_, first)) = slot.replace((position, node.id)) {
                return Err(error!(
                    StaleHandle,
                    "{buffer} is {verb} twice, by nodes {first} and {}", node.id
                ));
            }
        }
    }
    let mut last_in_block: HashMap<usize, &Span> = HashMap::new();
    for (span, uses) in &spans {
        watch.check()?;
        span.check_edges(&flat.nodes, uses)?;
        if let Some((life, alloc)) = span.buffer.graph_life().zip(span.alloc)
            && let Some(earlier) = last_in_block.insert(life.backing_id(), span)
        {
            earlier.check_freed_before(&flat.nodes, alloc)?;
        }
    }
    Ok(spans.into_iter().map(|(span, _)| span).collect())
}

/// For each node from `first` to `last`, whether it is the first or follows that.
fn followers(nodes: &[DeviceNode], first: usize, last: usize) -> Vec<bool> {
    let mut follows = vec![true];
    for node in &nodes[first + 1..=last] {
        let follows_first =
            |at: &u32| (*at as usize).checked_sub(first).is_some_and(|at| follows[at]);
        follows.push(node.after.iter().any(follows_first));
    }
    follows
}

impl Span {
    /// For the allocation that takes this one's block next. That held when its node was made, but edges can be removed.
    fn check_freed_before(&self, nodes: &[DeviceNode], (last, alloc): Place) -> Result<()> {
        let free = self.free.filter(|(first, _)| *first < last);
        ensure!(
            free.is_some_and(|(first, _)| followers(nodes, first, last)[last - first]),
            StaleHandle,
            "node {alloc} allocates the memory of {} again, and no longer follows a node that frees it",
            self.buffer
        );
        Ok(())
    }

    /// `uses` is in the order of the list. Only the stretch of nodes that the life covers is read.
    fn check_edges(&self, nodes: &[DeviceNode], uses: &[Place]) -> Result<()> {
        let buffer = &self.buffer;
        if let Some((first, alloc)) = self.alloc {
            let last = uses
                .iter()
                .chain(&self.free)
                .map(|(position, _)| *position)
                .fold(first, usize::max);
            let follows = followers(nodes, first, last);
            for (position, node) in uses.iter().chain(&self.free) {
                let is_ordered = position.checked_sub(first).is_some_and(|at| follows[at]);
                ensure!(
                    is_ordered,
                    StaleHandle,
                    "node {node} uses {buffer} and does not follow node {alloc}, which allocates it"
                );
            }
        }
        if let (Some((last, free)), Some((first, _))) = (self.free, uses.first()) {
            let mut precedes = vec![false; last.saturating_sub(*first)];
            precedes.push(true);
            for position in (*first..=last).rev() {
                if precedes[position - first] {
                    let earlier = nodes[position]
                        .after
                        .iter()
                        .filter_map(|at| (*at as usize).checked_sub(*first));
                    earlier.for_each(|at| precedes[at] = true);
                }
            }
            for (position, node) in uses {
                let is_ordered = *position < last && precedes[position - first];
                ensure!(
                    is_ordered,
                    StaleHandle,
                    "node {node} uses {buffer} and does not precede node {free}, which frees it"
                );
            }
        }
        Ok(())
    }
}

/// Checks that a run may start, and gives all that it must follow.
pub(super) fn before_run(spans: &[Span], frees_first: bool) -> Result<Vec<Point>> {
    let own = || spans.iter().filter(|span| span.alloc.is_some()).map(|span| span.buffer.id());
    let replaceable: HashSet<u64> = if frees_first { own().collect() } else { HashSet::new() };
    let mut earlier = Vec::new();
    for (span, life) in spans.iter().filter_map(|span| Some((span, span.buffer.graph_life()?))) {
        if span.alloc.is_none() {
            earlier.push(span.buffer.ready()?);
        } else if let Some(live) =
            life.occupant().filter(|live| !replaceable.contains(&live.label.id))
        {
            return Err(error!(
                InvalidArgument,
                "buffer `{}`, which node {} allocated in an earlier run, has not been freed; free it, \
                 add a free node, or set auto-free",
                live.label,
                live.node
            ));
        } else {
            earlier.extend(life.earlier_work());
        }
    }
    Ok(earlier)
}

/// The run has been queued, and ends at `point`.
pub(super) fn after_run(spans: &[Span], point: Point, queues: &Queues) {
    for (span, life) in spans.iter().filter_map(|span| Some((span, span.buffer.graph_life()?))) {
        life.note_use(point, queues);
        match span.free {
            Some((_, node)) => life.end(Some(node)),
            None if span.alloc.is_some() => life.begin(&span.buffer, point),
            None => {}
        }
    }
}
