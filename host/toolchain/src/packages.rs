//! The pinned packages that hold the compilers and their headers.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use warpcell_device::{Result, ensure, error};

use crate::Progress;
use crate::tools::file_error;

/// Each is its maker's own, on PyPI. `guests/cuda/include/first.h` relies on details of NVIDIA's headers and of libc++,
/// so a new version needs the whole suite of programs run again.
pub const PACKAGES: &[&str] = &[
    // clang and wasm-ld, and the sources of musl and libc++.
    "ziglang==0.15.2",
    "nvidia-cuda-nvcc==13.0.88",
    "nvidia-nvvm==13.0.88",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-cuda-runtime==13.0.96",
    "nvidia-cuda-cccl==13.0.85",
    // For the generators that kernels use, which are all in its headers.
    "nvidia-curand==10.4.0.35",
    // Its annotations are all in its headers too.
    "nvidia-nvtx==13.0.85",
];

/// Fetches with pip, which knows the user's index, proxy and certificates.
pub(crate) fn fetch(into: &Path, progress: Progress<'_>) -> Result<()> {
    let no_pip = |cause| error!(NoCompiler, "the tools are fetched with `python3 -m pip`: {cause}");
    let complaints = into.join("pip.log");
    let mut pip = Command::new("python3")
        .args(["-m", "pip", "install", "--no-deps", "--only-binary=:all:", "--no-compile"])
        .args(["--no-input", "--no-user", "--disable-pip-version-check", "--target"])
        .arg(into)
        .args(PACKAGES)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(fs::File::create(&complaints).map_err(file_error(&complaints))?)
        .spawn()
        .map_err(no_pip)?;
    let lines = pip.stdout.take().into_iter().flat_map(|out| BufReader::new(out).lines());
    for line in lines.map_while(std::result::Result::ok) {
        if let Some(package) = line.strip_prefix("Collecting ") {
            progress(&format!("fetching {package}"));
        } else if line.starts_with("Installing") {
            progress("unpacking the tools");
        }
    }
    ensure!(
        pip.wait().map_err(no_pip)?.success(),
        NoCompiler,
        "pip could not fetch the tools:\n{}",
        fs::read_to_string(&complaints).unwrap_or_default().trim_end()
    );
    // NVIDIA's native libraries are large, and no program links with them.
    let libraries = into.join("nvidia/cu13/lib");
    fs::remove_dir_all(&libraries).map_err(file_error(&libraries))
}
