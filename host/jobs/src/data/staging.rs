//! Writes files whole: each beside its place first, then all into place by rename.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::mem;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use warpcell::Cancel;

use super::Destination;
use crate::{Failure, Result};

/// How much is written between two looks at the cancel flag.
const PIECE_BYTES: usize = 1 << 20;
/// A file with no name must stay open, and a process may have only so many.
const MAX_UNNAMED: usize = 128;

/// The staged files that have names. It is locked while files are renamed into place.
static NAMED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Writes the contents of one file.
pub type Fill<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

/// Writes all of the files or, short of a failed rename, none.
pub fn save(outputs: &[(&Destination, Fill<'_>)], cancel: &Cancel) -> Result<()> {
    let failed = |destination: &Destination, error: io::Error| match cancel.is_cancelled() {
        true => Failure::cancelled(),
        false => Failure::io(format!("cannot write {}: {error}", destination.path().display())),
    };
    let (streams, files): (Vec<_>, Vec<_>) =
        outputs.iter().copied().partition(|(to, _)| to.is_stream);
    let mut all_staged = Vec::new();
    for (destination, fill) in &files {
        let staged = stage(&destination.target, all_staged.len() < MAX_UNNAMED, *fill, cancel);
        all_staged.push(staged.map_err(|error| failed(destination, error))?);
    }
    // Streams go first: they fail more often than a rename, and the files are still untouched.
    for (destination, fill) in streams {
        let stream = File::options().append(true).open(&destination.target);
        stream
            .and_then(|stream| fill_file(&stream, fill, cancel))
            .map_err(|error| failed(destination, error))?;
    }
    let mut named = NAMED.lock();
    if cancel.is_cancelled() {
        return Err(Failure::cancelled());
    }
    for (staged, (destination, _)) in all_staged.iter_mut().zip(files) {
        staged
            .replace(&destination.target, &mut named)
            .map_err(|error| failed(destination, error))?;
    }
    Ok(())
}

/// For a process that is about to exit: waits for renames that have begun, removes what was staged, and lets no save go on.
pub fn abandon_saves() {
    let named = NAMED.lock();
    named.iter().for_each(|path| drop(fs::remove_file(path)));
    mem::forget(named);
}

fn stage(
    target: &Path,
    may_be_unnamed: bool,
    fill: Fill<'_>,
    cancel: &Cancel,
) -> io::Result<Staged> {
    let (file, mut staged) = Staged::beside(target, may_be_unnamed)?;
    fill_file(&file, fill, cancel)?;
    // A power cut must not lose both the old contents and the new.
    if target.exists() {
        file.sync_all()?;
    }
    if staged.name.is_none() {
        staged.unnamed = Some(file);
    }
    Ok(staged)
}

fn fill_file(file: &File, fill: Fill<'_>, cancel: &Cancel) -> io::Result<()> {
    let mut out = BufWriter::new(UntilCancelled { file, cancel });
    fill(&mut out).and_then(|()| out.flush())
}

struct UntilCancelled<'a> {
    file: &'a File,
    cancel: &'a Cancel,
}

impl Write for UntilCancelled<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.cancel.is_cancelled() {
            true => Err(io::Error::other(Failure::cancelled())),
            false => self.file.write(&bytes[..bytes.len().min(PIECE_BYTES)]),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A file that is not yet in its place. Where the system allows, it has no name, so that even a kill leaves nothing.
pub(super) struct Staged {
    name: Option<PathBuf>,
    unnamed: Option<File>,
}

impl Staged {
    /// An empty file in the target's folder, with the permissions that the target is to have.
    pub fn beside(target: &Path, may_be_unnamed: bool) -> io::Result<(File, Staged)> {
        let mut staged = Staged { name: None, unnamed: None };
        let file = match may_be_unnamed.then(|| unnamed::create(folder_of(target))) {
            Some(Ok(file)) => file,
            // Opened as any new file is, so the umask decides; a temporary file would be private.
            _ => staged.take_a_name(target, &mut NAMED.lock(), |path| File::create_new(path))?,
        };
        if let Ok(existing) = fs::metadata(target) {
            file.set_permissions(existing.permissions())?;
        }
        Ok((file, staged))
    }

    /// `create` makes the file under a hidden name beside the target.
    fn take_a_name<T>(
        &mut self,
        target: &Path,
        named: &mut BTreeSet<PathBuf>,
        create: impl FnMut(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        let made =
            tempfile::Builder::new().prefix(".warpcell-").make_in(folder_of(target), create)?;
        let (created, path) = made.keep()?;
        named.insert(self.name.insert(path).clone());
        Ok(created)
    }

    fn replace(&mut self, target: &Path, named: &mut BTreeSet<PathBuf>) -> io::Result<()> {
        if let Some(file) = self.unnamed.take() {
            self.take_a_name(target, named, |path| unnamed::link(&file, path))?;
        }
        if let Some(name) = &self.name {
            fs::rename(name, target)?;
            named.remove(name);
        }
        self.name = None;
        Ok(())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            drop(fs::remove_file(name));
            NAMED.lock().remove(name);
        }
    }
}

fn folder_of(target: &Path) -> &Path {
    target.parent().unwrap_or(target)
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    use super::*;

    /// Such a file is reached, and so given its name, only through `/proc`.
    fn path_to(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }

    pub fn create(folder: &Path) -> io::Result<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from(0o666))?);
        fs::metadata(path_to(&file)).map(|_| file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, path_to(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::*;

    pub fn create(_folder: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn link(_file: &File, _name: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn save_with(paths: &[&Path], fill: Fill<'_>, cancel: &Cancel) -> Result<()> {
        let destinations =
            Vec::from_iter(paths.iter().map(|path| Destination::check(path).unwrap()));
        save(&Vec::from_iter(destinations.iter().map(|to| (to, fill))), cancel)
    }

    fn save_new(paths: &[&Path]) {
        save_with(paths, &|out| out.write_all(b"new!"), &Cancel::new()).unwrap();
    }

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().permissions().mode() & 0o777
    }

    #[test]
    fn links_and_permissions_survive() {
        let folder = tempfile::tempdir().unwrap();
        let [old, link, dangling, new, usual] =
            ["old", "link", "dangling", "new", "usual"].map(|name| folder.path().join(name));
        fs::write(&usual, "").unwrap();
        fs::write(&old, "old").unwrap();
        fs::set_permissions(&old, fs::Permissions::from_mode(0o640)).unwrap();
        symlink("old", &link).unwrap();
        symlink("new", &dangling).unwrap();

        save_new(&[&link, &dangling]);
        assert!(link.is_symlink() && dangling.is_symlink());
        assert_eq!(fs::read(&old).unwrap(), b"new!");
        assert_eq!(fs::read(&new).unwrap(), b"new!");
        assert_eq!((mode(&old), mode(&new)), (0o640, mode(&usual)));
    }

    #[test]
    fn a_failed_or_cancelled_save_touches_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let paths = Vec::from_iter(
            (0..MAX_UNNAMED + 2).map(|number| folder.path().join(number.to_string())),
        );
        let paths = Vec::from_iter(paths.iter().map(PathBuf::as_path));
        fs::write(paths[0], "old").unwrap();
        for code in ["io", "cancelled"] {
            let (cancel, count) = (Cancel::new(), std::cell::Cell::new(0));
            let spoil_the_last = |out: &mut dyn Write| {
                count.set(count.get() + 1);
                match (count.get() == paths.len(), code) {
                    (true, "io") => return Err(io::ErrorKind::StorageFull.into()),
                    (true, _) => cancel.cancel(),
                    (false, _) => {}
                }
                out.write_all(b"new!")
            };
            assert_eq!(save_with(&paths, &spoil_the_last, &cancel).unwrap_err().code, code);
            assert_eq!(fs::read(paths[0]).unwrap(), b"old");
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        }
        save_new(&paths);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), paths.len());
    }

    #[test]
    fn a_pipe_is_written_in_place() {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("pipe");
        let made = std::process::Command::new("mkfifo").arg(&pipe).status();
        assert!(made.unwrap().success());
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| fs::read(&pipe).unwrap());
            save_new(&[&pipe]);
            assert_eq!(reader.join().unwrap(), b"new!");
        });
        assert!(!pipe.is_file());
    }
}
