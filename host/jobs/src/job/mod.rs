//! What a job asks for: a plugin's call, a kernel's launch or a program's run, with its files, and how it is graded.

mod arguments;
mod call;
mod grading;
mod kernel_argument;
mod launch;
mod line;
mod matrix;
mod placeholders;
mod program;
mod watching;
pub mod words;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use warpcell::{Array, Cancel, Output};

pub use self::arguments::Arguments;
pub use self::call::{Param, PluginCall};
pub use self::grading::{Grading, Runs};
pub use self::kernel_argument::KernelArgument;
pub use self::launch::{KernelLaunch, cuda_options};
pub(crate) use self::line::Line;
pub use self::matrix::Combination;
pub(crate) use self::matrix::Matrix;
pub use self::program::{Files, ProgramRun, Standard};
pub use self::watching::{Tracing, Watching};
use crate::data::{Contents, Written};
use crate::verdict::{Results, microseconds};
use crate::{Failure, Result, Source};

/// A line of a batch, or what the command line asks of `run`, `call` or `launch`.
#[derive(Clone)]
pub struct Job {
    pub task: Task,
    /// Its deadline, in place of the policy's.
    pub timeout: Option<Duration>,
    pub grading: Grading,
    /// Whether its outputs go to their files.
    pub saves: bool,
    /// The texts of sources, by the names that its task gives them. No file is read for those.
    pub texts: IndexMap<PathBuf, Arc<str>>,
    /// Its device, in place of its batch's.
    pub device: Option<String>,
    /// Keys of the policy, with tighter values for them.
    pub policy: Vec<(String, String)>,
    pub watching: Watching,
    /// Whose code it runs, if the name of its file does not tell.
    pub submission: Option<String>,
}

#[derive(Clone)]
pub enum Task {
    Call(PluginCall),
    Launch(KernelLaunch),
    Program(ProgramRun),
}

/// Takes a line of the log. If it has to wait, its second argument tells when it must give up.
pub type LogSink = Arc<dyn Fn(&str, &dyn Fn() -> bool) + Send + Sync>;

pub type StdoutSink = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// How whoever runs a job follows it, and ends it.
pub struct Hooks {
    pub cancel: Cancel,
    pub log: LogSink,
    pub progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
    /// Takes what a program prints. Without it, that is kept.
    pub stdout: Option<StdoutSink>,
}

/// Sets the hooks and the timeout of a `Call` or a `Launch`, which have these methods alike.
macro_rules! hooked {
    ($builder:expr, $hooks:expr, $timeout:expr) => {{
        let Hooks { cancel, log, progress, .. } = $hooks;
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
        Job {
            task,
            timeout: None,
            grading: Grading::default(),
            saves: true,
            texts: IndexMap::new(),
            device: None,
            policy: Vec::new(),
            watching: Watching::default(),
            submission: None,
        }
    }

    /// The files that it reads: its code, its inputs, and what it expects, in that order.
    pub fn sources(&self) -> Vec<Source> {
        let inputs: Vec<_> = match &self.task {
            Task::Call(call) => call.inputs.values().collect(),
            Task::Launch(KernelLaunch { args, .. }) | Task::Program(ProgramRun { args, .. }) => {
                args.inputs().collect()
            }
        };
        let inputs = inputs.into_iter().cloned().map(Source::Input);
        self.code().into_iter().chain(inputs).chain(self.expected()).collect()
    }

    fn code(&self) -> Vec<Source> {
        let files = match &self.task {
            Task::Call(call) => vec![Source::Plugin(call.plugin.clone())],
            Task::Launch(launch) => vec![Source::Kernels(launch.source.clone())],
            Task::Program(program) => program.code(),
        };
        let or_text = |file: Source| match (&file, self.texts.get(&file.path())) {
            (Source::Kernels(_) | Source::Program(_), Some(text)) => {
                Source::Given(file.into(), text.clone())
            }
            _ => file,
        };
        files.into_iter().map(or_text).collect()
    }

    /// Refuses a text that stands for no source.
    fn check_texts(&self) -> Result<()> {
        let code = self.code();
        let is_used = |name: &&PathBuf| {
            code.iter().any(|it| matches!(it, Source::Given(..)) && it.path() == **name)
        };
        self.texts.keys().find(|name| !is_used(name)).map_or(Ok(()), |name| {
            Err(Failure::bad_input(format!(
                "`texts` has {}, which is neither the job's `source` nor a source of its `program`",
                name.display()
            )))
        })
    }

    /// The expected arrays, and then the expected stdout if a file holds that.
    fn expected(&self) -> Vec<Source> {
        let arrays = self.grading.expected.values().cloned().map(Source::Expected);
        arrays.chain(self.program().and_then(ProgramRun::expected_file)).collect()
    }

    /// The first file of its code.
    pub fn file(&self) -> String {
        self.code().first().map(|source| source.path().display().to_string()).unwrap_or_default()
    }

    /// The name under which a report ranks it. A job with nothing to be ranked by has none, unless it gives one.
    pub fn submission(&self) -> Option<String> {
        let is_graded = !self.grading.expected.is_empty()
            || self.program().is_some_and(|it| it.expect_stdout.is_some());
        let is_measured = self.grading.timed_runs.is_some() || self.watching.counts_kernels;
        self.submission.clone().or_else(|| (is_graded || is_measured).then(|| self.file()))
    }

    pub fn program(&self) -> Option<&ProgramRun> {
        if let Task::Program(program) = &self.task { Some(program) } else { None }
    }

    /// The files that it writes if it succeeds.
    pub fn written(&self) -> Vec<Written> {
        match &self.task {
            _ if !self.saves => Vec::new(),
            Task::Call(call) => call.written(),
            Task::Launch(KernelLaunch { args, .. }) | Task::Program(ProgramRun { args, .. }) => {
                args.written()
            }
        }
    }

    /// Warnings of files that may not have been read as their author meant. `contents` are those of its sources.
    pub fn doubts(&self, contents: &[Contents]) -> Vec<String> {
        // A kernel or a function takes raw bytes as any type, and its outputs' types are declared.
        let types_count = matches!(self.task, Task::Call(_));
        let doubt = |(source, contents): (&Source, &Contents)| match source {
            Source::Input(file) | Source::Expected(file) => file.doubt(contents, types_count),
            _ => None,
        };
        self.sources().iter().zip(contents).filter_map(doubt).collect()
    }

    /// Makes what a worker runs from the contents of its [sources](Self::sources).
    pub fn assemble(&self, mut contents: Vec<Contents>, hooks: Hooks) -> Result<warpcell::Job> {
        if contents.len() != self.sources().len() {
            return Err(Failure::bad_input("the job was not given the files that it names"));
        }
        let mut expected = contents.split_off(contents.len() - self.expected().len());
        let expected_text = expected.split_off(self.grading.expected.len()).pop();
        let inputs = contents.split_off(self.code().len());
        if let Task::Launch(KernelLaunch { args, .. }) | Task::Program(ProgramRun { args, .. }) =
            &self.task
        {
            for (output, contents) in self.grading.expected.keys().zip(&mut expected) {
                args.give_declared_type(output, &inputs, contents);
            }
        }
        let job = match &self.task {
            Task::Call(call) => {
                let made = hooked!(call.with_inputs(inputs), hooks, self.timeout);
                warpcell::Job::call(
                    call.plugin.display().to_string(),
                    contents[0].array.bytes(),
                    made,
                )
            }
            Task::Launch(launch) => {
                let made = launch.with_inputs(contents[0].array.bytes(), inputs);
                let made = hooked!(made, hooks, self.timeout);
                let options =
                    cuda_options(&launch.include, &launch.define, launch.arch.as_deref())?;
                warpcell::Job::launch(launch.source.display().to_string(), made)
                    .cuda_options(options)
            }
            Task::Program(program) if program.args.has_maps() => {
                return Err(Failure::bad_input(
                    "`map=` is for a kernel; a function makes its own maps with cuTensorMapEncodeTiled",
                ));
            }
            Task::Program(program) => {
                self.expected().iter().try_for_each(|it| program.check_cannot_read(&it.path()))?;
                let stdout = hooks.stdout.clone();
                let made = hooked!(program.call(inputs), hooks, self.timeout);
                match stdout {
                    Some(sink) => program.job(
                        &contents,
                        made.on_stdout(move |bytes| sink(bytes)),
                        expected_text,
                    )?,
                    None => program.job(&contents, made, expected_text)?.keep_stdout(),
                }
            }
        };
        let job = self.policy.iter().fold(job, |job, (key, value)| job.tighten(key, value));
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
        // A `main` need not look at its arguments.
        let params = output.unread_params().iter().filter(|_| self.program().is_none());
        let params = params.map(|name| ("param", name));
        let inputs = output.unread_inputs().iter().map(|name| ("input", name));
        params
            .chain(inputs)
            .map(|(what, name)| format!("the plugin never read the {what} `{name}`"))
            .collect()
    }

    /// Moves the values out of `output`, since their text can be large.
    pub fn take_results(&self, output: &mut Output) -> Results {
        match &self.task {
            Task::Call(_) | Task::Program(_) => Results::of_call(output, &self.written()),
            Task::Launch(_) => Results::Launch {
                kernel_us: microseconds(output.kernel_time().unwrap_or_default()),
            },
        }
    }
}
