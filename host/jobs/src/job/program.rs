//! The keys of a job that runs a CUDA C++ program, or calls one of its functions.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use warpcell::{Call, Sources};

use super::{Arguments, Param, cuda_options};
use crate::data::Contents;
use crate::{Failure, Result, Source};

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProgramRun {
    pub program: Files,
    /// What follows the program's name.
    #[serde(default)]
    pub argv: Vec<Param>,
    pub expect_stdout: Option<ExpectedText>,
    /// The function to call, in place of `main`.
    pub function: Option<String>,
    #[serde(default)]
    pub args: Arguments,
    /// Folders of headers, as for `-I`.
    #[serde(default)]
    pub include: Vec<PathBuf>,
    /// Macros, as for `-D`.
    #[serde(default)]
    pub define: Vec<String>,
    pub arch: Option<String>,
    pub std: Option<Standard>,
    /// The plugin, if the caller has built or read it already.
    #[serde(skip)]
    pub built: Option<Arc<[u8]>>,
    /// Each is `DIR`, `DIR:ro` or `DIR:rw`.
    #[serde(skip)]
    pub folders: Vec<String>,
    /// Whether outputs start as zeros, and not as poison.
    #[serde(skip)]
    pub zeroes_outputs: bool,
}

/// A built program, or its sources with any of its headers.
#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected a file, or a list of files")]
pub enum Files {
    One(PathBuf),
    Several(Vec<PathBuf>),
}

impl Default for Files {
    fn default() -> Self {
        Self::Several(Vec::new())
    }
}

#[derive(Clone, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "expected the text, or an object with a `file`")]
pub enum ExpectedText {
    Text(String),
    File { file: PathBuf },
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Standard {
    #[serde(rename = "c++17")]
    Cxx17,
    #[serde(rename = "c++20")]
    Cxx20,
}

impl ProgramRun {
    pub fn files(&self) -> &[PathBuf] {
        match &self.program {
            Files::One(file) => std::slice::from_ref(file),
            Files::Several(files) => files,
        }
    }

    /// What messages call it.
    pub fn name(&self) -> String {
        self.files().first().map(|file| file.display().to_string()).unwrap_or_default()
    }

    fn has_sources(&self) -> bool {
        self.files().iter().any(|file| warpcell_toolchain::is_source(file))
    }

    /// Refuses keys that do not go together.
    pub(super) fn checked(self) -> Result<Self> {
        let complaint = match &self.function {
            _ if self.files().len() != 1 && !self.has_sources() => {
                "`program` is one built program, or a list of sources"
            }
            Some(_) if !self.argv.is_empty() => "`argv` is for `main`; a `function` takes `args`",
            None if !self.args.0.is_empty() => "`args` are for a `function`; `main` takes `argv`",
            _ => return Ok(self),
        };
        Err(Failure::bad_input(complaint))
    }

    pub(super) fn code(&self) -> Vec<Source> {
        let kind = if self.has_sources() { Source::Program } else { Source::Plugin };
        self.files().iter().filter(|_| self.built.is_none()).cloned().map(kind).collect()
    }

    pub(super) fn expected_file(&self) -> Option<Source> {
        match self.expect_stdout.as_ref()? {
            ExpectedText::File { file } => Some(Source::ExpectedText(file.clone())),
            ExpectedText::Text(_) => None,
        }
    }

    /// Refuses a job whose source could read its expected text in the file of jobs.
    pub fn check_cannot_read_its_line(&self, jobs: &Path) -> Result<()> {
        match self.expect_stdout {
            Some(ExpectedText::Text(_)) => self.check_cannot_read(jobs),
            _ => Ok(()),
        }
    }

    /// A source can take in any file of its include folders, so what is expected of it must lie elsewhere.
    pub(super) fn check_cannot_read(&self, expected: &Path) -> Result<()> {
        let Some(file) = expected.canonicalize().ok().filter(|_| self.has_sources()) else {
            return Ok(());
        };
        let holds_it =
            |folder: &&PathBuf| folder.canonicalize().is_ok_and(|it| file.starts_with(it));
        self.include.iter().find(holds_it).map_or(Ok(()), |folder| {
            Err(Failure::bad_input(format!(
                "{} lies in the include folder {}, where the program's source could read it; \
                 move it, or list the headers in `program`",
                expected.display(),
                folder.display()
            )))
        })
    }

    pub(super) fn call(&self, inputs: Vec<Contents>) -> Call {
        let call = match &self.function {
            Some(function) => Call::function(function, self.args.with_inputs(inputs)),
            None => {
                Call::new().argv([&self.name()].into_iter().chain(self.argv.iter().map(|it| &it.0)))
            }
        };
        self.folders.iter().fold(call, |call, folder| match folder.strip_suffix(":rw") {
            Some(path) => call.folder_mut(path),
            None => call.folder(folder.strip_suffix(":ro").unwrap_or(folder)),
        })
    }

    /// No files yet, with the options of the compilers.
    pub fn empty_sources(&self) -> Result<Sources> {
        let options = cuda_options(&self.include, &self.define, self.arch.as_deref())?;
        Ok(Sources::new().cuda_options(options).cxx20(self.std == Some(Standard::Cxx20)))
    }

    /// `code` has the contents of each of its [files](Self::code), and `expected_text` those of its expected file.
    pub(super) fn job(
        &self,
        code: &[Contents],
        call: Call,
        expected_text: Option<Contents>,
    ) -> Result<warpcell::Job> {
        let job = match &self.built {
            Some(wasm) => warpcell::Job::call(self.name(), wasm.clone(), call),
            None if !self.has_sources() => {
                warpcell::Job::call(self.name(), code[0].array.bytes(), call)
            }
            None => {
                let add = |sources: Sources, (name, contents): (_, &Contents)| {
                    sources.text(name, contents.array.bytes())
                };
                let sources = self.files().iter().zip(code).fold(self.empty_sources()?, add);
                warpcell::Job::program(sources, call)
            }
        };
        let job = if self.zeroes_outputs { job } else { job.poison_outputs() };
        Ok(match (&self.expect_stdout, expected_text) {
            (_, Some(contents)) => job.expect_stdout(contents.array.bytes()),
            (Some(ExpectedText::Text(text)), _) => job.expect_stdout(text),
            _ => job,
        })
    }
}
