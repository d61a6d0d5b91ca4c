//! The files that a job reads. One that the policy has no room for is refused by its size, unread.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use warpcell::{Array, DType, Policy};
use warpcell_core::Size;

use crate::data::{self, Contents, DataFile, Typing};
use crate::{Failure, Result};

/// The policy limits the PTX that CUDA C++ compiles to, and not the source. That may always be this large.
const LEAST_CUDA_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub enum Source {
    Plugin(PathBuf),
    /// PTX, or CUDA C++.
    Kernels(PathBuf),
    /// One of a program's sources or headers.
    Program(PathBuf),
    Input(DataFile),
    Expected(DataFile),
    /// What a program should print.
    ExpectedText(PathBuf),
    /// Code that the job itself holds, in place of the file of that name.
    Given(Box<Source>, Arc<str>),
}

impl Source {
    /// The file that holds it.
    pub fn path(&self) -> PathBuf {
        match self {
            Self::Plugin(path)
            | Self::Kernels(path)
            | Self::Program(path)
            | Self::ExpectedText(path) => path.clone(),
            Self::Input(file) | Self::Expected(file) => file.for_reading().path,
            Self::Given(source, _) => source.path(),
        }
    }
}

/// What the policy leaves for the files of one job.
#[derive(Clone, Copy)]
pub struct Limits {
    plugin: Room,
    ptx: Room,
    program: Room,
    stdout: Room,
    inputs: Room,
    expected: Room,
}

/// What is left of one of the policy's sizes.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    key: &'static str,
    limit: u64,
    used: u64,
    /// Whether each element counts as one byte. An expected array may be of a wider type than its output.
    counts_elements: bool,
    refusal: fn(String) -> Failure,
}

impl Room {
    #[cfg(test)]
    pub fn of(limit: u64) -> Room {
        Room {
            key: "test",
            limit,
            used: 0,
            counts_elements: false,
            refusal: Failure::quota_exceeded,
        }
    }

    /// The most bytes that can still be taken.
    pub fn left(&self) -> u64 {
        self.limit - self.used
    }

    pub fn take(&mut self, dtype: DType, bytes: u64) -> io::Result<()> {
        let counted = if self.counts_elements { bytes / dtype.size() as u64 } else { bytes };
        if counted > self.left() {
            let others = if self.used > 0 {
                format!(", with {} of other files,", Size(self.used))
            } else {
                String::new()
            };
            return Err(self.refuse(&format!("its {}{others} pass", Size(bytes))));
        }
        self.used += counted;
        Ok(())
    }

    /// `subject` is the start of a sentence that ends with the limit.
    pub fn refuse(&self, subject: &str) -> io::Error {
        io::Error::other((self.refusal)(format!(
            "{subject} the limit of {} (`{}`)",
            Size(self.limit),
            self.key
        )))
    }
}

impl Limits {
    pub fn of(policy: &Policy) -> Result<Limits> {
        let settings = policy.settings();
        let room = |key: &'static str| {
            let text =
                settings.iter().find(|(known, _)| *known == key).map_or("", |(_, text)| text);
            let limit = warpcell::parse_size(text)?;
            Ok::<_, Failure>(Room {
                key,
                limit,
                used: 0,
                counts_elements: false,
                refusal: Failure::quota_exceeded,
            })
        };
        Ok(Limits {
            plugin: Room { refusal: Failure::bad_plugin, ..room("limits.plugin")? },
            ptx: room("kernels.ptx")?,
            program: room("limits.plugin")?,
            stdout: room("limits.stdout")?,
            inputs: room("memory.device")?,
            expected: Room { counts_elements: true, ..room("memory.output")? },
        })
    }

    pub fn plugin_bytes(&self) -> u64 {
        self.plugin.limit
    }

    pub fn read_all(mut self, sources: &[Source]) -> Result<Vec<Contents>> {
        sources.iter().map(|source| self.read(source)).collect()
    }

    /// Code comes as a raw array of `u8`.
    pub fn read(&mut self, source: &Source) -> Result<Contents> {
        match source {
            Source::Given(source, text) => match &**source {
                Source::Kernels(path) => take_text(path, text, &mut self.for_kernels(path)),
                other => take_text(&other.path(), text, &mut self.program),
            },
            Source::Plugin(path) => read_code(path, self.plugin),
            Source::Kernels(path) => read_code(path, self.for_kernels(path)),
            Source::Program(path) => read_bytes(path, &mut self.program),
            Source::ExpectedText(path) => read_bytes(path, &mut self.stdout),
            Source::Input(file) => file.read(&mut self.inputs),
            Source::Expected(file) => file.read(&mut self.expected),
        }
    }

    fn for_kernels(&self, path: &Path) -> Room {
        let least = if data::has_extension(path, "cu") { LEAST_CUDA_BYTES } else { 0 };
        Room { limit: self.ptx.limit.max(least), ..self.ptx }
    }

    /// Reads a file that may be a plugin or kernels, whatever its name. It has the larger of their limits.
    pub fn read_any_code(&self, path: &Path) -> Result<Contents> {
        let is_named_a_plugin = data::has_extension(path, "wasm");
        let room = if is_named_a_plugin || self.plugin.limit > self.ptx.limit {
            self.plugin
        } else {
            self.ptx
        };
        read_code(path, room)
    }
}

fn take_text(name: &Path, text: &str, room: &mut Room) -> Result<Contents> {
    let bytes = text.len() as u64;
    room.take(DType::U8, bytes).map_err(|error| Failure::unusable_path("read", name, &error))?;
    Ok(Contents {
        array: Array::from_bytes(DType::U8, &[bytes], text.into())?,
        typing: Typing::Raw,
    })
}

fn read_code(path: &Path, mut room: Room) -> Result<Contents> {
    read_bytes(path, &mut room)
}

fn read_bytes(path: &Path, room: &mut Room) -> Result<Contents> {
    let array = File::open(path).and_then(|file| data::read_raw(file, room));
    let array = array.map_err(|error| Failure::unusable_path("read", path, &error))?;
    Ok(Contents { array, typing: Typing::Raw })
}
