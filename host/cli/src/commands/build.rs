//! `warpcell setup` and `warpcell build`: the CUDA C++ toolchain, and the programs that it makes.

use std::sync::Arc;

use warpcell::{Policy, Sources};
use warpcell_jobs::Result;
use warpcell_jobs::data::Destination;
use warpcell_jobs::job::ProgramRun;

use crate::invocation::Invocation;
use crate::options::{BuildArguments, Isolation};
use crate::report::Report;

pub fn setup(invocation: &Invocation) -> Result<Report> {
    invocation.console.begin_progress();
    let done = warpcell::set_up_toolchain(|step| {
        invocation.console.stage(step);
        invocation.console.note(step);
    });
    // A signal ends the tools too, and their failure is then not the cause.
    invocation.check_signal()?;
    let folder = done?.display().to_string();
    let summary = [format!("the CUDA C++ toolchain is ready, in {folder}")];
    Ok(Report::default().summary(summary).field("folder", folder))
}

pub fn build(arguments: &BuildArguments, invocation: &Invocation) -> Result<Report> {
    let destination = Destination::check(&arguments.output)?;
    if warpcell_toolchain::is_source(&arguments.output) {
        let name = arguments.output.display();
        return Err(warpcell_jobs::Failure::usage(format!("-o {name} would overwrite a source")));
    }
    invocation.console.begin_progress();
    let program = arguments.program.for_files(&arguments.sources);
    let wasm = compile(&program, &invocation.policy()?, invocation)?;
    invocation.save(&destination, &|out| out.write_all(&wasm))?;
    let file = arguments.output.display().to_string();
    Ok(Report::default().summary([format!("wrote {file}")]).field("file", file))
}

/// Builds a program, and shows the compilers' warnings.
pub fn compile(
    program: &ProgramRun,
    policy: &Policy,
    invocation: &Invocation,
) -> Result<Arc<[u8]>> {
    let sources = program.files().iter().fold(program.empty_sources()?, Sources::file);
    let built = if invocation.options.isolate == Some(Isolation::Process) {
        invocation.stage(&format!("building {}", program.name()))?;
        sources.build_isolated(&invocation.worker_command, policy, &invocation.cancel)
    } else {
        sources.build_with_progress(&|step| invocation.console.stage(step))
    };
    invocation.check_signal()?;
    let built = built?;
    let lines = built.warnings.iter().flat_map(|warning| warning.lines());
    lines.filter(|line| !line.is_empty()).for_each(|line| invocation.console.note(line));
    Ok(built.wasm)
}
