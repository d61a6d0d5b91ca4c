//! The keys of a job that calls a plugin.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use warpcell::Call;

use crate::data::{Contents, DataFile, Written};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PluginCall {
    pub plugin: PathBuf,
    pub entry: Option<String>,
    #[serde(default)]
    pub params: IndexMap<String, Param>,
    #[serde(default)]
    pub inputs: IndexMap<String, DataFile>,
    #[serde(default)]
    pub outputs: IndexMap<String, DataFile>,
}

/// A parameter, as it would be typed on a command line. A number keeps its digits.
#[derive(Clone)]
pub struct Param(pub String);

impl<'de> Deserialize<'de> for Param {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let value = Box::<RawValue>::deserialize(from)?;
        match value.get().bytes().next() {
            Some(b'"') => serde_json::from_str(value.get()).map(Param).map_err(Error::custom),
            Some(b'[' | b'{' | b'n') => {
                Err(Error::custom("expected a string, a number, true or false"))
            }
            _ => Ok(Param(value.get().into())),
        }
    }
}

impl PluginCall {
    pub(super) fn written(&self) -> Vec<Written> {
        self.outputs.iter().map(|(name, file)| Written::new(name, file, Some(name))).collect()
    }

    pub(super) fn with_inputs(&self, inputs: Vec<Contents>) -> Call {
        let mut call = self.entry.iter().fold(Call::new(), Call::entry);
        for (name, Param(text)) in &self.params {
            call = call.param(name, text);
        }
        self.inputs
            .keys()
            .zip(inputs)
            .fold(call, |call, (name, contents)| call.input(name, contents.array))
    }
}
