//! The end of every command: its report, as text or JSON, and the exit code.

use std::io::{self, BufWriter, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;
use std::{process, thread};

use clap::error::ErrorKind;
use serde_json::json;
use warpcell::Status;
use warpcell_jobs::{Failure, data, json};

use crate::console::{Console, SHORT_PATIENCE};
use crate::escape;
use crate::report::{Print, Report, write_line};

#[derive(Clone)]
pub struct Reporter {
    pub prints_json: bool,
    console: Console,
    device: Arc<OnceLock<String>>,
    /// How long a reader of stderr may take nothing before the process exits without it. Unset, it may for good.
    patience: Arc<OnceLock<Duration>>,
    /// Whether stdout is to get no object, or no more than it has.
    has_left_stdout: Arc<AtomicBool>,
}

impl Reporter {
    pub fn new(prints_json: bool, console: Console) -> Reporter {
        Reporter {
            prints_json,
            console,
            device: Arc::default(),
            patience: Arc::default(),
            has_left_stdout: Arc::default(),
        }
    }

    pub fn set_device(&self, name: &str) {
        self.device.get_or_init(|| name.to_owned());
    }

    pub fn set_patience(&self, patience: Duration) {
        self.patience.get_or_init(|| patience.max(SHORT_PATIENCE));
    }

    /// From here on stdout is the command's own, and no object is printed at the end.
    pub fn leave_stdout(&self) {
        self.has_left_stdout.store(true, Ordering::SeqCst);
    }

    /// Prints a line that should not wait for the end. JSON has none.
    pub fn print_now(&self, line: &str) {
        if !self.prints_json {
            _ = self.console.aside(|| write_line(&mut io::stdout(), line));
        }
    }

    pub fn exit_with(&self, report: Report) -> ! {
        let code = report.failure.as_ref().map(|failure| failure.code);
        let status = self.print(report);
        // A call that ran out of time may have spent it on this very reader.
        let is_late = matches!(code, Some("timeout" | "cancelled"));
        let patience = if is_late {
            SHORT_PATIENCE
        } else {
            self.patience.get().copied().unwrap_or(Duration::MAX)
        };
        self.console.stderr.flush(patience);
        // No destructor runs, so a stuck GPU cannot hold the process.
        if is_late { exit_at_once(status) } else { process::exit(status.exit_code().into()) }
    }

    /// Ends the process as `cancelled`, whatever its other threads are doing. Even stdout may be what they are stuck on.
    pub fn abandon(&self) -> ! {
        data::abandon_saves();
        let (reporter, (done, is_done)) = (self.clone(), mpsc::channel::<()>());
        drop(thread::Builder::new().spawn(move || {
            reporter.console.end_progress();
            reporter.print(Report::of_failure(Failure::cancelled()));
            reporter.console.stderr.flush(SHORT_PATIENCE);
            drop(done);
        }));
        _ = is_done.recv_timeout(4 * SHORT_PATIENCE);
        exit_at_once(Status::Error)
    }

    /// Ends with what clap has to say: a mistake, the help or the version.
    pub fn exit_with_usage(&self, error: &clap::Error) -> ! {
        let text = error.render().to_string();
        self.exit_with(match error.kind() {
            ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => Report::of_text(text),
            ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
                Report::of_failure(Failure::usage(format!("a command is needed\n\n{text}")))
            }
            _ => Report::of_failure(Failure::usage(text.trim_start_matches("error: ").trim_end())),
        })
    }

    /// Gives the status to exit with.
    fn print(&self, Report { members, text, summary, failure }: Report) -> Status {
        self.console.stderr.flush(SHORT_PATIENCE);
        let mut stdout = BufWriter::new(io::stdout());
        // With nothing to print, stdout is left alone: a program's output may be stuck on it.
        let printed = match self.prints_json {
            true => self
                .print_object(&mut stdout, failure.as_ref(), members)
                .and_then(|()| stdout.flush()),
            false if text.is_empty() => Ok(()),
            false => text
                .into_iter()
                .try_for_each(|print| print(&mut stdout))
                .and_then(|()| stdout.flush()),
        };
        let unprinted = match printed {
            // A reader that has left, like `head`, has all that it wanted.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Some(Failure::io(format!("cannot write to stdout: {error}")))
            }
            _ => None,
        };
        summary.iter().filter(|_| !self.prints_json).for_each(|line| self.console.note(line));
        let Some(Failure { status, code, message }) = failure.or(unprinted) else {
            return Status::Ok;
        };
        // Also with `--json`, whose stdout often goes where nobody is looking.
        let message = escape::paragraph(&message);
        self.console
            .stderr
            .write_line(&format!("warpcell: {} ({code}): {message}", status.as_str()));
        status
    }

    fn print_object(
        &self,
        out: &mut dyn Write,
        failure: Option<&Failure>,
        members: Vec<Print>,
    ) -> io::Result<()> {
        if self.has_left_stdout.swap(true, Ordering::SeqCst) {
            return Ok(());
        }
        let status = failure.map_or(Status::Ok, |failure| failure.status);
        let mut first = json!({"status": status.as_str(), "device": self.device.get()});
        if let Some(Failure { code, message, .. }) = failure {
            first["code"] = json!(code);
            first["message"] = json!(message);
        }
        out.write_all(b"{")?;
        json::write_members(out, &first)?;
        members.into_iter().try_for_each(|print| out.write_all(b",").and_then(|()| print(out)))?;
        out.write_all(b"}\n")
    }
}

/// Runs no library's exit handler either: a compiler that was left behind on its thread still uses what those would free.
#[cfg(unix)]
#[expect(unsafe_code, reason = "Rust has no exit without handlers")]
fn exit_at_once(status: Status) -> ! {
    // SAFETY: this touches no memory, and does not return.
    unsafe { libc::_exit(status.exit_code().into()) }
}

#[cfg(not(unix))]
fn exit_at_once(status: Status) -> ! {
    process::exit(status.exit_code().into())
}
