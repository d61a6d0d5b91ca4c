//! Builds CUDA C++ programs into plugins. Internal: it may change in any release.
//!
//! NVIDIA's own front end splits a source into PTX and host code. The host code is compiled for wasm64, so that it lays
//! structs out as the kernels do, and is linked with musl, libc++ and the CUDA runtime of `guests/cuda`. The result is
//! lowered to a 32-bit memory. It is then an ordinary plugin, and the host trusts none of it.

mod architecture;
mod build;
mod cache;
mod carried;
mod compile;
mod functions;
mod link;
mod lower;
mod not_offered;
mod packages;
mod runtime;
mod setup;
mod source;
mod system;
mod tools;

pub use crate::build::{Built, Options, Standard};
pub use crate::lower::is_program;
pub use crate::packages::PACKAGES;
pub use crate::setup::Toolchain;
pub use crate::source::{Source, is_source};

/// Is told what is being done, from any thread.
pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);
