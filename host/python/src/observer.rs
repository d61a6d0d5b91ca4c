//! The harness, and what it has seen of one call.

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use warpcell::{BufferPages, Harness, Observed, Operation};
use warpcell_jobs::measures::Kernel;
use warpcell_jobs::{Trace, json};

use crate::blocking::detached;

/// Serves one call.
#[pyclass(frozen)]
pub struct Observer {
    pub harness: Harness,
    seen: Mutex<Option<Observed<()>>>,
}

impl Observer {
    /// Keeps what was seen, and gives the result.
    pub fn keep<T>(&self, observed: Observed<T>) -> warpcell::Result<T> {
        let (result, seen) = observed.replace_result(Ok(()));
        *self.seen.lock() = Some(seen);
        result
    }
}

#[pymethods]
impl Observer {
    #[new]
    fn new(
        sanitize: bool,
        trace: bool,
        counters: bool,
        allocation: Option<u64>,
        launch: Option<u64>,
    ) -> Self {
        let harness = Harness::new().sanitize(sanitize).trace(trace).counters(counters);
        let harness = allocation.into_iter().fold(harness, Harness::fail_allocation);
        Self {
            harness: launch.into_iter().fold(harness, Harness::fail_launch),
            seen: Mutex::default(),
        }
    }

    /// Nothing if no call began.
    fn notes<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let Some(seen) = self.seen.lock().clone() else { return Ok(None) };
        let operation = |Operation { kind, name, stream, bytes, time, .. }: &Operation| {
            let time = time.as_ref().map(|it| (it.start.as_secs_f64(), it.end.as_secs_f64()));
            (*kind, name.clone(), *stream, *bytes, time)
        };
        let pages = |BufferPages { name, kind, counts, .. }: &BufferPages| {
            let (faults, moves) = (
                (counts.device_faults, counts.host_faults),
                (counts.migrated_to_device, counts.migrated_to_host),
            );
            (name.clone(), *kind, faults.0, faults.1, moves.0, moves.1, counts.remote_accesses)
        };
        let mut counters = Vec::new();
        json::write(&mut counters, &Vec::from_iter(seen.kernels.iter().map(Kernel::from)))?;
        let peaks = ["device", "pinned", "pageable"].map(|pool| (pool, seen.peak_memory(pool)));
        let notes = PyDict::new(py);
        notes.set_item("operations", Vec::from_iter(seen.operations.iter().map(operation)))?;
        notes.set_item("pages", Vec::from_iter(seen.pages.iter().map(pages)))?;
        notes.set_item("counts", Vec::from_iter(seen.counts()))?;
        notes.set_item("counters", counters)?;
        notes.set_item("peak_bytes", peaks)?;
        notes.set_item("warnings", seen.warnings)?;
        Ok(Some(notes))
    }

    /// In the Trace Event format.
    fn trace(&self, py: Python<'_>, name: &str) -> PyResult<Vec<u8>> {
        let mut trace = Trace::default();
        detached(py, || self.seen.lock().iter().try_for_each(|seen| trace.add(name, seen)))?;
        let mut text = Vec::new();
        trace.write(&mut text)?;
        Ok(text)
    }
}
