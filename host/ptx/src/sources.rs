//! The source files that a module names, and the line of the user's that stands behind an inlined one.

use std::collections::{HashMap, HashSet};

use crate::typed::Location;

/// A file whose path has one of these parts is CUDA's, Triton's, PyTorch's or the system's.
const LIBRARY_PATHS: &[&str] = &[
    "/triton/language/",
    "/torch/_inductor/runtime/",
    "/usr/include/",
    "/usr/local/cuda",
    "/include/cccl/",
    "/include/crt/",
    "/bin/../include/",
    "/bin/..//include/",
    "-linux/include/",
    "/site-packages/nvidia/",
    "/dist-packages/nvidia/",
    "/NVIDIA GPU Computing Toolkit/",
    "__nv_nvrtc_builtin_header.h",
];

/// What `.file` has declared.
#[derive(Debug, Default)]
pub(crate) struct SourceFiles {
    paths: HashMap<u32, String>,
    libraries: HashSet<u32>,
    /// The user's files, by their names without a folder.
    by_name: HashMap<String, u32>,
}

/// What a `.loc` says of the calls through which its line was inlined.
#[derive(Clone, Copy)]
pub(crate) enum Callers<'a> {
    /// The place of the innermost call, from `inlined_at`. An earlier `.loc` has given that place's own callers.
    InlinedAt(Location),
    /// The rest of the line. Triton lists the calls in a comment: `// a.py:1:2 @[ b.py:3:4 @[ c.py:5:6 ] ]`.
    Comment(&'a str),
}

impl SourceFiles {
    pub fn declare(&mut self, number: u32, path: String) {
        let with_slashes = path.replace("\\\\", "/").replace('\\', "/");
        if LIBRARY_PATHS.iter().any(|part| with_slashes.contains(part)) {
            self.libraries.insert(number);
        } else if let Some(name) = with_slashes.rsplit('/').next() {
            self.by_name.entry(name.to_owned()).or_insert(number);
        }
        self.paths.insert(number, path);
    }

    pub fn path(&self, number: u32) -> Option<&str> {
        self.paths.get(&number).map(String::as_str)
    }

    /// The innermost of a line and its callers that is the user's, or else the outermost. `earlier` has the
    /// answers for the function's earlier lines.
    pub fn users_line(
        &self,
        own: Location,
        callers: Callers,
        earlier: &HashMap<Location, Location>,
    ) -> Location {
        match callers {
            _ if !self.libraries.contains(&own.file) => own,
            Callers::InlinedAt(caller) => earlier.get(&caller).copied().unwrap_or(caller),
            Callers::Comment(text) => {
                text.split("@[").skip(1).find_map(|caller| self.users_place(caller)).unwrap_or(own)
            }
        }
    }

    /// Reads `name:line:column`, if it names a file of the user's.
    fn users_place(&self, text: &str) -> Option<Location> {
        let mut parts = text.trim_matches([' ', ']']).rsplitn(3, ':');
        let (column, line) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        Some(Location { file: *self.by_name.get(parts.next()?)?, line, column })
    }
}
