//! The tests and the lints.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::guest_toolchain::{GuestToolchain, WASM_TARGET};
use crate::process::{Run, path_with};
use crate::project::{HOST_SELECTION, Project};
use crate::{cargo, guests, ports, programs, python};

pub fn test(project: &Project, extra_arguments: &[&str]) -> Result<()> {
    guests::build(project)?;
    let cli =
        cargo::executable(&project.build_host(&["--bins", "--examples"])?, "bin", "warpcell")?;
    ports::build(project, &cli)?;
    programs::build(project, &cli)?;
    let mut cargo = project.cargo();
    programs::use_toolchain(project, &mut cargo);
    cargo.env("WARPCELL_CACHE", project.target.join("cache"));
    cargo.env("PATH", path_with(&project.target.join("release"))?);
    // For the test of `warpcell new`.
    cargo.env("WARPCELL_GUEST_TOOLS", GuestToolchain::obtain()?.folder().unwrap_or(Path::new("")));
    cargo.arg("test").args(HOST_SELECTION).args(extra_arguments).run()?;
    if extra_arguments.is_empty() { python::test(project) } else { Ok(()) }
}

pub fn lint(project: &Project) -> Result<()> {
    const DENY_WARNINGS: [&str; 4] = ["--all-targets", "--", "-D", "warnings"];

    let fuzzer = || {
        let mut command = project.cargo();
        command.current_dir(project.root.join("host/ptx/fuzz"));
        command
    };

    for mut workspace in [project.cargo(), project.in_guests(cargo::command()), fuzzer()] {
        workspace.args(["fmt", "--all", "--check"]).run()?;
    }
    let templates = ["build.rs", "src/lib.rs"]
        .map(|file| project.root.join("host/cli/templates/rust").join(file));
    Command::new("rustfmt").args(["--check", "--edition=2024"]).args(templates).run()?;
    project
        .in_guests(GuestToolchain::obtain()?.clippy()?)
        .args(["--release", "--workspace", "--locked", "--target", WASM_TARGET])
        .args(DENY_WARNINGS)
        .run()?;
    fuzzer().args(["clippy", "--locked"]).args(DENY_WARNINGS).run()?;
    project.cargo().args(["clippy", "--locked", "--workspace"]).args(DENY_WARNINGS).run()
}
