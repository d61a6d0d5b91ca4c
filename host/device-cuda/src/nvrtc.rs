//! Compiles CUDA C++ to PTX with NVRTC, which needs no GPU. It reads any file that the source
//! includes, so a plugin's source is compiled only on a thread that the system keeps to the headers.

use std::ffi::{CStr, CString, c_char};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, OnceLock};
use std::{env, fs, mem, ptr};

use cudarc::nvrtc::{result, sys};
use libloading::Library;
use warpcell_device::{Result, ensure, error};

/// Folders with a `lib` and an `include` of CUDA's.
static ROOTS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// cudarc and NVRTC itself open libraries by bare name, which finds those already loaded.
static IS_LOADED: LazyLock<bool> = LazyLock::new(|| {
    for file in library_files() {
        // SAFETY: loading NVRTC runs only its own initialisers. It is never unloaded.
        _ = unsafe { Library::new(file) }.map(mem::forget);
    }
    // SAFETY: loading NVRTC runs only its own initialisers.
    unsafe { sys::is_culib_present() }
});

/// Looks for them the first time, and loads nothing.
pub fn roots() -> &'static [PathBuf] {
    ROOTS.get_or_init(|| {
        let variables = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter();
        let mut roots: Vec<PathBuf> =
            variables.filter_map(env::var_os).map(PathBuf::from).collect();
        let libraries = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let beside_libraries = env::split_paths(&libraries).filter(|folder| holds_nvrtc(folder));
        roots.extend(beside_libraries.filter_map(|folder| Some(folder.parent()?.to_owned())));
        roots.push("/usr/local/cuda".into());
        let has_nvrtc =
            |roots: &[PathBuf]| roots.iter().any(|root| library_folders(root).next().is_some());
        if has_nvrtc(&roots) {
            roots
        } else {
            Some(wheel_roots()).filter(|wheels| has_nvrtc(wheels)).unwrap_or(roots)
        }
    })
}

/// For a process that cannot look for itself. It comes before any other call.
pub fn set_roots(roots: Vec<PathBuf>) {
    ROOTS.get_or_init(|| roots);
}

fn library_folders(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    ["lib64", "lib"].map(|name| root.join(name)).into_iter().filter(|folder| holds_nvrtc(folder))
}

/// Those that hold CUDA's own headers.
pub fn header_folders() -> impl Iterator<Item = PathBuf> {
    let is_cuda = |folder: &PathBuf| {
        ["cuda.h", "nvrtc.h", "cuda_fp16.h", "cuda/std"]
            .iter()
            .any(|name| folder.join(name).exists())
    };
    roots()
        .iter()
        .flat_map(|root| [root.join("include"), root.join("include/cccl")])
        .filter(is_cuda)
}

fn libraries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    named.map(|entry| entry.path()).collect()
}

fn holds_nvrtc(folder: &Path) -> bool {
    folder.is_absolute() && !libraries(folder, "libnvrtc.so.").is_empty()
}

/// In the order in which they are loaded. A worker asks before it loses the right to list folders.
pub fn library_files() -> &'static [PathBuf] {
    static FILES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let folder = roots().iter().find_map(|root| library_folders(root).next());
        let first = |prefix| libraries(folder.as_ref()?, prefix).into_iter().min();
        ["libnvrtc-builtins.so.", "libnvrtc.so."].into_iter().filter_map(first).collect()
    });
    &FILES
}

/// Where NVIDIA's Python wheels put it.
fn wheel_roots() -> Vec<PathBuf> {
    let script =
        "import site; print(*site.getsitepackages(), site.getusersitepackages(), sep='\\n')";
    // If this program is Python, or lies beside it, that is the environment that was meant.
    let own =
        env::args_os().next().map(PathBuf::from).filter(|program| program.components().count() > 1);
    let python = own
        .map(|program| program.with_file_name("python3"))
        .filter(|it| it.is_file())
        .unwrap_or("python3".into());
    let output = Command::new(python).args(["-I", "-c", script]).output();
    let sites = output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned());
    let packages = ["cu13", "cuda_nvrtc", "cuda_runtime", "cuda_cccl"];
    let within = |site: &str| packages.map(|package| Path::new(site).join("nvidia").join(package));
    sites.unwrap_or_default().lines().flat_map(within).collect()
}

fn load() -> Result<()> {
    ensure!(
        *IS_LOADED,
        NoCompiler,
        "NVRTC, which compiles .cu files, was not found; set CUDA_HOME to a CUDA toolkit, or run \
         `pip install nvidia-cuda-nvrtc nvidia-cuda-runtime`"
    );
    Ok(())
}

pub fn version() -> Result<String> {
    load()?;
    let (mut major, mut minor) = (0, 0);
    // SAFETY: the library is present, and both numbers are written to locals.
    let asked = unsafe { sys::nvrtcVersion(&mut major, &mut minor) };
    asked.result().map_err(|cause| error!(NoCompiler, "NVRTC gives no version: {cause}"))?;
    Ok(format!("{major}.{minor}"))
}

struct Program(sys::nvrtcProgram);

#[rustfmt::skip]
const STANDARD_HEADERS: [&CStr; 18] = [
    c"assert.h", c"cassert", c"float.h", c"cfloat", c"limits.h", c"climits", c"math.h", c"cmath", c"stddef.h",
    c"cstddef", c"stdint.h", c"cstdint", c"stdio.h", c"cstdio", c"stdlib.h", c"cstdlib", c"string.h", c"cstring",
];
const STAND_IN: &str = concat!(include_str!("standard.h"), "\0");

impl Program {
    /// NVRTC is loaded.
    fn new(source: &CStr, name: &CStr) -> Result<Self, result::NvrtcError> {
        let (names, headers) = (
            STANDARD_HEADERS.map(CStr::as_ptr),
            STANDARD_HEADERS.map(|_| STAND_IN.as_ptr().cast()),
        );
        let mut program = ptr::null_mut();
        // SAFETY: each text ends in NUL, and both lists have this many.
        let made = unsafe {
            sys::nvrtcCreateProgram(
                &mut program,
                source.as_ptr(),
                name.as_ptr(),
                names.len() as i32,
                headers.as_ptr(),
                names.as_ptr(),
            )
        };
        made.result().map(|()| Self(program))
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: this is the program's one owner.
        let _ = unsafe { result::destroy_program(self.0) };
    }
}

fn text(characters: Vec<c_char>) -> String {
    let bytes: Vec<u8> =
        characters.into_iter().map(|c| c.to_ne_bytes()[0]).take_while(|c| *c != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Where an `#include` is looked for, beside CUDA's headers.
#[derive(Clone, Copy, PartialEq)]
pub enum Includes {
    Beside,
    Nowhere,
}

/// `path` names the source in messages.
pub fn compile(
    source: &[u8],
    path: &Path,
    includes: Includes,
    compute_capability: u32,
    is_trusted: bool,
) -> Result<String> {
    let name = path.display().to_string();
    let not_text =
        |_| error!(CompileError, "{name} holds a NUL byte, so it is not CUDA C++ in UTF-8");
    let source =
        CString::new(source.strip_prefix(b"\xef\xbb\xbf").unwrap_or(source)).map_err(not_text)?;
    let c_name = CString::new(name.as_str()).map_err(not_text)?;

    let beside = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    load()?;
    let beside =
        (includes == Includes::Beside).then(|| beside.unwrap_or(Path::new(".")).to_owned());
    let folders = beside.into_iter().chain(header_folders());
    // This opens up what only one architecture has, such as `wgmma`. The fence refuses all of that.
    let suffix = if is_trusted && compute_capability >= 90 { "a" } else { "" };
    let mut options =
        vec![format!("-arch=compute_{compute_capability}{suffix}"), "-lineinfo".into()];
    // Otherwise a header that declares functions of the host, such as `cuda.h`, is an error.
    options.push("-default-device".into());
    options.extend(
        folders.filter(|folder| folder.is_dir()).map(|folder| format!("-I{}", folder.display())),
    );

    let failed = |cause| error!(NoCompiler, "NVRTC failed on {name}: {cause}");
    let program = Program::new(&source, &c_name).map_err(failed)?;
    // SAFETY: the program is live, and its source and name outlive it.
    unsafe {
        if result::compile_program(program.0, &options).is_err() {
            let log = text(result::get_program_log(program.0).map_err(failed)?);
            return Err(error!(CompileError, "{}", log.trim_end()));
        }
        result::get_ptx(program.0).map(text).map_err(failed)
    }
}
