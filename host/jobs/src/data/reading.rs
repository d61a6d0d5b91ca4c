//! Reads the array that a name means, in the format of its file.

use std::fs::File;
use std::io::{self, Read};

use warpcell::{Array, DType};

use super::name::{Format, Parts};
use super::{
    Contents, DataFile, Typing, has_extension, invalid, npy, npy_header, npz, safetensors,
};
use crate::source::Room;
use crate::{Failure, Result};

/// Formats that people keep arrays in, whose bytes are not just the elements.
const OTHER_FORMATS: [&str; 18] = [
    "arrow", "ckpt", "csv", "gguf", "gz", "h5", "hdf5", "json", "mat", "nc", "onnx", "parquet",
    "pickle", "pkl", "pt", "pth", "tsv", "zip",
];

impl DataFile {
    pub(crate) fn read(&self, room: &mut Room) -> Result<Contents> {
        let parts = self.for_reading();
        read(&parts, room).map_err(|error| Failure::unusable_path("read", &parts.path, &error))
    }

    /// A warning if it may have been read in another way than was meant.
    pub(crate) fn doubt(&self, contents: &Contents, type_counts: bool) -> Option<String> {
        let has_header = || {
            let path = self.for_reading().path;
            contents.array.bytes().starts_with(npy_header::MAGIC)
                || OTHER_FORMATS.iter().any(|it| has_extension(&path, it))
        };
        match contents.typing {
            Typing::Raw if has_header() => Some(format!(
                "{self} is read as raw bytes, with any header that it has; save an array as .npy or .safetensors, or write {self}:u8"
            )),
            Typing::Guessed if type_counts => Some(format!(
                "{self} does not say which 8-bit type it holds, and is read as f8e4m3"
            )),
            _ => None,
        }
    }
}

fn read(Parts { path, member, dtype, shape }: &Parts, room: &mut Room) -> io::Result<Contents> {
    let file = File::open(path)?;
    let contents = match Format::of(path) {
        Format::Npy => npy::read(&file, known_size(&file)?, room)?,
        Format::Npz => npz::read(file, member.as_deref(), room)?,
        Format::Safetensors => safetensors::read(file, member.as_deref(), room)?,
        Format::Raw => Contents { array: read_raw(file, room)?, typing: Typing::Raw },
    };
    let Some(dtype) = *dtype else { return Ok(contents) };
    let flat = [(contents.array.bytes().len() / dtype.size()) as u64];
    let own_shape = if contents.typing == Typing::Raw { &flat } else { contents.array.shape() };
    let array = contents.array.reinterpreted(dtype, shape.as_deref().unwrap_or(own_shape));
    Ok(Contents { array: array.map_err(invalid)?, typing: Typing::Stated })
}

/// A pipe has no size to ask for.
fn known_size(file: &File) -> io::Result<Option<u64>> {
    file.metadata().map(|metadata| metadata.is_file().then_some(metadata.len()))
}

pub(crate) fn read_raw(file: File, room: &mut Room) -> io::Result<Array> {
    let (size, most) = (known_size(&file)?.unwrap_or(0), room.left());
    room.take(DType::U8, size)?;
    let bytes = read_up_to(file, most.saturating_add(1), size)?;
    let unforeseen = (bytes.len() as u64).saturating_sub(size);
    room.take(DType::U8, unforeseen).map_err(|_| room.refuse("it passes"))?;
    Array::from_bytes(DType::U8, &[bytes.len() as u64], bytes).map_err(invalid)
}

/// Sets aside memory for the `likely` bytes at once, and for any more as they come.
pub(super) fn read_up_to(reader: impl Read, most: u64, likely: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(usize::try_from(likely).map_err(invalid)?)?;
    reader.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}
