//! A JSON value whose numbers keep their digits, of which a float would lose some.

use std::fmt;

use indexmap::IndexMap;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

/// No key of a job nests half as deep.
const MAX_DEPTH: u32 = 8;

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum Exact {
    Null,
    /// A number, `true` or `false`.
    Word(Box<RawValue>),
    Text(String),
    List(Vec<Exact>),
    Object(IndexMap<String, Exact>),
}

impl Exact {
    fn read(raw: &RawValue, depth: u32) -> serde_json::Result<Exact> {
        let (text, inner) = (raw.get(), |raw| Exact::read(raw, depth + 1));
        Ok(match text.bytes().next() {
            _ if depth > MAX_DEPTH => return Err(Error::custom("it nests too deep")),
            Some(b'n') => Exact::Null,
            Some(b'"') => Exact::Text(serde_json::from_str(text)?),
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(text)?;
                Exact::List(items.into_iter().map(inner).collect::<Result<_, _>>()?)
            }
            Some(b'{') => {
                let members: IndexMap<String, &RawValue> = serde_json::from_str(text)?;
                let members = members.into_iter().map(|(key, raw)| Ok((key, inner(raw)?)));
                Exact::Object(members.collect::<serde_json::Result<_>>()?)
            }
            _ => Exact::Word(raw.to_owned()),
        })
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("its keys are strings")
    }
}

impl<'de> Deserialize<'de> for Exact {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Exact::read(&Box::<RawValue>::deserialize(from)?, 0).map_err(Error::custom)
    }
}

/// As it would be typed on a command line: a string has no quotes.
impl fmt::Display for Exact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Exact::Text(text) => f.write_str(text),
            other => f.write_str(&other.to_json()),
        }
    }
}
