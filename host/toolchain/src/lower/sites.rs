//! Sites: the lines of the user's source that the runtime's reports name.
//!
//! A site is one word, with a file's number above a line's. `guests/cuda/runtime/report.cpp` reads it back.

use std::collections::HashMap;
use std::convert::Infallible;
use std::env;
use std::path::Path;

use addr2line::Context;
use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian};

const LINE_BITS: u32 = 20;
const MAX_FILES: usize = 1 << (31 - LINE_BITS);
/// The size of the runtime's `warpcell_files`.
const MAX_NAME_BYTES: usize = 64 << 10;

pub(super) struct Sites<'a> {
    lines: Option<Context<EndianSlice<'a, LittleEndian>>>,
    /// DWARF counts from the start of the code section.
    code_start: usize,
    foreign_folders: &'a [&'a Path],
    /// Each file's number, or none for one that reports do not name.
    numbers: HashMap<String, Option<u32>>,
    /// The names of the numbered files in order, each with a NUL after it.
    names: Vec<u8>,
    named_files: usize,
}

impl<'a> Sites<'a> {
    pub fn new(
        sections: &HashMap<&str, &'a [u8]>,
        code_start: usize,
        foreign_folders: &'a [&'a Path],
    ) -> Self {
        let Ok(dwarf) = Dwarf::load(|section| {
            let bytes = sections.get(section.name()).copied().unwrap_or_default();
            Ok::<_, Infallible>(EndianSlice::new(bytes, LittleEndian))
        });
        let (lines, numbers) = (Context::from_dwarf(dwarf).ok(), HashMap::new());
        Self { lines, code_start, foreign_folders, numbers, names: Vec::new(), named_files: 0 }
    }

    /// The site of the instruction at this offset in the module: the innermost line of the user's that it was inlined from.
    pub fn at(&mut self, offset: usize) -> Option<u32> {
        let address = offset.checked_sub(self.code_start)? as u64;
        let mut frames = self.lines.as_ref()?.find_frames(address).skip_all_loads().ok()?;
        let is_foreign =
            |file: &str| self.foreign_folders.iter().any(|it| Path::new(file).starts_with(it));
        let (file, line) = loop {
            let location = frames.next().ok()??.location?;
            match (location.file, location.line) {
                (Some(file), Some(line @ 1..)) if !is_foreign(file) => {
                    break (file.to_owned(), line);
                }
                _ => {}
            }
        };
        drop(frames);
        (line < 1 << LINE_BITS).then_some(self.number(file)? << LINE_BITS | line)
    }

    fn number(&mut self, file: String) -> Option<u32> {
        *self.numbers.entry(file).or_insert_with_key(|file| {
            // The compiler made the name whole. The user knows it as it was given.
            let here = env::current_dir().unwrap_or_default();
            let name = Path::new(file).strip_prefix(here).unwrap_or(Path::new(file));
            let name = name.as_os_str().as_encoded_bytes();
            if self.named_files == MAX_FILES || self.names.len() + name.len() >= MAX_NAME_BYTES {
                return None;
            }
            self.names.extend(name.iter().chain(&[0]));
            self.named_files += 1;
            Some(self.named_files as u32 - 1)
        })
    }

    pub fn file_names(&self) -> Vec<u8> {
        self.names.clone()
    }
}
