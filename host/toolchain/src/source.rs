//! The sources of a build: files that lie on the disk, and texts that are given a place in the scratch folder.

use std::fs;
use std::path::{self, Component, Path, PathBuf};
use std::sync::Arc;

use warpcell_device::{Result, ensure, error};

use crate::tools::file_error;

const HEADER_EXTENSIONS: [&str; 7] = ["h", "hh", "hpp", "hxx", "cuh", "inl", "inc"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// What messages call it. Its ending tells its language, or that it is a header.
    pub name: PathBuf,
    /// None if it is the file of that name.
    pub text: Option<Arc<[u8]>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Language {
    C,
    Cxx,
    Cuda,
}

impl Language {
    fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "c" => Some(Self::C),
            "cpp" | "cc" | "cxx" => Some(Self::Cxx),
            "cu" => Some(Self::Cuda),
            _ => None,
        }
    }
}

fn is_header(path: &Path) -> bool {
    path.extension().is_some_and(|it| HEADER_EXTENSIONS.iter().any(|known| it == *known))
}

/// Whether a file's name says that it is C, C++ or CUDA C++, or a header of those.
pub fn is_source(path: &Path) -> bool {
    Language::of(path).is_some() || is_header(path)
}

impl Source {
    /// Refuses a source that cannot be built. A header has no language, and is not compiled by itself.
    pub(crate) fn language(&self) -> Result<Option<Language>> {
        let name = self.name.display();
        ensure!(
            is_source(&self.name),
            Usage,
            "{name} is not a .cu, .cpp, .cc, .cxx or .c file, nor a header; a program's own arguments come after `--`"
        );
        if self.text.is_none() {
            let metadata = fs::metadata(&self.name)
                .map_err(|cause| error!(NotFound, "cannot read {name}: {cause}"))?;
            ensure!(metadata.is_file(), BadInput, "{name} is not a plain file");
        }
        Ok(Language::of(&self.name))
    }

    /// The file that a compiler reads. Texts lie to one another as their names do, so one can include another.
    pub(crate) fn place(&self, scratch: &Path) -> Result<PathBuf> {
        let Some(text) = &self.text else { return Ok(self.name.clone()) };
        let whole_name = path::absolute(&self.name).map_err(file_error(&self.name))?;
        let file = scratch.join("sources").join(without_root(&whole_name));
        let unusable = |cause| error!(BadInput, "cannot use {}: {cause}", self.name.display());
        ensure!(!file.exists(), Usage, "{} is among the sources twice", self.name.display());
        fs::create_dir_all(file.parent().unwrap_or(scratch)).map_err(unusable)?;
        // Only a file's first bytes may be a byte order mark.
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let naming = format!("#line 1 {}\n", c_string(&self.name.to_string_lossy()));
        fs::write(&file, [naming.as_bytes(), text].concat()).map_err(unusable)?;
        Ok(file)
    }
}

/// A relative path with no `..`, which stays inside any folder that it is joined to.
fn without_root(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut inner, component| {
        match component {
            Component::Normal(name) => inner.push(name),
            Component::ParentDir => drop(inner.pop()),
            Component::Prefix(_) | Component::RootDir | Component::CurDir => {}
        }
        inner
    })
}

/// The text as a literal of C.
pub(crate) fn c_string(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '"' | '\\' | '?' | '\0'..' ' => format!("\\{:03o}", u32::from(character)),
        plain => plain.to_string(),
    });
    format!("\"{}\"", String::from_iter(escaped))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_lands_in_the_scratch_folder_whatever_its_name() {
        let scratch = tempfile::tempdir().unwrap();
        for name in ["a.cu", "/etc/b.cu", &("../".repeat(40) + "c.cu"), "d\"\n.cu"] {
            let source = Source { name: name.into(), text: Some(b"int x;".as_slice().into()) };
            let file = source.place(scratch.path()).unwrap().canonicalize().unwrap();
            assert!(file.starts_with(scratch.path().canonicalize().unwrap()), "{file:?}");
            assert_eq!(fs::read_to_string(file).unwrap().lines().nth(1), Some("int x;"));
            assert!(source.place(scratch.path()).unwrap_err().message.contains("twice"));
        }
    }
}
