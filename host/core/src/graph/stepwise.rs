//! Runs a graph a node at a time, for an observer. The host then decides each conditional.

use std::sync::Arc;

use warpcell_device::{Branching, Conditional, Op, Result};

use super::flatten::Flat;
use super::plan::Plan;
use crate::Scope;
use crate::observe::{Clock, Step};
use crate::queue::{Held, Point};

/// What keeps the executable's operands alive.
type Keeper = Arc<dyn Send + Sync>;

impl Flat {
    /// Nothing for a node that is off, or that the host has added.
    pub fn step(&self, position: usize) -> Option<Step<'_>> {
        let node = self.origins[position].as_ref().filter(|node| node.is_enabled)?;
        Some(Step::Work(&node.work, &self.nodes[position].op, Some(node.id)))
    }
}

impl Scope {
    pub(super) fn replay_stepwise(
        &mut self,
        id: u64,
        plan: &Plan,
        queue: u64,
        keeper: Keeper,
    ) -> Result<Point> {
        let buffers = || plan.spans.iter().map(|span| &span.buffer);
        if let Some(sanitizer) = self.sanitizer() {
            sanitizer.resume(queue);
            sanitizer.follow(id);
            buffers().for_each(|buffer| sanitizer.renew(buffer));
        }
        self.run_nodes(&plan.flat, queue, &keeper)?;
        if let Some(sanitizer) = self.sanitizer() {
            buffers()
                .map(|buffer| buffer.id())
                .chain([queue, id])
                .for_each(|id| sanitizer.save(id));
        }
        self.queues.submit(queue, Op::Empty, None)
    }

    fn run_nodes(&mut self, flat: &Flat, queue: u64, keeper: &Keeper) -> Result<()> {
        let start = self.sanitizer().map(|sanitizer| sanitizer.now.clone()).unwrap_or_default();
        let mut ends: Vec<Clock> = Vec::new();
        for (position, node) in flat.nodes.iter().enumerate() {
            self.check()?;
            if let Some(sanitizer) = self.sanitizer() {
                sanitizer.now = start.clone();
                node.after.iter().for_each(|earlier| sanitizer.now.join(&ends[*earlier as usize]));
            }
            match (flat.step(position), &node.op) {
                (Some(step @ Step::Work(work, ..)), Op::Conditional(conditional)) => {
                    let bodies: Vec<Flat> =
                        work.bodies().iter().map(|body| Flat::new(&body.nodes)).collect();
                    self.branch(step, conditional, &bodies, queue, keeper)?;
                }
                (Some(step), op) => {
                    _ = self.take_node_step(queue, step, op, Held::Shared(keeper.clone()))?
                }
                (None, _) => {}
            }
            ends.extend(self.sanitizer().map(|sanitizer| sanitizer.now.clone()));
        }
        if let Some(sanitizer) = self.sanitizer() {
            ends.iter().for_each(|end| sanitizer.now.join(end));
        }
        Ok(())
    }

    fn branch(
        &mut self,
        step: Step<'_>,
        conditional: &Conditional,
        bodies: &[Flat],
        queue: u64,
        keeper: &Keeper,
    ) -> Result<()> {
        loop {
            self.check()?;
            let mut bytes = Vec::new();
            self.take_step(queue, step, |scope| {
                let held = Held::Shared(keeper.clone());
                scope.queues.run(queue, 1, held, |stream, _, watch| {
                    stream.download(&conditional.value, &mut bytes, watch)
                })
            })?;
            let value = bytes.try_into().map_or(0, u32::from_le_bytes);
            let Some(body) = bodies.get(conditional.branching.body(value)) else { return Ok(()) };
            self.count_launches(body.launches());
            self.run_nodes(body, queue, keeper)?;
            if conditional.branching != Branching::While {
                return Ok(());
            }
        }
    }
}
