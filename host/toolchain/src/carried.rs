//! The project's own files that a build needs. They travel inside the library.

use include_dir::{Dir, DirEntry, File, include_dir};

pub(crate) static CUDA: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/carried/cuda");
pub(crate) static WIT: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/carried/wit");

/// The files of `guests/cuda` that lie under this folder, at any depth.
pub(crate) fn cuda_files(folder: &str) -> Vec<&'static File<'static>> {
    let (mut files, mut waiting) = (Vec::new(), Vec::from_iter(CUDA.entries()));
    while let Some(entry) = waiting.pop() {
        match entry {
            DirEntry::Dir(inner) => waiting.extend(inner.entries()),
            DirEntry::File(file) if file.path().starts_with(folder) => files.push(file),
            DirEntry::File(_) => {}
        }
    }
    files.sort_by_key(|file| file.path());
    files
}
