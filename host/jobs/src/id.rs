//! How a job is known, to its author and from one run to the next.

use std::fmt;

use serde::Serialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

/// A job's `id`.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Id {
    Text(String),
    /// A number keeps its digits, of which a float would lose some.
    Number(Box<RawValue>),
}

impl Id {
    /// Nothing if the value is neither a string nor a number.
    pub(crate) fn read(value: &RawValue) -> Option<Id> {
        match value.get().bytes().next()? {
            b'-' | b'0'..=b'9' => Some(Id::Number(value.to_owned())),
            _ => serde_json::from_str(value.get()).ok().map(Id::Text),
        }
    }

    /// The id as release 1.0.0 wrote it in a verdict, which was by way of a float.
    pub(crate) fn rounded(&self) -> Option<Id> {
        let Id::Number(digits) = self else { return None };
        let number: serde_json::Number = serde_json::from_str(digits.get()).ok()?;
        serde_json::value::to_raw_value(&number).ok().map(Id::Number)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

/// What is remembered of every job. Its size is fixed, however long the id is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    Digest([u8; 32]),
    /// The number of a line that has no id of its own.
    Line(u64),
}

impl Key {
    pub fn of(id: Option<&Id>, line: u64) -> Key {
        id.map_or(Key::Line(line), |id| Key::Digest(Sha256::digest(id.to_string()).into()))
    }
}
