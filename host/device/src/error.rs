//! The one error type of the runtime, with its stable codes.

use warpcell_ptx::report::Rule;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// How a run ended, as the command line reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// All went well.
    Ok,
    /// The plugin said that it failed.
    Failed,
    /// Bad usage or input, or a kernel that is not accepted.
    Refused,
    /// The plugin or one of its kernels broke a rule.
    Fault,
    /// A quota or the deadline was reached.
    Limit,
    /// Not the plugin's doing, as far as is known.
    Error,
    /// The device lacks what the plugin needs.
    Waived,
}

impl Status {
    /// The name in JSON output.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Refused => "refused",
            Self::Fault => "fault",
            Self::Limit => "limit",
            Self::Error => "error",
            Self::Waived => "waived",
        }
    }

    /// The command line's exit code.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Ok => 0,
            Self::Failed => 1,
            Self::Refused => 2,
            Self::Fault | Self::Limit => 3,
            Self::Error => 4,
            Self::Waived => 77,
        }
    }
}

macro_rules! codes {
    ($($code:ident $name:literal $status:ident,)*) => {
        /// A code's name and status are promised for good.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code { $($code,)* }

        impl Code {
            pub const ALL: &[Code] = &[$(Code::$code,)*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$code => $name,)* }
            }

            pub fn status(self) -> Status {
                match self { $(Self::$code => Status::$status,)* }
            }
        }
    };
}

codes! {
    PluginFailed "plugin-failed" Failed,
    Mismatch "mismatch" Failed,
    ExitStatus "exit-status" Failed,
    Usage "usage" Refused,
    BadInput "bad-input" Refused,
    BadPlugin "bad-plugin" Refused,
    BadPolicy "bad-policy" Refused,
    BadPtx "bad-ptx" Refused,
    CompileError "compile-error" Refused,
    KernelRefused "kernel-refused" Refused,
    NotFound "not-found" Refused,
    InvalidArgument "invalid-argument" Refused,
    OutOfBounds "out-of-bounds" Fault,
    Misaligned "misaligned" Fault,
    ReadOnly "read-only" Fault,
    StaleHandle "stale-handle" Fault,
    Trap "trap" Fault,
    BarrierDivergence "barrier-divergence" Fault,
    DataRace "data-race" Fault,
    UninitializedRead "uninitialized-read" Fault,
    Timeout "timeout" Limit,
    QuotaExceeded "quota-exceeded" Limit,
    Cancelled "cancelled" Error,
    InstanceEnded "instance-ended" Error,
    NoDevice "no-device" Error,
    NoCompiler "no-compiler" Error,
    OutOfMemory "out-of-memory" Error,
    DeviceError "device-error" Error,
    DeviceLost "device-lost" Error,
    WorkerLost "worker-lost" Error,
    NoConfinement "no-confinement" Error,
    Waived "waived" Waived,
    Unsupported "unsupported" Waived,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
    /// The loans that the failed call may have changed.
    pub changed_loans: Box<[String]>,
    /// The status with which a program exited.
    pub exit_code: Option<u8>,
}

impl Error {
    /// Messages quote what plugins send, so they have a limit like all else that grows.
    const MAX_MESSAGE_BYTES: usize = 8192;

    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let mut message = message.into();
        if message.len() > Self::MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(Self::MAX_MESSAGE_BYTES - 3));
            message.push_str("...");
            message.shrink_to_fit();
        }
        Self { code, message, changed_loans: Box::default(), exit_code: None }
    }

    pub fn exit_status(status: u8) -> Self {
        let message = format!("the program exited with status {status}");
        Self { exit_code: Some(status), ..Self::new(Code::ExitStatus, message) }
    }

    /// Says where the error arose: a file, a call, a kernel.
    pub fn context(self, place: impl std::fmt::Display) -> Self {
        Self {
            changed_loans: self.changed_loans,
            exit_code: self.exit_code,
            ..Self::new(self.code, format!("{place}: {}", self.message))
        }
    }
}

impl From<Rule> for Code {
    fn from(rule: Rule) -> Self {
        match rule {
            Rule::OutOfBounds => Self::OutOfBounds,
            Rule::Misaligned => Self::Misaligned,
            Rule::ReadOnly => Self::ReadOnly,
            Rule::Freed => Self::StaleHandle,
            Rule::Trap => Self::Trap,
            Rule::BarrierDivergence => Self::BarrierDivergence,
        }
    }
}

/// Makes an [`Error`] from a code and a format string.
#[macro_export]
macro_rules! error {
    ($code:ident, $($message:tt)*) => {
        $crate::Error::new($crate::Code::$code, format!($($message)*))
    };
}

/// Returns an [`Error`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $code:ident, $($message:tt)*) => {
        if !$condition {
            return Err($crate::error!($code, $($message)*).into());
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let error = Error::new(Code::Trap, "é".repeat(10_000)).context("x");
        assert!(error.message.len() <= Error::MAX_MESSAGE_BYTES);
        assert!(error.message.starts_with("x: éé") && error.message.ends_with("é..."));
    }

    #[test]
    fn the_manual_lists_every_code_with_its_status() {
        let manual = include_str!("../../../docs/errors.md");
        for code in Code::ALL {
            let row = format!("| `{}` | `{}` |", code.as_str(), code.status().as_str());
            assert!(manual.contains(&row), "docs/errors.md lacks {row}");
        }
    }
}
