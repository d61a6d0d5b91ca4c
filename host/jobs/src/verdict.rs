//! One line of a batch's results. The order of the fields is that of the keys.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Serialize, Serializer};
use warpcell::{Array, Output, Status, Value};

use crate::data::Written;
use crate::job::Combination;
use crate::source_lines::SourceLine;
use crate::timeline::Timeline;
use crate::{Failure, Id, Job, Measures, Ticket, json};

pub const STATUSES: [Status; 7] = [
    Status::Ok,
    Status::Failed,
    Status::Refused,
    Status::Fault,
    Status::Limit,
    Status::Error,
    Status::Waived,
];
/// A line up to this long is written at once, so that it stays whole beside other writers.
const WHOLE_LINE_BYTES: usize = 512 << 10;

#[derive(Serialize)]
pub struct Verdict {
    pub id: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matrix: Option<Combination>,
    #[serde(serialize_with = "status_by_name")]
    pub status: Status,
    pub device: Option<String>,
    #[serde(flatten)]
    pub cause: Option<Cause>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub source_lines: Vec<SourceLine>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mismatch: Option<Mismatch>,
    #[serde(flatten)]
    pub success: Option<Success>,
    #[serde(flatten)]
    pub program: Option<ProgramEnd>,
    #[serde(flatten)]
    pub measures: Option<Measures>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Timeline>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub submission: Option<String>,
    pub log: String,
    pub line: u64,
}

pub fn status_named(name: &str) -> Option<Status> {
    STATUSES.into_iter().find(|status| status.as_str() == name)
}

fn status_by_name<S: Serializer>(status: &Status, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(status.as_str())
}

impl Verdict {
    /// The verdict of a ticket, so far with no word of how its job ran.
    pub fn of(ticket: &Ticket, status: Status, cause: Option<Cause>) -> Verdict {
        Verdict {
            id: ticket.id.clone(),
            matrix: ticket.matrix.clone(),
            status,
            device: None,
            cause,
            source_lines: Vec::new(),
            mismatch: None,
            success: None,
            program: None,
            measures: None,
            timeline: None,
            submission: ticket.job.as_ref().ok().and_then(Job::submission),
            log: String::new(),
            line: ticket.line,
        }
    }

    pub fn write_line(&self, out: impl Write) -> io::Result<()> {
        let mut buffered = BufWriter::with_capacity(WHOLE_LINE_BYTES, out);
        let written = json::write(&mut buffered, self)
            .and_then(|()| writeln!(buffered))
            .and_then(|()| buffered.flush());
        // Dropping the writer would try again what has just failed, and might tear the line.
        drop(buffered.into_parts());
        written
    }
}

#[derive(Serialize)]
pub struct Cause {
    pub code: String,
    pub message: String,
}

impl From<Failure> for Cause {
    fn from(Failure { code, message, .. }: Failure) -> Cause {
        Cause { code: code.into(), message }
    }
}

#[derive(Serialize)]
pub struct Success {
    #[serde(flatten)]
    pub results: Results,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timing: Option<Timing>,
    pub warnings: Vec<String>,
}

/// What a task gave.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Results {
    Call {
        values: IndexMap<String, JsonValue>,
        outputs: IndexMap<String, OutputArray>,
        wall_ms: f64,
    },
    Launch {
        kernel_us: f64,
    },
}

impl Results {
    /// Moves the values out of `output`, since their text can be large.
    pub(crate) fn of_call(output: &mut Output, written: &[Written]) -> Results {
        let describe = |(name, array): (&str, &Array)| {
            let file = written.iter().find(|it| it.output == name).map(|it| it.file.to_string());
            let (dtype, shape) = (array.dtype().to_string(), array.shape().to_vec());
            (name.to_owned(), OutputArray { dtype, shape, file })
        };
        let values = output.take_values().into_iter();
        Results::Call {
            values: values.map(|(name, value)| (name, JsonValue(value))).collect(),
            outputs: output.arrays().map(describe).collect(),
            wall_ms: milliseconds(output.wall_time()),
        }
    }
}

/// How a program ended, whether or not it succeeded.
#[derive(Serialize)]
pub struct ProgramEnd {
    /// None if it did not exit or return by itself.
    pub exit_code: Option<u8>,
    pub stdout: String,
}

impl ProgramEnd {
    pub fn exit_code_of<T>(result: &warpcell::Result<T>) -> Option<u8> {
        match result {
            // Only a program that has succeeded is graded.
            Err(error) if error.code() != "mismatch" => error.exit_code(),
            _ => Some(0),
        }
    }
}

#[derive(Serialize)]
pub struct OutputArray {
    pub dtype: String,
    pub shape: Vec<u64>,
    /// Where it was saved, if it was.
    pub file: Option<String>,
}

/// A value as JSON has it. NaN and the infinities, which JSON lacks, are strings that Python and JavaScript convert back.
pub struct JsonValue(pub Value);

impl Serialize for JsonValue {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Value::Bool(flag) => out.serialize_bool(*flag),
            Value::Integer(integer) => out.serialize_i64(*integer),
            Value::Number(number) if number.is_nan() => out.serialize_str("NaN"),
            Value::Number(f64::INFINITY) => out.serialize_str("Infinity"),
            Value::Number(f64::NEG_INFINITY) => out.serialize_str("-Infinity"),
            Value::Number(number) => out.serialize_f64(*number),
            other => out.collect_str(other),
        }
    }
}

/// The element of an output that is furthest outside its tolerance.
#[derive(Serialize)]
pub struct Mismatch {
    pub output: String,
    pub count: u64,
    pub index: Vec<u64>,
    pub actual: JsonValue,
    pub expected: JsonValue,
}

impl From<warpcell::Mismatch> for Mismatch {
    fn from(
        warpcell::Mismatch { output, count, index, actual, expected, .. }: warpcell::Mismatch,
    ) -> Self {
        let [actual, expected] = [actual, expected].map(|number| JsonValue(Value::Number(number)));
        Self { output, count, index, actual, expected }
    }
}

#[derive(Serialize)]
pub struct Timing {
    pub repeats: u32,
    pub device_us: Spread,
    pub wall_us: Spread,
    pub has_checks: bool,
}

#[derive(Serialize)]
pub struct Spread {
    pub min: f64,
    pub median: f64,
}

impl From<&warpcell::Timing> for Timing {
    fn from(timing: &warpcell::Timing) -> Self {
        let spread = |it: warpcell::Spread| Spread {
            min: microseconds(it.min),
            median: microseconds(it.median),
        };
        Self {
            repeats: timing.repeats,
            device_us: spread(timing.device),
            wall_us: spread(timing.wall),
            has_checks: timing.has_checks,
        }
    }
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e6
}

pub fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_that_json_lacks_become_strings() {
        let numbers = [1.5, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        let text = serde_json::to_string(&numbers.map(|number| JsonValue(Value::Number(number))));
        assert_eq!(text.unwrap(), r#"[1.5,"NaN","Infinity","-Infinity"]"#);
    }
}
