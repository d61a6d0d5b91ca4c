//! Data files: `.npy`, or raw bytes under any other name.

mod destination;
mod layout;
mod npy;
mod npy_header;
mod staging;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use warpcell::{Array, DType};

pub use self::destination::Destination;
pub use self::staging::Staging;
use crate::failure::{Failure, Result};

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

fn is_npy(path: &Path) -> bool {
    has_extension(path, "npy")
}

/// A plugin, PTX or CUDA C++.
pub fn read_code(path: &Path) -> Result<Vec<u8>> {
    /// More than any limit on a plugin or on PTX, which then gives the message.
    const MAX_BYTES: u64 = 1 << 30;
    let read = File::open(path).and_then(|file| {
        let mut code = Vec::with_capacity(file.metadata()?.len().min(MAX_BYTES) as usize);
        file.take(MAX_BYTES).read_to_end(&mut code).map(|_| code)
    });
    read.map_err(|error| Failure::unusable_path("read", path, &error))
}

pub fn read(path: &Path) -> Result<Array> {
    let array = if is_npy(path) { read_npy(path) } else { read_raw(path) };
    array.map_err(|error| Failure::unusable_path("read", path, &error))
}

fn read_npy(path: &Path) -> io::Result<Array> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    npy::read(file, size)
}

fn read_raw(path: &Path) -> io::Result<Array> {
    let bytes = fs::read(path)?;
    Array::from_bytes(DType::U8, &[bytes.len() as u64], bytes).map_err(invalid)
}

/// Refuses a type that the file's format cannot hold.
pub fn check_dtype(path: &Path, dtype: DType) -> Result<()> {
    if is_npy(path) && npy_header::type_code(dtype).is_none() {
        return Err(Failure::usage(format!(
            "cannot write {}: NumPy has no {dtype} type; save raw bytes instead, as in {}",
            path.display(),
            path.with_extension("bin").display()
        )));
    }
    Ok(())
}

/// Writes `array` in the format that `path` names.
fn write(mut file: &File, path: &Path, array: &Array) -> io::Result<()> {
    if is_npy(path) {
        file.write_all(&npy_header::encode(array.dtype(), array.shape())?)?;
    }
    file.write_all(array.bytes())
}

fn invalid(reason: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}
