//! Compiling CUDA C++ to PTX.

use std::path::{Path, PathBuf};

use warpcell_device as inner;
use warpcell_device_cuda::nvrtc::{self, Compiled, Setting};

use crate::{Device, Result};

/// What nvcc's flags would ask of the compiler.
///
/// ```
/// let options = warpcell::CudaOptions::new().include("headers").define("TILE=32").architecture("sm_80")?;
/// # Ok::<(), warpcell::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct CudaOptions(pub(crate) nvrtc::Options);

impl CudaOptions {
    /// Compiles for the device's own architecture, with CUDA's headers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Looks for an `#include` in this folder too, as `-I` does. The source can then read every file in it.
    pub fn include(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.folders.push(folder.into());
        self
    }

    /// Defines a macro, given as `NAME` or `NAME=VALUE`, as `-D` does.
    pub fn define(mut self, definition: impl Into<String>) -> Self {
        self.0.macros.push(definition.into());
        self
    }

    /// Compiles for an architecture such as `sm_75`, in place of the device's.
    pub fn architecture(mut self, name: &str) -> Result<Self> {
        self.0.architecture = Some(name.parse()?);
        Ok(self)
    }

    /// Makes an instance of a kernel template, such as `scale<float, 4>`.
    pub fn instantiate(mut self, kernel: impl Into<String>) -> Self {
        self.0.instances.push(kernel.into());
        self
    }
}

/// How far a source and its kernels are trusted.
#[derive(Clone, Copy)]
pub(crate) struct Trust {
    /// Whether an `#include` is looked for in the source's own folder.
    pub includes_beside: bool,
    /// Whether the kernels will run with no fence.
    pub runs_unfenced: bool,
}

impl Device {
    /// Compiles CUDA C++ to PTX for this device with NVRTC, in this process. `path` names the
    /// source in messages, and its folder is searched for includes. An `#include` can read any
    /// file, so compile only source that you trust.
    pub fn compile_cuda(&self, source: &[u8], path: &Path) -> Result<String> {
        self.compile_cuda_with(source, path, &CudaOptions::new())
    }

    /// As [`compile_cuda`](Self::compile_cuda), with options.
    pub fn compile_cuda_with(
        &self,
        source: &[u8],
        path: &Path,
        options: &CudaOptions,
    ) -> Result<String> {
        let trust = Trust { includes_beside: true, runs_unfenced: false };
        Ok(self.compile(source, path, options, trust)?.ptx)
    }

    pub(crate) fn compile(
        &self,
        source: &[u8],
        path: &Path,
        options: &CudaOptions,
        trust: Trust,
    ) -> inner::Result<Compiled> {
        let setting = Setting {
            compute_capability: self.0.info().compute_capability,
            is_trusted: trust.runs_unfenced,
            includes_beside: trust.includes_beside,
        };
        nvrtc::compile(source, path, &options.0, setting)
    }

    /// The version of NVRTC, or how to get it.
    pub fn compiler_version() -> Result<String> {
        Ok(nvrtc::version()?)
    }
}
