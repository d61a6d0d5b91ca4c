//! Jobs in confined workers on this machine. `warpcell/_pool.py` has the threads.

use std::ffi::OsString;
use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::prelude::*;
use warpcell_jobs::{Disk, Judge, Limits, Workers};

use crate::blocking::detached;
use crate::jobs::{Ticket, isolated_crew, to_python};
use crate::runtime::Policy;

#[pyclass(frozen)]
pub struct Cancel(warpcell::Cancel);

#[pymethods]
impl Cancel {
    #[new]
    fn new() -> Self {
        Self(warpcell::Cancel::new())
    }

    fn cancel(&self) {
        self.0.cancel();
    }
}

/// What the threads of one pool have in common.
#[pyclass(frozen)]
pub struct Crew {
    crew: Arc<warpcell_jobs::Crew<'static>>,
    device: String,
    limits: Limits,
    sanitizes: bool,
}

#[pymethods]
impl Crew {
    #[new]
    fn new(command: Vec<OsString>, device: String, policy: &Policy, sanitizes: bool) -> Self {
        Self { crew: isolated_crew(command, policy), device, limits: policy.limits, sanitizes }
    }

    /// The worker dies with the thread that starts it.
    fn start_worker(&self, py: Python<'_>) -> PyResult<PoolWorker> {
        let worker = detached(py, || self.crew.start(&self.device))?;
        Ok(PoolWorker {
            device: worker.device_name().into(),
            confinement_gap: worker.confinement_gap().map(Into::into),
            workers: Mutex::new(Workers::starting_with(worker, self.crew.clone())),
            limits: self.limits,
            sanitizes: self.sanitizes,
        })
    }
}

/// One thread's worker on the pool's device, and those on the devices that its jobs have named.
#[pyclass(frozen)]
pub struct PoolWorker {
    #[pyo3(get)]
    device: String,
    #[pyo3(get)]
    confinement_gap: Option<String>,
    workers: Mutex<Workers<'static>>,
    limits: Limits,
    sanitizes: bool,
}

#[pymethods]
impl PoolWorker {
    /// Reads the job's files, runs it, saves its outputs and gives its verdict.
    fn run<'py>(
        &self,
        py: Python<'py>,
        ticket: &Bound<'py, Ticket>,
        cancel: &Cancel,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (ticket, Cancel(cancel)) = (ticket.borrow().ticket.clone(), cancel);
        let judge = Judge {
            cancel: cancel.clone(),
            sanitizes: self.sanitizes,
            counts_kernels: false,
            retries: 0,
        };
        let mut disk = Disk::new(self.limits, cancel.clone());
        to_python(py, py.detach(|| judge.judge(ticket, &mut disk, &mut self.workers.lock())))
    }
}
