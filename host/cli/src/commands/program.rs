//! `warpcell run`, for a CUDA C++ program.

use warpcell::{Call, Job, Policy};
use warpcell_jobs::{Failure, Result};

use crate::invocation::Invocation;
use crate::observation::Observation;
use crate::options::RunArguments;
use crate::program_output::ProgramOutput;
use crate::report::Report;

/// `wasm` is the program, built already.
pub fn run(
    wasm: &[u8],
    policy: Policy,
    mut observation: Observation,
    arguments: &RunArguments,
    invocation: &Invocation,
) -> Result<Report> {
    let (console, name) = (&invocation.console, arguments.files[0].display().to_string());
    let (output, log) = (ProgramOutput::default(), console.log_sink());
    let printed = output.clone();
    let mut call = Call::new()
        .argv([&name].into_iter().chain(&arguments.argv))
        .cancel_with(&invocation.cancel)
        .on_log_until_deadline(move |line, is_over| log(line, is_over))
        .on_stdout(move |bytes| printed.push(bytes));
    for folder in &arguments.folders {
        call = match folder.strip_suffix(":rw") {
            Some(path) => call.folder_mut(path),
            None => call.folder(folder.strip_suffix(":ro").unwrap_or(folder)),
        };
    }

    let mut worker = invocation.open_worker(invocation.options.sanitize, policy)?;
    invocation.stage(&format!("running {name}"))?;
    let prints_json = invocation.reporter.prints_json;
    if !prints_json {
        output.pass_to_stdout(console.clone());
    }
    let job = Job::call(&name, wasm, call).observed_by(observation.harness.clone());
    let mut observed = worker.run_once(job);
    let error = observed.result.as_ref().err().cloned();
    let is_late = error.as_ref().is_some_and(|it| matches!(it.code(), "timeout" | "cancelled"));
    let passed = if prints_json { Ok(()) } else { output.finish(is_late, &invocation.cancel) };

    let exit_code = error.as_ref().map_or(Some(0), warpcell::Error::exit_code);
    let (report, traced) = observation.conclude(&name, &mut observed, Vec::new(), invocation);
    let failure = error.map(Failure::from).or(passed.and(traced).err());
    Ok(report.field("exit_code", exit_code).field("stdout", output.take_text()).failing(failure))
}

/// Refuses options that only a plugin can use.
pub fn check_options(arguments: &RunArguments) -> Result<()> {
    let named = [&arguments.params, &arguments.inputs, &arguments.outputs];
    if arguments.entry.is_none() && named.iter().all(|given| given.is_empty()) {
        return Ok(());
    }
    Err(Failure::usage(
        "--entry, --param, --input and --output are for plugins; \
         a program takes its arguments after `--`, and its files through --dir",
    ))
}
