//! Installs Warpcell in each way that a user can, in a temporary folder, and runs a plugin and a CUDA C++ program with each.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::Run;
use crate::project::Project;
use crate::{cargo, programs, python};

const CRATES: [&str; 9] = [
    "warpcell-ptx",
    "warpcell-device",
    "warpcell-toolchain",
    "warpcell-device-cpu",
    "warpcell-device-cuda",
    "warpcell-core",
    "warpcell",
    "warpcell-jobs",
    "warpcell-cli",
];
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn check(project: &Project) -> Result<()> {
    ensure!(python::has_tools(), "this needs maturin: {}", python::HOW_TO_GET_TOOLS);
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    fs::copy(
        project.root.join("tests/releases/1.0.0/explicit-graph.wasm"),
        folder.join("plugin.wasm"),
    )?;
    fs::copy(project.root.join(programs::FOLDER).join("scale.cu"), folder.join("scale.cu"))?;
    let try_out = |root: &str| try_install(folder, root);
    // Only the build folder is the checkout's, so that the dependencies are compiled once.
    let install = |root: &str| {
        let mut cargo = cargo::command();
        cargo
            .current_dir(folder)
            .env("CARGO_TARGET_DIR", &project.target)
            .args(["install", "--root", root]);
        cargo
    };

    install("from-git")
        .args(["--locked", "--git", &format!("file://{}", project.root.display()), "warpcell-cli"])
        .run()?;
    try_out("from-git")?;

    let mut from_crates = install("from-crates");
    project
        .cargo()
        .args(["package", "--no-verify", "--allow-dirty"])
        .args(CRATES.map(|name| format!("--package={name}")))
        .run()?;
    for name in CRATES {
        let archive = project.target.join(format!("package/{name}-{VERSION}.crate"));
        Command::new("tar").current_dir(folder).arg("-xzf").arg(archive).run()?;
        let unpacked = folder.join(format!("{name}-{VERSION}"));
        // The packages name each other by version, and no registry has them.
        if name == "warpcell-cli" {
            from_crates.arg("--path").arg(unpacked);
        } else {
            from_crates.arg(format!("--config=patch.crates-io.{name}.path={unpacked:?}"));
        }
    }
    from_crates.run()?;
    try_out("from-crates")?;

    install_wheel(&python::build_wheel(project)?, &folder.join("from-wheel"))?;
    try_out("from-wheel")?;
    let call = "import warpcell; print(warpcell.Runtime().load('plugin.wasm').call().usage)";
    Command::new(folder.join("from-wheel/bin/python")).current_dir(folder).args(["-c", call]).run()
}

/// Each install fetches and builds a toolchain of its own, from the sources that it carries.
fn try_install(folder: &Path, root: &str) -> Result<()> {
    eprintln!("Trying the install `{root}`");
    let warpcell = |words: &[&str]| {
        let mut command = Command::new(folder.join(root).join("bin/warpcell"));
        command.current_dir(folder).args(words).env_remove("WARPCELL_TOOLCHAIN");
        command.env("WARPCELL_CACHE", folder.join(root).join("cache"));
        command
    };
    warpcell(&["run", "plugin.wasm"]).run()?;
    // NVIDIA's compilers exist for no other system that Warpcell runs on.
    if cfg!(target_os = "linux") {
        warpcell(&["setup"]).run()?;
        let printed = warpcell(&["run", "scale.cu", "--", "1024"]).read()?;
        ensure!(printed.trim() == "2046", "scale.cu printed {printed:?}");
    }
    Ok(())
}

fn install_wheel(wheel: &Path, environment: &Path) -> Result<()> {
    Command::new("python3").args(["-m", "venv"]).arg(environment).run()?;
    Command::new(environment.join("bin/pip")).args(["install", "--quiet"]).arg(wheel).run()
}
