//! Jobs in confined workers on this machine. `warpcell/_pool.py` has the threads.

use std::ffi::OsString;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use pyo3::prelude::*;
use warpcell::Worker;
use warpcell_jobs::{Disk, Judge, Limits};

use crate::blocking::detached;
use crate::jobs::{Ticket, to_python};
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

/// What the workers of one pool have in common.
#[pyclass(frozen)]
pub struct Crew {
    command: Vec<OsString>,
    device: String,
    policy: Py<Policy>,
    sanitizes: bool,
    /// Jobs share this, and a timed one has it alone.
    turns: Arc<RwLock<()>>,
}

#[pymethods]
impl Crew {
    #[new]
    fn new(command: Vec<OsString>, device: String, policy: Py<Policy>, sanitizes: bool) -> Self {
        Self { command, device, policy, sanitizes, turns: Arc::default() }
    }

    /// The worker dies with the thread that starts it.
    fn start_worker(&self, py: Python<'_>) -> PyResult<PoolWorker> {
        let Policy { policy, limits } = self.policy.get();
        let worker =
            detached(py, || Worker::isolated(self.command.clone(), &self.device, policy.clone()))?;
        Ok(PoolWorker {
            device: worker.device_name().into(),
            confinement_gap: worker.confinement_gap().map(Into::into),
            worker: Mutex::new(worker),
            limits: *limits,
            sanitizes: self.sanitizes,
            turns: self.turns.clone(),
        })
    }
}

#[pyclass(frozen)]
pub struct PoolWorker {
    #[pyo3(get)]
    device: String,
    #[pyo3(get)]
    confinement_gap: Option<String>,
    worker: Mutex<Worker>,
    limits: Limits,
    sanitizes: bool,
    turns: Arc<RwLock<()>>,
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
        let is_timed = ticket.job.as_ref().is_ok_and(|job| job.grading.timed_runs.is_some());
        let (device, sanitizes) = (self.device.clone(), self.sanitizes);
        let judge = Judge { device, cancel: cancel.clone(), sanitizes, retries: 0 };
        let verdict = py.detach(|| {
            judge.judge(ticket, &mut Disk::new(self.limits, cancel.clone()), |job| {
                let _alone = is_timed.then(|| self.turns.write());
                let _among_others = (!is_timed).then(|| self.turns.read());
                Ok(self.worker.lock().run_once(job))
            })
        });
        to_python(py, verdict)
    }
}
