//! Builds the CUDA runtime of `guests/cuda`, and leaves it beside its headers.

use std::path::Path;

use warpcell_device::Result;

use crate::tools::{Tools, file_error};
use crate::{Progress, carried};

pub(crate) const LIBRARY: &str = "libwarpcell.a";

pub(crate) fn build(tools: &Tools, into: &Path, progress: Progress<'_>) -> Result<()> {
    progress("building the CUDA runtime");
    carried::CUDA.extract(into).map_err(file_error(into))?;
    let files = carried::cuda_files("runtime").into_iter().map(|file| into.join(file.path()));
    let sources: Vec<_> = files.filter(|it| it.extension().is_some_and(|it| it == "cpp")).collect();
    tools.make_library(&into.join(LIBRARY), &sources, || {
        let mut clang = tools.cxx_compiler();
        // The compiler is pinned, so no user meets a warning that the project's tests did not.
        clang.args([
            "-std=c++20",
            "-Wall",
            "-Wextra",
            "-Werror",
            "-Wno-missing-field-initializers",
        ]);
        // A program's own destructors may still call the runtime.
        clang.arg("-fno-c++-static-destructors");
        clang.arg("-isystem").arg(tools.cuda.join("include"));
        clang.arg("-I").arg(into.join("include")).arg("-I").arg(into.join("runtime"));
        clang
    })
}
