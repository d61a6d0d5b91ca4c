//! A device with a policy, and the stream behind which its calls run.

#![expect(unsafe_code, reason = "Python gives streams as numbers")]

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyList;
use warpcell::{CudaOptions, Device, Launch, Launcher, Stream, StreamHandle};
use warpcell_jobs::job::cuda_options;
use warpcell_jobs::{Failure, Limits};

use crate::blocking::{Controls, compiling, detached, raise};
use crate::launch::{Argument, Code, Sizes, with_usual_arguments};
use crate::plugin::{Plugin, Usage};
use crate::tensor::Loan;
use crate::torch::Torch;

/// Warnings wait here only until the call that gave them returns.
const MAX_KEPT_WARNINGS: usize = 64;
const THREADS_OWN_STREAM: StreamHandle = StreamHandle(2);

#[derive(FromPyObject)]
struct CompileRequest {
    source: String,
    path: PathBuf,
    include: Vec<PathBuf>,
    define: Vec<String>,
    arch: Option<String>,
    instances: Vec<String>,
}

#[pyclass(frozen)]
pub struct Policy {
    pub policy: warpcell::Policy,
    pub limits: Limits,
}

#[pymethods]
impl Policy {
    #[new]
    fn new(
        py: Python<'_>,
        file: Option<PathBuf>,
        settings: Vec<(String, String)>,
    ) -> PyResult<Self> {
        detached(py, || {
            let mut policy =
                file.map_or_else(|| Ok(warpcell::Policy::default()), warpcell::Policy::from_file)?;
            settings.iter().try_for_each(|(key, value)| policy.set(key, value))?;
            Ok::<_, Failure>(Self { limits: Limits::of(&policy)?, policy })
        })
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        self.policy.settings()
    }

    fn plugin_bytes(&self) -> u64 {
        self.limits.plugin_bytes()
    }
}

#[pyclass(frozen)]
pub struct Runtime {
    pub runtime: warpcell::Runtime,
    launcher: Arc<Launcher>,
    /// A library orders a call after its own work by making this stream wait.
    stream: Stream,
    /// Until it has been made to wait or handed out, a call can follow PyTorch's stream alone.
    is_stream_in_use: AtomicBool,
    /// The number of its GPU, if it has one.
    #[pyo3(get)]
    pub gpu: Option<i32>,
    pub is_sanitized: bool,
    /// The warnings of its work, until they are taken.
    warnings: Arc<Mutex<Vec<String>>>,
}

/// The median time in seconds, the usage and the log.
type Launched = (f64, Usage, Vec<String>);

impl Runtime {
    fn run(&self, py: Python<'_>, launch: Launch, controls: Controls<'_>) -> PyResult<Launched> {
        let launcher = self.launcher.clone();
        let (launched, log) = controls.run(py, self.is_sanitized, move |hooks| {
            let launch = launch.cancel_with(&hooks.cancel).on_log(hooks.log_sink());
            let launch = hooks.timeout.into_iter().fold(launch, Launch::timeout);
            match hooks.observer.as_ref().map(Py::get) {
                Some(observer) => {
                    observer.keep(observer.harness.launch(launcher.runtime(), launch))
                }
                None => launcher.launch(launch),
            }
        })?;
        Ok((launched.kernel_time().as_secs_f64(), launched.usage().into(), log))
    }

    /// The stream that a call must wait for. If it borrows any of PyTorch's device memory, that covers PyTorch's current stream.
    pub fn stream_for(&self, py: Python<'_>, borrows_torchs: bool) -> PyResult<Stream> {
        let gpu = self.gpu.filter(|_| borrows_torchs);
        let with_torch = gpu.map(|gpu| Torch::loaded(py).map(|torch| (gpu, torch))).transpose()?;
        let Some((gpu, Some(torch))) = with_torch else { return Ok(self.stream.clone()) };
        let handle = torch.current_stream(py, gpu)?;
        // A call may run on another thread, where this handle would mean another stream.
        if self.is_stream_in_use.load(Ordering::Relaxed) || handle == THREADS_OWN_STREAM {
            return self.follow(py, handle.0).map(|()| self.stream.clone());
        }
        // SAFETY: PyTorch's current stream lives at least as long as the call that its thread makes.
        unsafe { Stream::import(self.runtime.device(), handle) }
            .map_err(|error| raise(py, &error, Vec::new()))
    }
}

#[pymethods]
impl Runtime {
    #[new]
    fn new(
        py: Python<'_>,
        device: &str,
        policy: &Policy,
        budget: Option<u64>,
        is_sanitized: bool,
    ) -> PyResult<Self> {
        detached(py, || {
            let mut runtime = budget.into_iter().fold(
                warpcell::Runtime::new(Device::open(device)?, policy.policy.clone())?,
                warpcell::Runtime::with_budget,
            );
            let warnings = Arc::new(Mutex::new(Vec::new()));
            let kept = Arc::clone(&warnings);
            runtime = runtime.on_warning(move |warning| {
                let mut kept = kept.lock();
                if kept.len() < MAX_KEPT_WARNINGS {
                    kept.push(warning.to_owned());
                }
            });
            if is_sanitized {
                runtime = runtime.sanitized()?;
            }
            let gpu = runtime.device().name().strip_prefix("cuda:").and_then(|it| it.parse().ok());
            let (stream, launcher) =
                (Stream::new(runtime.device(), 0)?, Launcher::new(runtime.clone()).into());
            Ok::<_, warpcell::Error>(Self {
                runtime,
                launcher,
                stream,
                is_stream_in_use: AtomicBool::default(),
                gpu,
                is_sanitized,
                warnings,
            })
        })
    }

    fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.warnings.lock())
    }

    /// A figure of the device, such as `compute-capability`.
    fn figure(&self, name: &str) -> Option<i64> {
        let properties = self.runtime.device().properties();
        properties.into_iter().find_map(|property| match property {
            (known, warpcell::Value::Integer(figure)) if known == name => Some(figure),
            _ => None,
        })
    }

    /// Why `auto` takes the CPU on a machine that seems to have a GPU.
    #[staticmethod]
    fn gpu_problem() -> Option<String> {
        Device::gpu_problem().map(|error| error.to_string())
    }

    fn device(&self) -> &str {
        self.runtime.device().name()
    }

    fn stream(&self) -> u64 {
        self.is_stream_in_use.store(true, Ordering::Relaxed);
        self.stream.handle().0
    }

    /// Holds later calls until this stream's work so far is done.
    fn follow(&self, py: Python<'_>, stream: u64) -> PyResult<()> {
        self.is_stream_in_use.store(true, Ordering::Relaxed);
        detached(py, || {
            // SAFETY: the Python caller vouches for its stream, which is used only here.
            let theirs = unsafe { Stream::import(self.runtime.device(), StreamHandle(stream)) }?;
            self.stream.follow(&theirs)
        })
    }

    fn load(
        this: Py<Self>,
        py: Python<'_>,
        wasm: &[u8],
        sha256: Option<String>,
    ) -> PyResult<Plugin> {
        let (runtime, wasm) = (this.get().runtime.clone(), wasm.to_vec());
        let plugin = compiling(py, move || match sha256 {
            Some(pin) => runtime.load_pinned(&wasm, &pin),
            None => runtime.load(&wasm),
        })?;
        Ok(Plugin { plugin, runtime: this })
    }

    fn compile_cuda(&self, py: Python<'_>, request: CompileRequest) -> PyResult<String> {
        let CompileRequest { source, path, include, define, arch, instances } = request;
        let options = detached(py, || cuda_options(&include, &define, arch.as_deref()))?;
        let options = instances.into_iter().fold(options, CudaOptions::instantiate);
        let device = self.runtime.device().clone();
        compiling(py, move || device.compile_cuda_with(source.as_bytes(), &path, &options))
    }

    fn launch(
        &self,
        py: Python<'_>,
        code: &Code,
        sizes: Sizes,
        repeat: u32,
        arguments: Vec<Argument<'_>>,
        controls: Controls<'_>,
    ) -> PyResult<Launched> {
        let borrows_torchs = arguments.iter().filter_map(Argument::loan).any(Loan::is_torchs);
        let launch = arguments.iter().fold(code.launch(sizes, repeat), |it, next| next.add_to(it));
        self.run(py, launch.on_stream(&self.stream_for(py, borrows_torchs)?), controls)
    }

    /// The quick way, which takes the caller's own arguments. It gives nothing, and does nothing, unless they are all usual.
    fn launch_usual(
        &self,
        py: Python<'_>,
        code: &Code,
        sizes: Sizes,
        repeat: u32,
        arguments: &Bound<'_, PyList>,
        controls: Controls<'_>,
    ) -> PyResult<Option<Launched>> {
        let Some(launch) = with_usual_arguments(code.launch(sizes, repeat), self, arguments)?
        else {
            return Ok(None);
        };
        self.run(py, launch.on_stream(&self.stream_for(py, true)?), controls).map(Some)
    }
}
