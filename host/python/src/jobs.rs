//! Jobs for Ray. The caller's process has the tickets and the files; an actor has a runner, and gets arrays.

use std::ffi::OsString;
use std::fs::File;
use std::mem;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use warpcell::{Array, Cancel, Value, Worker};
use warpcell_jobs::data::{Contents, Fill, Typing};
use warpcell_jobs::verdict::{Cause, JsonValue, Results, Success, status_named};
use warpcell_jobs::{Crew, Disk, Failure, Job, Judge, Limits, Store, Verdict, Workers, json};

use crate::blocking::{detached, raise_failure};
use crate::runtime::Policy;

const TYPINGS: [(Typing, &str); 3] =
    [(Typing::Stated, "stated"), (Typing::Guessed, "guessed"), (Typing::Raw, "raw")];

/// An array as a dictionary of plain values, which can be pickled.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct Packed {
    dtype: String,
    shape: Vec<u64>,
    typing: String,
    data: Py<PyBytes>,
}

impl Packed {
    fn of(py: Python<'_>, Contents { array, typing }: Contents) -> Self {
        let typing =
            TYPINGS.iter().find(|(known, _)| *known == typing).map_or("", |(_, name)| name);
        let data = PyBytes::new(py, array.bytes()).unbind();
        Self {
            dtype: array.dtype().to_string(),
            shape: array.shape().to_vec(),
            typing: typing.into(),
            data,
        }
    }

    fn unpack(self, py: Python<'_>) -> PyResult<Contents> {
        let typing = TYPINGS
            .iter()
            .find(|(_, name)| *name == self.typing)
            .map_or(Typing::Stated, |(known, _)| *known);
        let array = self.dtype.parse().and_then(|dtype| {
            Array::from_bytes(dtype, &self.shape, self.data.as_bytes(py).to_vec())
        });
        Ok(Contents { array: array.map_err(|error| raise_failure(py, error.into()))?, typing })
    }
}

/// The verdict as a dictionary. A plugin's text goes around JSON, in which it could be six times as long.
pub fn to_python(py: Python<'_>, mut verdict: Verdict) -> PyResult<Bound<'_, PyAny>> {
    let mut texts = Vec::new();
    if let Some(Success { results: Results::Call { values, .. }, .. }) = &mut verdict.success {
        for (name, JsonValue(value)) in values {
            if let Value::Text(text) = value {
                texts.push((name.clone(), mem::take(text)));
            }
        }
    }
    let mut line = Vec::new();
    json::write(&mut line, &verdict)?;
    let dictionary = py.import("json")?.call_method1("loads", (PyBytes::new(py, &line),))?;
    texts
        .into_iter()
        .try_for_each(|(name, text)| dictionary.get_item("values")?.set_item(name, text))?;
    Ok(dictionary)
}

/// The lines of a file of jobs, each with its number.
#[pyclass]
pub struct JobLines {
    path: PathBuf,
    lines: warpcell_jobs::JobLines<File>,
}

#[pymethods]
impl JobLines {
    #[new]
    fn new(path: PathBuf) -> PyResult<Self> {
        Ok(Self { lines: warpcell_jobs::JobLines::new(File::open(&path)?), path })
    }

    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<(u64, Vec<u8>)>> {
        detached(py, || {
            self.lines
                .next()
                .transpose()
                .map_err(|error| Failure::unusable_path("read", &self.path, &error))
        })
    }
}

#[pyclass]
pub struct Intake {
    intake: warpcell_jobs::Intake,
    limits: Limits,
}

#[pymethods]
impl Intake {
    #[new]
    fn new(policy: &Policy) -> Self {
        Self { intake: warpcell_jobs::Intake::default(), limits: policy.limits }
    }

    fn admit(&mut self, line: u64, text: &[u8]) -> Tickets {
        Tickets { tickets: self.intake.admit(line, text), limits: self.limits }
    }
}

/// The tickets of one line.
#[pyclass(frozen)]
pub struct Tickets {
    tickets: warpcell_jobs::Tickets,
    limits: Limits,
}

#[pymethods]
impl Tickets {
    fn __len__(&self) -> usize {
        self.tickets.count() as usize
    }

    fn __getitem__(&self, index: u64) -> PyResult<Ticket> {
        if index >= self.tickets.count() {
            return Err(PyIndexError::new_err(index));
        }
        let disk = Disk::new(self.limits, Cancel::new());
        Ok(Ticket { ticket: self.tickets.get(index), limits: self.limits, disk })
    }
}

#[pyclass]
pub struct Ticket {
    pub ticket: warpcell_jobs::Ticket,
    limits: Limits,
    disk: Disk,
}

impl Ticket {
    fn job(&self, py: Python<'_>) -> PyResult<&Job> {
        self.ticket.job.as_ref().map_err(|failure| raise_failure(py, failure.clone()))
    }
}

#[pymethods]
impl Ticket {
    /// Refuses a bad job, or one whose outputs could not be saved. Gives each source's file, and words that differ for
    /// sources that are read differently.
    fn check(&mut self, py: Python<'_>) -> PyResult<Vec<(PathBuf, String)>> {
        let (written, sources) = self.job(py).map(|job| (job.written(), job.sources()))?;
        // A file in the place of an output's folder is `bad-input` in a batch, but on Ray this code has been released.
        if let Some(file) =
            written.iter().filter_map(|it| it.path().parent()).find(|folder| folder.is_file())
        {
            return Err(raise_failure(
                py,
                Failure::not_found(format!("there is no folder {}", file.display())),
            ));
        }
        let job = self.job(py)?.clone();
        detached(py, || self.disk.check_written(&job))?;
        Ok(sources.iter().map(|source| (source.path(), format!("{source:?}"))).collect())
    }

    fn read(&self, py: Python<'_>, position: usize) -> PyResult<Packed> {
        let source = self
            .job(py)?
            .sources()
            .into_iter()
            .nth(position)
            .ok_or_else(|| PyIndexError::new_err(position))?;
        Ok(Packed::of(py, detached(py, || { self.limits }.read(&source))?))
    }

    fn save(&mut self, py: Python<'_>, arrays: Vec<Packed>) -> PyResult<()> {
        let arrays = arrays
            .into_iter()
            .map(|packed| Ok(packed.unpack(py)?.array))
            .collect::<PyResult<Vec<_>>>()?;
        detached(py, || self.disk.save(arrays))
    }

    fn save_trace(&mut self, py: Python<'_>, trace: &[u8]) -> PyResult<()> {
        detached(py, || self.disk.save_trace(&|out| out.write_all(trace)))
    }

    /// Its verdict, if it fails outside an actor.
    fn fail<'py>(
        &self,
        py: Python<'py>,
        status: &str,
        code: String,
        message: String,
    ) -> PyResult<Bound<'py, PyAny>> {
        let unknown = || PyValueError::new_err(format!("there is no status `{status}`"));
        let status = status_named(status).ok_or_else(unknown)?;
        to_python(py, Verdict::of(&self.ticket, status, Some(Cause { code, message })))
    }
}

/// The files of a job that runs far from them.
struct Carried {
    contents: Vec<Contents>,
    written: Vec<Array>,
    trace: Option<Vec<u8>>,
}

impl Store for Carried {
    fn read(&mut self, _job: &Job) -> warpcell_jobs::Result<Vec<Contents>> {
        Ok(mem::take(&mut self.contents))
    }

    fn save(&mut self, arrays: Vec<Array>) -> warpcell_jobs::Result<()> {
        self.written = arrays;
        Ok(())
    }

    fn save_trace(&mut self, fill: Fill<'_>) -> warpcell_jobs::Result<()> {
        fill(self.trace.insert(Vec::new())).map_err(Failure::io)
    }
}

/// The confined workers of one actor.
#[pyclass(frozen)]
pub struct Runner {
    workers: Mutex<Workers<'static>>,
    #[pyo3(get)]
    confinement_gap: Option<String>,
}

/// A verdict, the arrays to save, and the trace if it goes to a file.
type Reply<'py> = (Bound<'py, PyAny>, Vec<Packed>, Option<Vec<u8>>);

#[pymethods]
impl Runner {
    #[new]
    fn new(
        py: Python<'_>,
        worker_command: Vec<OsString>,
        device: &str,
        policy: &Policy,
    ) -> PyResult<Self> {
        let crew = isolated_crew(worker_command, policy);
        let worker = detached(py, || crew.start(device))?;
        let confinement_gap = worker.confinement_gap().map(Into::into);
        Ok(Self { workers: Mutex::new(Workers::starting_with(worker, crew)), confinement_gap })
    }

    /// Runs the ticket at `index` among those of a line.
    fn run<'py>(
        &self,
        py: Python<'py>,
        line: u64,
        text: &[u8],
        index: u64,
        sources: Vec<Packed>,
    ) -> PyResult<Reply<'py>> {
        let ticket = warpcell_jobs::Tickets::of(line, text).get(index);
        let contents =
            sources.into_iter().map(|packed| packed.unpack(py)).collect::<PyResult<_>>()?;
        let mut files = Carried { contents, written: Vec::new(), trace: None };
        let judge =
            Judge { cancel: Cancel::new(), sanitizes: false, counts_kernels: false, retries: 0 };
        let verdict = py.detach(|| judge.judge(ticket, &mut files, &mut self.workers.lock()));
        let written = files
            .written
            .into_iter()
            .map(|array| Packed::of(py, Contents { array, typing: Typing::Stated }));
        Ok((to_python(py, verdict)?, written.collect(), files.trace))
    }
}

pub fn isolated_crew(worker_command: Vec<OsString>, policy: &Policy) -> Arc<Crew<'static>> {
    let policy = policy.policy.clone();
    Crew::new(move |device| Ok(Worker::isolated(&worker_command, device, policy.clone())?))
}
