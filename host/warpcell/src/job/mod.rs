//! A piece of work that is whole in itself, so that another process can run it, and its grading.

mod executor;
mod recent;
mod samples;
mod stdout;

use std::sync::Arc;

pub(crate) use self::executor::{Compile, Executor, unless_cancelled};
pub(crate) use self::recent::Recent;
use self::samples::Samples;
use self::stdout::Stdout;
use crate::call::Controls;
use crate::grade::{self, Expected, Tolerance, Wrong};
use crate::{
    Array, Built, Call, Cancel, CudaOptions, Error, Harness, Launch, Observed, Output, Policy,
    Result, Sources,
};

const MAX_RUNS: u32 = 10_000;

#[derive(Clone, Debug)]
pub(crate) enum Task {
    Call(Call),
    /// Its source is the order's code.
    Launch(Launch),
    /// Only compiles the plugin.
    Load,
    /// Gives the plugin's tests as the names of values.
    ListTests,
    /// Gives the PTX as a value.
    Compile,
}

/// All that a worker learns of a job.
#[derive(Clone)]
pub(crate) struct Order {
    /// The name of the code's file.
    pub name: String,
    pub code: Arc<[u8]>,
    pub task: Task,
    pub harness: Option<Harness>,
    pub cuda: CudaOptions,
    /// The job's own policy, which is tighter than the worker's.
    pub policy: Option<Policy>,
}

impl Order {
    pub fn new(name: impl Into<String>, code: Arc<[u8]>, task: Task) -> Self {
        Self {
            name: name.into(),
            code,
            task,
            harness: None,
            cuda: CudaOptions::new(),
            policy: None,
        }
    }

    /// The arguments of its kernel or its function.
    fn arguments(&self) -> &[crate::call::Source] {
        match &self.task {
            Task::Call(call) => call.arguments.as_deref().unwrap_or_default(),
            Task::Launch(launch) => &launch.sources,
            Task::Load | Task::ListTests | Task::Compile => &[],
        }
    }

    pub fn controls(&self) -> Option<&Controls> {
        match &self.task {
            Task::Call(call) => Some(&call.controls),
            Task::Launch(launch) => Some(&launch.controls),
            Task::Load | Task::ListTests | Task::Compile => None,
        }
    }

    pub fn controls_mut(&mut self) -> Option<&mut Controls> {
        match &mut self.task {
            Task::Call(call) => Some(&mut call.controls),
            Task::Launch(launch) => Some(&mut launch.controls),
            Task::Load | Task::ListTests | Task::Compile => None,
        }
    }
}

/// A call or a launch with its code, for a [`Worker`](crate::Worker). Each run has a fresh instance.
#[derive(Clone)]
#[must_use]
pub struct Job {
    order: Order,
    /// Set while the order lacks its code, which these are built into.
    unbuilt: Option<Sources>,
    compiler_warnings: Vec<String>,
    /// Keys of the policy, with its own values for them.
    settings: Vec<(String, String)>,
    stdout: Stdout,
    expected: Vec<Expected>,
    tolerance: Tolerance,
    timed_runs: Option<Runs>,
}

#[derive(Clone, Copy)]
struct Runs {
    warm_up: u32,
    /// The runs that count.
    repeats: u32,
}

impl Job {
    pub(crate) fn new(order: Order) -> Self {
        Self {
            order,
            unbuilt: None,
            compiler_warnings: Vec::new(),
            settings: Vec::new(),
            stdout: Stdout::Passed,
            expected: Vec::new(),
            tolerance: Tolerance::default(),
            timed_runs: None,
        }
    }

    /// A call of the plugin with these bytes. Messages call it `name`.
    pub fn call(name: impl Into<String>, wasm: impl Into<Arc<[u8]>>, call: Call) -> Self {
        Self::new(Order::new(name, wasm.into(), Task::Call(call)))
    }

    /// A call of a CUDA C++ program, which the worker first builds. An isolated one [confines](Sources::build_isolated) the
    /// compilers. A worker keeps the last few programs whose sources are all [texts](Sources::text), with no folder of headers.
    pub fn program(sources: Sources, call: Call) -> Self {
        let job = Self::call(sources.name(), [], call);
        Self { unbuilt: Some(sources), ..job }
    }

    /// One kernel. Messages call its source `name`; if that ends in `.cu`, it is CUDA C++ and not PTX, and the
    /// kernel may be an instance of a template, such as `scale<float, 4>`.
    pub fn launch(name: impl Into<String>, launch: Launch) -> Self {
        Self::new(Order::new(name, launch.ptx.clone(), Task::Launch(launch)))
    }

    /// Sets how its source is compiled, if that is CUDA C++. An isolated worker can read the options' folders.
    pub fn cuda_options(mut self, options: CudaOptions) -> Self {
        self.order.cuda = options;
        self
    }

    /// Runs it under a harness. Without one, only the result of an [`Observed`] says anything. Of a timed job that warms up,
    /// the harness watches only the first run, so that it slows none that counts.
    pub fn observed_by(mut self, harness: Harness) -> Self {
        self.order.harness = Some(harness);
        self
    }

    /// Sets one key of the policy for this job alone, as [`Policy::set`] does. A value that allows more than the worker's, and any
    /// key of `workers`, is refused as `bad-policy`.
    pub fn tighten(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.push((key.into(), value.into()));
        self
    }

    /// Fails it, with `mismatch`, unless this output has the array's shape and values. The dtypes may differ. The array never
    /// leaves this process.
    pub fn expect(mut self, output: impl Into<String>, array: Array) -> Self {
        self.expected.push(Expected { output: output.into(), array, is_raw: false });
        self
    }

    /// As `expect`, for the `u8` array of a raw file. An output of another shape must have exactly these bytes.
    #[doc(hidden)]
    pub fn expect_bytes(mut self, output: impl Into<String>, array: Array) -> Self {
        self.expected.push(Expected { output: output.into(), array, is_raw: true });
        self
    }

    /// Keeps what each run of a program prints, and gives the last run's as [`Observed::stdout`].
    pub fn keep_stdout(mut self) -> Self {
        if let Stdout::Passed = self.stdout {
            self.stdout = Stdout::Kept;
        }
        self
    }

    /// As `keep_stdout`, and fails it with `mismatch` unless it prints this. White space at the very end does not count. The
    /// text never leaves this process.
    pub fn expect_stdout(self, text: impl AsRef<[u8]>) -> Self {
        Self { stdout: Stdout::Expected(text.as_ref().into()), ..self }
    }

    /// Has the outputs of its function or kernel start as NaNs, or as bytes of 0xa5 if they are integers. An element that
    /// nothing writes then fails its grading, even where zero is expected.
    pub fn poison_outputs(mut self) -> Self {
        self.order.controls_mut().into_iter().for_each(|controls| controls.poisons_outputs = true);
        self
    }

    /// Lets an element be off by this share of the expected one, on top of [`atol`](Self::atol). By default 1e-5 for floats, and
    /// 0 for integers.
    pub fn rtol(mut self, rtol: f64) -> Self {
        self.tolerance.relative = Some(rtol);
        self
    }

    /// Lets an element be off by this much. By default 1e-8 for floats, and 0 for integers.
    pub fn atol(mut self, atol: f64) -> Self {
        self.tolerance.absolute = Some(atol);
        self
    }

    /// Runs it `warm_up` times, and then `repeats` times for its [`Timing`](crate::Timing). Each run has fresh inputs, a cold cache and the
    /// whole deadline, and is graded. Keeping other work off the device is the caller's job.
    pub fn timed(mut self, warm_up: u32, repeats: u32) -> Self {
        self.order.controls_mut().into_iter().for_each(|controls| controls.is_timed = true);
        Self { timed_runs: Some(Runs { warm_up, repeats }), ..self }
    }

    /// Gives its order the worker's policy with its own settings, if it has any.
    pub(crate) fn under(mut self, workers: &Policy) -> Result<Self> {
        if !self.settings.is_empty() {
            let mut own = workers.clone();
            self.settings.iter().try_for_each(|(key, value)| own.set(key, value))?;
            workers.0.check_is_tightened_by(&own.0)?;
            self.order.policy = Some(own);
        }
        Ok(self)
    }

    /// Has its program built, if it has sources.
    pub(crate) fn with_code(
        mut self,
        build: impl FnOnce(Sources, Option<Cancel>) -> Result<Built>,
    ) -> Result<Self> {
        if let Some(sources) = self.unbuilt.take() {
            let cancel = self.order.controls().and_then(|controls| controls.cancel.clone());
            let Built { wasm, warnings } = build(sources, cancel)?;
            (self.order.code, self.compiler_warnings) = (wasm, warnings);
        }
        Ok(self)
    }

    /// Gives the last run, or the first that failed. The last run gets the only hold on the inputs that the job had.
    pub(crate) fn carry_out(
        self,
        mut run: impl FnMut(Order) -> Observed<Output>,
    ) -> Observed<Output> {
        let Self { mut order, expected, tolerance, timed_runs, stdout, compiler_warnings, .. } =
            self;
        let Runs { warm_up, repeats } = timed_runs.unwrap_or(Runs { warm_up: 0, repeats: 1 });
        if let Err(refusal) = tolerance.check().and_then(|()| check_runs(warm_up, repeats)) {
            return Observed::unobserved(Err(Error(refusal)));
        }
        let is_poisoned = order.controls().is_some_and(|controls| controls.poisons_outputs);
        let mut warnings = compiler_warnings;
        if !matches!(stdout, Stdout::Expected(_))
            && grade::would_pass_idle(order.arguments(), is_poisoned, &expected, tolerance)
        {
            warnings.push("code that does nothing would pass too: each output starts within the tolerance of what is expected".into());
        }
        let mut run_and_grade = |order| {
            let mut observed = stdout.keep_during(order, &mut run);
            observed.warnings.splice(..0, warnings.clone());
            let grade = |output| {
                grade::grade(output, &expected, tolerance)
                    .or_else(|| stdout.grade(&observed.stdout))
            };
            match observed.result.as_ref().ok().and_then(grade) {
                Some(Wrong { error, mismatch }) => {
                    Observed { result: Err(Error(error)), mismatch, ..observed }
                }
                None => observed,
            }
        };
        let mut samples = Samples::default();
        let mut seen_in_warm_up = None;
        for number in 1..warm_up + repeats {
            let observed = run_and_grade(order.clone());
            match &observed.result {
                Ok(output) if number > warm_up => samples.add(output),
                Ok(_) if order.harness.take().is_some() => {
                    seen_in_warm_up = Some(observed.map(drop));
                }
                Ok(_) => {}
                Err(_) => return observed,
            }
        }
        let last = run_and_grade(order).map(|output| {
            samples.add(&output);
            Output { timing: timed_runs.map(|_| samples.into_timing()), ..output }
        });
        match seen_in_warm_up {
            Some(seen) => Observed {
                mismatch: last.mismatch,
                stdout: last.stdout,
                ..seen.replace_result(last.result).1
            },
            None => last,
        }
    }
}

fn check_runs(warm_up: u32, repeats: u32) -> warpcell_device::Result<()> {
    warpcell_device::ensure!(
        repeats > 0 && warm_up.saturating_add(repeats) <= MAX_RUNS,
        BadInput,
        "a timed job has at least one repeat, and at most {MAX_RUNS} runs in all"
    );
    Ok(())
}

impl std::fmt::Debug for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Job({:?})", self.order.name)
    }
}
