//! Packs what a GPU machine with no Rust needs to run the tests and the benchmark: all of it, or only some parts.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::Run;
use crate::project::Project;
use crate::{cargo, guests, ports, programs, python};

const NAME: &str = "gpu-bundle";
const MIB: u64 = 1 << 20;
const SIZE_LIMIT: u64 = 60 * MIB;
const PARTS: [&str; 3] = ["test", "bench", "python"];

/// A part has what `run.sh` needs for the command of that name. With none named, the bundle has all.
pub fn pack(project: &Project, parts: &[&str]) -> Result<()> {
    for part in parts {
        ensure!(PARTS.contains(part), "`{part}` is not one of the parts: {}", PARTS.join(", "));
    }
    let contents = build_contents(project, if parts.is_empty() { &PARTS } else { parts })?;
    let folder = project.fresh_folder(NAME)?;
    let archive_name = [&[NAME], parts].concat().join("-") + ".tar.gz";
    let archive = project.target.join(&archive_name);
    if archive.exists() {
        fs::remove_file(&archive)?;
    }

    for (name, source) in contents {
        let destination = folder.join(&name);
        fs::create_dir_all(destination.parent().unwrap_or(&folder))?;
        let size = fs::copy(&source, &destination)
            .with_context(|| format!("cannot copy {}", source.display()))?;
        eprintln!("{:>10}  {}", mebibytes(size), name.display());
    }

    Command::new("tar").current_dir(&project.target).arg("-czf").arg(&archive).arg(NAME).run()?;
    fs::remove_dir_all(&folder)?;
    let total = fs::metadata(&archive)?.len();
    ensure!(
        total <= SIZE_LIMIT,
        "the bundle holds {}, over the limit of {}; pack fewer of its parts: {}",
        mebibytes(total),
        mebibytes(SIZE_LIMIT),
        PARTS.join(", ")
    );
    println!(
        "Packed {} in {}. On the GPU machine:\n  tar -xzf {archive_name} && {NAME}/run.sh {}",
        mebibytes(total),
        project.relative(&archive).display(),
        parts.first().unwrap_or(&PARTS[0])
    );
    Ok(())
}

/// Each file's name in the bundle, and where it is now.
fn build_contents(project: &Project, parts: &[&str]) -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut plugins = guests::build(project)?;
    let artifacts = project.build_host(&["--bins", "--tests", "--examples"])?;
    let warpcell = cargo::executable(&artifacts, "bin", "warpcell")?;
    plugins.extend(programs::build(project, &warpcell)?);
    let ports = ports::build(project, &warpcell)?;
    // With its interpreter, this one would pass the limit.
    plugins.extend(ports.into_iter().filter(|port| !port.ends_with("heat-python.wasm")));
    let script = project.root.join("host/xtask/bundle/run.sh");
    let mut contents = vec![("run.sh".into(), script)];
    for (needed_by, name, kind, target) in [
        (&["test", "bench"][..], "warpcell", "bin", "warpcell"),
        (&["bench"], "bench", "bin", "bench"),
        (&["test"], "examples/filter_images", "example", "filter_images"),
        (&["test"], "tests/end-to-end", "test", "end-to-end"),
        (&["test"], "tests/device-cuda", "lib", "warpcell_device_cuda"),
    ] {
        if needed_by.iter().any(|part| parts.contains(part)) {
            contents.push((name.into(), cargo::executable(&artifacts, kind, target)?));
        }
    }
    if parts.contains(&"python") {
        if python::has_tools() {
            contents.push(("warpcell.whl".into(), python::build_wheel(project)?));
        } else {
            ensure!(
                parts.len() == PARTS.len(),
                "the part `python` needs: {}",
                python::HOW_TO_GET_TOOLS
            );
        }
    }
    for folder in [
        programs::FOLDER,
        "tests/python",
        "tests/releases/1.0.0",
        "tests/releases/1.0.0/wit",
        "tests/releases/1.1.0",
        "tests/releases/1.1.0/wit",
        "host/python/examples",
    ] {
        let files = fs::read_dir(project.root.join(folder))?
            .flatten()
            .filter(|entry| entry.path().is_file());
        contents.extend(files.map(|file| (Path::new(folder).join(file.file_name()), file.path())));
    }
    for plugin in plugins {
        let name = plugin.file_name().context("a plugin has no name")?;
        contents.push((Path::new("plugins").join(name), plugin));
    }
    Ok(contents)
}

fn mebibytes(bytes: u64) -> String {
    format!("{:.2} MiB", bytes as f64 / MIB as f64)
}
