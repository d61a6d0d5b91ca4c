//! What a command has to say, both as text and as JSON. Only one of the two is ever made, as it is printed.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;
use warpcell_jobs::{Failure, json};

use crate::escape;

/// Writes a part of stdout, escaped.
pub type Print = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()>>;

#[derive(Default)]
#[must_use]
pub struct Report {
    /// Members of the JSON object, after `status` and `device`.
    pub members: Vec<Print>,
    /// Whole lines of stdout, without `--json`.
    pub text: Vec<Print>,
    /// Lines for stderr, without `--json`. They are not escaped yet.
    pub summary: Vec<String>,
    /// Why the command did not succeed. The rest is then what it found before that.
    pub failure: Option<Failure>,
}

impl Report {
    pub fn of_text(text: String) -> Report {
        Report::default().lines(text.lines().map(str::to_owned).collect()).field("text", text)
    }

    pub fn of_failure(failure: Failure) -> Report {
        Report::default().failing(Some(failure))
    }

    pub fn failing(self, failure: Option<Failure>) -> Report {
        Report { failure, ..self }
    }

    pub fn field(mut self, key: &'static str, value: impl Serialize + 'static) -> Report {
        self.members.push(Box::new(move |out| {
            write!(out, "\"{key}\":")?;
            json::write(out, &value)
        }));
        self
    }

    pub fn lines(mut self, lines: Vec<String>) -> Report {
        self.text
            .push(Box::new(move |out| lines.iter().try_for_each(|line| write_line(out, line))));
        self
    }

    pub fn summary(mut self, lines: impl IntoIterator<Item = String>) -> Report {
        self.summary.extend(lines);
        self
    }
}

pub fn write_line(out: &mut dyn Write, line: impl Display) -> io::Result<()> {
    writeln!(out, "{}", escape::Line(line))
}
