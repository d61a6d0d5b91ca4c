//! Builds the ports of `heat` to C and Python, each in a project from `warpcell new`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::process::Run;
use crate::project::Project;

/// Writes `target/plugins/heat-LANGUAGE.wasm` for each language whose tools are here, and returns those paths.
pub fn build(project: &Project, cli: &Path) -> Result<Vec<PathBuf>> {
    let mut plugins = Vec::new();
    for (language, extension) in [("c", "c"), ("python", "py")] {
        let folder = project.fresh_folder(&format!("ports/{language}"))?;
        let made = Command::new(cli).args(["new", "--lang", language]).arg(&folder).output()?;
        // It says nothing there unless a tool is missing.
        if !made.stderr.is_empty() {
            eprint!("Skipping heat-{language}: {}", String::from_utf8_lossy(&made.stderr));
            continue;
        }
        let guests = project.root.join("guests");
        fs::copy(
            guests.join(format!("{language}/heat.{extension}")),
            folder.join(format!("plugin.{extension}")),
        )?;
        for kind in ["cu", "ptx"] {
            fs::copy(
                guests.join(format!("examples/heat/src/heat.{kind}")),
                folder.join(format!("kernel.{kind}")),
            )?;
        }
        Command::new("make")
            .args(["--silent", "--old-file=kernel.ptx"])
            .current_dir(&folder)
            .run()?;
        let plugin = project.target.join(format!("plugins/heat-{language}.wasm"));
        fs::create_dir_all(project.target.join("plugins"))?;
        fs::copy(folder.join("plugin.wasm"), &plugin)?;
        plugins.push(plugin);
    }
    Ok(plugins)
}
