//! Runs orders in this process, and keeps the code of the last few compiled.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use super::{Order, Task};
use crate::{Error, Launch, Observed, Output, Plugin, Result, Runtime, Value};

const MAX_KEPT: usize = 16;

/// Takes CUDA C++ and the name of its file.
pub(crate) type Compile =
    Arc<dyn Fn(&[u8], &Path) -> warpcell_device::Result<String> + Send + Sync>;

/// By the bytes that each was made from.
struct Recent<T>(VecDeque<(Arc<[u8]>, T)>);

impl<T: Clone> Recent<T> {
    fn get_or_make(&mut self, code: &Arc<[u8]>, make: impl FnOnce() -> Result<T>) -> Result<T> {
        let known = self.0.iter().position(|(known, _)| Arc::ptr_eq(known, code) || known == code);
        let made =
            known.and_then(|at| self.0.remove(at)).map_or_else(make, |(_, made)| Ok(made))?;
        self.0.push_front((code.clone(), made.clone()));
        self.0.truncate(MAX_KEPT);
        Ok(made)
    }
}

pub(crate) struct Executor {
    pub runtime: Runtime,
    compile: Compile,
    plugins: Recent<Plugin>,
    /// Each with a runtime of its own, for its variants.
    kernels: Recent<(Arc<[u8]>, Runtime)>,
}

impl Executor {
    pub fn new(runtime: Runtime, compile: Compile) -> Self {
        Self {
            runtime,
            compile,
            plugins: Recent(VecDeque::new()),
            kernels: Recent(VecDeque::new()),
        }
    }

    /// `started` is told when the code is compiled, and the deadline begins.
    pub fn run(&mut self, order: &Order, started: impl FnOnce()) -> Observed<Output> {
        self.try_run(order, started).unwrap_or_else(|error| Observed::unobserved(Err(error)))
    }

    fn try_run(&mut self, order: &Order, started: impl FnOnce()) -> Result<Observed<Output>> {
        let Order { name, code, task, harness } = order;
        let in_file = |error: Error| Error(error.0.context(name));
        let mut plugin =
            || self.plugins.get_or_make(code, || self.runtime.load(code)).map_err(in_file);
        let (path, of_values) = (Path::new(name), |values| {
            Observed::unobserved(Ok(Output { values, ..Output::default() }))
        });
        Ok(match task {
            Task::Call(call) => {
                let plugin = plugin().inspect(|_| started())?;
                match harness {
                    Some(harness) => harness.call(&plugin, call.clone()),
                    None => Observed::unobserved(plugin.call(call.clone())),
                }
            }
            Task::ListTests => of_values(
                plugin()
                    .inspect(|_| started())?
                    .tests()?
                    .into_iter()
                    .map(|name| (name, Value::Bool(true)))
                    .collect(),
            ),
            Task::Compile => {
                of_values(vec![("ptx".into(), Value::Text((self.compile)(code, path)?))])
            }
            Task::Launch(launch) => {
                let is_cuda = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("cu"));
                let key = [&[u8::from(is_cuda)], &**code].concat().into();
                let (ptx, runtime) = self.kernels.get_or_make(&key, || {
                    let ptx = if is_cuda {
                        (self.compile)(code, path)?.into_bytes().into()
                    } else {
                        code.clone()
                    };
                    Ok((ptx, self.runtime.with_own_library()))
                })?;
                started();
                let launch = Launch { ptx, ..launch.clone() };
                let mut observed = match harness {
                    Some(harness) => harness.launch(&runtime, launch),
                    None => Observed::unobserved(runtime.launch(launch)),
                };
                let is_of_file =
                    |error: &Error| matches!(error.code(), "bad-ptx" | "kernel-refused");
                observed.result = observed
                    .result
                    .map_err(|error| if is_of_file(&error) { in_file(error) } else { error });
                observed.map(|launched| launched.0)
            }
        })
    }
}
