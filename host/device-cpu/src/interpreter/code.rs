//! The decoded form of a kernel.

use std::ops::Range;
use std::sync::Arc;

use warpcell_ptx::flat::Footprint;
use warpcell_ptx::tensor_map::MAX_RANK;
use warpcell_ptx::typed::{Location, Modifier, Opcode, Service, Special};
use warpcell_ptx::{Module, Space};

use super::compute::Compute;
use super::matrix::{Matrix, Product, Warpgroup, WarpgroupProduct};
use super::memory::{
    Address, AddressQuery, AsyncCopy, Atomic, BulkCopy, Mbarrier, Transfer, Variables,
};
use super::registers::{Row, Slot};
use super::{Examination, Fault, Run, execute, sanitize};

/// A kernel that is ready to run.
pub struct Code {
    pub(crate) module: Arc<Module>,
    pub(super) index: usize,
    pub(super) variables: Arc<Variables>,
    /// Callees come before their callers, and within a function a join comes after its branches.
    /// Running the lanes with the lowest index first therefore brings a warp back together.
    pub(super) ops: Vec<Op>,
    /// One for each op.
    pub(super) origins: Vec<Origin>,
    /// The registers of all instructions.
    pub(super) operands: Vec<Slot>,
    pub(super) entry: u32,
    pub(super) constants: Vec<Row>,
    pub(super) rows: usize,
    pub(super) predicates: usize,
    pub(super) frame_bytes: u64,
    /// Whether its source is Python, as a Triton kernel's is.
    pub(super) is_tritons: bool,
    pub footprint: Footprint,
}

#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub line: u32,
    pub location: Option<Location>,
    pub fate: Fate,
    /// Paths join before it and bring values of their own, so a compiler may have made it out of
    /// one statement on each path.
    pub may_be_merged: bool,
    /// It is a volatile store, or a volatile load whose value is not tested, as that of a flag is.
    pub moves_volatile_data: bool,
    /// The shared or local array that its address is computed from, if that is known.
    pub array: Option<Array>,
    pub opcode: Opcode,
    /// Where in [`Code::operands`] its results start, its inputs start, and they end.
    pub operands: [u32; 3],
}

/// The bytes of a variable in shared or local memory.
#[derive(Clone, Copy)]
pub(super) struct Array {
    pub start: u32,
    pub end: u32,
}

impl Array {
    pub fn holds(self, bytes: Range<u64>) -> bool {
        u64::from(self.start) <= bytes.start && bytes.end <= u64::from(self.end)
    }
}

/// The most that the function does with an instruction's results.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fate {
    Dropped,
    /// They are only stored.
    Copied,
    Used,
}

/// To whom a fence or a release publishes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    Block,
    /// A cluster counts as the grid.
    Grid,
}

/// `cp.async.commit_group`, `wait_group` or `wait_all`. Only the sanitizer heeds it.
#[derive(Clone, Copy)]
pub(super) struct CopyGroup {
    pub commits: bool,
    pub waits_for_all_but: Option<u64>,
}

/// Orders a thread's accesses and work that a GPU does in the background. Only the sanitizer heeds it.
#[derive(Clone, Copy)]
pub(super) enum AsyncOrder {
    CommitBulk,
    /// It waits for all but the latest `spared` groups, or only until they have read their sources.
    AwaitBulk {
        spared: u64,
        only_reads: bool,
    },
    AwaitProducts {
        spared: u64,
    },
    /// `fence.proxy.async`, for the writes to these spaces.
    ProxyFence {
        shared: bool,
        global: bool,
    },
}

pub(super) struct Op {
    pub guard: Slot,
    pub action: Action,
}

impl Op {
    pub fn is_guarded(&self) -> bool {
        self.guard.index != Slot::TRUE.index
    }
}

pub(super) enum Action {
    Compute(Compute),
    Special(Slot, Special),
    Load(Box<Transfer>),
    Store(Box<Transfer>),
    Atomic(Box<Atomic>),
    Copy(Box<AsyncCopy>),
    CopyGroup(CopyGroup),
    Bulk(Box<BulkCopy>),
    AsyncOrder(AsyncOrder),
    Mbarrier(Box<Mbarrier>),
    AddressQuery(Box<AddressQuery>),
    Matrix(Box<Matrix>),
    Warpgroup(Warpgroup),
    /// Moves a call's arguments or results within local memory.
    Pass(Box<[Passing]>),
    /// With the local addresses of its arguments and then of its results.
    Service(Service, Box<[u64]>),
    /// With None, it only acquires.
    Fence(Option<Scope>),
    Sleep,
    Branch(u32),
    BranchTable(Slot, Box<[u32]>),
    /// With no recursion, one register for each function holds where it returns to.
    Call {
        entry: u32,
        link: Slot,
    },
    Return {
        link: Slot,
    },
    Exit,
    Trap,
    Barrier(Box<Barrier>),
    Collective(Box<Collective>),
    ClusterArrive {
        releases: bool,
    },
    ClusterWait,
}

impl Action {
    /// The operand of a load, a store or an atomic.
    pub fn address(&self) -> Option<&Address> {
        match self {
            Action::Load(transfer) | Action::Store(transfer) => Some(&transfer.address),
            Action::Atomic(atomic) => Some(&atomic.address),
            _ => None,
        }
    }

    /// Not counting atomics.
    pub fn may_store(&self) -> bool {
        match self {
            Action::Matrix(matrix) => matrix.stores(),
            action => matches!(action, Action::Store(_) | Action::Copy(_) | Action::Bulk(_)),
        }
    }

    pub fn may_reach_buffers(&self) -> bool {
        self.address().is_none_or(|address| matches!(address.space, None | Some(Space::Global)))
    }
}

pub(super) struct Passing {
    pub from: u64,
    pub to: u64,
    pub len: u64,
}

pub(super) struct Barrier {
    pub id: Slot,
    /// With none, every thread of the block takes part.
    pub threads: Option<Slot>,
    /// False for `bar.arrive`.
    pub waits: bool,
    /// All the threads of a warp must reach this same instruction.
    pub aligned: bool,
    pub reduction: Option<Reduction>,
}

pub(super) struct Reduction {
    pub operator: Modifier,
    pub vote: Slot,
    pub result: Slot,
}

/// An instruction that lanes of a warp execute together.
pub(super) struct Collective {
    pub kind: CollectiveKind,
    pub members: Slot,
    pub value: Slot,
    /// A shuffle's lane operand and its clamp.
    pub selectors: [Slot; 2],
    pub result: Slot,
    pub flag: Slot,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CollectiveKind {
    Sync,
    Elect,
    Shuffle(Modifier),
    Vote(Modifier),
    Match(Modifier),
    Reduce { operator: Modifier, signed: bool },
}

impl Code {
    /// Runs the grid to its end, or to the fault of the lowest block that has one.
    pub fn run(self: &Arc<Self>, run: Run) -> Result<(), Fault> {
        execute::launch(self, run)
    }

    /// Runs the grid under the sanitizer, on one host thread.
    pub fn examine(self: &Arc<Self>, run: Run) -> Result<Examination, Fault> {
        sanitize::examine(self, run)
    }

    /// An op's results, and its inputs as far as the last register, with false for any other kind.
    pub(super) fn operands(&self, pc: u32) -> (&[Slot], &[Slot]) {
        let [start, middle, end] = self.origins[pc as usize].operands.map(|at| at as usize);
        (&self.operands[start..middle], &self.operands[middle..end])
    }

    pub(crate) fn name(&self) -> &str {
        &self.module.kernels()[self.index].name
    }

    /// About what it holds of the host's memory.
    pub fn bytes(&self) -> u64 {
        let boxed = |op: &Op| match &op.action {
            Action::Pass(passings) => size_of_val(&**passings),
            Action::BranchTable(_, targets) => size_of_val(&**targets),
            Action::Matrix(_) => size_of::<Matrix>() + size_of::<Product>(),
            Action::Atomic(atomic) => size_of::<Atomic>() + size_of_val(&*atomic.elements),
            Action::Bulk(_) => size_of::<BulkCopy>() + size_of::<[Slot; MAX_RANK]>(),
            Action::Warpgroup(Warpgroup::Multiply(product)) => {
                size_of::<WarpgroupProduct>() + size_of_val(&*product.sums)
            }
            _ => size_of::<Transfer>(),
        };
        let ops: usize =
            self.ops.iter().map(|op| size_of::<Op>() + size_of::<Origin>() + boxed(op)).sum();
        (ops + size_of_val(&*self.constants) + size_of_val(&*self.operands)) as u64
    }
}
