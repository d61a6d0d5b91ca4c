//! Other libraries' types, on their way into Warpcell and out of it.

#[cfg(feature = "cudarc-019")]
mod cudarc_019;
mod dlpack;
mod lingering;
#[cfg(feature = "wasmtime-48")]
pub mod wasmtime_48;
