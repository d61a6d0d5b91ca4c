//! Builds the wheel, and runs the Python tests on it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::Run;
use crate::programs;
use crate::project::Project;

pub const HOW_TO_GET_TOOLS: &str = "pip install --upgrade pip && pip install --group dev";

pub fn has_tools() -> bool {
    Command::new("python3").args(["-c", "import maturin, numpy, pytest"]).probe().is_some()
}

pub fn build_wheel(project: &Project) -> Result<PathBuf> {
    let folder = project.fresh_folder("wheels")?;
    Command::new("python3")
        .current_dir(&project.root)
        .env("CARGO_TARGET_DIR", &project.target)
        .args(["-m", "maturin", "build", "--release", "--out"])
        .arg(&folder)
        .run()?;
    Ok(fs::read_dir(folder)?.next().context("maturin built no wheel")??.path())
}

pub fn test(project: &Project) -> Result<()> {
    if !has_tools() {
        eprintln!("Python tests: skipped. To run them: {HOW_TO_GET_TOOLS}");
        return Ok(());
    }
    let (wheel, site) = (build_wheel(project)?, project.fresh_folder("python")?);
    Command::new("python3").args(["-m", "zipfile", "--extract"]).args([&wheel, &site]).run()?;
    programs::use_toolchain(project, &mut Command::new("python3"))
        .current_dir(&project.root)
        .env("PYTHONPATH", site)
        .env("WARPCELL_PLUGINS", project.target.join("plugins"))
        .env("WARPCELL_CACHE", project.target.join("cache"))
        .args(["-m", "pytest", "--quiet"])
        .run()
}
