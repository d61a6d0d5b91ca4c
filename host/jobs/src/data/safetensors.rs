//! The safetensors format: the length of a header, that header in JSON, and each array's bytes.
//!
//! The library checks and writes headers. Its readers and writers want a whole file in memory, and a model's is far
//! larger than the one array that a job asks for, so the bytes are moved here.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use ::safetensors::Dtype;
use ::safetensors::tensor::{Metadata, TensorInfo};
use warpcell::{Array, DType};

use super::reading::read_up_to;
use super::{Contents, Typing, choose_member, invalid};
use crate::source::Room;

/// Room for some 100,000 arrays.
const MAX_HEADER_BYTES: u64 = 16 << 20;
const LENGTH_BYTES: usize = size_of::<u64>();

const DTYPES: [(DType, Dtype); 15] = [
    (DType::Bool, Dtype::BOOL),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::F8E4M3, Dtype::F8_E4M3),
    (DType::F8E5M2, Dtype::F8_E5M2),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
];

struct Archive {
    file: File,
    header: Metadata,
    /// Where the arrays' bytes begin.
    data_start: u64,
}

impl Archive {
    fn open(mut file: File) -> io::Result<Archive> {
        let damaged = |cause: &dyn std::fmt::Display| {
            invalid(format!("it is not a whole safetensors file: {cause}"))
        };
        let mut length = [0; LENGTH_BYTES];
        file.read_exact(&mut length).map_err(|cause| damaged(&cause))?;
        let length = u64::from_le_bytes(length);
        if length > MAX_HEADER_BYTES {
            return Err(damaged(&format!(
                "its header claims {length} bytes, over the limit of {MAX_HEADER_BYTES}"
            )));
        }
        let header: Metadata = serde_json::from_slice(&read_up_to(&file, length, 0)?)
            .map_err(|cause| damaged(&cause))?;
        let data_start = LENGTH_BYTES as u64 + length;
        let (claimed, found) =
            (header.data_len() as u64, file.metadata()?.len().saturating_sub(data_start));
        if claimed != found {
            return Err(damaged(&format!(
                "its header says {claimed} bytes of data, but {found} follow"
            )));
        }
        Ok(Archive { file, header, data_start })
    }

    fn bytes_of(
        &self,
        TensorInfo { data_offsets: (start, end), .. }: &TensorInfo,
    ) -> io::Result<io::Take<&File>> {
        (&self.file).seek(SeekFrom::Start(self.data_start + *start as u64))?;
        Ok((&self.file).take((end - start) as u64))
    }
}

pub fn names(file: File) -> io::Result<Vec<String>> {
    Archive::open(file).map(|archive| archive.header.offset_keys())
}

pub fn read(file: File, name: Option<&str>, room: &mut Room) -> io::Result<Contents> {
    let archive = Archive::open(file)?;
    let names = archive.header.offset_keys();
    let info =
        archive.header.info(&names[choose_member(&names, name)?]).ok_or(io::ErrorKind::NotFound)?;
    let known = DTYPES.iter().find(|(_, theirs)| *theirs == info.dtype);
    let (dtype, _) = *known
        .ok_or_else(|| invalid(format!("its array is {}, which has no dtype here", info.dtype)))?;
    let data = archive.bytes_of(info)?;
    let size = data.limit();
    room.take(dtype, size)?;
    let shape = Vec::from_iter(info.shape.iter().map(|extent| *extent as u64));
    let array = Array::from_bytes(dtype, &shape, read_up_to(data, size, size)?).map_err(invalid)?;
    Ok(Contents { array, typing: Typing::Stated })
}

/// An array on its way into a file.
struct Entry<'a> {
    name: String,
    /// Its offsets are those of where it comes from.
    info: TensorInfo,
    origin: Origin<'a>,
}

enum Origin<'a> {
    Memory(&'a [u8]),
    Earlier(&'a Archive),
}

/// Writes the arrays, with the notes of `earlier` and those of its arrays that have other names.
pub fn write(
    out: &mut dyn Write,
    arrays: &[(String, &Array)],
    earlier: Option<File>,
) -> io::Result<()> {
    let earlier = earlier.map(Archive::open).transpose()?;
    let mut entries =
        arrays.iter().map(|(name, array)| entry(name, array)).collect::<io::Result<Vec<_>>>()?;
    if let Some(archive) = &earlier {
        let kept = archive
            .header
            .tensors()
            .into_iter()
            .filter(|(kept, _)| arrays.iter().all(|(name, _)| name != kept));
        entries.extend(kept.map(|(name, info)| Entry {
            name,
            info: info.clone(),
            origin: Origin::Earlier(archive),
        }));
    }
    // With the widest types first, each array is aligned.
    entries.sort_by_cached_key(|entry| (Reverse(entry.info.dtype), entry.name.clone()));

    let mut end = 0;
    let placed = entries.iter().map(|Entry { name, info, .. }| {
        let start = end;
        end += info.data_offsets.1 - info.data_offsets.0;
        (name.clone(), TensorInfo { data_offsets: (start, end), ..info.clone() })
    });
    let notes = earlier.as_ref().and_then(|archive| archive.header.metadata().clone());
    let mut header = serde_json::to_vec(&Metadata::new(notes, placed.collect()).map_err(invalid)?)?;
    header.resize(header.len().next_multiple_of(LENGTH_BYTES), b' ');
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    entries.iter().try_for_each(|Entry { info, origin, .. }| match origin {
        Origin::Memory(bytes) => out.write_all(bytes),
        Origin::Earlier(archive) => io::copy(&mut archive.bytes_of(info)?, out).map(drop),
    })
}

fn entry<'a>(name: &str, array: &'a Array) -> io::Result<Entry<'a>> {
    if name == "__metadata__" {
        return Err(invalid("safetensors keeps the name `__metadata__` for its notes"));
    }
    let known = DTYPES.iter().find(|(ours, _)| *ours == array.dtype());
    let (_, dtype) =
        *known.ok_or_else(|| invalid(format!("safetensors has no {} type", array.dtype())))?;
    let shape = array.shape().iter().map(|extent| *extent as usize).collect();
    let info = TensorInfo { dtype, shape, data_offsets: (0, array.bytes().len()) };
    Ok(Entry { name: name.into(), info, origin: Origin::Memory(array.bytes()) })
}
