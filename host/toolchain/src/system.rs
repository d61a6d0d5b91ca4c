//! Builds the libraries of C and C++ for wasm64, from the sources that come with Zig.

use std::path::{Path, PathBuf};

use warpcell_device::Result;

use crate::tools::{EXCEPTIONS, Tools, file_error, files_in, run, scratch_folder};
use crate::{Progress, carried};

/// What is built, in the order of linking.
pub(crate) const LIBRARIES: [&str; 6] =
    ["libc++.a", "libc++abi.a", "libunwind.a", "libc.a", "zig-libc.o", "compiler-rt.o"];

/// The parts of musl that make sense with no network, processes or loader.
const MUSL_FOLDERS: &str = "complex conf ctype dirent env errno exit fcntl fenv internal locale malloc \
    malloc/mallocng math misc mman multibyte prng regex sched search select signal stat stdio stdlib string temp \
    thread time unistd";

/// `guests/cuda/libc/start.c` stands in for the first four. Without the others, a program that starts a thread does not link.
const MUSL_LEFT_OUT: [&str; 6] = [
    "exit.c",
    "__init_tls.c",
    "__libc_start_main.c",
    "__reset_tls.c",
    "pthread_create.c",
    "__unmapself.c",
];

const MUSL_HEADERS: [&str; 7] = [
    "musl/arch/riscv64",
    "musl/arch/generic",
    "musl/src/include",
    "musl/src/internal",
    "musl/include",
    "include/riscv64-linux-musl",
    "include/generic-musl",
];

/// The first replaces the ABI's exceptions, and libc++ has its own of the second.
const CXX_ABI_LEFT_OUT: [&str; 2] = ["cxa_noexception.cpp", "stdlib_new_delete.cpp"];

pub(crate) fn build(tools: &Tools, into: &Path, progress: Progress<'_>) -> Result<()> {
    progress("building the C library");
    build_musl(tools, into)?;
    build_zig_parts(tools, into)?;
    progress("building the C++ library");
    build_libcxx(tools, into)?;
    build_exceptions(tools, into)
}

fn sources<'a>(
    root: &Path,
    folders: impl IntoIterator<Item = &'a str>,
    extension: &str,
    left_out: &[&str],
) -> Result<Vec<PathBuf>> {
    let mut sources = Vec::new();
    for folder in folders {
        sources.extend(files_in(&root.join(folder), extension)?);
    }
    sources.retain(|source| !left_out.iter().any(|name| source.ends_with(name)));
    Ok(sources)
}

fn build_musl(tools: &Tools, into: &Path) -> Result<()> {
    let (ours, theirs) = (scratch_folder()?, tools.sources.join("libc"));
    carried::CUDA.extract(ours.path()).map_err(file_error(ours.path()))?;
    let port = ours.path().join("libc");
    let mut sources =
        sources(&theirs.join("musl/src"), MUSL_FOLDERS.split_whitespace(), "c", &MUSL_LEFT_OUT)?;
    sources.extend(files_in(&port, "c")?);
    tools.make_library(&into.join("libc.a"), &sources, || {
        let mut clang = tools.bare_clang();
        clang.args(["-w", "-std=c99", "-ffreestanding", "-D_XOPEN_SOURCE=700", "-I"]).arg(&port);
        for folder in MUSL_HEADERS {
            clang.arg("-I").arg(theirs.join(folder));
        }
        clang
    })
}

/// Zig has written some of libc, and the compiler's helpers, in its own language.
fn build_zig_parts(tools: &Tools, into: &Path) -> Result<()> {
    let cache = scratch_folder()?;
    for (source, target, object) in [
        ("c.zig", "wasm64-wasi-musl", "zig-libc.o"),
        ("compiler_rt.zig", "wasm64-freestanding", "compiler-rt.o"),
    ] {
        let mut zig = tools.zig("build-obj");
        zig.env("ZIG_GLOBAL_CACHE_DIR", cache.path()).env("ZIG_LOCAL_CACHE_DIR", cache.path());
        zig.current_dir(into).arg(tools.sources.join(source)).arg(format!("-femit-bin={object}"));
        run(zig.args(["-target", target, "-OReleaseFast", "-fstrip"]))?;
    }
    Ok(())
}

fn build_libcxx(tools: &Tools, into: &Path) -> Result<()> {
    let libcxx = tools.sources.join("libcxx");
    let sources = sources(&libcxx, ["src", "src/ryu", "src/filesystem"], "cpp", &[])?;
    tools.make_library(&into.join("libc++.a"), &sources, || {
        let mut clang = tools.cxx_compiler();
        clang.args(["-w", "-std=c++23", "-DNDEBUG", "-D_LIBCPP_BUILDING_LIBRARY"]);
        clang.args(["-DLIBCXX_BUILDING_LIBCXXABI", "-DLIBC_NAMESPACE=__llvm_libc_common_utils"]);
        clang.args(["-D_LIBCPP_USING_GETENTROPY", "-include", "unistd.h"]);
        clang.arg("-I").arg(libcxx.join("src")).arg("-I").arg(libcxx.join("libc"));
        clang
    })
}

fn build_exceptions(tools: &Tools, into: &Path) -> Result<()> {
    let unwind = tools.sources.join("libunwind");
    let sources = sources(&tools.sources, ["libcxxabi/src"], "cpp", &CXX_ABI_LEFT_OUT)?;
    tools.make_library(&into.join("libc++abi.a"), &sources, || {
        let mut clang = tools.cxx_compiler();
        clang.args(["-w", "-std=c++23", "-DNDEBUG", "-D__WASM_EXCEPTIONS__"]);
        clang.args(["-D_LIBCXXABI_BUILDING_LIBRARY", "-D_LIBCPP_BUILDING_LIBRARY"]);
        clang.arg("-I").arg(tools.sources.join("libcxx/src")).arg("-I").arg(unwind.join("include"));
        clang
    })?;
    tools.make_library(&into.join("libunwind.a"), &[unwind.join("src/Unwind-wasm.c")], || {
        let mut clang = tools.c_compiler();
        clang.args(["-w", "-DNDEBUG", "-D__WASM_EXCEPTIONS__", "-D_LIBUNWIND_HIDE_SYMBOLS"]);
        clang.args(EXCEPTIONS).arg("-I").arg(unwind.join("include"));
        clang
    })
}
