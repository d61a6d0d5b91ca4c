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
//!
//! Items that this documentation hides serve Warpcell's own command and Python package, and may change in any release.

#![warn(missing_docs)]

mod call;
mod check;
mod cuda;
mod data;
mod device;
mod error;
mod file;
mod grade;
mod harness;
mod instance;
mod interop;
mod job;
mod launch;
mod launcher;
mod objects;
mod offer;
mod plugin;
mod policy;
mod program;
mod runtime;
mod tensor_map;
mod wasm;
mod worker;

pub use call::{Argument, Call, Output, Pending, Spread, Timing};
pub use check::Checked;
pub use cuda::CudaOptions;
pub use data::{Array, DType, Element, Place, Tensor, Value};
pub use device::Device;
pub use error::{Error, Result};
pub use grade::Mismatch;
pub use harness::{Harness, Observed};
pub use instance::Instance;
#[cfg(feature = "wasmtime-48")]
pub use interop::wasmtime_48;
pub use job::Job;
pub use launch::{Launch, Launched};
#[doc(hidden)]
pub use launcher::{DeviceSpan, KernelCode, LaunchQueue, Launcher, QueuedArgument};
pub use objects::{
    ContextHandle, Event, EventHandle, Kernel, KernelHandle, Module, ModuleHandle, Stream,
    StreamHandle,
};
pub use offer::Offer;
pub use plugin::Plugin;
pub use policy::{Policy, parse_duration, parse_size};
pub use program::{Built, Sources, set_up_toolchain};
pub use runtime::Runtime;
pub use tensor_map::TensorMap;
pub use warpcell_core::{
    BufferPages, MemoryEvent, MemorySample, Operation, Parameter, Request, Usage,
};
#[doc(hidden)]
pub use warpcell_device::Geometry;
pub use warpcell_device::{Cancel, Counters, KernelCounters, PageCounts, Status};
pub use worker::Worker;
