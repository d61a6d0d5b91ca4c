//! The fetched compilers, and the options that every use of them shares.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rayon::prelude::*;
use warpcell_device::{Error, Result, ensure, error};

/// The folders of C's headers, under Zig's `lib`. musl has no port to wasm64, and RISC-V's has the same sizes of all types.
const C_HEADERS: [&str; 5] = [
    "include",
    "libc/include/riscv64-linux-musl",
    "libc/include/generic-musl",
    "libc/include/riscv-linux-any",
    "libc/include/any-linux-any",
];

/// What libc++'s own build would write to `__config_site`.
const LIBCXX_SETTINGS: [&str; 17] = [
    "-D_GNU_SOURCE",
    "-D_LIBCPP_ABI_VERSION=1",
    "-D_LIBCPP_ABI_NAMESPACE=__1",
    // Programs use mutexes and sleep with one thread too.
    "-D_LIBCPP_HAS_THREADS=1",
    "-D_LIBCPP_HAS_THREAD_API_PTHREAD=1",
    "-D_LIBCPP_HAS_MONOTONIC_CLOCK=1",
    "-D_LIBCPP_HAS_TERMINAL=1",
    "-D_LIBCPP_HAS_MUSL_LIBC=1",
    "-D_LIBCPP_HAS_VENDOR_AVAILABILITY_ANNOTATIONS=0",
    "-D_LIBCPP_HAS_FILESYSTEM=1",
    "-D_LIBCPP_HAS_RANDOM_DEVICE=1",
    "-D_LIBCPP_HAS_LOCALIZATION=1",
    "-D_LIBCPP_HAS_UNICODE=1",
    "-D_LIBCPP_HAS_WIDE_CHARACTERS=1",
    "-D_LIBCPP_PSTL_BACKEND_SERIAL",
    "-D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE",
    "-D_LIBCPP_DISABLE_VISIBILITY_ANNOTATIONS",
];

/// The variables through which clang would take headers or options from the user's own system.
const AMBIENT_SETTINGS: [&str; 4] =
    ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "CCC_OVERRIDE_OPTIONS"];

pub(crate) const EXCEPTIONS: [&str; 3] =
    ["-fwasm-exceptions", "-mllvm", "-wasm-use-legacy-eh=false"];

pub(crate) struct Tools {
    pub folder: PathBuf,
    /// Zig's `lib`, which has the sources and headers of musl and libc++.
    pub sources: PathBuf,
    /// NVIDIA's toolkit.
    pub cuda: PathBuf,
}

impl Tools {
    pub fn at(folder: PathBuf) -> Self {
        Self { sources: folder.join("ziglang/lib"), cuda: folder.join("nvidia/cu13"), folder }
    }

    /// One of the programs inside Zig's executable, such as `ar`.
    pub fn zig(&self, program: &str) -> Command {
        let mut command = Command::new(self.folder.join("ziglang/zig"));
        command.arg(program);
        command
    }

    /// clang for wasm64, with no headers.
    pub fn bare_clang(&self) -> Command {
        let mut clang = self.zig("clang");
        for variable in AMBIENT_SETTINGS {
            clang.env_remove(variable);
        }
        clang.args(["--target=wasm64-unknown-unknown", "-nostdinc", "-mbulk-memory", "-O2"]);
        // The lowering adds calls to functions that had none, so even those must claim their frames.
        clang.args(["-Xclang", "-disable-red-zone"]);
        // Real programs overflow `int` and pun types, and nvcc by default optimizes host code too little for that to show.
        clang.args(["-fwrapv", "-fno-strict-aliasing", "-resource-dir"]).arg(&self.sources);
        clang
    }

    pub fn c_compiler(&self) -> Command {
        self.with_headers(self.bare_clang(), &C_HEADERS)
    }

    pub fn cxx_compiler(&self) -> Command {
        let mut clang = self.bare_clang();
        clang.arg("--driver-mode=g++").args(EXCEPTIONS).args(LIBCXX_SETTINGS);
        let clang = self.with_headers(clang, &["libcxx/include", "libcxxabi/include"]);
        self.with_headers(clang, &C_HEADERS)
    }

    fn with_headers(&self, mut clang: Command, folders: &[&str]) -> Command {
        for folder in folders {
            clang.arg("-isystem").arg(self.sources.join(folder));
        }
        clang
    }

    /// Compiles the sources, on all cores, into one static library.
    pub fn make_library(
        &self,
        library: &Path,
        sources: &[PathBuf],
        compiler: impl Fn() -> Command + Sync,
    ) -> Result<()> {
        let scratch = scratch_folder()?;
        let compile = |(index, source): (usize, &PathBuf)| {
            let stem = source.file_stem().unwrap_or_default().display();
            let object = scratch.path().join(format!("{stem}-{index}.o"));
            run(compiler().arg("-c").arg(source).arg("-o").arg(&object)).map(|_| object)
        };
        let objects: Vec<_> = sources.par_iter().enumerate().map(compile).collect::<Result<_>>()?;
        run(self.zig("ar").arg("rcs").arg(library).args(objects)).map(drop)
    }
}

/// Runs a tool to its end, and gives its warnings. If it fails, the error is what it said.
pub(crate) fn run(command: &mut Command) -> Result<String> {
    let tool = Path::new(command.get_program()).display().to_string();
    let output = (command.stdin(Stdio::null()).output())
        .map_err(|cause| error!(NoCompiler, "cannot run {tool}: {cause}"))?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().to_owned();
    let status = output.status;
    ensure!(status.success() || !said.is_empty(), CompileError, "{tool} ended with {status}");
    ensure!(status.success(), CompileError, "{said}");
    Ok(said)
}

pub(crate) fn scratch_folder() -> Result<tempfile::TempDir> {
    tempfile::Builder::new()
        .prefix("warpcell-")
        .tempdir()
        .map_err(file_error(&std::env::temp_dir()))
}

/// The files of one folder that have this extension, in order.
pub(crate) fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().map_err(file_error(folder))?;
    let paths: io::Result<Vec<_>> = entries.map(|entry| Ok(entry?.path())).collect();
    let mut paths = paths.map_err(file_error(folder))?;
    paths.retain(|path| path.extension() == Some(OsStr::new(extension)));
    paths.sort();
    Ok(paths)
}

/// For a file of the toolchain's own that cannot be read or written.
pub(crate) fn file_error(path: &Path) -> impl Fn(io::Error) -> Error + use<> {
    let path = path.display().to_string();
    move |cause| error!(NoCompiler, "cannot use {path}: {cause}")
}
