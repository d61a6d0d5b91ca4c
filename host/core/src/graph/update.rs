//! Changes to an executable. All checks come before the first change, and what queued runs use is
//! held until they are done.

use std::mem;
use std::sync::Arc;

use warpcell_device::{Error, Op, Result, ensure, error};

use super::executable::State;
use super::flatten::lower;
use super::plan::{MAX_PIECE_WEIGHT, Plan};
use super::{Body, Node, NodeId, check_event, find};
use crate::queue::Held;
use crate::work::Subject;
use crate::{Event, Executable, Graph, Scope, Work};

impl Scope {
    /// Gives a kernel, copy or fill node other work of its kind.
    pub fn set_work(&mut self, executable: &Executable, id: NodeId, work: Work) -> Result<()> {
        let work = Arc::new(work);
        self.change_node(executable, id, &|node| match node.work.kind() == work.kind() {
            true => Ok(Node { work: work.clone(), ..node.clone() }),
            false => Err(wrong_kind(node, work.kind())),
        })
    }

    pub fn set_child(&mut self, executable: &Executable, id: NodeId, child: &Graph) -> Result<()> {
        let nodes = child.nodes();
        self.change_node(executable, id, &|node| match &node.work.subject {
            Subject::Child(body) => {
                Ok(with_bodies(node, vec![Body::new(adopt(&body.nodes, &nodes)?)]))
            }
            _ => Err(wrong_kind(node, "child")),
        })
    }

    pub fn set_event(&mut self, executable: &Executable, id: NodeId, event: &Event) -> Result<()> {
        check_event(event)?;
        self.change_node(executable, id, &|node| {
            let work = match (&node.work.subject, &node.work.op) {
                (Subject::Record(_), _) => Work::record(event),
                (Subject::Wait(_), Op::Wait(_)) => Work::wait(event),
                (Subject::Wait(_), _) => {
                    return Err(error!(
                        InvalidArgument,
                        "node {id} waits for a record of its own graph, so it is an edge"
                    ));
                }
                _ => return Err(wrong_kind(node, "record or a wait")),
            };
            Ok(Node { work: Arc::new(work), ..node.clone() })
        })
    }

    pub fn set_enabled(
        &mut self,
        executable: &Executable,
        id: NodeId,
        is_enabled: bool,
    ) -> Result<()> {
        self.change_node(executable, id, &|node| {
            use Subject::*;
            let can_be_off =
                matches!(node.work.subject, Kernel(..) | Copy(_) | Fill(..) | Migrate { .. });
            let kind = node.work.kind();
            ensure!(
                can_be_off,
                InvalidArgument,
                "node {id} is of kind `{kind}`, which cannot be switched off"
            );
            Ok(Node { is_enabled, ..node.clone() })
        })
    }

    pub fn update(&mut self, executable: &Executable, graph: &Graph) -> Result<()> {
        let state = &mut *executable.state.lock();
        let mut source = adopt(&state.plan.source, &graph.nodes())?;
        self.renew_workspaces(&mut source)?;
        let plan = Plan::check(self, source)?;
        plan.check_live()?;
        self.replace_plan(state, plan)
    }

    fn change_node(
        &mut self,
        executable: &Executable,
        id: NodeId,
        change: &dyn Fn(&Node) -> Result<Node>,
    ) -> Result<()> {
        let state = &mut *executable.state.lock();
        if let Some(index) = find(&state.plan.source, id) {
            let node = change(&state.plan.source[index])?;
            if self.change_in_place(state, index, node)? {
                return Ok(());
            }
        }
        let source = substitute(&state.plan.source, id, change)?;
        let mut source =
            source.ok_or_else(|| error!(InvalidArgument, "the executable has no node {id}"))?;
        self.renew_workspaces(&mut source)?;
        let plan = Plan::check(self, source)?;
        self.replace_plan(state, plan)
    }

    /// The usual change, in time that does not grow with the graph: one that cannot alter a
    /// lifetime, a charge or a cut.
    fn change_in_place(&mut self, state: &mut State, index: usize, node: Node) -> Result<bool> {
        let plan = &mut state.plan;
        let (old, position) = (&plan.source[index], plan.flat.positions[index] as usize);
        let (op, old_op) = (lower(&node), &plan.flat.nodes[position].op);
        let at = plan.pieces.partition_point(|piece| piece.range.end <= position);
        let piece = &mut plan.pieces[at];
        let time = (piece.unstoppable_time - old_op.unstoppable_time())
            .saturating_add(op.unstoppable_time());
        let is_simple =
            matches!(node.work.subject, Subject::Kernel(_) | Subject::Copy(_) | Subject::Fill(..))
                && node
                    .work
                    .buffers
                    .iter()
                    .chain(&old.work.buffers)
                    .all(|it| it.graph_life().is_none())
                && node.cost() <= old.cost()
                && module_of(Some(&node)) == module_of(Some(old))
                && op.fits_in_graph()
                && op.slots() <= old_op.slots()
                && time <= piece.unstoppable_time.max(MAX_PIECE_WEIGHT);
        let Some(on_device) = piece.on_device.as_ref().filter(|_| is_simple) else {
            return Ok(false);
        };
        let charge = self.charge(|quotas| &quotas.nodes, old.cost())?;
        if !on_device.update(position - piece.range.start, &op) {
            return Ok(false);
        }
        piece.unstoppable_time = time;
        plan.launches.add(&op);
        plan.launches.remove(old_op);
        plan.operands.add(&node.work);
        plan.operands.remove(&old.work);
        plan.flat.nodes[position].op = op;
        plan.flat.origins[position] = Some(node.clone());
        let old = mem::replace(&mut plan.source[index], node);
        self.queues.hold_until(state.last_run, Held::Shared(Arc::new((old, charge))));
        Ok(true)
    }

    /// Pieces that cover the same nodes as before are changed in place, if the device can.
    fn replace_plan(&mut self, state: &mut State, mut plan: Plan) -> Result<()> {
        let old = &state.plan;
        let mut kept = Vec::new();
        for index in 0..plan.pieces.len() {
            let range = plan.pieces[index].range.clone();
            let same =
                old.pieces.binary_search_by_key(&range.start, |piece| piece.range.start).ok();
            let same = same.map(|at| &old.pieces[at]).filter(|piece| piece.range == range);
            let keeps_module = |at: usize| {
                module_of(old.flat.origins[at].as_ref())
                    == module_of(plan.flat.origins[at].as_ref())
            };
            let same = same.filter(|_| range.clone().all(keeps_module));
            match same.and_then(|piece| piece.on_device.clone()) {
                Some(on_device) if plan.flat.nodes[range.start].op.fits_in_graph() => {
                    kept.push((index, on_device))
                }
                _ => plan.lower(self, index)?,
            }
        }
        for (index, on_device) in kept {
            let range = plan.pieces[index].range.clone();
            let mut changed = range.clone().filter(|position| differs(old, &plan, *position));
            if changed.all(|position| {
                on_device.update(position - range.start, &plan.flat.nodes[position].op)
            }) {
                plan.pieces[index].on_device = Some(on_device);
            } else if let Err(error) = plan.lower(self, index) {
                // Some nodes have changed and others have not, so the executable must never run.
                return Err(self.end(error));
            }
        }
        let old = mem::replace(&mut state.plan, plan);
        self.queues.hold_until(state.last_run, Held::Shared(Arc::new(old)));
        Ok(())
    }
}

fn wrong_kind(node: &Node, wanted: &str) -> Error {
    error!(InvalidArgument, "node {} is of kind `{}`, not a {wanted}", node.id, node.work.kind())
}

/// A driver's graph remembers a node's first kernel, whose module must stay loaded. So a node that
/// changes its module is not changed in place.
fn module_of(node: Option<&Node>) -> Option<u64> {
    match &node?.work.subject {
        Subject::Kernel(kernel) => Some(kernel.module_id()),
        _ => None,
    }
}

fn differs(old: &Plan, new: &Plan, position: usize) -> bool {
    match (&old.flat.nodes[position].op, &new.flat.nodes[position].op) {
        (Op::Empty, Op::Empty) => false,
        (Op::Record(a), Op::Record(b)) | (Op::Wait(a), Op::Wait(b)) => !Arc::ptr_eq(a, b),
        _ => match (&old.flat.origins[position], &new.flat.origins[position]) {
            (Some(a), Some(b)) => !Arc::ptr_eq(&a.work, &b.work) || a.is_enabled != b.is_enabled,
            _ => true,
        },
    }
}

pub(super) fn with_bodies(node: &Node, mut bodies: Vec<Arc<Body>>) -> Node {
    let subject = match &node.work.subject {
        Subject::Conditional(branching, _) => Subject::Conditional(*branching, bodies),
        Subject::Child(_) => Subject::Child(bodies.remove(0)),
        _ => return node.clone(),
    };
    Node { work: Arc::new(Work { subject, ..Work::clone(&node.work) }), ..node.clone() }
}

/// The nodes with every one of this number changed, or nothing if there is none. A graph that was
/// nested twice has its numbers twice.
fn substitute(
    nodes: &[Node],
    id: NodeId,
    change: &dyn Fn(&Node) -> Result<Node>,
) -> Result<Option<Vec<Node>>> {
    let mut changed: Option<Vec<Node>> = None;
    for (index, node) in nodes.iter().enumerate() {
        let mut bodies = node.work.bodies().to_vec();
        let mut holds_it = false;
        for body in &mut bodies {
            if let Some(inner) = substitute(&body.nodes, id, change)? {
                (*body, holds_it) = (Body::new(inner), true);
            }
        }
        if holds_it || node.id == id {
            let node = if holds_it { with_bodies(node, bodies) } else { change(node)? };
            changed.get_or_insert_with(|| nodes.to_vec())[index] = node;
        }
    }
    Ok(changed)
}

/// The new nodes under the old ones' numbers, on or off as those were, if the shapes agree.
fn adopt(old: &[Node], new: &[Node]) -> Result<Vec<Node>> {
    let (expected, given) = (old.len(), new.len());
    ensure!(
        expected == given,
        InvalidArgument,
        "the graph has {given} nodes where the executable has {expected}"
    );
    let adopt_one = |(old, new): (&Node, &Node)| {
        let ([old_id, new_id], [old_kind, new_kind]) =
            ([old.id, new.id], [old.work.kind(), new.work.kind()]);
        ensure!(
            old_kind == new_kind,
            InvalidArgument,
            "node {new_id} is of kind `{new_kind}`, and the executable's node {old_id} of kind `{old_kind}`"
        );
        ensure!(
            old.after == new.after && old.work.bodies().len() == new.work.bodies().len(),
            InvalidArgument,
            "node {new_id} differs from the executable's node {old_id} in its edges or its number of bodies"
        );
        let pairs = old.work.bodies().iter().zip(new.work.bodies());
        let bodies = pairs.map(|(old, new)| adopt(&old.nodes, &new.nodes).map(Body::new));
        Ok(Node {
            id: old_id,
            is_enabled: old.is_enabled,
            ..with_bodies(new, bodies.collect::<Result<_>>()?)
        })
    };
    old.iter().zip(new).map(adopt_one).collect()
}
