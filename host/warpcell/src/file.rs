//! Reads the files that the library is given by name.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use warpcell_core::Size;
use warpcell_device::{Code, Error, Result};

/// Reads a file of at most `limit` bytes, or fails with `code`. A larger one is refused by its size, unread.
pub(crate) fn read_file(path: &Path, limit: u64, code: Code) -> Result<Vec<u8>> {
    let unreadable = |cause: io::Error| {
        let code = if cause.kind() == io::ErrorKind::NotFound { Code::NotFound } else { code };
        Error::new(code, format!("cannot be read: {cause}"))
    };
    let key = if code == Code::BadPlugin { " (`limits.plugin`)" } else { "" };
    let too_large =
        |what: &str| Error::new(code, format!("{what} the limit of {}{key}", Size(limit)));

    let file = File::open(path).map_err(unreadable)?;
    let size = file.metadata().map_err(unreadable)?.len();
    if size > limit {
        return Err(too_large(&format!("its {} pass", Size(size))));
    }
    // A pipe has no size to ask for.
    let mut bytes = Vec::new();
    file.take(limit.saturating_add(1)).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > limit { Err(too_large("it passes")) } else { Ok(bytes) }
}
