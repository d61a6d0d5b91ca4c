//! Plugins, their instances, and calls.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use warpcell::{Argument, Call, Output, Stream, Usage, Value};

use crate::blocking::{Controls, detached};
use crate::tensor::{Loan, Tensor};

#[derive(FromPyObject)]
pub struct CallRequest {
    entry: Option<String>,
    params: Vec<(String, String)>,
    loans: Vec<Loan>,
    /// Set if the entry is a program's host function.
    arguments: Option<Vec<FunctionArgument>>,
    /// Set if it is a program's `main`.
    argv: Option<Vec<String>>,
    /// Each with whether it may be written.
    folders: Vec<(PathBuf, bool)>,
}

#[derive(FromPyObject)]
enum FunctionArgument {
    Loan(Loan),
    /// Its kind and its bytes.
    Value(String, Vec<u8>),
}

impl From<FunctionArgument> for Argument {
    fn from(argument: FunctionArgument) -> Self {
        match argument {
            FunctionArgument::Loan(Loan(name, tensor, true)) => {
                Self::lend_mut(name, &tensor.get().0)
            }
            FunctionArgument::Loan(Loan(name, tensor, false)) => Self::lend(name, &tensor.get().0),
            FunctionArgument::Value(kind, bytes) => Self::value(kind, bytes),
        }
    }
}

type Named<T> = Vec<(String, T)>;

#[derive(IntoPyObject)]
pub struct Reply<'py> {
    tensors: Named<Tensor>,
    values: Named<Bound<'py, PyAny>>,
    usage: Bound<'py, PyDict>,
    /// The names of the parameters and inputs that the plugin never asked for.
    unread: Vec<String>,
    log: Vec<String>,
    stdout: String,
}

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
        let is_program = self.arguments.is_some() || self.argv.is_some();
        let mut call = match self.arguments {
            Some(list) => {
                Call::function(self.entry.unwrap_or_default(), list.into_iter().map(Into::into))
            }
            None => self.entry.into_iter().fold(Call::new(), Call::entry),
        };
        call = self.argv.into_iter().fold(call.outputs_in_place().on_stream(stream), Call::argv);
        for (folder, is_writable) in self.folders {
            call = if is_writable { call.folder_mut(folder) } else { call.folder(folder) };
        }
        let printed = Arc::new(Mutex::new(Vec::new()));
        if is_program {
            let printed = printed.clone();
            call = call.on_stdout(move |bytes| printed.lock().extend_from_slice(bytes));
        }
        call = self.params.into_iter().fold(call, |call, (name, value)| call.param(name, value));
        for Loan(name, tensor, writable) in &self.loans {
            call = if *writable {
                call.lend_mut(name, &tensor.get().0)
            } else {
                call.lend(name, &tensor.get().0)
            };
        }
        let ended = controls.run(py, move |hooks| {
            let call = call.cancel_with(&hooks.cancel).on_log(hooks.log_sink());
            let output = make(hooks.timeout.into_iter().fold(call, Call::timeout))?;
            let tensors = output
                .tensors()
                .map(|(name, tensor)| Ok((name.to_owned(), Tensor::of_result(tensor)?)));
            tensors.collect::<warpcell::Result<_>>().map(|tensors| (output, tensors))
        });
        let stdout = String::from_utf8_lossy(&printed.lock()).into_owned();
        let ((output, tensors), log) = match ended {
            Ok(ended) => ended,
            Err(error) if is_program => {
                return error.value(py).setattr("stdout", stdout).and(Err(error));
            }
            Err(error) => return Err(error),
        };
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
        let (values, usage) =
            (values.collect::<PyResult<_>>()?, describe_usage(py, output.usage())?);
        Ok(Reply { tensors, values, usage, unread, log, stdout })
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
