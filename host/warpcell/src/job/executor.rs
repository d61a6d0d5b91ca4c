//! Runs orders in this process, and keeps the code of the last few compiled.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use warpcell_device::{self as inner, Code, Watch, error};
use warpcell_device_cuda::nvrtc::Compiled;

use super::{Order, Recent, Task};
use crate::{
    Cancel, CudaOptions, Error, Launch, Observed, Output, Plugin, Policy, Result, Runtime, Value,
};

/// Takes CUDA C++ and the name of its file.
pub(crate) type Compile =
    Arc<dyn Fn(&[u8], &Path, &CudaOptions) -> inner::Result<Compiled> + Send + Sync>;

/// All that the PTX of a launch depends on.
#[derive(Clone, PartialEq)]
enum KernelSource {
    Ptx(Arc<[u8]>),
    /// The file's name counts, since includes are looked for beside it, and reports give it.
    Cuda {
        file: String,
        text: Arc<[u8]>,
        options: CudaOptions,
    },
}

#[derive(Clone)]
struct Kernels {
    ptx: Arc<[u8]>,
    /// The symbol of the last instance of a template that was asked for.
    symbol: Option<String>,
    /// A runtime of their own, which keeps their compiled variants.
    runtime: Runtime,
}

pub(crate) struct Executor {
    pub runtime: Runtime,
    compile: Compile,
    /// Each is kept with the policy of the job that it was compiled for, if that had its own.
    plugins: Recent<(Arc<[u8]>, Option<Policy>), Plugin>,
    kernels: Recent<(KernelSource, Option<Policy>), Kernels>,
}

/// No compiler can be interrupted, so a cancel leaves it behind on a thread of its own.
pub(crate) fn unless_cancelled<T: Send + 'static>(
    cancel: Option<Cancel>,
    compile: impl FnOnce() -> inner::Result<T> + Send + 'static,
) -> inner::Result<T> {
    match cancel {
        Some(_) => Watch::new(Duration::MAX, cancel).offload(compile),
        None => compile(),
    }
}

impl Executor {
    pub fn new(runtime: Runtime, compile: Compile) -> Self {
        Self { runtime, compile, plugins: Recent::new(), kernels: Recent::new() }
    }

    /// `started` is told when the code is compiled, and the deadline begins.
    pub fn run(&mut self, order: Order, started: impl FnOnce()) -> Observed<Output> {
        self.try_run(order, started).unwrap_or_else(|error| Observed::unobserved(Err(error)))
    }

    fn try_run(&mut self, order: Order, started: impl FnOnce()) -> Result<Observed<Output>> {
        let Order { name, code, task, harness, cuda, policy } = order;
        let of_values = |values| Observed::unobserved(Ok(Output { values, ..Output::default() }));
        Ok(match task {
            Task::Call(call) => {
                let plugin = self.plugin(&name, code, policy, call.controls.cancel.clone())?;
                started();
                match harness {
                    Some(harness) => harness.call(&plugin, call),
                    None => Observed::unobserved(plugin.call(call)),
                }
            }
            Task::Load => self.plugin(&name, code, policy, None).map(|_| of_values(Vec::new()))?,
            Task::ListTests => {
                let plugin = self.plugin(&name, code, policy, None)?;
                started();
                of_values(
                    plugin.tests()?.into_iter().map(|name| (name, Value::Bool(true))).collect(),
                )
            }
            Task::Compile => {
                let ptx = (self.compile)(&code, Path::new(&name), &cuda)?.ptx;
                of_values(vec![("ptx".into(), Value::Text(ptx))])
            }
            Task::Launch(mut launch) => {
                let is_cuda =
                    Path::new(&name).extension().is_some_and(|it| it.eq_ignore_ascii_case("cu"));
                let is_instance = is_cuda && launch.kernel.contains('<');
                let options = if is_instance { cuda.instantiate(&launch.kernel) } else { cuda };
                let source = match is_cuda {
                    true => KernelSource::Cuda { file: name.clone(), text: code.clone(), options },
                    false => KernelSource::Ptx(code.clone()),
                };
                let Kernels { ptx, symbol, runtime } =
                    self.kernels(source, policy, launch.controls.cancel.clone())?;
                launch.kernel = symbol.filter(|_| is_instance).unwrap_or(launch.kernel);
                started();
                let launch = Launch { ptx, ..launch };
                let mut observed = match harness {
                    Some(harness) => harness.launch(&runtime, launch),
                    None => Observed::unobserved(runtime.launch(launch)),
                };
                let has_template =
                    || is_cuda && String::from_utf8_lossy(&code).contains("template");
                observed.result = observed.result.map_err(|Error(error)| match error.code {
                    Code::BadPtx | Code::KernelRefused => Error(error.context(&name)),
                    Code::NotFound if has_template() => Error(error!(
                        NotFound,
                        "{error}\nA template needs its arguments, as in `scale<float, 4>`"
                    )),
                    _ => Error(error),
                });
                observed.map(|launched| launched.0)
            }
        })
    }

    fn runtime_under(&self, policy: Option<Policy>) -> Runtime {
        policy.map_or_else(|| self.runtime.clone(), |policy| self.runtime.under(policy))
    }

    fn plugin(
        &mut self,
        name: &str,
        wasm: Arc<[u8]>,
        policy: Option<Policy>,
        cancel: Option<Cancel>,
    ) -> Result<Plugin> {
        let runtime = self.runtime_under(policy.clone());
        self.plugins.get_or_make((wasm.clone(), policy), || {
            unless_cancelled(cancel, move || runtime.load(&wasm).map_err(|error| error.0))
                .map_err(|error| Error(error.context(name)))
        })
    }

    fn kernels(
        &mut self,
        source: KernelSource,
        policy: Option<Policy>,
        cancel: Option<Cancel>,
    ) -> Result<Kernels> {
        let runtime = self.runtime_under(policy.clone());
        self.kernels.get_or_make((source.clone(), policy), || {
            let runtime = runtime.with_own_library();
            match source {
                KernelSource::Ptx(ptx) => Ok(Kernels { ptx, symbol: None, runtime }),
                KernelSource::Cuda { file, text, options } => {
                    let compile = self.compile.clone();
                    let Compiled { ptx, mut symbols } = unless_cancelled(cancel, move || {
                        compile(&text, Path::new(&file), &options)
                    })?;
                    Ok(Kernels { ptx: ptx.into_bytes().into(), symbol: symbols.pop(), runtime })
                }
            }
        })
    }
}
