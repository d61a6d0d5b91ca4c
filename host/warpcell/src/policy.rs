//! The public policy.

use std::path::Path;
use std::time::Duration;

use warpcell_device::{Code, error};

use crate::file::read_file;
use crate::{Error, Result};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The limits on what each instance may hold, and on how long a call may take. The manual's page
/// on the policy lists the keys.
///
/// ```
/// let mut policy = warpcell::Policy::default();
/// policy.set("memory.device", "512MiB")?;
/// policy.set("timeout", "1.5s")?;
/// assert_eq!(policy.set("timeuot", "1s").unwrap_err().code(), "bad-policy");
/// # Ok::<(), warpcell::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy(pub(crate) warpcell_core::Policy);

impl Policy {
    /// Reads TOML. Keys that it leaves out keep their defaults, and an unknown key is refused.
    pub fn from_toml(text: &str) -> Result<Self> {
        Ok(Self(warpcell_core::Policy::from_toml(text)?))
    }

    /// Reads a TOML file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let not_text = |_| error!(BadPolicy, "not text in UTF-8");
        read_file(path, MAX_FILE_BYTES, Code::BadPolicy)
            .and_then(|bytes| String::from_utf8(bytes).map_err(not_text))
            .and_then(|text| warpcell_core::Policy::from_toml(&text))
            .map(Self)
            .map_err(|error| Error(error.context(path.display())))
    }

    /// Sets one key, such as `memory.device`, from text such as `2 GB`.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let value = value.trim();
        let unquoted = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        Ok(self.0.set(key.trim(), unquoted.unwrap_or(value))?)
    }

    /// Every key with its value, in a form that [`set`](Self::set) takes.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        self.0.settings()
    }
}

/// Reads a size as a policy does: `4096`, `512MiB` or `1.5 GB`.
pub fn parse_size(text: &str) -> Result<u64> {
    Ok(warpcell_core::parse_size(text)?)
}

/// Reads a duration as a policy does: `1.5s`, `200ms`, or a number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration> {
    Ok(warpcell_core::parse_duration(text)?)
}
