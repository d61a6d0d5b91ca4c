//! The folders that a call is granted. Every path is resolved beneath an open folder, by cap-primitives.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Component, Path, PathBuf};

use cap_primitives::ambient_authority;
use cap_primitives::fs::{self as beneath, DirOptions, FollowSymlinks, OpenOptions};
use warpcell_core::Size;
use warpcell_device::{Error, error};

const MAX_READ_BYTES: u64 = 16 << 20;
const MAX_PATH_BYTES: usize = 4096;
/// What a new file or folder is charged, so that their number has a limit too.
const ENTRY_BYTES: u64 = 4096;

#[derive(Clone, Debug)]
pub(crate) struct Grant {
    pub path: PathBuf,
    pub writable: bool,
}

#[derive(Debug)]
pub(crate) enum FileError {
    NotGranted,
    System(io::Error),
    Quota(Error),
}

impl From<io::Error> for FileError {
    fn from(error: io::Error) -> Self {
        Self::System(error)
    }
}

type Result<T> = std::result::Result<T, FileError>;

#[derive(Default)]
pub(crate) struct Folders {
    /// The innermost comes first, so that its right holds.
    open: Vec<(Grant, File)>,
    limit: u64,
    charged: u64,
}

/// A path, as the granted folder that holds it and the way from there.
struct Place<'a> {
    folder: &'a File,
    rest: PathBuf,
}

impl Place<'_> {
    /// Opening anything but a plain file could block for good.
    fn size(&self) -> io::Result<u64> {
        match beneath::stat(self.folder, &self.rest, FollowSymlinks::Yes)? {
            found if found.is_file() => Ok(found.len()),
            found if found.is_dir() => Err(ErrorKind::IsADirectory.into()),
            _ => Err(ErrorKind::Unsupported.into()),
        }
    }

    fn open(&self, options: &OpenOptions) -> io::Result<File> {
        beneath::open(self.folder, &self.rest, options)
    }
}

fn without_dots(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

/// A folder for reading cannot be kept so inside a writable one: `..`, links and other spellings lead there too.
fn check_nesting(grants: &[Grant]) -> warpcell_device::Result<()> {
    let real_paths = |writable| {
        grants
            .iter()
            .filter(move |it| it.writable == writable)
            .filter_map(|it| it.path.canonicalize().ok())
    };
    for inner in real_paths(false) {
        if let Some(outer) = real_paths(true).find(|outer| inner.starts_with(outer)) {
            let (inner, outer) = (inner.display(), outer.display());
            return Err(error!(Usage, "{inner} cannot be read-only inside the writable {outer}"));
        }
    }
    Ok(())
}

impl Folders {
    pub fn open(grants: &[Grant], limit: u64) -> warpcell_device::Result<Self> {
        check_nesting(grants)?;
        let mut open = Vec::new();
        for Grant { path, writable } in grants {
            let folder = beneath::open_ambient_dir(path, ambient_authority()).map_err(|cause| {
                error!(NotFound, "cannot open the folder {}: {cause}", path.display())
            })?;
            open.push((Grant { path: without_dots(path), writable: *writable }, folder));
        }
        open.sort_by_key(|(grant, _)| std::cmp::Reverse(grant.path.components().count()));
        Ok(Self { open, limit, charged: 0 })
    }

    fn find(&self, path: &str, writes: bool) -> Result<Place<'_>> {
        if path.len() > MAX_PATH_BYTES {
            return Err(io::Error::from(ErrorKind::InvalidFilename).into());
        }
        let path = without_dots(Path::new(path));
        for (grant, folder) in &self.open {
            // The grant of `.` is an empty path, which every other begins with.
            let rest = path.strip_prefix(&grant.path).ok();
            let Some(rest) = rest.filter(|rest| rest.is_relative() && !rest.starts_with(".."))
            else {
                continue;
            };
            if writes && !grant.writable {
                return Err(io::Error::from(ErrorKind::ReadOnlyFilesystem).into());
            }
            return Ok(Place { folder, rest: Path::new(".").join(rest) });
        }
        Err(FileError::NotGranted)
    }

    fn charge(&mut self, bytes: u64) -> Result<()> {
        self.charged = self.charged.saturating_add(bytes);
        if self.charged <= self.limit {
            return Ok(());
        }
        let (charged, limit) = (Size(self.charged), Size(self.limit));
        Err(FileError::Quota(error!(
            QuotaExceeded,
            "the program would write {charged} to files, past the limit of {limit} (`limits.files`)"
        )))
    }

    pub fn size(&self, path: &str) -> Result<u64> {
        Ok(self.find(path, false)?.size()?)
    }

    pub fn read(&self, path: &str, offset: u64, size: u64) -> Result<Vec<u8>> {
        let place = self.find(path, false)?;
        let size = place.size()?.saturating_sub(offset).min(size).min(MAX_READ_BYTES);
        let (mut file, mut bytes) = (place.open(OpenOptions::new().read(true))?, Vec::new());
        file.seek(SeekFrom::Start(offset))?;
        file.take(size).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn write(&mut self, path: &str, offset: u64, bytes: &[u8]) -> Result<()> {
        let place = self.find(path, true)?;
        let gap = offset.saturating_sub(place.size()?);
        let mut file = place.open(OpenOptions::new().write(true))?;
        self.charge(gap.saturating_add(bytes.len() as u64))?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(file.write_all(bytes)?)
    }

    pub fn resize(&mut self, path: &str, size: u64) -> Result<()> {
        let growth = match self.find(path, true)?.size() {
            Err(error) if error.kind() == ErrorKind::NotFound => size.saturating_add(ENTRY_BYTES),
            old_size => size.saturating_sub(old_size?),
        };
        self.charge(growth)?;
        Ok(self
            .find(path, true)?
            .open(OpenOptions::new().write(true).create(true))?
            .set_len(size)?)
    }

    pub fn remove(&self, path: &str) -> Result<()> {
        let place = self.find(path, true)?;
        place.size()?;
        Ok(beneath::remove_file(place.folder, &place.rest)?)
    }

    pub fn make_folder(&mut self, path: &str) -> Result<()> {
        self.find(path, true)?;
        self.charge(ENTRY_BYTES)?;
        let Place { folder, rest } = self.find(path, true)?;
        Ok(beneath::create_dir(folder, &rest, &DirOptions::new())?)
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;

    use super::*;

    /// A folder with `secret` in it, beside the granted `in` and `out`.
    fn granted(limit: u64) -> (tempfile::TempDir, Folders, impl Fn(&str) -> String) {
        let root = tempfile::tempdir().unwrap();
        let base = root.path().to_owned();
        let path = move |name: &str| base.join(name).to_str().unwrap().to_owned();
        let grants = [("in", false), ("out", true)].map(|(name, writable)| {
            fs::create_dir(path(name)).unwrap();
            Grant { path: path(name).into(), writable }
        });
        fs::write(path("secret"), "secret").unwrap();
        fs::write(path("in/data"), "0123456789").unwrap();
        (root, Folders::open(&grants, limit).unwrap(), path)
    }

    #[test]
    fn no_path_leads_out_of_a_granted_folder() {
        let (_root, mut folders, path) = granted(1 << 20);
        std::os::unix::fs::symlink("../secret", path("out/link")).unwrap();
        std::os::unix::fs::symlink("../new", path("out/dangling")).unwrap();
        folders.make_folder(&path("out/sub")).unwrap();
        for name in ["secret", "out/../secret", "out/sub/../../secret", "out/link", "out/dangling"]
        {
            assert!(folders.read(&path(name), 0, 6).is_err(), "{name}");
            assert!(folders.resize(&path(name), 0).is_err(), "{name}");
        }
        assert_eq!(fs::read(path("secret")).unwrap(), b"secret");
        assert!(!Path::new(&path("new")).exists());
    }

    #[test]
    fn a_folder_for_reading_is_only_read() {
        let (_root, mut folders, path) = granted(1 << 20);
        assert_eq!(folders.read(&path("in/./data"), 7, u64::MAX).unwrap(), b"789");
        assert!(folders.write(&path("in/data"), 0, b"x").is_err());
        assert!(folders.resize(&path("in/data"), 0).is_err());
        assert!(folders.remove(&path("in/data")).is_err());
        assert!(folders.make_folder(&path("in/sub")).is_err());
        assert_eq!(fs::read(path("in/data")).unwrap(), b"0123456789");
    }

    #[test]
    fn a_folder_for_reading_is_refused_inside_a_writable_one() {
        let (_root, _, path) = granted(0);
        let grants = |inner_is_writable: bool| {
            [("out/..", !inner_is_writable), ("in", inner_is_writable)]
                .map(|(name, writable)| Grant { path: path(name).into(), writable })
        };
        assert!(Folders::open(&grants(false), 0).is_err());
        assert!(Folders::open(&grants(true), 0).is_ok());
    }

    #[test]
    fn gaps_and_new_files_count_against_the_limit() {
        let (_root, mut folders, path) = granted(ENTRY_BYTES + 100);
        folders.resize(&path("out/a"), 0).unwrap();
        folders.write(&path("out/a"), 90, b"0123456789").unwrap();
        assert!(matches!(folders.write(&path("out/a"), 0, b"x"), Err(FileError::Quota(_))));
        assert!(matches!(folders.resize(&path("out/b"), 0), Err(FileError::Quota(_))));
        assert!(!Path::new(&path("out/b")).exists());
    }
}
