//! The thread on which NVRTC runs.
//!
//! For as long as it compiles, NVRTC replaces the whole process's handlers of SIGINT and SIGTERM with one that calls
//! `exit`. No option stops that, so Linux is asked to ignore this one thread's attempts.

use std::thread;

use warpcell_device::{Result, error};

/// The compiler recurses deeply.
const STACK_BYTES: usize = 256 << 20;

pub(super) fn run<T: Send>(compile: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let guarded = || {
        // A system that refuses leaves NVRTC its way. So does a confined worker, which no such signal is meant for.
        #[cfg(target_os = "linux")]
        drop(keep_signal_handlers());
        compile()
    };
    thread::scope(|threads| {
        let builder = thread::Builder::new().name("warpcell-nvrtc".into()).stack_size(STACK_BYTES);
        let thread = builder
            .spawn_scoped(threads, guarded)
            .map_err(|cause| error!(OutOfMemory, "cannot start a thread: {cause}"))?;
        thread.join().unwrap_or_else(|_| Err(error!(CompileError, "the compiler failed")))
    })
}

/// From here on, this thread's calls that set a handler for either signal succeed and do nothing.
#[cfg(target_os = "linux")]
fn keep_signal_handlers() -> Result<(), Box<dyn std::error::Error>> {
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
        SeccompRule,
    };
    let is_for = |signal: i32| {
        let first_argument =
            SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, signal as u64);
        SeccompRule::new(vec![first_argument?])
    };
    let rules = [(libc::SYS_rt_sigaction, vec![is_for(libc::SIGINT)?, is_for(libc::SIGTERM)?])];
    let (otherwise, success) = (SeccompAction::Allow, SeccompAction::Errno(0));
    let filter =
        SeccompFilter::new(rules.into(), otherwise, success, std::env::consts::ARCH.try_into()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
