use std::borrow::Cow;
use std::fmt;

use crate::Module;
use crate::typed::Location;

/// Why a module or a kernel is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The line of the PTX, counted from 1; 0 stands for the whole file.
    pub line: u32,
    pub message: String,
    /// The line that the PTX was compiled from, such as `k.cu:2`, if the PTX has line information.
    pub source_line: Option<String>,
}

impl Error {
    pub fn new(line: u32, message: impl Into<String>) -> Error {
        let message = message.into();
        Error { line, message, source_line: None }
    }

    /// Adds the source's line, unless the error has one already.
    pub fn at(mut self, module: &Module, location: Option<Location>) -> Error {
        self.source_line = self.source_line.or_else(|| {
            let Location { file, line, .. } = location?;
            Some(format!("{}:{line}", shortened(module.source_file(file)?)))
        });
        self
    }

    /// Refuses `value` if it is over `limit`. `what` is a noun phrase such as "the register count".
    pub fn check_limit(line: u32, what: &str, value: u64, limit: u64) -> Result<(), Error> {
        if value <= limit {
            return Ok(());
        }
        let message = format!("{what} is {value}, over the limit of {limit}");
        Err(Error::new(line, message))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.line, &self.source_line) {
            (0, _) => f.write_str(&self.message),
            (line, None) => write!(f, "line {line}: {}", self.message),
            (line, Some(source)) => write!(f, "PTX line {line} ({source}): {}", self.message),
        }
    }
}

impl std::error::Error for Error {}

/// The end of a path. Each kernel of a module may be refused with the same path, so a huge one must not be copied whole.
fn shortened(path: &str) -> Cow<'_, str> {
    const LONGEST: usize = 256;
    match path.get(path.len().saturating_sub(LONGEST)..) {
        Some(end) if end.len() < path.len() => format!("...{end}").into(),
        _ => path.into(),
    }
}

/// Quotes the input in a message, at a length that a person can read.
pub(crate) fn quote(text: &str) -> String {
    const LONGEST: usize = 100;
    match text.get(..LONGEST) {
        Some(start) if text.len() > LONGEST => format!("`{start}...`"),
        _ => format!("`{text}`"),
    }
}
