//! One line of a batch.

use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};

use super::grading::Grading;
use crate::failure::{Failure, Result};
use crate::options::{self, Assignment, KernelLaunch, PluginCall};
use crate::task::Task;

const USUAL_WARM_UP: u32 = 2;
const USUAL_REPEATS: u32 = 10;

pub struct Order {
    pub task: Box<dyn Task>,
    pub timeout: Option<Duration>,
    pub grading: Grading,
    pub saves: bool,
}

/// The id comes also with a line that is refused, if it can be read.
pub fn parse(text: &[u8]) -> (Json, Result<Order>) {
    let mut fields = match serde_json::from_slice(text) {
        Ok(object) => Fields::new(object),
        Err(cause) => {
            return (
                Json::Null,
                Err(Failure::bad_input(format!("the line is not a JSON object: {cause}"))),
            );
        }
    };
    match fields.take("id") {
        Some(id @ (Json::String(_) | Json::Number(_))) => (id, order(fields)),
        _ => (Json::Null, Err(Failure::bad_input("a job needs an `id`: a string or a number"))),
    }
}

fn order(mut fields: Fields) -> Result<Order> {
    let task: Box<dyn Task> = match (fields.get("plugin")?, fields.get("source")?) {
        (Some(plugin), None) => Box::new(call(plugin, &mut fields)?),
        (None, Some(source)) => Box::new(launch(source, &mut fields)?),
        _ => {
            return Err(Failure::bad_input(
                "a job has either a `plugin`, or the `source` of a kernel",
            ));
        }
    };
    let timing = match fields.take("time") {
        None | Some(Json::Bool(false)) => None,
        Some(Json::Bool(true)) => Some((USUAL_WARM_UP, USUAL_REPEATS)),
        Some(Json::Object(object)) => {
            let mut time = Fields::new(object);
            let runs = (
                time.get("warmup")?.unwrap_or(USUAL_WARM_UP),
                time.get("repeats")?.unwrap_or(USUAL_REPEATS),
            );
            time.end().map(|()| Some(runs))?
        }
        Some(_) => {
            return Err(wrong("time", "expected true, or an object with `warmup` and `repeats`"));
        }
    };
    let order = Order {
        task,
        timeout: fields.parsed("timeout", warpcell::parse_duration)?,
        grading: Grading {
            expected: fields.files("expect")?,
            rtol: fields.get("rtol")?,
            atol: fields.get("atol")?,
            timing,
        },
        saves: fields.get("save")?.unwrap_or(true),
    };
    fields.end().map(|()| order)
}

fn call(plugin: PathBuf, fields: &mut Fields) -> Result<PluginCall> {
    Ok(PluginCall {
        plugin,
        entry: fields.get("entry")?,
        params: fields.named("params", scalar)?,
        inputs: fields.files("inputs")?,
        outputs: fields.files("outputs")?,
    })
}

fn launch(source: PathBuf, fields: &mut Fields) -> Result<KernelLaunch> {
    let missing = |key| wrong(key, "a kernel's job needs it");
    let arguments: Vec<String> = fields.get("args")?.unwrap_or_default();
    let argument =
        |text: &String| text.parse().map_err(|cause| wrong("args", format!("`{text}`: {cause}")));
    Ok(KernelLaunch {
        source,
        kernel: fields.get("kernel")?.ok_or_else(|| missing("kernel"))?,
        grid: fields.parsed("grid", options::dimensions)?.ok_or_else(|| missing("grid"))?,
        block: fields.parsed("block", options::dimensions)?.ok_or_else(|| missing("block"))?,
        shared: fields.parsed("shared", options::shared_size)?.unwrap_or(0),
        repeat: fields.parsed("repeat", options::count)?.unwrap_or(1),
        arguments: arguments.iter().map(argument).collect::<Result<_>>()?,
    })
}

fn wrong(key: &str, cause: impl ToString) -> Failure {
    Failure::bad_input(format!("`{key}`: {}", cause.to_string()))
}

/// As it would be typed on a command line.
fn scalar(value: Json) -> std::result::Result<String, &'static str> {
    match value {
        Json::String(text) => Ok(text),
        Json::Number(_) | Json::Bool(_) => Ok(value.to_string()),
        _ => Err("expected a string, a number, true or false"),
    }
}

/// An object whose keys must all be asked for. A null is a key left out.
struct Fields {
    object: Map<String, Json>,
    known: Vec<&'static str>,
}

impl Fields {
    fn new(object: Map<String, Json>) -> Fields {
        Fields { object, known: Vec::new() }
    }

    fn take(&mut self, key: &'static str) -> Option<Json> {
        self.known.push(key);
        self.object.shift_remove(key).filter(|value| !value.is_null())
    }

    fn get<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.take(key).map(serde_json::from_value).transpose().map_err(|cause| wrong(key, cause))
    }

    /// With the command line's own parser. A list stands for its items with commas between them.
    fn parsed<T, E: ToString>(
        &mut self,
        key: &'static str,
        parse: fn(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<T>> {
        let text = match self.take(key) {
            None => return Ok(None),
            Some(Json::Array(items)) => items
                .into_iter()
                .map(scalar)
                .collect::<std::result::Result<Vec<_>, _>>()
                .map(|items| items.join(",")),
            Some(value) => scalar(value),
        };
        parse(&text.map_err(|cause| wrong(key, cause))?)
            .map(Some)
            .map_err(|cause| wrong(key, cause))
    }

    fn named(
        &mut self,
        key: &'static str,
        read: fn(Json) -> std::result::Result<String, &'static str>,
    ) -> Result<Vec<Assignment>> {
        let object: Map<String, Json> = self.get(key)?.unwrap_or_default();
        let assignment = |(name, value)| {
            Ok(Assignment {
                value: read(value).map_err(|cause| wrong(&format!("{key}.{name}"), cause))?,
                name,
            })
        };
        object.into_iter().map(assignment).collect()
    }

    fn files(&mut self, key: &'static str) -> Result<Vec<Assignment>> {
        self.named(key, |value| {
            value
                .as_str()
                .filter(|file| !file.is_empty())
                .map(str::to_owned)
                .ok_or("expected the name of a file")
        })
    }

    fn end(self) -> Result<()> {
        let unknown = |key| {
            Err(Failure::bad_input(format!(
                "the key `{key}` is not one of {}",
                self.known.join(", ")
            )))
        };
        self.object.keys().next().map_or(Ok(()), unknown)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mistake_is_named_and_keeps_the_id() {
        let kernel = r#""source": "k.ptx", "kernel": "k", "block": [8, 8]"#;
        for (fields, words) in [
            (r#""entry": "e""#, "either a `plugin`"),
            (r#""plugin": "p", "source": "k""#, "either a `plugin`"),
            (r#""plugin": 5"#, "`plugin`: invalid type"),
            (r#""plugin": "p", "parms": {}"#, "`parms` is not one of"),
            (r#""plugin": "p", "grid": 1"#, "`grid` is not one of"),
            (r#""plugin": "p", "params": {"a": []}"#, "`params.a`"),
            (r#""plugin": "p", "inputs": {"a": ""}"#, "`inputs.a`"),
            (r#""plugin": "p", "timeout": "soon""#, "`timeout`"),
            (r#""plugin": "p", "time": {"runs": 1}"#, "`runs` is not one of"),
            (kernel, "`grid`: a kernel's job needs it"),
            (&format!(r#"{kernel}, "grid": [1, 0]"#), "`grid`: `0`"),
            (&format!(r#"{kernel}, "grid": 1, "args": ["i8=300"]"#), "`i8=300`"),
        ] {
            let (id, order) = parse(format!(r#"{{"id": 7, {fields}}}"#).as_bytes());
            let message = order.err().unwrap().message;
            assert!(id == json!(7) && message.contains(words), "{fields}: {message}");
        }
    }
}
