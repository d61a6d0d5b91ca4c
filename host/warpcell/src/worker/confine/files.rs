//! The files that a confined process is left, by Landlock.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetStatus, Scope, make_bitflags, path_beneath_rules,
};
use warpcell_device_cuda::nvrtc;

const LANDLOCK: ABI = ABI::V6;

const READ_BY_LOADER: &[&str] = &["/etc/ld.so.cache", "/lib", "/lib64", "/usr/lib", "/usr/lib64"];
/// What every worker reads too, mostly to count the cores.
const READ_BY_WORKERS: &[&str] = &[
    "/proc/self",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/sys/fs/cgroup",
    "/sys/devices/system",
    "/dev/urandom",
];
const READ_BY_DRIVER: &[&str] = &[
    "/proc/driver/nvidia",
    "/proc/devices",
    "/proc/modules",
    "/proc/sys/vm",
    "/sys/bus/pci",
    "/sys/devices",
    "/sys/module",
];

fn entries(folder: impl Into<PathBuf>, prefix: &'static str) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder.into()).into_iter().flatten().flatten();
    entries
        .filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
}

/// Leaves this thread, and those that it starts, the files that the driver and the compiler need.
pub(in crate::worker) fn keep_to_driver_files(
    has_gpu: bool,
    include_folders: &[PathBuf],
) -> Result<(), String> {
    let mut readable: Vec<PathBuf> =
        READ_BY_LOADER.iter().chain(READ_BY_WORKERS).map(Into::into).collect();
    readable.extend(nvrtc::header_folders());
    readable.extend_from_slice(include_folders);
    readable.extend_from_slice(nvrtc::library_files());
    let mut writable = Vec::new();
    if has_gpu {
        readable.extend(READ_BY_DRIVER.iter().map(Into::into));
        let named = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        for folder in env::split_paths(&named).chain(warpcell_device_cuda::driver_folder()) {
            readable.extend(entries(&folder, "libcuda").chain(entries(&folder, "libnv")));
        }
        // The driver does not start unless it can name its threads.
        writable.extend(
            entries("/dev", "nvidia").chain(["/dev/dxg", "/proc/self/task"].map(Into::into)),
        );
        writable.extend(env::var_os("CUDA_MPS_PIPE_DIRECTORY").map(PathBuf::from));
    }
    let drive = AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
    restrict([(readable, READ), (writable, READ | drive)])
}

/// Leaves this thread only these folders, to read.
pub(in crate::worker) fn keep_thread_to(
    folders: impl Iterator<Item = PathBuf>,
) -> Result<(), String> {
    restrict([(folders.collect(), READ)])
}

/// Leaves this thread, and the programs that it starts, the toolchain to run, headers to read, and one folder to write.
pub(in crate::worker) fn keep_to_compiler_files(
    toolchain: &Path,
    include_folders: &[PathBuf],
    scratch: &Path,
) -> Result<(), String> {
    let programs = READ_BY_LOADER.iter().map(Into::into).chain([toolchain.into()]).collect();
    let data = ["/dev/null", "/dev/urandom"].iter().map(Into::into).chain(include_folders.to_vec());
    let write = make_bitflags!(AccessFs::{WriteFile | Truncate | MakeReg | MakeDir | RemoveFile | RemoveDir});
    restrict([
        (programs, READ | AccessFs::Execute),
        (data.collect(), READ),
        (vec![scratch.into()], READ | write),
    ])
}

const READ: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | ReadDir});

/// Paths, and what may be done beneath them.
type Rights = (Vec<PathBuf>, BitFlags<AccessFs>);

fn restrict(rights: impl IntoIterator<Item = Rights>) -> Result<(), String> {
    apply_landlock(rights).map_err(|cause| format!("Landlock: {cause}"))
}

fn apply_landlock(rights: impl IntoIterator<Item = Rights>) -> Result<(), Box<dyn Error>> {
    // An older kernel enforces what it knows. What it lacks here, seccomp refuses.
    let ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(LANDLOCK))?
        .handle_access(AccessNet::from_all(LANDLOCK))?;
    let mut ruleset = ruleset.scope(Scope::from_all(LANDLOCK))?.create()?;
    for (paths, access) in rights {
        ruleset = ruleset.add_rules(path_beneath_rules(paths, access))?;
    }
    match ruleset.restrict_self()?.ruleset {
        RulesetStatus::NotEnforced => Err("this kernel lacks it, or has it turned off".into()),
        _ => Ok(()),
    }
}
