//! NumPy's archive: a zip file with a `.npy` file for each array.

use std::fs::File;
use std::io::{self, BufReader, Write};

use warpcell::Array;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Contents, choose_member, invalid, npy};
use crate::source::Room;

struct Archive {
    zip: ZipArchive<BufReader<File>>,
    /// The name of each member, as NumPy gives it.
    names: Vec<String>,
}

fn open(file: File) -> io::Result<Archive> {
    let zip = ZipArchive::new(BufReader::new(file)).map_err(|cause| {
        invalid(format!("it is not a whole archive from numpy.savez ({cause})"))
    })?;
    let names = zip
        .file_names()
        .map(|name| name.map(|name| name.strip_suffix(".npy").unwrap_or(&name).to_owned()));
    let names = names.collect::<Result<_, _>>()?;
    Ok(Archive { zip, names })
}

pub fn names(file: File) -> io::Result<Vec<String>> {
    open(file).map(|archive| archive.names)
}

pub fn read(file: File, name: Option<&str>, room: &mut Room) -> io::Result<Contents> {
    let Archive { mut zip, names } = open(file)?;
    let member = zip.by_index(choose_member(&names, name)?)?;
    let size = member.size();
    npy::read(member, Some(size), room)
}

/// Writes the arrays, after those of `earlier` that have other names.
pub fn write(
    out: &mut dyn Write,
    arrays: &[(String, &Array)],
    earlier: Option<File>,
) -> io::Result<()> {
    let mut writer = ZipWriter::new_stream(out);
    if let Some(Archive { mut zip, names }) = earlier.map(open).transpose()? {
        for (index, kept) in names.iter().enumerate() {
            if arrays.iter().all(|(name, _)| name != kept) {
                writer.raw_copy_file(zip.by_index_raw(index)?)?;
            }
        }
    }
    let options =
        SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (name, array) in arrays {
        writer.start_file(format!("{name}.npy"), options)?;
        npy::write(&mut writer, array)?;
    }
    Ok(writer.finish().map(drop)?)
}
