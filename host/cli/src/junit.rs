//! Test results as JUnit XML.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use warpcell::Status;
use warpcell_jobs::{Failure, Result};

use crate::commands::test::TestResult;
use crate::escape;

/// The document is made in memory. Once the tests' messages and logs have this many bytes, each later one is cut short.
const MAX_TEXT_BYTES: usize = 8 << 20;
const SHORT_TEXT_BYTES: usize = 512;

pub struct Junit {
    plugin: String,
    suite: TestSuite,
    text_bytes: usize,
}

/// Escapes a line. XML has no way to write the two characters that are then replaced.
fn legal(line: &str) -> String {
    escape::line(line).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

impl Junit {
    pub fn new(plugin: &str) -> Junit {
        Junit { plugin: legal(plugin), suite: TestSuite::new(legal(plugin)), text_bytes: 0 }
    }

    pub fn add(&mut self, result: &TestResult) {
        let mut status = match result.status() {
            Status::Ok => TestCaseStatus::success(),
            Status::Waived => TestCaseStatus::skipped(),
            Status::Error => TestCaseStatus::non_success(NonSuccessKind::Error),
            _ => TestCaseStatus::non_success(NonSuccessKind::Failure),
        };
        if let Some(error) = &result.error {
            status.set_type(error.code()).set_message(self.fit(legal(error.message())));
        }
        let mut case = TestCase::new(legal(&result.name), status);
        case.set_classname(&self.plugin).set_time(result.time);
        let output: Vec<String> = result.output().map(|line| legal(&line)).collect();
        if !output.is_empty() {
            case.set_system_out(self.fit(output.join("\n")));
        }
        self.suite.add_test_case(case);
    }

    fn fit(&mut self, text: String) -> String {
        let room = MAX_TEXT_BYTES.saturating_sub(self.text_bytes).max(SHORT_TEXT_BYTES);
        self.text_bytes += text.len().min(room);
        if text.len() <= room {
            text
        } else {
            format!("{}...", &text[..text.floor_char_boundary(room)])
        }
    }

    pub fn finish(self) -> Result<String> {
        Report::new("warpcell").add_test_suite(self.suite).to_string().map_err(Failure::io)
    }
}
