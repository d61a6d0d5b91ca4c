//! How a job is known, to its author and from one run to the next.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::failure::DUPLICATE_ID;
use crate::job::Combination;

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
    /// The order of a combination's keys does not count.
    pub fn of(id: Option<&Id>, matrix: Option<&Combination>, line: u64) -> Key {
        let Some(id) = id else { return Key::Line(line) };
        let mut digest = Sha256::new_with_prefix(id.to_string());
        for (key, value) in BTreeMap::from_iter(matrix.into_iter().flatten()) {
            digest.update(format!("\n{key:?}{}", value.to_json()));
        }
        Key::Digest(digest.finalize().into())
    }

    /// That of the job whose verdict has these fields.
    pub fn of_verdict(
        id: Option<&RawValue>,
        code: Option<&str>,
        matrix: Option<&Combination>,
        line: u64,
    ) -> Key {
        let own_id = id.filter(|_| code != Some(DUPLICATE_ID)).and_then(Id::read);
        Key::of(own_id.as_ref(), matrix, line)
    }
}
