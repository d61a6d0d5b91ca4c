//! Finds NVRTC and CUDA's headers: in a toolkit, or in NVIDIA's Python wheels.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, OnceLock};
use std::{env, fs, mem};

use cudarc::nvrtc::sys;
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

/// The folders of CUDA, the first with NVRTC first. One that the environment names wins; otherwise the newer of
/// the wheels and the usual toolkit does. This looks only the first time, and loads nothing.
pub fn roots() -> &'static [PathBuf] {
    ROOTS.get_or_init(|| {
        let variables = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter();
        let mut named: Vec<PathBuf> =
            variables.filter_map(env::var_os).map(PathBuf::from).collect();
        let libraries = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let beside_libraries = env::split_paths(&libraries).filter(|folder| holds_nvrtc(folder));
        named.extend(beside_libraries.filter_map(|folder| Some(folder.parent()?.to_owned())));
        let is_named = major_version(&named).is_some();
        named.push("/usr/local/cuda".into());
        if is_named { named } else { newer(named, wheel_roots()) }
    })
}

/// A toolkit has every header and the wheels may not, so it wins a tie.
fn newer(toolkit: Vec<PathBuf>, wheels: Vec<PathBuf>) -> Vec<PathBuf> {
    if major_version(&wheels) > major_version(&toolkit) { wheels } else { toolkit }
}

/// The major version of the first NVRTC in these folders, from the name of its file.
fn major_version(roots: &[PathBuf]) -> Option<u32> {
    let folder = roots.iter().find_map(|root| library_folders(root).next())?;
    let file = libraries(&folder, "libnvrtc.so.").into_iter().min()?;
    Some(file.file_name()?.to_str()?.split('.').nth(2)?.parse().unwrap_or(0))
}

/// Sets the [`roots`] of a process that cannot look for itself. This comes before any other call.
pub fn set_roots(roots: Vec<PathBuf>) {
    ROOTS.get_or_init(|| roots);
}

fn library_folders(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    ["lib64", "lib"].map(|name| root.join(name)).into_iter().filter(|folder| holds_nvrtc(folder))
}

/// The folders that hold CUDA's own headers.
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

/// NVRTC's libraries, in the order in which they are loaded. A worker asks before it loses the right to list folders.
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

pub(super) fn load() -> Result<()> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn newer_wheels_win_over_the_usual_toolkit() {
        let folder = tempfile::tempdir().unwrap();
        let [old, new, also_new] =
            [("old", 12), ("new", 13), ("also-new", 13)].map(|(name, major)| {
                let root = folder.path().join(name);
                fs::create_dir_all(root.join("lib")).unwrap();
                fs::write(root.join(format!("lib/libnvrtc.so.{major}")), "").unwrap();
                vec![root]
            });
        assert_eq!(newer(old.clone(), new.clone()), new);
        assert_eq!(newer(new.clone(), old), new);
        assert_eq!(newer(new.clone(), also_new), new);
    }
}
