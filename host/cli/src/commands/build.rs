//! `warpcell setup` and `warpcell build`: the CUDA C++ toolchain, and the programs that it makes.

use std::path::PathBuf;

use warpcell_jobs::Result;
use warpcell_jobs::data::Destination;
use warpcell_toolchain::{Options, Standard, Toolchain};

use crate::invocation::Invocation;
use crate::options::{BuildArguments, CompilerArguments, CxxStandard, ProgramArguments};
use crate::report::Report;

/// The oldest architecture that has bf16 and `cp.async`. Newer GPUs run its PTX too.
const DEFAULT_ARCHITECTURE: &str = "sm_80";

pub fn setup(invocation: &Invocation) -> Result<Report> {
    let toolchain = Toolchain::locate().map_err(warpcell::Error::from)?;
    invocation.console.begin_progress();
    let done = toolchain.set_up(&|step| {
        invocation.console.stage(step);
        invocation.console.note(step);
    });
    // A signal ends the tools too, and their failure is then not the cause.
    invocation.check_signal()?;
    done.map_err(warpcell::Error::from)?;
    let folder = toolchain.folder().display().to_string();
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
    let wasm = compile(&arguments.sources, &arguments.program, invocation)?;
    invocation.save(&destination, &|out| out.write_all(&wasm))?;
    let file = arguments.output.display().to_string();
    Ok(Report::default().summary([format!("wrote {file}")]).field("file", file))
}

/// Builds a program, and shows the compilers' warnings.
pub fn compile(
    sources: &[PathBuf],
    arguments: &ProgramArguments,
    invocation: &Invocation,
) -> Result<Vec<u8>> {
    let CompilerArguments { include, define, arch } = arguments.compiler.clone();
    let architecture = arch.as_deref().unwrap_or(DEFAULT_ARCHITECTURE);
    // This refuses a name that is no architecture's.
    let _checked = warpcell::CudaOptions::new().architecture(architecture)?;
    let options = Options {
        include_folders: include,
        macros: define,
        architecture: architecture.rsplit('_').next().unwrap_or_default().into(),
        standard: match arguments.std {
            None | Some(CxxStandard::Cxx17) => Standard::Cxx17,
            Some(CxxStandard::Cxx20) => Standard::Cxx20,
        },
    };
    let built = Toolchain::locate()
        .and_then(|it| it.build(sources, &options, &|step| invocation.console.stage(step)));
    invocation.check_signal()?;
    let built = built.map_err(warpcell::Error::from)?;
    let lines = built.warnings.iter().flat_map(|warning| warning.lines());
    lines.filter(|line| !line.is_empty()).for_each(|line| invocation.console.note(line));
    Ok(built.wasm)
}
