//! Building CUDA C++ programs.

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use warpcell::{Cancel, Sources};
use warpcell_jobs::job::cuda_options;

use crate::blocking::{compiling, detached};
use crate::runtime::Policy;

#[derive(FromPyObject)]
pub struct BuildRequest {
    /// Each with its text, unless it is the file of that name.
    sources: Vec<(PathBuf, Option<String>)>,
    include: Vec<PathBuf>,
    define: Vec<String>,
    arch: Option<String>,
    is_cxx20: bool,
    /// Set if the compilers are to be confined.
    worker_command: Option<Vec<OsString>>,
}

/// Gives the plugin and the compilers' warnings.
#[pyfunction]
pub fn build(
    py: Python<'_>,
    request: BuildRequest,
    policy: &Policy,
) -> PyResult<(Vec<u8>, Vec<String>)> {
    let BuildRequest { sources, include, define, arch, is_cxx20, worker_command } = request;
    let options = detached(py, || cuda_options(&include, &define, arch.as_deref()))?;
    let empty = Sources::new().cuda_options(options).cxx20(is_cxx20);
    let sources = sources.into_iter().fold(empty, |sources, (name, text)| match text {
        Some(text) => sources.text(name, text),
        None => sources.file(name),
    });
    let (policy, cancel) = (policy.policy.clone(), Cancel::new());
    let cancel_there = cancel.clone();
    let built = compiling(py, move || match worker_command {
        Some(command) => sources.build_isolated(command, &policy, &cancel_there),
        None => sources.build(),
    });
    // After Ctrl-C, confined compilers are killed.
    cancel.cancel();
    built.map(|built| (built.wasm.to_vec(), built.warnings))
}
