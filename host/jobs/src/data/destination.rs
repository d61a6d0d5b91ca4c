//! Where an output goes, checked before any work is spent on it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::staging::Staged;
use crate::{Failure, Result};

/// As many links as Linux follows.
const MAX_LINKS: usize = 40;

pub struct Destination {
    /// The path as it was typed. Its extension decides the format.
    path: PathBuf,
    /// The path with every link followed, unless it is a stream.
    pub(super) target: PathBuf,
    /// A pipe, a device or an open descriptor: written in place, never replaced.
    pub(super) is_stream: bool,
}

impl Destination {
    /// Checks that the path can be written.
    pub fn check(path: &Path) -> Result<Destination> {
        Destination::examine(path).map_err(|error| Failure::unusable_path("write", path, &error))
    }

    /// Checks that no two lead to one file.
    pub fn check_distinct<'a>(all: impl IntoIterator<Item = &'a Destination>) -> Result<()> {
        let mut seen = HashMap::new();
        for Destination { path, target, .. } in
            all.into_iter().filter(|it| it.target != Path::new("/dev/null"))
        {
            if let Some(earlier) = seen.insert(target, path) {
                return Err(Failure::usage(format!(
                    "two outputs go to one file: {} and {}",
                    earlier.display(),
                    path.display()
                )));
            }
        }
        Ok(())
    }

    /// Whether it leads to a file that is there under this name.
    pub fn is_the_file(&self, other: &Path) -> bool {
        other.canonicalize().is_ok_and(|other| other == self.target)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn examine(path: &Path) -> io::Result<Destination> {
        let existing = match fs::metadata(path) {
            Ok(metadata) => Some(metadata),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let ends_in_slash = path.to_string_lossy().ends_with(std::path::is_separator);
        if ends_in_slash || existing.as_ref().is_some_and(|found| found.is_dir()) {
            return Err(io::Error::other("it names a folder, not a file"));
        }
        if existing.as_ref().is_some_and(|found| !found.is_file() || names_descriptor(path)) {
            return Ok(Destination {
                path: path.to_owned(),
                target: fs::canonicalize(path)
                    .ok()
                    .filter(|_| !names_descriptor(path))
                    .unwrap_or_else(|| path.to_owned()),
                is_stream: true,
            });
        }
        if existing.is_some() {
            // A rename would replace even a file that is protected from writing.
            File::options().write(true).open(path)?;
        }
        let destination =
            Destination { path: path.to_owned(), target: follow_links(path)?, is_stream: false };
        Staged::beside(&destination.target, true)?;
        Ok(destination)
    }
}

/// These may lead to a regular file, which the shell has open and a rename would take from it.
fn names_descriptor(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"]
        .iter()
        .any(|prefix| path.starts_with(prefix))
}

/// Like `fs::canonicalize`, but the file at the end need not exist yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(io::Error::other("it does not name a file"));
        };
        let folder = fs::canonicalize(folder).map_err(|error| match error.kind() {
            kind @ io::ErrorKind::NotFound => {
                io::Error::new(kind, format!("there is no folder {}", folder.display()))
            }
            _ => error,
        })?;
        match fs::read_link(&path) {
            Ok(next) => path = folder.join(next),
            Err(_) => return Ok(folder.join(name)),
        }
    }
    Err(io::Error::other("it leads through too many links"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unusable_paths_are_refused_and_nothing_is_left_behind() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("sub")).unwrap();
        for (names, code) in [
            (&["missing/a.npy"][..], "not-found"),
            (&["sub"], "bad-input"),
            (&["new/"], "bad-input"),
            (&["a.npy", "sub/../a.npy"], "usage"),
        ] {
            let paths: Vec<_> = names.iter().map(|name| folder.path().join(name)).collect();
            let checked: Result<Vec<_>> =
                paths.iter().map(|path| Destination::check(path)).collect();
            let checked = checked.and_then(|all| Destination::check_distinct(&all));
            assert_eq!(checked.err().unwrap().code, code, "{names:?}");
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
