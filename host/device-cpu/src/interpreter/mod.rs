//! Runs PTX kernels on the CPU, and checks every access that they make.
//!
//! `decode` turns a kernel's typed form into [`Code`], once. `execute` runs that code a warp at a
//! time. `compute` holds the meaning of each instruction that touches only registers, `matrix` that
//! of the tensor cores' instructions, and `memory` that of the others. `sanitize` watches a
//! launch for what a GPU lets pass, and `count` for what a GPU would spend on it.

mod code;
mod compute;
mod count;
mod decode;
mod execute;
mod fault;
pub mod limits;
mod matrix;
mod memory;
mod program;
mod registers;
mod sanitize;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use warpcell_ptx::report::FindFreed;

pub use code::Code;
pub use count::OpCounters;
pub use fault::{Fault, FaultKind};
pub(crate) use memory::VariableSpace;
pub use memory::{FIRST_BUFFER_ADDRESS, Ram, SharedGrants};
pub use program::Program;
pub use sanitize::{Examination, Touch, TouchKind};

/// A view of memory that a launch may touch. Grants may overlap or be empty.
#[derive(Clone, Debug)]
pub struct RamGrant {
    pub ram: Arc<Ram>,
    pub offset: u64,
    pub len: u64,
    /// Where the kernel sees the view's first byte. It equals `offset` modulo 16.
    pub address: u64,
    pub writable: bool,
    pub name: Arc<str>,
    /// The offset of its pointer among the parameters, if it has one there.
    pub param: Option<u32>,
}

/// What only a launch by address has. The default is nothing.
#[derive(Clone, Default)]
pub struct RunByAddress {
    /// Further grants for untraced addresses. Their positions follow those of the launch's own.
    pub exposed: Option<SharedGrants>,
    pub find_freed: Option<Arc<FindFreed<'static>>>,
}

/// One launch.
#[derive(Clone)]
pub struct Run {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Dynamic shared memory.
    pub shared_bytes: u32,
    /// Laid out by [`warpcell_ptx::Param::offset`].
    pub params: Vec<u8>,
    pub grants: Vec<RamGrant>,
    pub by_address: RunByAddress,
    pub stop: Arc<AtomicBool>,
    /// Takes the text of each `printf`.
    pub log: Arc<dyn Fn(&str) + Send + Sync>,
    /// What each word of registers, shared and local memory starts as, and what a shuffle reads from an
    /// idle lane. It is zero, except in tests that stand in for a GPU with an earlier kernel's data.
    pub residue: u32,
    /// The size of a cluster in blocks, which divides the grid's. With none, each block is a cluster.
    pub cluster: Option<[u32; 3]>,
    /// All blocks run at once, so that any may wait for any other.
    pub is_cooperative: bool,
    /// What `%envreg1` and `%envreg2` give: the address of the memory in which a cooperative grid meets, or 0.
    pub grid_workspace: u64,
    pub counters: Option<OpCounters>,
}
