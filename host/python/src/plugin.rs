//! Plugins, their instances, and calls.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use warpcell::{Argument, Call, Output, Value};

use crate::blocking::{Controls, detached};
use crate::observer::Observer;
use crate::runtime::Runtime;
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
    /// Whether the entry is one of the plugin's tests.
    is_test: bool,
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
            FunctionArgument::Loan(loan) => loan.argument(),
            FunctionArgument::Value(kind, bytes) => Self::value(kind, bytes),
        }
    }
}

type Named<T> = Vec<(String, T)>;

#[derive(IntoPyObject)]
pub struct Reply<'py> {
    tensors: Named<Tensor>,
    values: Named<Bound<'py, PyAny>>,
    usage: Usage,
    /// The names of the parameters and inputs that the plugin never asked for.
    unread: Vec<String>,
    log: Vec<String>,
    stdout: String,
}

/// The fields of Python's `Usage`.
#[derive(IntoPyObject)]
pub struct Usage {
    wall_time: f64,
    launches: u64,
    checked_launches: u64,
    peak_device_bytes: u64,
    uploaded_bytes: u64,
    downloaded_bytes: u64,
}

impl From<warpcell::Usage> for Usage {
    fn from(usage: warpcell::Usage) -> Self {
        Self {
            wall_time: usage.wall_time.as_secs_f64(),
            launches: usage.launches,
            checked_launches: usage.checked_launches,
            peak_device_bytes: usage.peak_device_bytes,
            uploaded_bytes: usage.uploaded_bytes,
            downloaded_bytes: usage.downloaded_bytes,
        }
    }
}

impl CallRequest {
    fn all_loans(&self) -> impl Iterator<Item = &Loan> {
        let of_function = self.arguments.iter().flatten().filter_map(|argument| match argument {
            FunctionArgument::Loan(loan) => Some(loan),
            FunctionArgument::Value(..) => None,
        });
        self.loans.iter().chain(of_function)
    }

    fn answer<'py>(
        self,
        py: Python<'py>,
        controls: Controls<'py>,
        runtime: &Runtime,
        make: impl FnOnce(Call, Option<&Observer>) -> warpcell::Result<Output> + Send + 'static,
    ) -> PyResult<Reply<'py>> {
        let stream = runtime.stream_for(py, self.all_loans().any(Loan::is_torchs))?;
        let is_program = self.arguments.is_some() || self.argv.is_some();
        let mut call = match self.arguments {
            Some(list) => {
                Call::function(self.entry.unwrap_or_default(), list.into_iter().map(Into::into))
            }
            None if self.is_test => self.entry.into_iter().fold(Call::new(), Call::test),
            None => self.entry.into_iter().fold(Call::new(), Call::entry),
        };
        call = self.argv.into_iter().fold(call.outputs_in_place().on_stream(&stream), Call::argv);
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
                call.lend_mut(name, &tensor.get().tensor)
            } else {
                call.lend(name, &tensor.get().tensor)
            };
        }
        let ended = controls.run(py, runtime.is_sanitized, move |hooks| {
            let call = call.cancel_with(&hooks.cancel).on_log(hooks.log_sink());
            let output = make(
                hooks.timeout.into_iter().fold(call, Call::timeout),
                hooks.observer.as_ref().map(Py::get),
            )?;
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
        let (values, usage) = (values.collect::<PyResult<_>>()?, output.usage().into());
        Ok(Reply { tensors, values, usage, unread, log, stdout })
    }
}

#[pyclass(frozen)]
pub struct Plugin {
    pub plugin: warpcell::Plugin,
    pub runtime: Py<Runtime>,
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
        request.answer(py, controls, self.runtime.get(), move |call, observer| match observer {
            Some(observer) => observer.keep(observer.harness.call(&plugin, call)),
            None if prepares => plugin.prepare(call),
            None => plugin.call(call),
        })
    }

    fn tests(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        detached(py, || self.plugin.tests())
    }

    fn instantiate(&self, py: Python<'_>) -> PyResult<Instance> {
        let instance = detached(py, || self.plugin.instantiate())?;
        Ok(Instance {
            entries: instance.entries().to_vec(),
            instance: Arc::new(Mutex::new(instance)),
            turn: Mutex::default(),
            runtime: self.runtime.clone_ref(py),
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
    runtime: Py<Runtime>,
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
        request.answer(py, controls, self.runtime.get(), move |call, _| instance.lock().call(call))
    }
}
