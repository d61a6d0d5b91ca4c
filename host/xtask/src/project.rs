//! Where the sources and the build outputs are.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo::{self, Artifact};

/// Cargo unifies features over the selected packages, so every host build selects the same ones. Maturin builds the one left out.
pub const HOST_SELECTION: [&str; 3] = ["--release", "--workspace", "--exclude=warpcell-python"];

pub struct Project {
    pub root: PathBuf,
    pub target: PathBuf,
}

impl Project {
    pub fn locate() -> Result<Project> {
        // Asked in the caller's folder, which is what a relative CARGO_TARGET_DIR refers to.
        let metadata = cargo::metadata(cargo::command())?;
        let path = |key: &str| {
            let path = metadata[key].as_str().map(PathBuf::from);
            path.with_context(|| format!("`cargo metadata` gave no {key}"))
        };
        Ok(Project { root: path("workspace_root")?, target: path("target_directory")? })
    }

    /// Cargo, in the host workspace.
    pub fn cargo(&self) -> Command {
        let mut command = cargo::command();
        command.current_dir(&self.root).env("CARGO_TARGET_DIR", &self.target);
        command
    }

    /// Points `command` at the guests' workspace.
    pub fn in_guests(&self, mut command: Command) -> Command {
        command
            .current_dir(self.root.join("guests"))
            .env("CARGO_TARGET_DIR", self.target.join("guests"));
        command
    }

    pub fn build_host(&self, targets: &[&str]) -> Result<Vec<Artifact>> {
        cargo::build(self.cargo(), &[&HOST_SELECTION[..], targets].concat())
    }

    /// Builds the `warpcell` command and returns its path.
    pub fn build_cli(&self) -> Result<PathBuf> {
        let artifacts = self.build_host(&["--bin", "warpcell"])?;
        cargo::executable(&artifacts, "bin", "warpcell")
    }

    /// An empty folder among the build's outputs.
    pub fn fresh_folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.target.join(name);
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    /// `path` as one would type it in the root folder.
    pub fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }
}
