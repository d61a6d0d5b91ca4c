//! Has Linux confine this process: Landlock for files, and seccomp for all else. An error says what the system lacks.

#![expect(unsafe_code, reason = "this is the boundary to the kernel")]

use std::collections::BTreeMap;
use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus,
    Scope, path_beneath_rules,
};
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
};
use warpcell_device_cuda::nvrtc;

const LANDLOCK: ABI = ABI::V6;

/// What every worker reads: for the loader, and to count the cores.
const READ_BY_ALL: &[&str] = &[
    "/etc/ld.so.cache",
    "/lib",
    "/lib64",
    "/usr/lib",
    "/usr/lib64",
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

/// Drops what was inherited beside the socket, and asks to die with the parent.
pub(super) fn leave_parent_behind() {
    // SAFETY: none of these touches memory but the local limit. Nothing of this program owns a descriptor yet.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
    }
}

fn entries(folder: impl Into<PathBuf>, prefix: &'static str) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder.into()).into_iter().flatten().flatten();
    entries
        .filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
}

/// Leaves this thread, and those that it starts, the files that the driver and the compiler need.
pub(super) fn keep_to_driver_files(
    has_gpu: bool,
    include_folders: &[PathBuf],
) -> Result<(), String> {
    let mut readable: Vec<PathBuf> = READ_BY_ALL.iter().map(Into::into).collect();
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
    restrict(readable, writable).map_err(|cause| format!("Landlock: {cause}"))
}

/// Leaves this thread only these folders, to read.
pub(super) fn keep_thread_to(folders: impl Iterator<Item = PathBuf>) -> Result<(), String> {
    restrict(folders.collect(), Vec::new()).map_err(|cause| format!("Landlock: {cause}"))
}

fn restrict(readable: Vec<PathBuf>, writable: Vec<PathBuf>) -> Result<(), Box<dyn Error>> {
    let (read, drive) = (
        AccessFs::ReadFile | AccessFs::ReadDir,
        AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev,
    );
    // An older kernel enforces what it knows. What it lacks here, seccomp refuses.
    let ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(LANDLOCK))?
        .handle_access(AccessNet::from_all(LANDLOCK))?;
    let ruleset = ruleset.scope(Scope::from_all(LANDLOCK))?.create()?;
    let ruleset = ruleset
        .add_rules(path_beneath_rules(readable, read))?
        .add_rules(path_beneath_rules(writable, read | drive))?;
    match ruleset.restrict_self()?.ruleset {
        RulesetStatus::NotEnforced => Err("this kernel lacks it, or has it turned off".into()),
        _ => Ok(()),
    }
}

/// Leaves every thread the system calls that a job needs. Any other call fails as if the kernel did not have it.
pub(super) fn keep_to_needed_calls() -> Result<(), String> {
    let apply = || Ok::<_, Box<dyn Error>>(seccompiler::apply_filter_all_threads(&filter()?)?);
    apply().map_err(|cause| format!("seccomp: {cause}"))
}

/// None of these makes a socket or a process, changes a file, or reaches another process.
#[rustfmt::skip]
const FREE_CALLS: &[libc::c_long] = {
    use libc::*;
    &[
        SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_recvfrom, SYS_sendto, SYS_close,
        SYS_lseek, SYS_dup, SYS_dup3, SYS_pipe2, SYS_eventfd2,
        SYS_fstat, SYS_newfstatat, SYS_statx, SYS_faccessat, SYS_readlinkat, SYS_getdents64, SYS_getcwd,
        SYS_ppoll, SYS_pselect6, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait,
        SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_mlock, SYS_munlock,
        SYS_mbind, SYS_get_mempolicy, SYS_set_mempolicy, SYS_membarrier,
        SYS_futex, SYS_set_robust_list, SYS_rseq, SYS_exit, SYS_exit_group, SYS_restart_syscall,
        SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack,
        SYS_sched_yield, SYS_sched_getaffinity, SYS_sched_get_priority_max, SYS_sched_get_priority_min,
        SYS_nanosleep, SYS_clock_nanosleep, SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday,
        SYS_getpid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getcpu,
        SYS_getrandom, SYS_getrusage, SYS_sysinfo, SYS_uname,
        SYS_landlock_create_ruleset, SYS_landlock_add_rule, SYS_landlock_restrict_self,
        #[cfg(target_arch = "x86_64")] SYS_poll,
        #[cfg(target_arch = "x86_64")] SYS_epoll_wait,
        #[cfg(target_arch = "x86_64")] SYS_stat,
        #[cfg(target_arch = "x86_64")] SYS_lstat,
        #[cfg(target_arch = "x86_64")] SYS_access,
        #[cfg(target_arch = "x86_64")] SYS_readlink,
    ]
};

fn filter() -> Result<BpfProgram, Box<dyn Error>> {
    const F_SETOWN_EX: i32 = 15;
    let test = |argument: u8, op: SeccompCmpOp, value: i32| {
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, op, value as u32 as u64)
    };
    let when = |argument, op, value| SeccompRule::new(vec![test(argument, op, value)?]);
    let neither = |argument, [a, b]: [i32; 2]| {
        SeccompRule::new(vec![test(argument, Ne, a)?, test(argument, Ne, b)?])
    };
    let options = [
        libc::PR_SET_NAME,
        libc::PR_GET_NAME,
        libc::PR_SET_NO_NEW_PRIVS,
        libc::PR_GET_NO_NEW_PRIVS,
    ];
    let no_new_limit = SeccompCondition::new(2, SeccompCmpArgLen::Qword, Eq, 0)?;
    let mut rules: BTreeMap<i64, Vec<SeccompRule>> =
        FREE_CALLS.iter().map(|call| (*call, Vec::new())).collect();
    rules.extend([
        (libc::SYS_clone, vec![when(0, MaskedEq(libc::CLONE_THREAD as u64), libc::CLONE_THREAD)?]),
        // An older Landlock lets a file be truncated by opening it to read.
        (
            libc::SYS_openat,
            vec![
                when(2, MaskedEq(libc::O_TRUNC as u64), 0)?,
                when(2, MaskedEq(libc::O_ACCMODE as u64), libc::O_WRONLY)?,
            ],
        ),
        (libc::SYS_tgkill, vec![when(0, Eq, std::process::id() as i32)?]),
        (libc::SYS_prlimit64, vec![SeccompRule::new(vec![no_new_limit])?]),
        (
            libc::SYS_prctl,
            options.into_iter().map(|option| when(0, Eq, option)).collect::<Result<_, _>>()?,
        ),
        // These two would send signals to another process.
        (libc::SYS_fcntl, vec![neither(1, [libc::F_SETOWN, F_SETOWN_EX])?]),
        // Those of the driver, of its unified memory, and of WSL; and the one that makes a descriptor not block.
        (
            libc::SYS_ioctl,
            vec![
                when(1, MaskedEq(0xff00), i32::from(b'F') << 8)?,
                when(1, MaskedEq(0xf800), 0)?,
                when(1, MaskedEq(0xff00), i32::from(b'G') << 8)?,
                when(1, Eq, libc::FIONBIO as i32)?,
            ],
        ),
    ]);
    let refusal = SeccompAction::Errno(libc::ENOSYS as u32);
    Ok(SeccompFilter::new(rules, refusal, SeccompAction::Allow, env::consts::ARCH.try_into()?)?
        .try_into()?)
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::os::unix::net::{UnixListener, UnixStream};
    use std::process::Command;
    use std::thread;

    use super::*;

    /// On a thread of its own, so that the other tests stay free.
    fn confined(work: impl FnOnce() + Send) {
        thread::scope(|threads| {
            threads.spawn(|| {
                let program = filter().unwrap();
                keep_to_driver_files(false, &[]).unwrap();
                seccompiler::apply_filter(&program).unwrap();
                work();
            });
        });
    }

    #[test]
    fn a_confined_thread_reaches_no_file_socket_or_program() {
        let folder = tempfile::tempdir().unwrap();
        let [secret, new, socket] =
            ["secret", "new", "socket"].map(|name| folder.path().join(name));
        fs::write(&secret, "secret").unwrap();
        let (tcp, _unix) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), UnixListener::bind(&socket).unwrap());
        let address = tcp.local_addr().unwrap();
        confined(|| {
            assert!(fs::read(&secret).is_err() && fs::read_dir(folder.path()).is_err());
            assert!(
                fs::write(&secret, "").is_err()
                    && fs::write(&new, "").is_err()
                    && fs::remove_file(&secret).is_err()
            );
            assert!(
                fs::set_permissions(&secret, fs::metadata(folder.path()).unwrap().permissions())
                    .is_err()
            );
            assert!(TcpStream::connect(address).is_err() && UnixStream::connect(&socket).is_err());
            assert!(Command::new("true").status().is_err());
            assert!(thread::spawn(|| fs::read("/proc/cpuinfo").is_ok()).join().unwrap());
        });
        assert_eq!(fs::read(&secret).unwrap(), b"secret");
    }
}
