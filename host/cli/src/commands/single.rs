//! `warpcell run` and `warpcell launch`: one job, and all that is seen of it.

use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use warpcell::Output;
use warpcell_jobs::data::{DataFile, OutputFiles};
use warpcell_jobs::job::{Hooks, KernelLaunch, Param, PluginCall, Task};
use warpcell_jobs::verdict::Results;
use warpcell_jobs::{Failure, Job, Limits, Result, json};

use crate::invocation::Invocation;
use crate::observation::{self, MemoryUse, Observation};
use crate::options::{Assignment, LaunchArguments, RunArguments};
use crate::report::{Report, write_line};

pub fn run(arguments: &RunArguments, invocation: &Invocation) -> Result<Report> {
    let call = PluginCall {
        plugin: arguments.plugin.clone(),
        entry: arguments.entry.clone(),
        params: by_name("--param", &arguments.params, |text| Param(text.into()))?,
        inputs: by_name("--input", &arguments.inputs, |text| DataFile::from(text))?,
        outputs: by_name("--output", &arguments.outputs, |text| DataFile::from(text))?,
    };
    execute(&Job::new(Task::Call(call)), &arguments.plugin.to_string_lossy(), invocation)
}

pub fn launch(arguments: &LaunchArguments, invocation: &Invocation) -> Result<Report> {
    let LaunchArguments { source, kernel, grid, block, shared, repeat, args, compiler, .. } =
        arguments.clone();
    compiler.check_suits(&source)?;
    let (include, define, arch) = (compiler.include, compiler.define, compiler.arch);
    let launch =
        KernelLaunch { source, kernel, grid, block, shared, repeat, args, include, define, arch };
    execute(&Job::new(Task::Launch(launch)), &arguments.kernel, invocation)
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

/// `title` is what people call the job.
fn execute(job: &Job, title: &str, invocation: &Invocation) -> Result<Report> {
    let (console, options) = (&invocation.console, &invocation.options);
    let policy = invocation.policy()?;
    let files = OutputFiles::check(job.written())?;
    let mut observation = Observation::prepare(invocation, files.destinations())?;

    console.begin_progress();
    invocation.stage("reading the files")?;
    let contents = Limits::of(&policy)?.read_all(&job.sources())?;
    let mut warnings = job.doubts(&contents);
    warnings.iter().for_each(|warning| console.warn(warning));
    let hooks = Hooks {
        cancel: invocation.cancel.clone(),
        log: console.log_sink(),
        progress: Some(Arc::new(console.progress_sink())),
    };
    let runnable = job.assemble(contents, hooks)?.observed_by(observation.harness.clone());
    let mut worker = invocation.open_worker(options.sanitize, policy)?;
    invocation.stage(&format!("running {title}"))?;
    let mut observed = worker.run_once(runnable);

    if options.sanitize {
        observed.warnings.iter().for_each(|warning| console.warn(warning));
        warnings.append(&mut observed.warnings);
    }
    let traced = observation
        .add_to_trace(title, &observed, invocation)
        .and_then(|()| observation.save_trace(invocation));
    let summary =
        if options.trace.is_none() { observation::summary(&observed) } else { Vec::new() };
    let memory = MemoryUse::take(&mut observed);
    let mut report = match observed.result {
        Ok(output) => traced.and_then(|()| conclude(job, output, &files, summary, invocation))?,
        Err(error) => Report::of_failure(error.into()),
    };
    report.members.push(Box::new(move |out| json::write_members(out, &memory)));
    Ok(report.field("warnings", warnings))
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
        Task::Launch(KernelLaunch { kernel, repeat: 1, .. }) => {
            vec![format!("ok: {kernel} took {time:.1?}")]
        }
        Task::Launch(KernelLaunch { kernel, repeat, .. }) => {
            vec![format!("ok: {kernel} took {time:.1?}, the median of {repeat} launches")]
        }
    }
}
