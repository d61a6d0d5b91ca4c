//! Builds the CUDA C++ programs that the tests run, and gets the toolchain for that.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::process::Run;
use crate::project::Project;

pub const FOLDER: &str = "tests/programs";
const EXTENSION_FOLDER: &str = "tests/python/extensions";
/// With the macros that `load_inline` would define.
const EXTENSION_BUILD: [&str; 6] = [
    "module.cpp",
    "kernels.cu",
    "-DTORCH_EXTENSION_NAME=extension",
    "-D__CUDA_NO_HALF_OPERATORS__",
    "-D__CUDA_NO_HALF_CONVERSIONS__",
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
];

/// The project keeps a toolchain of its own, under `target`.
pub fn use_toolchain<'a>(project: &Project, command: &'a mut Command) -> &'a mut Command {
    command.env("WARPCELL_TOOLCHAIN", project.target.join("toolchain"))
}

/// `NAME.cu` becomes the plugin `program-NAME`, and the tests' PyTorch extension the plugin `extension`.
pub fn build(project: &Project, warpcell: &Path) -> Result<Vec<PathBuf>> {
    // NVIDIA's compilers exist for no other system that Warpcell runs on.
    if !cfg!(target_os = "linux") {
        return Ok(Vec::new());
    }
    use_toolchain(project, &mut Command::new(warpcell)).arg("setup").run()?;
    let build_in = |folder: &str, arguments: &[&str], name: &str| -> Result<PathBuf> {
        let plugin = project.target.join(format!("plugins/{name}.wasm"));
        use_toolchain(project, &mut Command::new(warpcell))
            .current_dir(project.root.join(folder))
            .arg("build")
            .args(arguments)
            .arg("-o")
            .arg(&plugin)
            .run()?;
        Ok(plugin)
    };
    let mut plugins = vec![build_in(EXTENSION_FOLDER, &EXTENSION_BUILD, "extension")?];
    for entry in fs::read_dir(project.root.join(FOLDER))? {
        let source = entry?.file_name().to_string_lossy().into_owned();
        if let Some(name) = source.strip_suffix(".cu") {
            plugins.push(build_in(FOLDER, &[&source], &format!("program-{name}"))?);
        }
    }
    Ok(plugins)
}
