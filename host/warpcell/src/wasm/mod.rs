//! All that knows of wasmtime: from a plugin's bytes to its running code, and the host functions that it calls.

pub(crate) mod bindings;
mod checkpoints;
mod compile_cost;
mod component;
mod engine;
mod guest;
mod limiter;
mod running;
pub(crate) mod trap;
mod wasi;

pub(crate) use self::component::Linked;
pub(crate) use self::running::Running;
