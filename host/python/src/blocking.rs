//! Work that takes a while: it runs without the GIL, and ends as a Python result.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, SendError, Sender};
use std::time::Duration;
use std::{io, iter, thread};

use parking_lot::Mutex;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use warpcell::Cancel;
use warpcell_jobs::Failure;

use crate::interruption::{PATROL, cancel_by_signal, interruptibly, would_wait_for_gil};
use crate::observer::Observer;

/// What a new thread has. A plugin may use up much of the stack that it runs on.
const STACK_BYTES: usize = 2 << 20;

pub fn raise(py: Python<'_>, error: &warpcell::Error, log: Vec<String>) -> PyErr {
    let raised = exception(py, error.clone().into(), error.changed_loans(), log);
    raised.value(py).setattr("exit_code", error.exit_code()).err().unwrap_or(raised)
}

pub fn raise_failure(py: Python<'_>, failure: Failure) -> PyErr {
    exception(py, failure, &[], Vec::new())
}

fn exception(
    py: Python<'_>,
    failure: Failure,
    changed_loans: &[String],
    log: Vec<String>,
) -> PyErr {
    let parts = (failure.status.as_str(), failure.code, failure.message, changed_loans, log);
    let made =
        py.import("warpcell._errors").and_then(|errors| errors.call_method1("of_status", parts));
    made.map_or_else(|other| other, PyErr::from_value)
}

/// A fork has none of the threads that enforce deadlines, and no usable CUDA context.
pub fn refuse_a_fork() -> PyResult<()> {
    HAS_BEEN_USED.store(true, Ordering::Relaxed);
    match IS_SPOILED.load(Ordering::Relaxed) {
        false => Ok(()),
        true => Err(PyRuntimeError::new_err(
            "Warpcell cannot be used after a fork; start processes with the `spawn` method",
        )),
    }
}

static HAS_BEEN_USED: AtomicBool = AtomicBool::new(false);
static IS_SPOILED: AtomicBool = AtomicBool::new(false);

/// Python calls this in the child of a fork. To ask for the process's id at each call would take microseconds under gVisor.
#[pyfunction]
pub fn note_fork() {
    IS_SPOILED.store(HAS_BEEN_USED.load(Ordering::Relaxed), Ordering::Relaxed);
}

/// Runs work that is short, and cannot be cancelled.
pub fn detached<T: Send, E: Into<Failure> + Send>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T, E> + Send,
) -> PyResult<T> {
    refuse_a_fork()?;
    py.detach(work).map_err(|error| raise_failure(py, error.into()))
}

/// Runs a compiler, which cannot be cancelled. If a signal's handler raises meanwhile, it is left to end on its own thread.
pub fn compiling<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> warpcell::Result<T> + Send + 'static,
) -> PyResult<T> {
    refuse_a_fork()?;
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new()
        .name("warpcell-compile".into())
        .spawn(move || drop(sender.send(work())))?;
    let receiver = Mutex::new(receiver);
    loop {
        match py.detach(|| receiver.lock().recv_timeout(PATROL)) {
            Ok(result) => return result.map_err(|error| raise(py, &error, Vec::new())),
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err("the compiler panicked"));
            }
        }
    }
}

type Work = Box<dyn FnOnce() + Send>;

/// Gives work to this thread's companion. It is kept, since a thread's first use of the driver and of the engine is slow.
fn hand_over(work: Work) -> io::Result<()> {
    thread_local!(static COMPANION: Cell<Option<Sender<Work>>> = const { Cell::new(None) });
    let unsent = match COMPANION.take() {
        Some(companion) => companion.send(work).map(|()| COMPANION.set(Some(companion))),
        None => Err(SendError(work)),
    };
    let Err(SendError(first)) = unsent else { return Ok(()) };
    let (companion, later) = mpsc::channel();
    thread::Builder::new()
        .name("warpcell-call".into())
        .spawn(|| iter::once(first).chain(later).for_each(|work| work()))?;
    COMPANION.set(Some(companion));
    Ok(())
}

/// The timeout in seconds; an object with `is_set`, such as a `threading.Event`, that cancels; and the harness.
#[derive(FromPyObject)]
pub struct Controls<'py>(Option<f64>, Option<Bound<'py, PyAny>>, Option<Py<Observer>>);

/// What a `Call` or a `Launch` is given.
pub struct Hooks {
    pub cancel: Cancel,
    pub timeout: Option<Duration>,
    pub observer: Option<Py<Observer>>,
    lines: Arc<Mutex<Vec<String>>>,
}

impl Hooks {
    pub fn log_sink(&self) -> impl Fn(&str) + Send + Sync + 'static {
        let lines = self.lines.clone();
        move |line| lines.lock().push(line.into())
    }
}

impl Controls<'_> {
    /// Gives the log too. The work runs on this thread, which spares two wakings, if all its waits look at its cancel handle and
    /// nothing else need be watched. The sanitizer's do not.
    pub fn run<T: Send + 'static>(
        self,
        py: Python<'_>,
        is_sanitized: bool,
        work: impl FnOnce(Hooks) -> warpcell::Result<T> + Send + 'static,
    ) -> PyResult<(T, Vec<String>)> {
        refuse_a_fork()?;
        let Self(timeout, event, observer) = self;
        let timeout = timeout.map(Duration::try_from_secs_f64).transpose();
        let timeout =
            timeout.map_err(|cause| PyValueError::new_err(format!("timeout: {cause}")))?;
        let runs_here = !is_sanitized
            && event.is_none()
            && observer.is_none()
            && !would_wait_for_gil(py)?
            && stacker::remaining_stack().is_some_and(|bytes| bytes >= STACK_BYTES);
        let (cancel, lines) = (cancel_by_signal(), Arc::<Mutex<Vec<String>>>::default());
        let hooks = Hooks { cancel: cancel.clone(), timeout, observer, lines: lines.clone() };
        let result = match runs_here {
            true => interruptibly(py, || work(hooks)),
            false => on_companion(py, event.as_ref(), &cancel, move || work(hooks)),
        };
        let log = std::mem::take(&mut *lines.lock());
        match result? {
            Ok(value) => Ok((value, log)),
            Err(error) => Err(raise(py, &error, log)),
        }
    }
}

/// Has another thread do the work, while this one watches for signals and for the event.
fn on_companion<T: Send + 'static>(
    py: Python<'_>,
    event: Option<&Bound<'_, PyAny>>,
    cancel: &Cancel,
    work: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    let look_up = || {
        if event.map_or(Ok(false), |event| event.call_method0("is_set")?.is_truthy())? {
            cancel.cancel();
        }
        py.check_signals()
    };
    look_up()?;
    let (sender, receiver) = mpsc::channel();
    let (receiver, mut interruption) = (Mutex::new(receiver), None);
    hand_over(Box::new(move || drop(sender.send(work()))))?;
    let result = loop {
        match py.detach(|| receiver.lock().recv_timeout(PATROL)) {
            Err(RecvTimeoutError::Timeout) => {}
            ended => break ended.map_err(|_| PyRuntimeError::new_err("the call panicked")),
        }
        if let Err(error) = look_up() {
            cancel.cancel();
            interruption = Some(error);
        }
    };
    interruption.map_or(result, Err)
}
