//! Why a job or a command did not succeed.

use std::path::Path;
use std::{fmt, io};

use warpcell::Status;

pub(crate) const DUPLICATE_ID: &str = "duplicate-id";

pub type Result<T> = std::result::Result<T, Failure>;

/// One of the library's errors, or one that only a job or a command can have.
#[derive(Clone, Debug)]
pub struct Failure {
    pub status: Status,
    pub code: &'static str,
    pub message: String,
}

impl Failure {
    fn new(status: Status, code: &'static str, message: impl ToString) -> Failure {
        Failure { status, code, message: message.to_string() }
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

    pub fn kernel_refused(message: impl ToString) -> Failure {
        Failure::new(Status::Refused, "kernel-refused", message)
    }

    pub(crate) fn bad_plugin(message: impl ToString) -> Failure {
        Failure::new(Status::Refused, "bad-plugin", message)
    }

    pub(crate) fn quota_exceeded(message: impl ToString) -> Failure {
        Failure::new(Status::Limit, "quota-exceeded", message)
    }

    pub fn worker_lost(message: impl ToString) -> Failure {
        Failure::new(Status::Error, "worker-lost", message)
    }

    pub fn tests_failed(message: impl ToString) -> Failure {
        Failure::new(Status::Failed, "test-failed", message)
    }

    pub fn jobs_failed(message: impl ToString) -> Failure {
        Failure::new(Status::Failed, "job-failed", message)
    }

    pub(crate) fn duplicate_id(message: impl ToString) -> Failure {
        Failure::new(Status::Refused, DUPLICATE_ID, message)
    }

    pub fn waived(message: impl ToString) -> Failure {
        Failure::new(Status::Waived, "waived", message)
    }

    pub fn io(message: impl ToString) -> Failure {
        Failure::new(Status::Error, "io", message)
    }

    pub fn cancelled() -> Failure {
        Failure::new(Status::Error, "cancelled", "cancelled by a signal")
    }

    /// Refuses a path that could not be used to do `action`. If the error holds a failure, that is the cause.
    pub fn unusable_path(action: &str, path: &Path, error: &io::Error) -> Failure {
        if let Some(failure) = error.get_ref().and_then(|inner| inner.downcast_ref::<Failure>()) {
            return failure.clone().in_file(path);
        }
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

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
