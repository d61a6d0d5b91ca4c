//! A piece of work that is whole in itself, so that another process can run it, and its grading.

mod executor;
mod samples;

use std::sync::Arc;

pub(crate) use self::executor::{Compile, Executor};
use self::samples::Samples;
use crate::call::Controls;
use crate::grade::{self, Tolerance};
use crate::{Array, Call, Error, Harness, Launch, Observed, Output};

const MAX_RUNS: u32 = 10_000;

#[derive(Clone, Debug)]
pub(crate) enum Task {
    Call(Call),
    /// Its source is the order's code.
    Launch(Launch),
    /// Gives their names as those of values.
    ListTests,
    /// Gives the PTX as a value.
    Compile,
}

/// All that a worker learns of a job.
#[derive(Clone)]
pub(crate) struct Order {
    /// That of the code's file.
    pub name: String,
    pub code: Arc<[u8]>,
    pub task: Task,
    pub harness: Option<Harness>,
}

impl Order {
    pub fn new(name: impl Into<String>, code: Arc<[u8]>, task: Task) -> Self {
        Self { name: name.into(), code, task, harness: None }
    }

    pub fn controls(&self) -> Option<&Controls> {
        match &self.task {
            Task::Call(call) => Some(&call.controls),
            Task::Launch(launch) => Some(&launch.controls),
            Task::ListTests | Task::Compile => None,
        }
    }

    pub fn controls_mut(&mut self) -> Option<&mut Controls> {
        match &mut self.task {
            Task::Call(call) => Some(&mut call.controls),
            Task::Launch(launch) => Some(&mut launch.controls),
            Task::ListTests | Task::Compile => None,
        }
    }
}

/// A call or a launch with its code, for a [`Worker`](crate::Worker). Each run has a fresh instance.
#[derive(Clone)]
#[must_use]
pub struct Job {
    order: Order,
    expected: Vec<(String, Array)>,
    tolerance: Tolerance,
    /// The runs to warm up, and those that count.
    timing: Option<(u32, u32)>,
}

impl Job {
    pub(crate) fn new(order: Order) -> Self {
        Self { order, expected: Vec::new(), tolerance: Tolerance::default(), timing: None }
    }

    /// A call of the plugin with these bytes. Messages call it `name`.
    pub fn call(name: impl Into<String>, wasm: impl Into<Arc<[u8]>>, call: Call) -> Self {
        Self::new(Order::new(name, wasm.into(), Task::Call(call)))
    }

    /// One kernel. Messages call its source `name`; if that ends in `.cu`, it is CUDA C++ and not PTX.
    pub fn launch(name: impl Into<String>, launch: Launch) -> Self {
        Self::new(Order::new(name, launch.ptx.clone(), Task::Launch(launch)))
    }

    /// Runs it under a harness. Without one, only the result of an [`Observed`] says anything.
    pub fn observed_by(mut self, harness: Harness) -> Self {
        self.order.harness = Some(harness);
        self
    }

    /// Fails it, with `mismatch`, unless this output has the array's shape and values. The dtypes may differ. The array never
    /// leaves this process.
    pub fn expect(mut self, output: impl Into<String>, array: Array) -> Self {
        self.expected.push((output.into(), array));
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
        Self { timing: Some((warm_up, repeats)), ..self }
    }

    /// Gives the last run, or the first that failed.
    pub(crate) fn carry_out(
        &self,
        mut run: impl FnMut(&Order) -> Observed<Output>,
    ) -> Observed<Output> {
        let (warm_up, repeats) = self.timing.unwrap_or((0, 1));
        let refusal = match self.tolerance.check() {
            Ok(()) if repeats == 0 || warm_up.saturating_add(repeats) > MAX_RUNS => {
                Some(warpcell_device::error!(
                    BadInput,
                    "a timed job has at least one repeat, and at most {MAX_RUNS} runs in all"
                ))
            }
            checked => checked.err(),
        };
        if let Some(refusal) = refusal {
            return Observed::unobserved(Err(Error(refusal)));
        }
        let (mut samples, mut number) = (Samples::default(), 0);
        loop {
            number += 1;
            let mut observed = run(&self.order);
            let Ok(output) = &mut observed.result else { return observed };
            if let Err((error, mismatch)) =
                grade::grade(output, &self.expected, self.tolerance).map_err(|boxed| *boxed)
            {
                return Observed { result: Err(Error(error)), mismatch, ..observed };
            }
            if number > warm_up {
                samples.add(output);
            }
            if number == warm_up + repeats {
                output.timing = self.timing.map(|_| samples.into_timing());
                return observed;
            }
        }
    }
}

impl std::fmt::Debug for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Job({:?})", self.order.name)
    }
}
