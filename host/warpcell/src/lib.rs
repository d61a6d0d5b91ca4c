//! Runs other people's GPU code: WebAssembly plugins that script CUDA memory, streams, kernels and
//! graphs, on a GPU or on a CPU that stands in for one.
//!
//! ```no_run
//! use warpcell::{Array, Call, Device, Policy, Runtime};
//!
//! let runtime = Runtime::new(Device::open("cpu")?, Policy::default())?;
//! let plugin = runtime.load_file("target/plugins/heat.wasm")?;
//! let mut instance = plugin.instantiate()?;
//!
//! let grid = Array::from_slice(&[64, 64], &[1.0_f32; 64 * 64])?;
//! let output = instance.call(Call::new().param("steps", 100).input("grid", grid))?;
//! let cells: Vec<f32> = output.array("grid")?.to_vec()?;
//! # Ok::<(), warpcell::Error>(())
//! ```
//!
//! Messages, logs and names may hold text that a plugin chose. Escape them before they reach a
//! terminal or a web page.

#![warn(missing_docs)]

mod array;
mod call;
mod check;
mod checkpoints;
mod component;
#[cfg(feature = "cudarc-019")]
mod cudarc_019;
mod device;
mod dlpack;
mod dtype;
mod engine;
mod error;
mod exchange;
mod guest;
mod harness;
mod host;
mod instance;
mod job;
mod launch;
mod limiter;
mod lingering;
mod loans;
mod objects;
mod offer;
mod output;
mod pending;
mod plugin;
mod policy;
mod runtime;
mod tensor;
mod trap;
mod value;
mod wasi;
#[cfg(feature = "wasmtime-48")]
pub mod wasmtime_48;
mod worker;

pub use array::Array;
pub use call::Call;
pub use check::Checked;
pub use device::Device;
pub use dtype::{DType, Element};
pub use error::{Error, Result};
pub use harness::{Harness, Observed};
pub use instance::Instance;
pub use job::{Job, Mismatch, Spread, Timing};
pub use launch::{Launch, Launched};
pub use objects::{
    ContextHandle, Event, EventHandle, Kernel, KernelHandle, Module, ModuleHandle, Stream,
    StreamHandle,
};
pub use offer::Offer;
pub use output::Output;
pub use pending::Pending;
pub use plugin::Plugin;
pub use policy::{Policy, parse_duration, parse_size};
pub use runtime::Runtime;
pub use tensor::{Place, Tensor};
pub use value::Value;
pub use warpcell_core::{BufferPages, MemorySample, Operation, Parameter, Request, Usage};
pub use warpcell_device::{Cancel, PageCounts, Status};
pub use worker::Worker;
