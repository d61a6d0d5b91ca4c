//! Why a command did not succeed.

use std::io;
use std::path::Path;

use warpcell::Status;

use crate::report::Report;

pub const DUPLICATE_ID: &str = "duplicate-id";

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub struct Failure {
    pub status: Status,
    pub code: &'static str,
    pub message: String,
    /// What the command found before it failed.
    pub findings: Box<Report>,
}

impl Failure {
    fn new(status: Status, code: &'static str, message: impl ToString) -> Failure {
        Failure { status, code, message: message.to_string(), findings: Box::default() }
    }

    pub fn usage(message: impl ToString) -> Failure {
        Failure::new(Status::Refused, "usage", message)
    }

    pub fn bad_input(message: impl ToString) -> Failure {
        Failure::new(Status::Refused, "bad-input", message)
    }

    pub fn not_found(message: impl ToString) -> Failure {
        Failure::new(Status::Refused, "not-found", message)
    }

    pub fn kernel_refused(message: impl ToString, findings: Report) -> Failure {
        Failure::new(Status::Refused, "kernel-refused", message).with_findings(findings)
    }

    pub fn tests_failed(message: impl ToString) -> Failure {
        Failure::new(Status::Failed, "test-failed", message)
    }

    pub fn jobs_failed(message: impl ToString) -> Failure {
        Failure::new(Status::Failed, "job-failed", message)
    }

    pub fn duplicate_id(message: impl ToString) -> Failure {
        Failure::new(Status::Refused, DUPLICATE_ID, message)
    }

    pub fn waived(message: impl ToString) -> Failure {
        Failure::new(Status::Waived, "waived", message)
    }

    pub fn with_findings(self, findings: Report) -> Failure {
        Failure { findings: Box::new(findings), ..self }
    }

    pub fn io(message: impl ToString) -> Failure {
        Failure::new(Status::Error, "io", message)
    }

    pub fn cancelled() -> Failure {
        Failure::new(Status::Error, "cancelled", "cancelled by a signal")
    }

    /// Refuses a path from the command line, which could not be used to do `action`.
    pub fn unusable_path(action: &str, path: &Path, error: &io::Error) -> Failure {
        let message = format!("cannot {action} {}: {error}", path.display());
        match error.kind() {
            io::ErrorKind::NotFound => Failure::not_found(message),
            _ => Failure::bad_input(message),
        }
    }

    pub fn in_file(mut self, path: &Path) -> Failure {
        self.message = format!("{}: {}", path.display(), self.message);
        self
    }
}

impl From<warpcell::Error> for Failure {
    fn from(error: warpcell::Error) -> Failure {
        Failure::new(error.status(), error.code(), error.message())
    }
}
