//! `warpcell test`: runs the tests that a plugin exports, each in a fresh instance.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use warpcell::{Call, Error, Job, Status};
use warpcell_jobs::data::Destination;
use warpcell_jobs::verdict::{Cause, milliseconds};
use warpcell_jobs::{Failure, KeptLog, Limits, Measures, Result, Source, Spool, json};

use crate::invocation::Invocation;
use crate::junit::Junit;
use crate::observation::Observation;
use crate::options::TestArguments;
use crate::report::{Report, write_line};

/// How one test ended.
pub struct TestResult {
    pub name: String,
    pub error: Option<Error>,
    pub time: Duration,
    log: String,
    warnings: Vec<String>,
    measures: Measures,
}

/// An item of `tests` in JSON.
#[derive(Serialize)]
struct TestObject<'a> {
    name: &'a str,
    status: &'static str,
    #[serde(flatten)]
    cause: Option<Cause>,
    wall_ms: f64,
    log: &'a str,
    warnings: &'a [String],
    #[serde(flatten)]
    measures: &'a Measures,
}

impl TestResult {
    pub fn status(&self) -> Status {
        self.error.as_ref().map_or(Status::Ok, Error::status)
    }

    pub fn output(&self) -> impl Iterator<Item = String> {
        let warnings = self.warnings.iter().map(|warning| format!("warning: {warning}"));
        self.log.lines().map(str::to_owned).chain(warnings)
    }

    fn headline(&self) -> String {
        match (&self.error, self.status()) {
            (None, _) => format!("test {} ... ok", self.name),
            (Some(reason), Status::Waived) => format!("test {} ... skipped, {reason}", self.name),
            (Some(_), _) => format!("test {} ... FAILED", self.name),
        }
    }

    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { name, error, time, log, warnings, measures } = self;
        let cause = error
            .as_ref()
            .map(|error| Cause { code: error.code().into(), message: error.to_string() });
        let status = self.status().as_str();
        json::write(
            out,
            &TestObject {
                name,
                status,
                cause,
                wall_ms: milliseconds(*time),
                log,
                warnings,
                measures,
            },
        )
    }

    fn write_failure(&self, out: &mut dyn Write) -> io::Result<()> {
        let Some(error) = self.error.as_ref().filter(|error| error.status() != Status::Waived)
        else {
            return Ok(());
        };
        write_line(out, format_args!("---- {} ----", self.name))?;
        let message = format!("{} ({}): {error}", error.status().as_str(), error.code());
        // Indented, so that a plugin's text cannot pass for a result.
        let mut lines = self.output().chain(message.lines().map(str::to_owned));
        lines.try_for_each(|line| write_line(out, format_args!("  {line}")))?;
        writeln!(out)
    }
}

/// All that is kept of the tests that have run, which does not grow in memory with their number.
#[derive(Default)]
struct Tally {
    passed: usize,
    failed: usize,
    skipped: usize,
    /// The items of `tests` in JSON, or else the text of the failures.
    details: Spool,
}

impl Tally {
    fn count(&self) -> usize {
        self.passed + self.failed + self.skipped
    }

    fn add(&mut self, result: &TestResult, as_json: bool) -> Result<()> {
        let separator = if self.count() == 0 { "" } else { "," };
        match result.status() {
            Status::Ok => self.passed += 1,
            Status::Waived => self.skipped += 1,
            _ => self.failed += 1,
        }
        self.details.add(|out| match as_json {
            true => out.write_all(separator.as_bytes()).and_then(|()| result.write_json(out)),
            false => result.write_failure(out),
        })
    }

    /// `total` includes the tests that were filtered out.
    fn into_report(self, total: usize, time: Duration, as_json: bool) -> Report {
        let count = self.count();
        let Self { passed, failed, skipped, details } = self;
        let mut report = Report::default().failing(match (failed, passed, skipped) {
            (0, 0, 1..) => Some(Failure::waived("every test was skipped")),
            (0, ..) => None,
            _ => Some(Failure::tests_failed(format!("{failed} of {count} tests failed"))),
        });
        if as_json {
            report.members.push(Box::new(move |out| {
                out.write_all(b"\"tests\":[")?;
                details.copy_to(out)?;
                out.write_all(b"]")
            }));
            return report;
        }
        let heading = if failed == 0 { "\n" } else { "\nfailures:\n\n" };
        report.text.push(Box::new(move |out| {
            out.write_all(heading.as_bytes()).and_then(|()| details.copy_to(out))
        }));
        report.lines(vec![format!(
            "test result: {}. {passed} passed; {failed} failed; {skipped} skipped; {} filtered out; finished in {:.2}s",
            if failed == 0 { "ok" } else { "FAILED" },
            total - count,
            time.as_secs_f64()
        )])
    }
}

pub fn execute(arguments: &TestArguments, invocation: &Invocation) -> Result<Report> {
    let Invocation { console, reporter, .. } = invocation;
    let policy = invocation.policy()?;
    let mut limits = Limits::of(&policy)?;
    let junit_file = arguments.junit.as_deref().map(Destination::check).transpose()?;
    let mut observation = Observation::prepare(invocation, &junit_file)?;
    console.begin_progress();
    let mut worker = invocation.open_worker(true, policy)?;
    let sanitizes = worker.device_name().starts_with("cpu");
    if !sanitizes {
        if invocation.options.sanitize {
            return Err(Failure::usage(format!(
                "the sanitizer needs the CPU device, not {}",
                worker.device_name()
            )));
        }
        console.note("the sanitizer is off, since it needs the CPU device");
    }
    let file = arguments.plugin.to_string_lossy();
    invocation.stage(&format!("compiling {file}"))?;
    let wasm =
        Arc::<[u8]>::from(limits.read(&Source::Plugin(arguments.plugin.clone()))?.array.bytes());

    let mut names = worker.tests(&file, wasm.clone())?;
    let (total, filter) = (names.len(), arguments.filter.as_deref().unwrap_or_default());
    names.retain(|name| name.contains(filter));
    if names.is_empty() {
        console.warn(if total == 0 {
            "the plugin has no tests"
        } else {
            "no test has such a name"
        });
    }
    reporter.print_now(&format!(
        "running {} {}",
        names.len(),
        if names.len() == 1 { "test" } else { "tests" }
    ));
    let (harness, started) = (observation.harness.clone().sanitize(sanitizes), Instant::now());
    let mut tally = Tally::default();
    let mut junit = Junit::new(&arguments.plugin.file_stem().unwrap_or_default().to_string_lossy());
    for name in names {
        invocation.stage(&format!("testing {name}"))?;
        let (log, started) = (KeptLog::default(), Instant::now());
        let call = Call::new().test(&name).cancel_with(&invocation.cancel).on_log(log.sink());
        let mut observed =
            worker.run_once(Job::call(&*file, wasm.clone(), call).observed_by(harness.clone()));
        let time = started.elapsed();
        observation.add_to_trace(&name, &observed, invocation)?;
        let measures = Measures::take(&mut observed);
        let result = TestResult {
            name,
            error: observed.result.err(),
            time,
            log: log.take(),
            warnings: observed.warnings,
            measures,
        };
        reporter.print_now(&result.headline());
        result
            .warnings
            .iter()
            .for_each(|warning| console.warn(&format!("{}: {warning}", result.name)));
        tally.add(&result, reporter.prints_json)?;
        junit_file.iter().for_each(|_| junit.add(&result));
    }
    invocation.stage("writing the results")?;
    observation.save_trace(invocation)?;
    if let Some(destination) = &junit_file {
        let document = junit.finish()?;
        invocation.save(destination, &|out| out.write_all(document.as_bytes()))?;
    }
    Ok(tally.into_report(total, started.elapsed(), reporter.prints_json))
}
