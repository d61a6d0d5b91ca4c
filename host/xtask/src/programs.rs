//! Builds the CUDA C++ programs that the tests run, and gets the toolchain for that.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::process::Run;
use crate::project::Project;

pub const FOLDER: &str = "tests/programs";

/// The project keeps a toolchain of its own, under `target`.
pub fn use_toolchain<'a>(project: &Project, command: &'a mut Command) -> &'a mut Command {
    command.env("WARPCELL_TOOLCHAIN", project.target.join("toolchain"))
}

/// `NAME.cu` becomes the plugin `program-NAME`.
pub fn build(project: &Project, warpcell: &Path) -> Result<Vec<PathBuf>> {
    // NVIDIA's compilers exist for no other system that Warpcell runs on.
    if !cfg!(target_os = "linux") {
        return Ok(Vec::new());
    }
    use_toolchain(project, &mut Command::new(warpcell)).arg("setup").run()?;
    let (folder, mut plugins) = (project.root.join(FOLDER), Vec::new());
    for entry in fs::read_dir(&folder)? {
        let source = PathBuf::from(entry?.file_name());
        if source.extension().is_some_and(|extension| extension == "cu") {
            let name = format!("plugins/program-{}", source.with_extension("wasm").display());
            let plugin = project.target.join(name);
            let mut build = Command::new(warpcell);
            use_toolchain(project, &mut build)
                .current_dir(&folder)
                .arg("build")
                .arg(source)
                .arg("-o")
                .arg(&plugin)
                .run()?;
            plugins.push(plugin);
        }
    }
    Ok(plugins)
}
