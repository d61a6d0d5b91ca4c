//! The public error.

use std::fmt;

use warpcell_device::{self as inner, Status};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something was refused or a call ended early.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(pub(crate) inner::Error);

impl Error {
    /// A stable name such as `out-of-bounds` or `timeout`. New codes may appear.
    pub fn code(&self) -> &'static str {
        self.0.code.as_str()
    }

    /// A sentence for a person. Its wording may change, and it may quote a plugin.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The names of the writable loans that the failed call may have changed. It has changed no other.
    pub fn changed_loans(&self) -> &[String] {
        &self.0.changed_loans
    }

    /// The status with which a program exited, if the code is `exit-status`.
    pub fn exit_code(&self) -> Option<u8> {
        self.0.exit_code
    }

    /// The class of the code. It is never [`Status::Ok`].
    pub fn status(&self) -> Status {
        self.0.code.status()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("code", &self.code())
            .field("message", &self.message())
            .finish()
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<inner::Error> for Error {
    fn from(error: inner::Error) -> Self {
        Self(error)
    }
}
