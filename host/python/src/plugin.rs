//! Plugins, their instances, and calls.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use warpcell::{Call, Output, Stream, Usage, Value};

use crate::blocking::{Controls, detached};
use crate::tensor::{Loan, Tensor};

#[derive(FromPyObject)]
pub struct CallRequest {
    entry: Option<String>,
    params: Vec<(String, String)>,
    loans: Vec<Loan>,
}

type Named<T> = Vec<(String, T)>;
/// Outputs, values, usage, the names that were not read, and the log.
type Reply<'py> =
    (Named<Tensor>, Named<Bound<'py, PyAny>>, Bound<'py, PyDict>, Vec<String>, Vec<String>);

pub fn describe_usage(py: Python<'_>, usage: Usage) -> PyResult<Bound<'_, PyDict>> {
    let figures = PyDict::new(py);
    figures.set_item("wall_time", usage.wall_time.as_secs_f64())?;
    for (name, figure) in [
        ("launches", usage.launches),
        ("checked_launches", usage.checked_launches),
        ("peak_device_bytes", usage.peak_device_bytes),
        ("uploaded_bytes", usage.uploaded_bytes),
        ("downloaded_bytes", usage.downloaded_bytes),
    ] {
        figures.set_item(name, figure)?;
    }
    Ok(figures)
}

impl CallRequest {
    fn answer<'py>(
        self,
        py: Python<'py>,
        controls: &Controls<'py>,
        stream: &Stream,
        make: impl FnOnce(Call) -> warpcell::Result<Output> + Send + 'static,
    ) -> PyResult<Reply<'py>> {
        let mut call = self
            .entry
            .into_iter()
            .fold(Call::new().outputs_in_place().on_stream(stream), Call::entry);
        call = self.params.into_iter().fold(call, |call, (name, value)| call.param(name, value));
        for Loan(name, tensor, writable) in &self.loans {
            call = if *writable {
                call.lend_mut(name, &tensor.get().0)
            } else {
                call.lend(name, &tensor.get().0)
            };
        }
        let ((output, tensors), log) = controls.run(py, move |hooks| {
            let call = call.cancel_with(&hooks.cancel).on_log(hooks.log_sink());
            let output = make(hooks.timeout.into_iter().fold(call, Call::timeout))?;
            let tensors = output
                .tensors()
                .map(|(name, tensor)| Ok((name.to_owned(), Tensor::of_result(tensor)?)));
            tensors.collect::<warpcell::Result<_>>().map(|tensors| (output, tensors))
        })?;
        let values = output.values().map(|(name, value)| {
            let value = match value {
                Value::Bool(value) => value.into_bound_py_any(py),
                Value::Integer(value) => value.into_bound_py_any(py),
                Value::Number(value) => value.into_bound_py_any(py),
                other => other.to_string().into_bound_py_any(py),
            };
            Ok((name.to_owned(), value?))
        });
        let unread = [output.unread_params(), output.unread_inputs()].concat();
        Ok((
            tensors,
            values.collect::<PyResult<_>>()?,
            describe_usage(py, output.usage())?,
            unread,
            log,
        ))
    }
}

#[pyclass(frozen)]
pub struct Plugin {
    pub plugin: warpcell::Plugin,
    pub stream: Stream,
}

#[pymethods]
impl Plugin {
    fn sha256(&self) -> &str {
        self.plugin.sha256()
    }

    fn call<'py>(
        &self,
        py: Python<'py>,
        request: CallRequest,
        controls: Controls<'py>,
        prepares: bool,
    ) -> PyResult<Reply<'py>> {
        let plugin = self.plugin.clone();
        request.answer(py, &controls, &self.stream, move |call| {
            if prepares { plugin.prepare(call) } else { plugin.call(call) }
        })
    }

    fn instantiate(&self, py: Python<'_>) -> PyResult<Instance> {
        let instance = detached(py, || self.plugin.instantiate())?;
        Ok(Instance {
            entries: instance.entries().to_vec(),
            instance: Arc::new(Mutex::new(instance)),
            turn: Mutex::default(),
            stream: self.stream.clone(),
        })
    }
}

#[pyclass(frozen)]
pub struct Instance {
    #[pyo3(get)]
    entries: Vec<String>,
    instance: Arc<Mutex<warpcell::Instance>>,
    /// Held by the Python thread whose call is running.
    turn: Mutex<()>,
    stream: Stream,
}

#[pymethods]
impl Instance {
    fn call<'py>(
        &self,
        py: Python<'py>,
        request: CallRequest,
        controls: Controls<'py>,
    ) -> PyResult<Reply<'py>> {
        // Another thread's call may be running, and Ctrl-C must work meanwhile.
        let _turn = loop {
            match self.turn.try_lock() {
                Some(guard) => break guard,
                None => py.detach(|| thread::sleep(Duration::from_millis(1))),
            }
            py.check_signals()?;
        };
        let instance = self.instance.clone();
        request.answer(py, &controls, &self.stream, move |call| instance.lock().call(call))
    }
}
