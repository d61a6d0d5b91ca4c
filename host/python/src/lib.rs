//! The native part of the Python package. It converts and calls the `warpcell` crate; the public API is in `warpcell/`.

mod blocking;
mod build;
mod interruption;
mod jobs;
mod launch;
mod observer;
mod plugin;
mod pool;
mod queue;
mod runtime;
mod tensor;
mod torch;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        blocking::note_fork,
        build::build,
        jobs::{Intake, JobLines, Runner, Ticket, Tickets},
        launch::Code,
        observer::Observer,
        plugin::{Instance, Plugin},
        pool::{Cancel, Crew, PoolWorker},
        queue::{Queue, Signature},
        runtime::{Policy, Runtime},
        tensor::Tensor,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Never returns.
    #[pyfunction]
    fn main(py: Python<'_>, words: Vec<OsString>, worker_command: Vec<OsString>) {
        py.detach(|| warpcell_cli::main(words, worker_command))
    }

    #[pyfunction]
    fn serve_if_asked() {
        warpcell::Worker::serve_if_asked();
    }
}
