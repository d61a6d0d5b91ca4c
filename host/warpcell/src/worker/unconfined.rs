//! Stands in for confinement on a system that has neither Landlock nor seccomp.

use std::path::{Path, PathBuf};

const GAP: &str = "Landlock and seccomp are Linux's";

/// Here a worker ends only when it next reads from its parent, or writes to it.
pub(super) fn leave_parent_behind() {}

pub(super) fn keep_to_driver_files(
    _has_gpu: bool,
    _include_folders: &[PathBuf],
) -> Result<(), String> {
    Err(GAP.into())
}

pub(super) fn keep_thread_to(_folders: impl Iterator<Item = PathBuf>) -> Result<(), String> {
    Err(GAP.into())
}

pub(super) fn keep_to_needed_calls() -> Result<(), String> {
    Err(GAP.into())
}

pub(super) fn keep_to_compiler_files(
    _toolchain: &Path,
    _include_folders: &[PathBuf],
    _scratch: &Path,
) -> Result<(), String> {
    Err(GAP.into())
}

pub(super) fn keep_to_compiler_calls() -> Result<(), String> {
    Err(GAP.into())
}
