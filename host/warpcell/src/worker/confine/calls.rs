//! The system calls that a confined process is left, by seccomp.

use std::collections::BTreeMap;
use std::env;
use std::error::Error;

use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// Leaves every thread the system calls that a job needs. Any other call fails as if the kernel did not have it.
pub(in crate::worker) fn keep_to_needed_calls() -> Result<(), String> {
    apply_seccomp(worker_rules)
}

/// As [`keep_to_needed_calls`], for a process that starts compilers, and for those.
pub(in crate::worker) fn keep_to_compiler_calls() -> Result<(), String> {
    apply_seccomp(compiler_rules)
}

/// For each system call that may be made, the cases in which it may. With no cases, it always may.
type Rules = BTreeMap<i64, Vec<SeccompRule>>;

fn apply_seccomp(rules: fn() -> Result<Rules, Box<dyn Error>>) -> Result<(), String> {
    let apply =
        || Ok::<_, Box<dyn Error>>(seccompiler::apply_filter_all_threads(&filter(rules()?)?)?);
    apply().map_err(|cause| format!("seccomp: {cause}"))
}

/// What starting a program and writing its files takes. Landlock bounds those that name a file. None makes a socket,
/// sends a signal, changes a file's owner or mode, or leaves the group of processes.
#[rustfmt::skip]
const COMPILER_CALLS: &[libc::c_long] = {
    use libc::*;
    &[
        SYS_execve, SYS_wait4, SYS_waitid, SYS_set_tid_address, SYS_getppid, SYS_times, SYS_umask,
        SYS_pwrite64, SYS_ftruncate, SYS_fallocate, SYS_msync, SYS_statfs, SYS_fstatfs, SYS_faccessat2,
        SYS_mkdirat, SYS_unlinkat, SYS_renameat2,
        #[cfg(target_arch = "x86_64")] SYS_arch_prctl,
        #[cfg(target_arch = "x86_64")] SYS_dup2,
        #[cfg(target_arch = "x86_64")] SYS_mkdir,
        #[cfg(target_arch = "x86_64")] SYS_rmdir,
        #[cfg(target_arch = "x86_64")] SYS_unlink,
        #[cfg(target_arch = "x86_64")] SYS_rename,
        #[cfg(not(target_arch = "riscv64"))] SYS_renameat,
    ]
};

pub(super) fn compiler_rules() -> Result<Rules, Box<dyn Error>> {
    use libc::*;
    let namespaces = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC;
    // An older Landlock lets a file be truncated by opening it to read.
    let opens_safely = |flags: u8| {
        let to_write = |mode| when(flags, MaskedEq(O_ACCMODE as u64), mode);
        [when(flags, MaskedEq(O_TRUNC as u64), 0), to_write(O_WRONLY), to_write(O_RDWR)]
            .into_iter()
            .collect::<Result<Vec<_>, _>>()
    };
    let mut rules = worker_rules()?;
    rules.extend(COMPILER_CALLS.iter().map(|call| (*call, Vec::new())));
    rules.insert(SYS_clone, vec![when(0, MaskedEq(namespaces as u64), 0)?]);
    rules.insert(SYS_openat, opens_safely(2)?);
    #[cfg(target_arch = "x86_64")]
    rules.insert(SYS_open, opens_safely(1)?);
    Ok(rules)
}

fn test(argument: u8, op: SeccompCmpOp, value: i32) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(argument, SeccompCmpArgLen::Dword, op, value as u32 as u64)
}

fn when(argument: u8, op: SeccompCmpOp, value: i32) -> Result<SeccompRule, BackendError> {
    SeccompRule::new(vec![test(argument, op, value)?])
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

pub(super) fn worker_rules() -> Result<Rules, Box<dyn Error>> {
    const F_SETOWN_EX: i32 = 15;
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
    let mut rules: Rules = FREE_CALLS.iter().map(|call| (*call, Vec::new())).collect();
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
    Ok(rules)
}

pub(super) fn filter(rules: Rules) -> Result<BpfProgram, Box<dyn Error>> {
    let refusal = SeccompAction::Errno(libc::ENOSYS as u32);
    Ok(SeccompFilter::new(rules, refusal, SeccompAction::Allow, env::consts::ARCH.try_into()?)?
        .try_into()?)
}
