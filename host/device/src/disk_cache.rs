//! Compiled code on disk, by the digest of all that it was made from. Its entries are run as they are, so
//! only a folder that no other user can write is used.

use std::env;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

const MAX_BYTES: u64 = 1 << 30;
const DIGEST_BYTES: usize = 32;
const EXTENSION: &str = "warpcell";

pub struct DiskCache {
    folder: PathBuf,
    limit: u64,
}

fn digest(parts: &[&[u8]]) -> [u8; DIGEST_BYTES] {
    let add = |hash: Sha256, part: &&[u8]| {
        hash.chain_update((part.len() as u64).to_le_bytes()).chain_update(part)
    };
    parts.iter().fold(Sha256::new(), add).finalize().into()
}

fn default_folder() -> Option<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|base| base.is_absolute());
    Some(base.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("warpcell"))
}

#[cfg(unix)]
fn make_private(folder: &Path) -> io::Result<bool> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let metadata = fs::metadata(folder)?;
    Ok(metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0)
}

/// Whose a folder is cannot be told here.
#[cfg(not(unix))]
fn make_private(_: &Path) -> io::Result<bool> {
    Ok(false)
}

impl DiskCache {
    /// The user's own, unless `WARPCELL_CACHE` names another or is `off`.
    pub fn shared() -> Option<&'static DiskCache> {
        static SHARED: LazyLock<Option<DiskCache>> = LazyLock::new(|| {
            let folder = match env::var_os("WARPCELL_CACHE").filter(|value| !value.is_empty()) {
                Some(value) if value == "off" => None,
                Some(value) => std::path::absolute(value).ok(),
                None => default_folder(),
            };
            DiskCache::open(folder?, MAX_BYTES)
        });
        SHARED.as_ref()
    }

    fn open(folder: PathBuf, limit: u64) -> Option<DiskCache> {
        make_private(&folder).ok()?.then_some(DiskCache { folder, limit })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn entry(&self, sources: &[&[u8]]) -> Entry<'_> {
        let key = digest(&[env!("CARGO_PKG_VERSION").as_bytes(), &digest(sources)]);
        Entry {
            cache: self,
            key,
            path: self.folder.join(hex::encode(key)).with_extension(EXTENSION),
        }
    }

    /// Removes the entries that were used longest ago.
    fn trim(&self) -> io::Result<()> {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let path = entry.ok()?.path();
            let metadata = fs::metadata(&path)
                .ok()
                .filter(|_| path.extension().is_some_and(|it| it == EXTENSION))?;
            Some((metadata.modified().ok()?, metadata.len(), path))
        };
        let mut entries: Vec<_> = fs::read_dir(&self.folder)?.filter_map(describe).collect();
        entries.sort_unstable();
        let mut bytes = 0;
        for (_, size, path) in entries.into_iter().rev() {
            bytes += size;
            if bytes > self.limit {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

/// Its file is a digest of its key and its contents, and then those contents.
pub struct Entry<'a> {
    cache: &'a DiskCache,
    key: [u8; DIGEST_BYTES],
    path: PathBuf,
}

impl Entry<'_> {
    /// Exactly what was stored; nothing if that is missing or damaged.
    pub fn load(&self) -> Option<Vec<u8>> {
        let file = fs::read(&self.path).ok()?;
        let (stored, contents) = file.split_at_checked(DIGEST_BYTES)?;
        drop(File::open(&self.path).and_then(|file| file.set_modified(SystemTime::now())));
        (stored == digest(&[&self.key, contents])).then(|| contents.to_vec())
    }

    /// A full or read-only disk only costs the next run its time.
    pub fn store(&self, contents: &[u8]) {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.cache.folder)?;
            file.write_all(&digest(&[&self.key, contents]))?;
            file.write_all(contents)?;
            file.persist(&self.path)?;
            self.cache.trim()
        };
        drop(write());
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn an_entry_comes_back_whole_or_not_at_all() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache::open(folder.path().join("cache"), MAX_BYTES).unwrap();
        let (entry, other) = (cache.entry(&[b"ab", b"c"]), cache.entry(&[b"a", b"bc"]));
        entry.store(b"code");
        assert_eq!((entry.load(), other.load()), (Some(b"code".to_vec()), None));
        let modes = [&cache.folder, &entry.path]
            .map(|path| fs::metadata(path).unwrap().permissions().mode() & 0o777);
        assert_eq!(modes, [0o700, 0o600]);

        let whole = fs::read(&entry.path).unwrap();
        fs::write(&other.path, &whole).unwrap();
        assert_eq!(other.load(), None);
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 1;
            for damaged in [&changed[..], &whole[..at]] {
                fs::write(&entry.path, damaged).unwrap();
                assert_eq!(entry.load(), None);
            }
        }
    }

    #[test]
    fn a_folder_that_others_can_write_is_not_used() {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        assert!(DiskCache::open(folder.path().into(), MAX_BYTES).is_none());
    }

    #[test]
    fn the_oldest_entries_make_room_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache::open(folder.path().join("cache"), 100).unwrap();
        fs::write(cache.folder.join("notes"), [0; 200]).unwrap();
        let (old, new) = (cache.entry(&[b"old"]), cache.entry(&[b"new"]));
        old.store(&[0; 40]);
        File::open(&old.path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        new.store(&[0; 40]);
        assert!(
            old.load().is_none() && new.load().is_some() && cache.folder.join("notes").exists()
        );
    }
}
