//! What a job asks for: a plugin's call or a kernel's launch, with its files, and how it is graded.

mod call;
mod grading;
mod kernel_argument;
mod launch;
mod line;
pub mod words;

use std::sync::Arc;
use std::time::Duration;

use warpcell::{Array, Cancel, Output};

pub use self::call::{Param, PluginCall};
pub use self::grading::{Grading, Runs};
pub use self::kernel_argument::KernelArgument;
pub use self::launch::{KernelLaunch, cuda_options};
use crate::data::{Contents, Written};
use crate::verdict::{Results, microseconds};
use crate::{Failure, Result, Source};

/// A line of a batch, or what the command line asks of `run` or `launch`.
#[derive(Clone)]
pub struct Job {
    pub task: Task,
    /// Its deadline, in place of the policy's.
    pub timeout: Option<Duration>,
    pub grading: Grading,
    /// Whether its outputs go to their files.
    pub saves: bool,
}

#[derive(Clone)]
pub enum Task {
    Call(PluginCall),
    Launch(KernelLaunch),
}

/// Takes a line of the log. If it has to wait, its second argument tells when it must give up.
pub type LogSink = Arc<dyn Fn(&str, &dyn Fn() -> bool) + Send + Sync>;

/// How whoever runs a job follows it, and ends it.
pub struct Hooks {
    pub cancel: Cancel,
    pub log: LogSink,
    pub progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
}

/// Sets the hooks and the timeout of a `Call` or a `Launch`, which have these methods alike.
macro_rules! hooked {
    ($builder:expr, $hooks:expr, $timeout:expr) => {{
        let Hooks { cancel, log, progress } = $hooks;
        let mut builder = $builder
            .cancel_with(&cancel)
            .on_log_until_deadline(move |line, is_over| log(line, is_over));
        if let Some(progress) = progress {
            builder = builder.on_progress(move |done, total| progress(done, total));
        }
        $timeout.into_iter().fold(builder, |builder, timeout| builder.timeout(timeout))
    }};
}

impl Job {
    /// A job that saves its outputs, and is not graded.
    pub fn new(task: Task) -> Job {
        Job { task, timeout: None, grading: Grading::default(), saves: true }
    }

    /// The files that it reads: its code, its inputs, and what it expects, in that order.
    pub fn sources(&self) -> Vec<Source> {
        let (code, inputs): (_, Vec<_>) = match &self.task {
            Task::Call(call) => {
                (Source::Plugin(call.plugin.clone()), call.inputs.values().collect())
            }
            Task::Launch(launch) => {
                (Source::Kernels(launch.source.clone()), launch.inputs().collect())
            }
        };
        let inputs = inputs.into_iter().cloned().map(Source::Input);
        let expected = self.grading.expected.values().cloned().map(Source::Expected);
        [code].into_iter().chain(inputs).chain(expected).collect()
    }

    /// The files that it writes if it succeeds.
    pub fn written(&self) -> Vec<Written> {
        match &self.task {
            _ if !self.saves => Vec::new(),
            Task::Call(call) => call.written(),
            Task::Launch(launch) => launch.written(),
        }
    }

    /// Warnings of files that may not have been read as their author meant. `contents` are those of its sources.
    pub fn doubts(&self, contents: &[Contents]) -> Vec<String> {
        // A kernel never learns its inputs' types, and declares its outputs'.
        let types_count = matches!(self.task, Task::Call(_));
        let doubt = |(source, contents): (&Source, &Contents)| match source {
            Source::Input(file) | Source::Expected(file) => file.doubt(contents, types_count),
            Source::Plugin(_) | Source::Kernels(_) => None,
        };
        self.sources().iter().zip(contents).filter_map(doubt).collect()
    }

    /// Makes what a worker runs from the contents of its [sources](Self::sources).
    pub fn assemble(&self, mut contents: Vec<Contents>, hooks: Hooks) -> Result<warpcell::Job> {
        if contents.len() != self.sources().len() {
            return Err(Failure::bad_input("the job was not given the files that it names"));
        }
        let mut expected = contents.split_off(contents.len() - self.grading.expected.len());
        let inputs = contents.split_off(1);
        let code = contents[0].array.bytes();
        let job = match &self.task {
            Task::Call(call) => {
                let made = hooked!(call.with_inputs(inputs), hooks, self.timeout);
                warpcell::Job::call(call.plugin.display().to_string(), code, made)
            }
            Task::Launch(launch) => {
                for (output, contents) in self.grading.expected.keys().zip(&mut expected) {
                    launch.give_declared_type(output, &inputs, contents);
                }
                let made = hooked!(launch.with_inputs(code, inputs), hooks, self.timeout);
                let options =
                    cuda_options(&launch.include, &launch.define, launch.arch.as_deref())?;
                warpcell::Job::launch(launch.source.display().to_string(), made)
                    .cuda_options(options)
            }
        };
        Ok(self.grading.apply(job, expected))
    }

    /// An array for each of its [written](Self::written) files.
    pub fn written_arrays(&self, output: &Output) -> Result<Vec<Array>> {
        let find = |Written { output: name, .. }: &Written| {
            output.array(name).cloned().map_err(|_| {
                let given: Vec<_> = output.arrays().map(|(name, _)| format!("`{name}`")).collect();
                let given = if given.is_empty() { "none".to_owned() } else { given.join(", ") };
                Failure::not_found(format!("the plugin gave no output `{name}`; it gave {given}"))
            })
        };
        self.written().iter().map(find).collect()
    }

    /// Warnings of what it was given and did not use.
    pub fn unread(&self, output: &Output) -> Vec<String> {
        let params = output.unread_params().iter().map(|name| ("param", name));
        let inputs = output.unread_inputs().iter().map(|name| ("input", name));
        params
            .chain(inputs)
            .map(|(what, name)| format!("the plugin never read the {what} `{name}`"))
            .collect()
    }

    /// Moves the values out of `output`, since their text can be large.
    pub fn take_results(&self, output: &mut Output) -> Results {
        match &self.task {
            Task::Call(call) => call.take_results(output, self.saves),
            Task::Launch(_) => Results::Launch {
                kernel_us: microseconds(output.kernel_time().unwrap_or_default()),
            },
        }
    }
}
