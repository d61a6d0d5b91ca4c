//! Runs jobs, in a confined process of their own or in this one.

#[cfg(unix)]
pub(crate) mod builder;
#[cfg(unix)]
mod child;
#[cfg(unix)]
#[cfg_attr(not(target_os = "linux"), path = "unconfined.rs")]
mod confine;
#[cfg(unix)]
mod process;
#[cfg(unix)]
mod serve;
#[cfg(unix)]
mod wire;

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use warpcell_device::{Code, error};

use crate::cuda::Trust;
use crate::job::{Executor, Order, Recent, Task, unless_cancelled};
use crate::{
    Built, Cancel, CudaOptions, Device, Job, Observed, Output, Policy, Result, Runtime, Sources,
    Value,
};

/// Runs one [`Job`] at a time, and keeps the code of the last few compiled. For several at once, give each thread a worker.
pub struct Worker {
    device: DeviceLabel,
    kind: Kind,
    policy: Policy,
    /// The programs that it last built, or the compilers' refusals of them.
    programs: Recent<Sources, Result<Built>>,
}

/// What a parent knows of its worker's device.
#[derive(serde::Serialize, serde::Deserialize)]
struct DeviceLabel {
    name: String,
    description: String,
}

impl DeviceLabel {
    fn of(device: &Device) -> Self {
        Self { name: device.name().into(), description: device.description().into() }
    }
}

enum Kind {
    Here(Box<Executor>),
    #[cfg(unix)]
    Isolated(Box<process::Supervisor>),
}

impl Worker {
    /// Starts a process with its own CUDA context and no environment, which the system keeps from the network and from all
    /// files but the driver's. One that overruns, dies or loses its GPU is killed, and the next job gets a new one. It never
    /// outlives this process, and nothing that it sends is trusted.
    ///
    /// `command` is a program and its first arguments: `warpcell` of this version, or one that calls
    /// [`serve_if_asked`](Self::serve_if_asked). `device` is a name that [`Device::open`](crate::Device::open) takes.
    pub fn isolated(
        command: impl IntoIterator<Item: Into<OsString>>,
        device: &str,
        policy: Policy,
    ) -> Result<Self> {
        let command: Vec<OsString> = command.into_iter().map(Into::into).collect();
        #[cfg(unix)]
        {
            let (supervisor, device) = process::Supervisor::start(command, device, policy.clone())?;
            Ok(Self {
                device,
                policy,
                kind: Kind::Isolated(Box::new(supervisor)),
                programs: Recent::new(),
            })
        }
        #[cfg(not(unix))]
        Err(error!(
            Unsupported,
            "this system has no workers, so {command:?} cannot run {device} under {policy:?}"
        )
        .into())
    }

    /// Runs jobs in this process instead. An `#include` can then read any file.
    pub fn in_process(runtime: Runtime) -> Self {
        let device = runtime.device.clone();
        let label = DeviceLabel::of(&device);
        let trust = Trust { includes_beside: true, runs_unfenced: runtime.policy.trust_kernels };
        let compile = Arc::new(move |source: &[u8], path: &Path, options: &CudaOptions| {
            device.compile(source, path, options, trust)
        });
        Self {
            device: label,
            policy: Policy(runtime.policy.as_ref().clone()),
            kind: Kind::Here(Box::new(Executor::new(runtime, compile))),
            programs: Recent::new(),
        }
    }

    /// If this process was started as a worker, it serves its parent and exits; otherwise this does nothing. It must come first
    /// in `main`, before any thread starts.
    pub fn serve_if_asked() {
        #[cfg(unix)]
        match std::env::args_os().skip(1).next_back() {
            Some(word) if word == child::Role::Worker.argument() => serve::serve(),
            Some(word) if word == child::Role::Builder.argument() => builder::serve(),
            _ => {}
        }
    }

    /// The full name of its device, as [`Device::name`](crate::Device::name) gives it.
    pub fn device_name(&self) -> &str {
        &self.device.name
    }

    /// The model of its device.
    pub fn device_description(&self) -> &str {
        &self.device.description
    }

    /// Why the system could not confine it, where the policy lets it run all the same.
    pub fn confinement_gap(&self) -> Option<&str> {
        match &self.kind {
            Kind::Here(_) => None,
            #[cfg(unix)]
            Kind::Isolated(supervisor) => supervisor.gap.as_deref(),
        }
    }

    /// Runs a job to its verdict. A job that lends a tensor or names a stream cannot leave this process.
    pub fn run(&mut self, job: &Job) -> Observed<Output> {
        self.run_once(job.clone())
    }

    /// As `run`, and lets go of each input as soon as it has been passed on.
    #[doc(hidden)]
    pub fn run_once(&mut self, job: Job) -> Observed<Output> {
        let _span = tracing::info_span!("job", ?job, device = self.device_name()).entered();
        let job = job.under(&self.policy);
        let observed = match job
            .and_then(|job| job.with_code(|sources, cancel| self.build(sources, cancel)))
        {
            Ok(job) => job.carry_out(|order| self.obey(order)),
            Err(error) => return Observed::unobserved(Err(error)),
        };
        #[cfg(unix)]
        if let Kind::Isolated(supervisor) = &mut self.kind {
            supervisor.end_job();
        }
        observed
    }

    /// As [`Plugin::tests`](crate::Plugin::tests). Messages call the plugin `name`.
    pub fn tests(&mut self, name: &str, wasm: impl Into<Arc<[u8]>>) -> Result<Vec<String>> {
        let output = self.run(&Job::new(Order::new(name, wasm.into(), Task::ListTests))).result?;
        Ok(output.values.into_iter().map(|(name, _)| name).collect())
    }

    /// Compiles a plugin, and runs none of it.
    #[doc(hidden)]
    pub fn load(&mut self, name: &str, wasm: &[u8]) -> Result<()> {
        self.run_once(Job::new(Order::new(name, wasm.into(), Task::Load))).result.map(drop)
    }

    /// Compiles CUDA C++ to PTX. In an isolated worker, an `#include` reaches only the CUDA headers.
    pub fn compile_cuda(&mut self, name: &str, source: &[u8]) -> Result<String> {
        self.compile_cuda_with(name, source, &CudaOptions::new())
    }

    /// As [`compile_cuda`](Self::compile_cuda), with options. An `#include` reaches their folders too.
    pub fn compile_cuda_with(
        &mut self,
        name: &str,
        source: &[u8],
        options: &CudaOptions,
    ) -> Result<String> {
        let job =
            Job::new(Order::new(name, source.into(), Task::Compile)).cuda_options(options.clone());
        match self.run_once(job).result?.values.pop() {
            Some((_, Value::Text(ptx))) => Ok(ptx),
            _ => Err(error!(WorkerLost, "the worker gave no PTX").into()),
        }
    }

    fn build(&mut self, sources: Sources, cancel: Option<Cancel>) -> Result<Built> {
        let build = || -> Result<Built> {
            match &self.kind {
                Kind::Here(_) => {
                    let sources = sources.clone();
                    Ok(unless_cancelled(cancel, move || sources.build_here(&|_| {}))?)
                }
                #[cfg(unix)]
                Kind::Isolated(supervisor) => Ok(supervisor.build(&sources, cancel)?),
            }
        };
        // A file may have changed since the last job.
        let has_files = sources.files.iter().any(|source| source.text.is_none());
        if has_files || !sources.options.0.folders.is_empty() {
            return build();
        }
        self.programs.get_or_make(sources.clone(), || match build() {
            Err(error) if error.0.code != Code::CompileError => Err(error),
            lasting => Ok(lasting),
        })?
    }

    fn obey(&mut self, order: Order) -> Observed<Output> {
        match &mut self.kind {
            Kind::Here(executor) => executor.run(order, || {}),
            #[cfg(unix)]
            Kind::Isolated(supervisor) => supervisor.run(order),
        }
    }
}

/// Gives what the system could not confine, if the policy lets the process run all the same.
#[cfg(unix)]
fn tolerate_gap(
    outcome: Result<(), String>,
    must_confine: bool,
) -> warpcell_device::Result<Option<String>> {
    match outcome {
        Err(gap) if must_confine => Err(error!(
            NoConfinement,
            "this system cannot confine a worker: {gap}. `workers.confine = false` runs it all the same"
        )),
        outcome => Ok(outcome.err()),
    }
}

impl std::fmt::Debug for Worker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Worker({})", self.device_name())
    }
}
