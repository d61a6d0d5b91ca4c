//! Builds, tests and packs Warpcell. Run it as `cargo xtask`.

mod bundle;
mod cargo;
mod checks;
mod demo;
mod guest_toolchain;
mod guests;
mod installs;
mod kernels;
mod ports;
mod process;
mod programs;
mod project;
mod python;

use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::project::Project;

const USAGE: &str = "\
Usage: cargo xtask TASK

Tasks:
  demo            Build everything and run the heat plugin on the best device
  test [ARG]...   Build the plugins and run all tests; each ARG goes to `cargo test`
  lint            Check formatting and run clippy on the host and the guests
  guests          Build each plugin to target/plugins/NAME.wasm
  ports           Build the ports of heat to C and Python there too
  kernels         Compile each NAME.cu to NAME.ptx beside it (needs nvcc)
  installs        Install from Git, from crates and from the wheel, and run a plugin and a program with each
  gpu-bundle [PART]...
                  Pack for a GPU machine with no Rust: test, bench, python, or by default all";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args_os()
        .skip(1)
        .map(|argument| argument.to_string_lossy().into_owned())
        .collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match run_task(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run_task(arguments: &[&str]) -> Result<()> {
    let project = Project::locate()?;
    match arguments {
        ["demo"] => demo::run(&project),
        ["test", extra @ ..] => checks::test(&project, extra),
        ["lint"] => checks::lint(&project),
        ["guests"] => guests::build(&project).map(drop),
        ["ports"] => ports::build(&project, &project.build_cli()?).map(drop),
        ["installs"] => installs::check(&project),
        ["kernels"] => kernels::compile_all(&project),
        ["gpu-bundle", parts @ ..] => bundle::pack(&project, parts),
        [] | ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!("`{}` is not a task\n\n{USAGE}", arguments.join(" ")),
    }
}
