//! The tests and the lints.

use anyhow::Result;

use crate::guest_toolchain::{GuestToolchain, WASM_TARGET};
use crate::process::{Run, path_with};
use crate::project::{HOST_SELECTION, Project};
use crate::{cargo, guests};

pub fn test(project: &Project, extra_arguments: &[&str]) -> Result<()> {
    guests::build(project)?;
    project.build_host(&["--bins", "--examples"])?;
    let mut cargo = project.cargo();
    cargo.env("WARPCELL_CACHE", project.target.join("cache"));
    cargo.env("PATH", path_with(&project.target.join("release"))?);
    cargo.arg("test").args(HOST_SELECTION).args(extra_arguments).run()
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
    project
        .in_guests(GuestToolchain::obtain()?.clippy()?)
        .args(["--release", "--workspace", "--locked", "--target", WASM_TARGET])
        .args(DENY_WARNINGS)
        .run()?;
    fuzzer().args(["clippy", "--locked"]).args(DENY_WARNINGS).run()?;
    project.cargo().args(["clippy", "--locked"]).args(HOST_SELECTION).args(DENY_WARNINGS).run()
}
