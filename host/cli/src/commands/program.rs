//! `warpcell run` and `warpcell call`, for a CUDA C++ program.

use warpcell::Policy;
use warpcell_jobs::job::{Arguments, Param, ProgramRun, Task};
use warpcell_jobs::{Failure, Job, Limits, Result, Source};

use super::build;
use super::single::{self, Read};
use crate::invocation::Invocation;
use crate::options::{CallArguments, RunArguments};
use crate::report::Report;

/// What `run` asks of a program.
pub fn main_of(arguments: &RunArguments) -> Result<ProgramRun> {
    let named = [&arguments.params, &arguments.inputs, &arguments.outputs];
    if arguments.entry.is_some() || named.iter().any(|given| !given.is_empty()) {
        return Err(Failure::usage(
            "--entry, --param, --input and --output are for plugins; a program takes its \
             arguments after `--` and its files through --dir, and `warpcell call` runs its functions",
        ));
    }
    Ok(ProgramRun {
        argv: arguments.argv.iter().cloned().map(Param).collect(),
        folders: arguments.folders.clone(),
        ..arguments.program.for_files(&arguments.files)
    })
}

pub fn call(arguments: &CallArguments, invocation: &Invocation) -> Result<Report> {
    let CallArguments { file, function, args, folders, program: options, .. } = arguments;
    let mut program = ProgramRun {
        function: Some(function.clone()),
        args: Arguments(args.clone()),
        folders: folders.clone(),
        ..options.for_files(std::slice::from_ref(file))
    };
    invocation.console.begin_progress();
    let policy = invocation.policy()?;
    if !warpcell_toolchain::is_source(file) {
        options.check_none_given()?;
        let wasm = Limits::of(&policy)?.read(&Source::Plugin(file.clone()))?.array;
        if !warpcell_toolchain::is_program(wasm.bytes()) {
            let hint =
                "it is not a CUDA C++ program; `run --entry` calls a plugin, and `launch` a kernel";
            return Err(Failure::usage(hint).in_file(file));
        }
        program.built = Some(wasm.bytes().into());
    }
    execute(program, policy, invocation)
}

/// Builds the program first, unless it is built.
pub fn execute(mut program: ProgramRun, policy: Policy, invocation: &Invocation) -> Result<Report> {
    // A mistake among the files should not wait for the compilers.
    let built = program.built.replace([].into());
    let read = Read::of(&Job::new(Task::Program(program.clone())), policy, invocation)?;
    program.built =
        Some(built.map_or_else(|| build::compile(&program, &read.policy, invocation), Ok)?);
    let title = program.function.clone().unwrap_or_else(|| program.name());
    single::execute(&Job::new(Task::Program(program)), read, &title, invocation)
}
