//! How a job names an array: `FILE`, `ARCHIVE:NAME`, or `FILE:DTYPE[:SHAPE]`.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer};
use warpcell::DType;

use super::has_extension;
use crate::job::words;

/// An array's file, as it was written. A file that has the whole of this as its name wins over any other reading.
#[derive(Clone, Debug, PartialEq)]
pub struct DataFile(String);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Npy,
    Npz,
    Safetensors,
    Raw,
}

const EXTENSIONS: [(&str, Format); 3] =
    [("npy", Format::Npy), ("npz", Format::Npz), ("safetensors", Format::Safetensors)];

impl Format {
    pub fn of(path: &Path) -> Format {
        let known = EXTENSIONS.into_iter().find(|(extension, _)| has_extension(path, extension));
        known.map_or(Format::Raw, |(_, format)| format)
    }

    pub fn is_archive(self) -> bool {
        matches!(self, Format::Npz | Format::Safetensors)
    }
}

/// What the name of a data file says.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Parts {
    pub path: PathBuf,
    /// The name of an array in an archive.
    pub member: Option<String>,
    pub dtype: Option<DType>,
    pub shape: Option<Vec<u64>>,
}

impl DataFile {
    pub(crate) fn for_reading(&self) -> Parts {
        self.split(|text| member_of(text).or_else(|| typed(text)))
    }

    pub(super) fn for_writing(&self) -> Parts {
        self.split(member_of)
    }

    fn split(&self, split: impl Fn(&str) -> Option<Parts>) -> Parts {
        let parts = split(&self.0).filter(|_| Path::new(&self.0).symlink_metadata().is_err());
        parts.unwrap_or_else(|| Parts { path: (&self.0).into(), ..Parts::default() })
    }
}

/// Both the path and the array's name may hold colons.
fn member_of(text: &str) -> Option<Parts> {
    let ends_an_archive = |at: &usize| Format::of(Path::new(&text[..*at])).is_archive();
    let colon = text.match_indices(':').map(|(at, _)| at).find(ends_an_archive)?;
    Some(Parts {
        path: text[..colon].into(),
        member: Some(text[colon + 1..].into()),
        ..Parts::default()
    })
}

fn typed(text: &str) -> Option<Parts> {
    let (rest, last) = text.rsplit_once(':')?;
    let ((path, dtype), shape) = match words::shape(last) {
        Ok(shape) => (rest.rsplit_once(':')?, Some(shape)),
        Err(_) => ((rest, last), None),
    };
    Some(Parts { path: path.into(), member: None, dtype: Some(dtype.parse().ok()?), shape })
}

impl From<&str> for DataFile {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for DataFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for DataFile {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = String::deserialize(from).ok().filter(|text| !text.is_empty());
        text.map(Self).ok_or_else(|| serde::de::Error::custom("expected the name of a file"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_split_only_where_it_can_be() {
        let file = |path: &str| Parts { path: path.into(), ..Parts::default() };
        for (text, parts) in [
            ("12:30.NPZ:a:0", Parts { member: Some("a:0".into()), ..file("12:30.NPZ") }),
            ("x.bin:bf16", Parts { dtype: Some(DType::BF16), ..file("x.bin") }),
            ("x:f32:2x3", Parts { dtype: Some(DType::F32), shape: Some(vec![2, 3]), ..file("x") }),
            ("at 12:30", file("at 12:30")),
            ("a:b.npy", file("a:b.npy")),
        ] {
            assert_eq!(DataFile::from(text).for_reading(), parts);
        }
    }

    #[test]
    fn a_file_with_the_whole_name_wins() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("x.npz:f32");
        std::fs::write(&path, "").unwrap();
        assert_eq!(
            DataFile::from(path.to_str().unwrap()).for_reading(),
            Parts { path, ..Parts::default() }
        );
    }
}
