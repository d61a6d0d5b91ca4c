//! The end of every command: one report, as text or JSON, and the exit code.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use clap::error::ErrorKind;
use serde_json::{Value as Json, json};
use warpcell::{Status, Value};

use crate::console::write_stderr;
use crate::escape;
use crate::failure::{Failure, Result};

/// What a command has to say. No part of it is escaped yet.
#[derive(Debug, Default)]
pub struct Report {
    /// For the JSON object, after `status` and `device`.
    pub fields: Vec<(&'static str, Json)>,
    /// For stdout, without `--json`.
    pub lines: Vec<String>,
    /// For stderr, without `--json`.
    pub summary: Vec<String>,
}

impl Report {
    pub fn of_text(text: String) -> Report {
        Report {
            lines: text.lines().map(str::to_owned).collect(),
            fields: vec![("text", json!(text))],
            ..Report::default()
        }
    }

    /// The other's fields go last, and its summary first.
    pub fn with(mut self, other: Report) -> Report {
        self.fields.extend(other.fields);
        Report { summary: [other.summary, self.summary].concat(), ..self }
    }
}

#[derive(Clone)]
pub struct Reporter {
    json: bool,
    device: Arc<OnceLock<String>>,
    /// Keeps the signal handler and the main thread from printing an object each.
    reported: Arc<AtomicBool>,
}

impl Reporter {
    pub fn new(json: bool) -> Reporter {
        Reporter { json, device: Arc::default(), reported: Arc::default() }
    }

    pub fn set_device(&self, name: &str) {
        self.device.get_or_init(|| name.to_owned());
    }

    /// From here on stdout is the command's own, and no object is printed at the end.
    pub fn leave_stdout(&self) {
        self.reported.store(true, Ordering::SeqCst);
    }

    /// A line for stdout that should not wait for the end. JSON has none.
    pub fn print_now(&self, line: &str) {
        if !self.json {
            let _ = writeln!(io::stdout(), "{}", escape::line(line));
        }
    }

    pub fn exit_with(&self, outcome: Result<Report>) -> ! {
        let status = outcome.as_ref().map_or_else(|f| f.status, |_| Status::Ok);
        let printed = match outcome {
            Ok(report) if self.json => self.print_object(status, report.fields),
            Ok(report) => print_text(&report),
            Err(failure) => {
                if !self.json {
                    let _ = print_text(&failure.findings);
                }
                // Also with `--json`, whose stdout often goes where nobody is looking.
                print_failure(&failure);
                self.print_failure_object(&failure)
            }
        };
        match printed {
            // A reader that has left, like `head`, has all that it wanted.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe && status == Status::Ok => {
                let failure = Failure::io(format!("cannot write to stdout: {error}"));
                print_failure(&failure);
                exit(failure.status)
            }
            _ => exit(status),
        }
    }

    /// Leaves stderr alone, because the work that is being abandoned may be blocked on it.
    pub fn exit_at_once(&self) -> ! {
        let failure = Failure::cancelled();
        let _ = self.print_failure_object(&failure);
        exit(failure.status)
    }

    /// Ends with what clap has to say: a mistake, the help or the version.
    pub fn exit_with_usage(&self, error: &clap::Error) -> ! {
        let text = error.render().to_string();
        let outcome = match error.kind() {
            ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => Ok(Report::of_text(text)),
            ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
                Err(Failure::usage(format!("a command is needed\n\n{text}")))
            }
            _ => Err(Failure::usage(text.trim_start_matches("error: ").trim_end())),
        };
        self.exit_with(outcome)
    }

    fn print_failure_object(&self, failure: &Failure) -> io::Result<()> {
        if !self.json {
            return Ok(());
        }
        let fields = vec![("code", json!(failure.code)), ("message", json!(failure.message))];
        self.print_object(failure.status, [fields, failure.findings.fields.clone()].concat())
    }

    fn print_object(&self, status: Status, fields: Vec<(&'static str, Json)>) -> io::Result<()> {
        if self.reported.swap(true, Ordering::SeqCst) {
            return Ok(());
        }
        let common = [("status", json!(status.as_str())), ("device", json!(self.device.get()))];
        let object: Json = common.into_iter().chain(fields).collect();
        writeln!(io::stdout(), "{}", escape::json(&object))
    }
}

fn print_text(report: &Report) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    let mut lines = report.lines.iter();
    let printed = lines.try_for_each(|line| writeln!(stdout, "{}", escape::line(line)));
    for line in &report.summary {
        write_stderr(&format!("warpcell: {}", escape::line(line)));
    }
    printed
}

fn print_failure(failure: &Failure) {
    let (status, code) = (failure.status.as_str(), failure.code);
    let message = escape::paragraph(&failure.message);
    write_stderr(&format!("warpcell: {status} ({code}): {message}"));
}

/// Runs no destructor, so a stuck GPU cannot hold the process.
fn exit(status: Status) -> ! {
    std::process::exit(status.exit_code().into())
}

pub fn milliseconds(time: Duration) -> Json {
    json!(time.as_nanos() as f64 / 1e6)
}

pub fn microseconds(time: Duration) -> Json {
    json!(time.as_nanos() as f64 / 1e3)
}

/// JSON has no NaN or infinity, so those become strings that Python and JavaScript convert back.
pub fn value_to_json(value: &Value) -> Json {
    match value {
        Value::Bool(flag) => json!(flag),
        Value::Integer(integer) => json!(integer),
        Value::Number(number) if number.is_nan() => json!("NaN"),
        Value::Number(f64::INFINITY) => json!("Infinity"),
        Value::Number(f64::NEG_INFINITY) => json!("-Infinity"),
        Value::Number(number) => json!(number),
        other => json!(other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_that_json_lacks_become_strings() {
        let numbers = [1.5, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        let converted = numbers.map(|number| value_to_json(&Value::Number(number)));
        assert_eq!(json!(converted), json!([1.5, "NaN", "Infinity", "-Infinity"]));
    }
}
