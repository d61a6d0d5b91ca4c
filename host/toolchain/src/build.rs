//! A build, from sources to a plugin.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rayon::prelude::*;
use warpcell_device::{Result, ensure, error};

use crate::cache::CachedBuild;
use crate::compile::{Language, Unit};
use crate::tools::scratch_folder;
use crate::{Progress, Toolchain, link, lower};

#[derive(Clone, Copy, Debug, Default)]
pub enum Standard {
    #[default]
    Cxx17,
    Cxx20,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub include_folders: Vec<PathBuf>,
    /// Each is `NAME` or `NAME=VALUE`.
    pub macros: Vec<String>,
    /// What follows `sm_`, such as `80` or `90a`.
    pub architecture: String,
    pub standard: Standard,
}

pub struct Built {
    pub wasm: Vec<u8>,
    /// What the compilers said. A build that came from the cache has nothing new to say.
    pub warnings: Vec<String>,
}

/// Whether a file's name says that it is C, C++ or CUDA C++.
pub fn is_source(path: &Path) -> bool {
    Language::of(path).is_some()
}

impl Toolchain {
    pub fn build(
        &self,
        sources: &[PathBuf],
        options: &Options,
        progress: Progress<'_>,
    ) -> Result<Built> {
        let languages: Vec<_> = sources.iter().map(|it| check(it)).collect::<Result<_>>()?;
        self.require(progress)?;
        let cached = CachedBuild::of(self, sources, options);
        if let Some(wasm) = cached.as_ref().and_then(CachedBuild::load) {
            return Ok(Built { wasm, warnings: Vec::new() });
        }

        let (scratch, began) = (scratch_folder()?, SystemTime::now());
        let compile = |(index, (source, language)): (usize, (&PathBuf, Language))| {
            progress(&format!("compiling {}", source.display()));
            Unit { toolchain: self, options, source, scratch: scratch.path(), index }
                .compile(language)
        };
        let objects: Vec<_> =
            sources.par_iter().zip(languages).enumerate().map(compile).collect::<Result<_>>()?;
        progress("linking");
        let linked = link::link(self, &objects, scratch.path())?;
        let wasm = lower::lower(&linked, &[self.folder(), scratch.path()])?;

        if let Some(cached) = cached {
            cached.store(&wasm, objects.iter().flat_map(|object| &object.read_files), began);
        }
        let mut warnings: Vec<_> = objects.into_iter().flat_map(|it| it.warnings).collect();
        // The host's pass and the device's often say the same.
        warnings.dedup();
        Ok(Built { wasm, warnings })
    }
}

fn check(source: &Path) -> Result<Language> {
    let name = source.display();
    let language = Language::of(source)
        .ok_or_else(|| error!(Usage, "{name} is not a .cu, .cpp, .cc, .cxx or .c file"))?;
    let metadata =
        fs::metadata(source).map_err(|cause| error!(NotFound, "cannot read {name}: {cause}"))?;
    ensure!(metadata.is_file(), BadInput, "{name} is not a plain file");
    Ok(language)
}
