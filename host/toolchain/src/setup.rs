//! Where the toolchain lies, and how its parts come to be there.
//!
//! A part's folder is named by a digest of all that it is made from. It is filled under another name and then renamed,
//! so a folder that exists is whole, whatever was interrupted.

use std::env;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use warpcell_device::{DiskCache, Result, ensure, error};

use crate::tools::{Tools, file_error};
use crate::{PACKAGES, Progress, carried, packages, runtime, system};

/// Rises with each change to how the libraries are compiled.
const REVISION: &[u8] = b"libraries 2";

pub struct Toolchain {
    root: PathBuf,
    pub(crate) tools: Tools,
    /// The folder of musl, libc++ and their helpers.
    pub(crate) system: PathBuf,
    /// The folder of the CUDA runtime and its headers.
    pub(crate) runtime: PathBuf,
}

impl Toolchain {
    /// The one in the cache, or in the folder that `WARPCELL_TOOLCHAIN` names. It need not be set up.
    pub fn locate() -> Result<Self> {
        let root = match env::var_os("WARPCELL_TOOLCHAIN").filter(|value| !value.is_empty()) {
            Some(folder) => std::path::absolute(&folder).map_err(file_error(folder.as_ref()))?,
            None => {
                DiskCache::shared().map(|cache| cache.folder().join("cuda")).ok_or_else(|| {
                    error!(
                        NoCompiler,
                        "the CUDA C++ toolchain lives in the cache, which is off or not private; \
                     name a folder for it in WARPCELL_TOOLCHAIN"
                    )
                })?
            }
        };
        let mut digest = Sha256::new().chain_update(PACKAGES.join(" "));
        let part = |name: &str, digest: &Sha256| {
            root.join(format!("{name}-{}", hex::encode(&digest.clone().finalize()[..8])))
        };
        let tools = Tools::at(part("tools", &digest));
        digest.update(REVISION);
        carried::cuda_files("libc").iter().for_each(|file| digest.update(file.contents()));
        let system = part("system", &digest);
        carried::cuda_files("").iter().for_each(|file| digest.update(file.contents()));
        let runtime = part("runtime", &digest);
        Ok(Self { root, tools, system, runtime })
    }

    pub fn folder(&self) -> &Path {
        &self.root
    }

    pub fn is_set_up(&self) -> bool {
        self.tools.folder.is_dir()
    }

    /// Fetches and builds whatever is missing. Another process that does so at the same time is waited for.
    pub fn set_up(&self, progress: Progress<'_>) -> Result<()> {
        if [&self.tools.folder, &self.system, &self.runtime].iter().all(|part| part.is_dir()) {
            return Ok(());
        }
        let _lock = self.lock(progress)?;
        self.make(&self.tools.folder, |into| packages::fetch(into, progress))?;
        self.make(&self.system, |into| system::build(&self.tools, into, progress))?;
        self.make(&self.runtime, |into| runtime::build(&self.tools, into, progress))
    }

    /// A build never fetches. It does compile the libraries, which a new release may have changed.
    pub fn require(&self, progress: Progress<'_>) -> Result<()> {
        ensure!(
            self.is_set_up(),
            NoCompiler,
            "CUDA C++ programs need a toolchain that is not here yet; run `warpcell setup` once"
        );
        self.set_up(progress)
    }

    fn lock(&self, progress: Progress<'_>) -> Result<File> {
        let path = self.root.join("lock");
        fs::create_dir_all(&self.root).map_err(file_error(&self.root))?;
        let lock = File::create(&path).map_err(file_error(&path))?;
        match lock.try_lock() {
            Ok(()) => Ok(()),
            Err(TryLockError::Error(cause)) => Err(cause),
            Err(TryLockError::WouldBlock) => {
                progress("waiting for another setup");
                lock.lock()
            }
        }
        .map_err(file_error(&path))?;
        Ok(lock)
    }

    /// The caller holds the lock.
    fn make(&self, part: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        if part.is_dir() {
            return Ok(());
        }
        // A killed setup's children may still be writing to its folder, so this one takes a new name.
        let unfinished = self.root.join("unfinished");
        drop(fs::remove_dir_all(&unfinished));
        fs::create_dir_all(&unfinished).map_err(file_error(&unfinished))?;
        let folder = tempfile::tempdir_in(&unfinished).map_err(file_error(&unfinished))?;
        let filled = folder.path().join("part");
        fs::create_dir(&filled).map_err(file_error(&filled))?;
        fill(&filled)?;
        fs::rename(&filled, part).map_err(file_error(part))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn toolchain_in(root: &Path) -> Toolchain {
        let (system, runtime) = (root.join("system"), root.join("runtime"));
        Toolchain { root: root.into(), tools: Tools::at(root.join("tools")), system, runtime }
    }

    #[test]
    fn a_part_appears_whole_or_not_at_all_and_is_made_once() {
        let root = tempfile::tempdir().unwrap();
        let (toolchain, part) = (toolchain_in(root.path()), root.path().join("part"));
        let half_made = toolchain.make(&part, |into| {
            fs::write(into.join("first"), "").unwrap();
            Err(error!(NoCompiler, "interrupted"))
        });
        assert!(half_made.is_err() && !part.exists());
        toolchain
            .make(&part, |into| fs::write(into.join("second"), "").map_err(file_error(into)))
            .unwrap();
        toolchain.make(&part, |_| panic!("made again")).unwrap();
        assert!(part.join("second").exists() && !part.join("first").exists());
    }

    #[test]
    fn a_second_setup_waits_for_the_first_and_keeps_its_part() {
        let root = tempfile::tempdir().unwrap();
        let (toolchain, (told, heard)) = (toolchain_in(root.path()), std::sync::mpsc::channel());
        let first = toolchain.lock(&|_| {}).unwrap();
        std::thread::scope(|threads| {
            let second =
                threads.spawn(|| toolchain.set_up(&|it| told.send(it.to_owned()).unwrap()));
            assert_eq!(heard.recv().unwrap(), "waiting for another setup");
            for part in [&toolchain.tools.folder, &toolchain.system, &toolchain.runtime] {
                toolchain.make(part, |_| Ok(())).unwrap();
            }
            drop(first);
            second.join().unwrap().unwrap();
        });
        assert_eq!(heard.try_iter().count(), 0);
    }

    #[test]
    fn a_build_without_the_tools_says_what_to_run() {
        let root = tempfile::tempdir().unwrap();
        let error = toolchain_in(root.path()).require(&|_| {}).unwrap_err();
        assert!(error.message.contains("run `warpcell setup`"), "{error}");
    }
}
