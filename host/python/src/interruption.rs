//! Lets Ctrl-C end work that runs on a Python thread of its own, without the GIL.
//!
//! Python handles a signal only on its main thread, and only when asked. Every wait of Warpcell's looks at its cancel handle often,
//! so that handle does the asking.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use warpcell::Cancel;

/// How often a waiting thread asks Python about signals.
pub const PATROL: Duration = Duration::from_millis(10);

struct Vigil {
    next_look: Instant,
    /// What a signal's handler has raised.
    raised: Option<PyErr>,
}

thread_local!(static VIGIL: RefCell<Option<Vigil>> = const { RefCell::new(None) });

/// A handle that is cancelled if a signal's handler raises, on a thread that is within [`interruptibly`].
pub fn cancel_by_signal() -> Cancel {
    Cancel::asking(has_been_interrupted)
}

fn has_been_interrupted() -> bool {
    let is_due = |vigil: &Vigil| vigil.raised.is_none() && Instant::now() >= vigil.next_look;
    if !VIGIL.with_borrow(|vigil| vigil.as_ref().is_some_and(is_due)) {
        return false;
    }
    let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
    let is_interrupted = raised.is_some();
    VIGIL.set(Some(Vigil { next_look: Instant::now() + PATROL, raised }));
    is_interrupted
}

/// Whether a signal's handler has called Warpcell in the middle of other work.
pub fn is_interrupting() -> bool {
    VIGIL.with_borrow(Option::is_some)
}

fn is_main_thread(py: Python<'_>) -> PyResult<bool> {
    thread_local!(static IS_MAIN: Cell<Option<bool>> = const { Cell::new(None) });
    if IS_MAIN.get().is_none() {
        let threading = py.import("threading")?;
        let main = threading.call_method0("main_thread")?.getattr("ident")?;
        IS_MAIN.set(Some(main.eq(threading.call_method0("get_ident")?)?));
    }
    Ok(IS_MAIN.get() == Some(true))
}

/// Whether asking about signals could hold up this thread's work, because another thread has the GIL.
pub fn would_wait_for_gil(py: Python<'_>) -> PyResult<bool> {
    static THREADS: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let threads = THREADS.get_or_try_init(py, || py.import("_thread").map(Bound::unbind))?;
    Ok(is_main_thread(py)? && threads.bind(py).call_method0(intern!(py, "_count"))?.is_truthy()?)
}

/// Runs work without the GIL. What a signal's handler raises meanwhile takes the place of its result.
pub fn interruptibly<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    let vigil = Vigil { next_look: Instant::now() + PATROL, raised: None };
    // A handler may itself call Warpcell.
    let outer = VIGIL.replace(is_main_thread(py)?.then_some(vigil));
    let result = py.detach(work);
    VIGIL.replace(outer).and_then(|vigil| vigil.raised).map_or(Ok(result), Err)
}
