//! Carries out operations, on a stream's own thread.

use std::sync::Arc;

use parking_lot::Mutex;
use warpcell_device::{
    Branching, Conditional, Executable, Migration, Node, Op, Result, Rows, Watch,
};

use crate::event::{CpuEvent, Signal};

use crate::memory::CpuMemory;

use crate::tenant::Shared;

/// Long copies and fills look at the stop flag this often. A multiple of every pattern's length.
pub(crate) const SLICE_BYTES: u64 = 1 << 20;

/// An operation with its event bound, which happens when it is queued.
pub(crate) enum Step {
    Run(Arc<Op>),
    Raise(Arc<Signal>),
    Await(Option<Arc<Signal>>),
}

impl Step {
    pub fn bind(op: &Arc<Op>) -> Result<Self> {
        Ok(match &**op {
            Op::Record(event) => Self::Raise(CpuEvent::of(event.as_ref())?.renew()),
            Op::Wait(event) => Self::Await(CpuEvent::of(event.as_ref())?.latest()),
            _ => Self::Run(op.clone()),
        })
    }

    pub fn run(self, shared: &Shared) {
        let result = match self {
            Self::Raise(signal) => return signal.raise(),
            Self::Await(signal) => signal.map_or(Ok(()), |signal| signal.wait(&Watch::unlimited())),
            Self::Run(op) => run(&op, shared),
        };
        result.unwrap_or_else(|fault| shared.fail(fault));
    }
}

/// Nodes run one at a time in their list's order, which keeps every edge.
pub(crate) struct CpuExecutable(Mutex<Vec<Arc<Op>>>);

impl CpuExecutable {
    pub fn new(nodes: &[Node]) -> Self {
        Self(Mutex::new(nodes.iter().map(|node| Arc::new(node.op.clone())).collect()))
    }

    pub fn steps(&self) -> Result<Vec<Step>> {
        self.0.lock().iter().map(Step::bind).collect()
    }
}

impl Executable for CpuExecutable {
    fn update(&self, position: usize, op: &Op) -> bool {
        self.0.lock()[position] = Arc::new(op.clone());
        true
    }
}

fn run(op: &Op, shared: &Shared) -> Result<()> {
    if shared.is_stopped() {
        return Ok(());
    }
    match op {
        Op::Launch(launch) => return crate::launch::run(launch.checked(), shared),
        Op::Copy { target, source } => copy(target, source, shared)?,
        Op::CopyBatch(copies) => {
            copies.iter().try_for_each(|[target, source]| copy(target, source, shared))?
        }
        Op::Fill { target, pattern } => fill(target, pattern.bytes(), shared)?,
        Op::Migrate(migration) => migrate(migration, shared)?,
        Op::Conditional(conditional) => branch(conditional, shared)?,
        Op::Empty | Op::Record(_) | Op::Wait(_) => {}
    }
    Ok(())
}

fn copy(target: &Rows, source: &Rows, shared: &Shared) -> Result<()> {
    let (to, from) = (&CpuMemory::of(&target.view)?.ram, &CpuMemory::of(&source.view)?.ram);
    for (row, at, size) in slices(target, shared) {
        to.copy_from(start(target, row) + at, from, start(source, row) + at, size);
    }
    Ok(())
}

fn fill(target: &Rows, pattern: &[u8], shared: &Shared) -> Result<()> {
    let to = &CpuMemory::of(&target.view)?.ram;
    slices(target, shared)
        .for_each(|(row, at, size)| to.fill(start(target, row) + at, size, pattern));
    Ok(())
}

fn migrate(migration: &Migration, shared: &Shared) -> Result<()> {
    // A GPU mostly keeps discarded bytes, which hides a read of them. These are NaN as floats.
    for view in &migration.discard {
        fill(&Rows::whole(view.clone()), &[0xff], shared)?;
        CpuMemory::of(view)?.discard(view.offset, view.size);
    }
    for (view, to) in migration.prefetch.iter().take_while(|_| !shared.is_stopped()) {
        CpuMemory::of(view)?.prefetch(view.offset, view.size, *to);
    }
    Ok(())
}

fn branch(conditional: &Conditional, shared: &Shared) -> Result<()> {
    let Conditional { branching, value, bodies, tallies } = conditional;
    while !shared.is_stopped() {
        let mut bytes = [0; 4];
        CpuMemory::of(value)?.ram.read(value.offset, &mut bytes);
        let chosen = branching.body(u32::from_le_bytes(bytes));
        let Some((body, tally)) = bodies.get(chosen).zip(tallies.get(chosen)) else { break };
        shared.tally.lock().iter_mut().zip(tally).for_each(|(sum, more)| *sum += more);
        body.iter().try_for_each(|node| run(&node.op, shared))?;
        if *branching != Branching::While {
            break;
        }
    }
    Ok(())
}

fn start(rows: &Rows, row: u64) -> u64 {
    rows.view.offset + row * rows.pitch
}

/// The row, the offset in it and the size of each slice, until the instance is stopped.
fn slices(rows: &Rows, shared: &Shared) -> impl Iterator<Item = (u64, u64, u64)> {
    let width = rows.width;
    let offsets = move || (0..width).step_by(SLICE_BYTES as usize);
    (0..rows.height)
        .flat_map(move |row| offsets().map(move |at| (row, at, SLICE_BYTES.min(width - at))))
        .take_while(|_| !shared.is_stopped())
}
