//! Reads a job from its line of JSON. A null is a key left out, and of a key that is given twice the last counts.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use serde::de::Error;
use serde::de::value::MapDeserializer;
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::{Grading, Job, Matrix, Param, ProgramRun, Runs, Task, Tracing, Watching, words};
use crate::data::DataFile;
use crate::exact::Exact;
use crate::{Failure, Id, Result};

/// The keys that any job may have, beside `id`. All others are its task's.
#[derive(Deserialize)]
struct Common {
    #[serde(default, deserialize_with = "words::duration_in_json")]
    timeout: Option<Duration>,
    #[serde(default)]
    expect: IndexMap<String, DataFile>,
    rtol: Option<f64>,
    atol: Option<f64>,
    #[serde(default, deserialize_with = "timed_runs")]
    time: Option<Runs>,
    save: Option<bool>,
    poison: Option<bool>,
    #[serde(default)]
    texts: IndexMap<PathBuf, String>,
    device: Option<String>,
    #[serde(default)]
    policy: IndexMap<String, Exact>,
    #[serde(default)]
    sanitize: bool,
    #[serde(default)]
    counters: bool,
    #[serde(default)]
    trace: Tracing,
    submission: Option<Param>,
}

const COMMON_KEYS: [&str; 16] = [
    "id",
    "timeout",
    "expect",
    "rtol",
    "atol",
    "time",
    "save",
    "poison",
    "texts",
    "device",
    "policy",
    "sanitize",
    "counters",
    "trace",
    "submission",
    "matrix",
];

fn timed_runs<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<Option<Runs>, D::Error> {
    match Json::deserialize(from)? {
        Json::Bool(is_timed) => Ok(is_timed.then(Runs::default)),
        runs @ Json::Object(_) => Runs::deserialize(runs).map(Some).map_err(Error::custom),
        _ => Err(Error::custom("expected true, or an object with `warmup` and `repeats`")),
    }
}

type Keys<'a> = IndexMap<String, &'a RawValue>;

/// What a line asks for.
pub(crate) enum Line {
    Job(Box<Job>),
    Matrix(Matrix),
}

impl Line {
    /// The id comes also with a line that is refused, if it can be read.
    pub fn parse(text: &[u8]) -> (Option<Id>, Result<Line>) {
        let keys = match keys_of(text) {
            Ok(keys) => keys,
            Err(failure) => return (None, Err(failure)),
        };
        let id = keys.get("id").and_then(|id| Id::read(id));
        let line = match (&id, keys.contains_key("matrix")) {
            (None, _) => Err(Failure::bad_input("a job needs an `id`: a string or a number")),
            (_, true) => Matrix::read(text).map(Line::Matrix),
            (_, false) => job(keys).map(|job| Line::Job(job.into())),
        };
        (id, line)
    }
}

impl Job {
    /// For a line with no matrix.
    pub(super) fn of_line(text: &[u8]) -> Result<Job> {
        job(keys_of(text)?)
    }
}

fn keys_of(text: &[u8]) -> Result<Keys<'_>> {
    let mut keys: Keys<'_> = serde_json::from_slice(text)
        .map_err(|cause| Failure::bad_input(format!("the line is not a JSON object: {cause}")))?;
    keys.retain(|_, value| value.get() != "null");
    Ok(keys)
}

/// A policy's keys may be written with dots, or as objects within objects.
fn settings_of(table: IndexMap<String, Exact>) -> Vec<(String, String)> {
    let flatten = |(name, value): (String, Exact)| match value {
        Exact::Null => Vec::new(),
        Exact::Object(inner) => settings_of(inner)
            .into_iter()
            .map(|(key, value)| (format!("{name}.{key}"), value))
            .collect(),
        value => vec![(name, value.to_string())],
    };
    table.into_iter().flat_map(flatten).collect()
}

fn job(keys: Keys<'_>) -> Result<Job> {
    let (common, of_task): (Keys<'_>, Keys<'_>) =
        keys.into_iter().partition(|(key, _)| COMMON_KEYS.contains(&key.as_str()));
    let task = match ["plugin", "source", "program"].map(|key| of_task.contains_key(key)) {
        [true, false, false] => Task::Call(read(&of_task)?),
        [false, true, false] => Task::Launch(read(&of_task)?),
        [false, false, true] => Task::Program(read::<ProgramRun>(&of_task)?.checked()?),
        _ => {
            return Err(Failure::bad_input(
                "a job has either a `plugin`, a `program`, or the `source` of a kernel",
            ));
        }
    };
    let common: Common = read(&common)?;
    let job = Job {
        task,
        timeout: common.timeout,
        grading: Grading {
            expected: common.expect,
            rtol: common.rtol,
            atol: common.atol,
            poisons: common.poison.unwrap_or(false),
            timed_runs: common.time,
        },
        saves: common.save.unwrap_or(true),
        texts: common.texts.into_iter().map(|(name, text)| (name, text.into())).collect(),
        device: common.device,
        policy: settings_of(common.policy),
        watching: Watching {
            sanitizes: common.sanitize,
            counts_kernels: common.counters,
            tracing: common.trace,
        },
        submission: common.submission.map(|Param(name)| name),
    };
    job.check_texts().map(|()| job)
}

/// A refusal names the key that was being read.
fn read<'a, T: Deserialize<'a>>(keys: &'a Keys<'a>) -> Result<T> {
    let current = Cell::new("");
    let entries =
        keys.iter().map(|(key, value)| (key.as_str(), *value)).inspect(|(key, _)| current.set(key));
    T::deserialize(MapDeserializer::<_, serde_json::Error>::new(entries)).map_err(|error| {
        // The position is within one value, and so of no use.
        let cause = error
            .to_string()
            .replace(&format!(" at line {} column {}", error.line(), error.column()), "");
        Failure::bad_input(match current.get() {
            _ if cause.starts_with("missing field") => cause,
            key if cause.starts_with(&format!("unknown field `{key}`")) => {
                format!("{cause}; or of `{}`", COMMON_KEYS.join("`, `"))
            }
            key => format!("`{key}`: {cause}"),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &[u8]) -> (Option<Id>, Result<Job>) {
        (Line::parse(text).0, Job::of_line(text))
    }

    #[test]
    fn a_mistake_is_named_and_keeps_the_id() {
        let kernel = r#""source": "k.ptx", "kernel": "k", "block": [8, 8]"#;
        for (fields, words) in [
            (r#""entry": "e""#, "either a `plugin`"),
            (r#""plugin": "p", "source": "k""#, "either a `plugin`"),
            (r#""plugin": 5"#, "`plugin`: invalid type"),
            (r#""plugin": "p", "parms": {}"#, "unknown field `parms`"),
            (r#""plugin": "p", "grid": 1"#, "`outputs`; or of `id`"),
            (r#""plugin": "p", "params": {"a": []}"#, "`params`: expected a string"),
            (r#""plugin": "p", "inputs": {"a": ""}"#, "`inputs`: expected the name of a file"),
            (r#""plugin": "p", "timeout": "soon""#, "`timeout`"),
            (r#""plugin": "p", "time": {"runs": 1}"#, "`time`: unknown field `runs`"),
            (r#""program": []"#, "a list of sources"),
            (r#""program": ["a.wasm", "b.wasm"]"#, "one built program"),
            (r#""program": "a.cu", "args": ["null"]"#, "`args` are for a `function`"),
            (r#""program": "a.cu", "function": "f", "argv": [1]"#, "`argv` is for `main`"),
            (r#""program": "a.cu", "expect_stdout": 5"#, "`expect_stdout`: expected the text"),
            (r#""program": "a.cu", "folders": ["/"]"#, "unknown field `folders`"),
            (r#""program": "a.cu", "texts": {"b.cu": ""}"#, "`texts` has b.cu"),
            (r#""plugin": "p", "texts": {"p": ""}"#, "`texts` has p"),
            (kernel, "missing field `grid`"),
            (&format!(r#"{kernel}, "grid": [1, 0]"#), "`grid`: `0`"),
            (&format!(r#"{kernel}, "grid": 1, "args": ["i8=300"]"#), "`i8=300`"),
        ] {
            let (id, job) = parse(format!(r#"{{"id": 7, {fields}}}"#).as_bytes());
            let message = job.err().unwrap().message;
            assert!(
                id.unwrap().to_string() == "7" && message.contains(words),
                "{fields}: {message}"
            );
            assert!(!message.contains("column"), "{message}");
        }
    }

    #[test]
    fn numbers_keep_their_digits_and_the_last_of_a_key_counts() {
        let line = r#"{"id": 12345678901234567890123, "plugin": "a", "plugin": "b", "entry": null, "inputs": null,
            "params": {"x": 1, "x": 0.39335362306983956, "y": true, "z": "\u00e9"}}"#;
        let (Some(id), Ok(Job { task: Task::Call(call), .. })) = parse(line.as_bytes()) else {
            panic!("not a call")
        };
        assert_eq!(
            (&*id.to_string(), call.plugin.to_str()),
            ("12345678901234567890123", Some("b"))
        );
        assert_eq!(
            Vec::from_iter(call.params.values().map(|it| &*it.0)),
            ["0.39335362306983956", "true", "é"]
        );
    }
}
