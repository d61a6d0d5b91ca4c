//! Ctrl-C, SIGTERM and SIGHUP. The first cancels the work, and the command ends by itself. If it is stuck in something
//! that cannot be cancelled, such as opening a pipe, the process ends without it.

use std::sync::mpsc;
use std::time::Duration;
use std::{panic, process, thread};

use warpcell::Cancel;
use warpcell_jobs::Failure;

use crate::report::Report;
use crate::reporter::Reporter;

/// How long a cancelled command gets to end, unless a second signal comes.
const GRACE: Duration = Duration::from_secs(1);
/// As much as the main thread usually has.
const STACK_BYTES: usize = 8 << 20;
/// The exit code that Rust gives a panic.
const PANICKED: i32 = 101;

/// Runs the command, which exits the process, on another thread. This one is never busy, so it takes each signal at once.
pub fn supervise(
    cancel: Cancel,
    reporter: &Reporter,
    command: impl FnOnce() + Send + 'static,
) -> ! {
    let (sender, signals) = mpsc::channel();
    let on_signal = move || {
        cancel.cancel();
        _ = sender.send(());
    };
    let work = || {
        drop(panic::catch_unwind(panic::AssertUnwindSafe(command)));
        process::exit(PANICKED)
    };
    let started = ctrlc::set_handler(on_signal)
        .map_err(|error| format!("cannot handle signals: {error}"))
        .and_then(|()| {
            let thread =
                thread::Builder::new().name("warpcell-command".into()).stack_size(STACK_BYTES);
            thread.spawn(work).map_err(|error| format!("cannot start a thread: {error}"))
        });
    if let Err(message) = started {
        reporter.exit_with(Report::of_failure(Failure::io(message)));
    }
    _ = signals.recv();
    _ = signals.recv_timeout(GRACE);
    reporter.abandon()
}
