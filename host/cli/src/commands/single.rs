//! `warpcell run` and `launch`, and what `call` shares with them: one job, and all that is seen of it.

use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use warpcell::{Output, Policy};
use warpcell_jobs::data::{Contents, DataFile, OutputFiles};
use warpcell_jobs::job::{Arguments, Hooks, KernelLaunch, Param, PluginCall, ProgramRun, Task};
use warpcell_jobs::verdict::{ProgramEnd, Results};
use warpcell_jobs::{Failure, Job, Limits, Result, json};

use super::program;
use crate::invocation::Invocation;
use crate::observation::{self, Observation};
use crate::options::{Assignment, LaunchArguments, RunArguments};
use crate::program_output::ProgramOutput;
use crate::report::{Report, write_line};

pub fn run(arguments: &RunArguments, invocation: &Invocation) -> Result<Report> {
    invocation.console.begin_progress();
    if arguments.files.iter().any(|file| warpcell_toolchain::is_source(file)) {
        return program::execute(program::main_of(arguments)?, invocation.policy()?, invocation);
    }
    let [plugin] = &arguments.files[..] else {
        return Err(Failure::usage("give one plugin; a program's arguments come after `--`"));
    };
    arguments.program.check_none_given()?;
    let call = PluginCall {
        plugin: plugin.clone(),
        entry: arguments.entry.clone(),
        params: by_name("--param", &arguments.params, |text| Param(text.into()))?,
        inputs: by_name("--input", &arguments.inputs, |text| DataFile::from(text))?,
        outputs: by_name("--output", &arguments.outputs, |text| DataFile::from(text))?,
    };
    let job = Job::new(Task::Call(call));
    let read = Read::of(&job, invocation.policy()?, invocation)?;
    let wasm = read.contents[0].array.bytes();
    if warpcell_toolchain::is_program(wasm) {
        let program = ProgramRun { built: Some(wasm.into()), ..program::main_of(arguments)? };
        return program::execute(program, read.policy, invocation);
    }
    if !arguments.argv.is_empty() || !arguments.folders.is_empty() {
        return Err(Failure::usage(
            "--dir and arguments after `--` are for programs; a plugin takes --param and --input",
        ));
    }
    execute(&job, read, &plugin.to_string_lossy(), invocation)
}

pub fn launch(arguments: &LaunchArguments, invocation: &Invocation) -> Result<Report> {
    let LaunchArguments {
        source,
        kernel,
        grid,
        block,
        cluster,
        cooperative,
        shared,
        repeat,
        args,
        compiler,
        ..
    } = arguments.clone();
    compiler.check_suits(&source)?;
    let (include, define, arch) = (compiler.include, compiler.define, compiler.arch);
    let args = Arguments(args);
    let launch = KernelLaunch {
        source,
        kernel,
        grid,
        block,
        cluster,
        cooperative,
        shared,
        repeat,
        args,
        include,
        define,
        arch,
    };
    let job = Job::new(Task::Launch(launch));
    invocation.console.begin_progress();
    execute(&job, Read::of(&job, invocation.policy()?, invocation)?, &arguments.kernel, invocation)
}

fn by_name<T>(
    option: &str,
    given: &[Assignment],
    read: fn(&str) -> T,
) -> Result<IndexMap<String, T>> {
    let mut named = IndexMap::new();
    for Assignment { name, value } in given {
        if named.insert(name.clone(), read(value)).is_some() {
            return Err(Failure::usage(format!("{option} names `{name}` more than once")));
        }
    }
    Ok(named)
}

/// A job's files: what it reads is read, and where it writes is checked.
pub struct Read {
    pub policy: Policy,
    contents: Vec<Contents>,
    files: OutputFiles,
    observation: Observation,
}

impl Read {
    pub fn of(job: &Job, policy: Policy, invocation: &Invocation) -> Result<Read> {
        let files = OutputFiles::check(job.written())?;
        let observation = Observation::prepare(invocation, files.destinations())?;
        invocation.stage("reading the files")?;
        let contents = Limits::of(&policy)?.read_all(&job.sources())?;
        Ok(Read { policy, contents, files, observation })
    }
}

/// `title` is what people call the job.
pub fn execute(job: &Job, read: Read, title: &str, invocation: &Invocation) -> Result<Report> {
    let (console, options) = (&invocation.console, &invocation.options);
    let Read { policy, contents, files, mut observation } = read;
    let warnings = job.doubts(&contents);
    warnings.iter().for_each(|warning| console.warn(warning));
    let stdout = job.program().map(|_| ProgramOutput::default());
    let hooks = Hooks {
        cancel: invocation.cancel.clone(),
        log: console.log_sink(),
        progress: Some(Arc::new(console.progress_sink())),
        stdout: stdout.as_ref().map(ProgramOutput::sink),
    };
    let runnable =
        job.assemble(contents, hooks)?.observed_by(observation.harness.clone().brief(true));
    let mut worker = invocation.open_worker(options.needs_the_cpu(), policy)?;
    invocation.stage(&format!("running {title}"))?;
    let passed_on = stdout.as_ref().filter(|_| !invocation.reporter.prints_json);
    passed_on.iter().for_each(|stdout| stdout.pass_to_stdout(console.clone()));
    let mut observed = worker.run_once(runnable);
    let is_late =
        observed.result.as_ref().is_err_and(|it| matches!(it.code(), "timeout" | "cancelled"));
    let printed = passed_on.map_or(Ok(()), |stdout| stdout.finish(is_late, &invocation.cancel));
    let exit_code = ProgramEnd::exit_code_of(&observed.result);

    // A program's `main` has the last word.
    let is_main = job.program().is_some_and(|program| program.function.is_none());
    let has_summary = options.trace.is_none() && !is_main;
    let summary = if has_summary { observation::summary(&observed) } else { Vec::new() };
    let (seen, traced) = observation.conclude(title, &mut observed, warnings, invocation);
    let concluded = observed.result.map_err(Failure::from).and_then(|output| {
        printed.and(traced).and_then(|()| conclude(job, output, &files, summary, invocation))
    });
    let mut report = concluded.unwrap_or_else(Report::of_failure);
    report.members.extend(seen.members);
    report.summary.splice(..0, seen.summary);
    if let Some(stdout) = stdout {
        report = report.field("exit_code", exit_code).field("stdout", stdout.take_text());
    }
    Ok(report)
}

/// Saves the outputs of a job that has succeeded.
fn conclude(
    job: &Job,
    mut output: Output,
    files: &OutputFiles,
    mut summary: Vec<String>,
    invocation: &Invocation,
) -> Result<Report> {
    job.unread(&output).iter().for_each(|warning| invocation.console.warn(warning));
    let arrays = job.written_arrays(&output)?;
    invocation.stage("writing the outputs")?;
    files.save(&arrays, &invocation.cancel)?;
    for (written, array) in job.written().iter().zip(&arrays) {
        summary.push(format!("wrote {} ({} {:?})", written.file, array.dtype(), array.shape()));
    }
    summary.extend(last_words(&job.task, &output));

    let mut report = Report::default().summary(summary);
    let results = Rc::new(job.take_results(&mut output));
    let for_text = results.clone();
    report.members.push(Box::new(move |out| json::write_members(out, &*results)));
    report.text.push(Box::new(move |out| match &*for_text {
        Results::Call { values, .. } => values
            .iter()
            .try_for_each(|(name, value)| write_line(out, format_args!("{name} = {}", value.0))),
        Results::Launch { .. } => Ok(()),
    }));
    Ok(report)
}

fn last_words(task: &Task, output: &Output) -> Vec<String> {
    let time = output.kernel_time().unwrap_or_default();
    match task {
        Task::Call(call) => {
            let unsaved = output.arrays().filter(|(name, _)| !call.outputs.contains_key(*name));
            let warnings = unsaved.map(|(name, _)| {
                format!("warning: the output `{name}` is not saved; add --output {name}=FILE")
            });
            warnings.chain([format!("ok in {:.1?}", output.wall_time())]).collect()
        }
        Task::Program(ProgramRun { function, .. }) => {
            let wall_time = output.wall_time();
            function.iter().map(|function| format!("ok: {function} in {wall_time:.1?}")).collect()
        }
        Task::Launch(KernelLaunch { kernel, repeat: 1, .. }) => {
            vec![format!("ok: {kernel} took {time:.1?}")]
        }
        Task::Launch(KernelLaunch { kernel, repeat, .. }) => {
            vec![format!("ok: {kernel} took {time:.1?}, the median of {repeat} launches")]
        }
    }
}
