//! Data files: `.npy`, one array of an `.npz` or a `.safetensors` file, or raw bytes under any other name.

mod destination;
mod layout;
mod name;
mod npy;
mod npy_header;
mod npz;
mod output_files;
mod reading;
mod safetensors;
mod staging;

use std::io;
use std::path::Path;

use warpcell::Array;
use warpcell_core::{choices, quoted};

pub use self::destination::Destination;
pub use self::name::DataFile;
pub use self::output_files::{OutputFiles, Written};
pub(crate) use self::reading::read_raw;
pub use self::staging::{Fill, abandon_saves, save};

/// What was read from a file.
#[derive(Clone)]
pub struct Contents {
    pub array: Array,
    pub typing: Typing,
}

/// How an array came by its dtype.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Typing {
    /// From its file, or from the name that it was asked for by.
    Stated,
    /// NumPy saved it as opaque bytes, which are most often `f8e4m3`.
    Guessed,
    /// Nothing says what its bytes are, so it is a flat array of `u8`.
    Raw,
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

fn invalid(reason: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}

/// The position of the array of an archive that has the wanted name, or else of its only one.
fn choose_member(names: &[String], wanted: Option<&str>) -> io::Result<usize> {
    let hint = || choices(wanted.unwrap_or_default(), names.iter().map(String::as_str));
    match (wanted, names.len()) {
        (Some(wanted), _) => names.iter().position(|name| name == wanted).ok_or_else(|| {
            io::Error::new(
                io::ErrorKind::NotFound,
                format!("it has no array {}; {}", quoted(wanted), hint()),
            )
        }),
        (None, 1) => Ok(0),
        (None, 0) => Err(invalid("it holds no array")),
        (None, count) => {
            Err(invalid(format!("it holds {count} arrays, so name one as FILE:NAME; {}", hint())))
        }
    }
}
