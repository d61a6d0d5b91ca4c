//! `warpcell test`: runs the tests that a plugin exports, each in a fresh instance.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};
use warpcell::{Call, Error, Job, Observed, Output, Status};

use crate::failure::{Failure, Result};
use crate::invocation::Invocation;
use crate::kept_log::KeptLog;
use crate::observation::{self, Observation};
use crate::options::TestArguments;
use crate::report::{Report, milliseconds};
use crate::trace::Trace;
use crate::{data, junit};

pub struct Verdict {
    pub name: String,
    pub error: Option<Error>,
    pub time: Duration,
    log: String,
    warnings: Vec<String>,
    fields: Vec<(&'static str, Json)>,
}

impl Verdict {
    fn new(name: String, observed: Observed<Output>, time: Duration, log: String) -> Verdict {
        let fields = observation::fields(&observed);
        Verdict {
            name,
            error: observed.result.err(),
            time,
            log,
            warnings: observed.warnings,
            fields,
        }
    }

    pub fn status(&self) -> Status {
        self.error.as_ref().map_or(Status::Ok, Error::status)
    }

    pub fn output(&self) -> impl Iterator<Item = String> {
        let warnings = self.warnings.iter().map(|warning| format!("warning: {warning}"));
        self.log.lines().map(str::to_owned).chain(warnings)
    }

    fn has_failed(&self) -> bool {
        !matches!(self.status(), Status::Ok | Status::Waived)
    }

    fn to_json(&self) -> Json {
        let mut fields =
            vec![("name", json!(self.name)), ("status", json!(self.status().as_str()))];
        if let Some(error) = &self.error {
            fields.extend([("code", json!(error.code())), ("message", json!(error.message()))]);
        }

        fields.extend([
            ("wall_ms", milliseconds(self.time)),
            ("log", json!(self.log)),
            ("warnings", json!(self.warnings)),
        ]);
        fields.into_iter().chain(self.fields.clone()).collect()
    }
}

pub fn execute(arguments: &TestArguments, invocation: &Invocation) -> Result<Report> {
    let policy = invocation.policy()?;
    let (observation, junit_files) = Observation::prepare(invocation, arguments.junit.as_deref())?;
    invocation.console.begin_progress();
    let mut worker = invocation.open_worker(true, policy)?;
    let sanitizes = worker.device_name().starts_with("cpu");
    if !sanitizes {
        if invocation.options.sanitize {
            return Err(Failure::usage(format!(
                "the sanitizer needs the CPU device, not {}",
                worker.device_name()
            )));
        }
        invocation.console.note("the sanitizer is off, since it needs the CPU device");
    }
    invocation.stage(&format!("compiling {}", arguments.plugin.display()))?;
    let (file, wasm) = (
        arguments.plugin.to_string_lossy(),
        Arc::<[u8]>::from(data::read_code(&arguments.plugin)?),
    );

    let mut names = worker.tests(&file, wasm.clone())?;
    let (total, filter) = (names.len(), arguments.filter.as_deref().unwrap_or_default());
    names.retain(|name| name.contains(filter));
    if names.is_empty() {
        invocation.console.warn(if total == 0 {
            "the plugin has no tests"
        } else {
            "no test has such a name"
        });
    }
    let print = |line: &str| invocation.console.aside(|| invocation.reporter.print_now(line));
    print(&format!("running {} {}", names.len(), if names.len() == 1 { "test" } else { "tests" }));
    let (harness, started) = (observation.harness.clone().sanitize(sanitizes), Instant::now());
    let (mut verdicts, mut trace) = (Vec::new(), Trace::default());
    for name in names {
        invocation.stage(&format!("testing {name}"))?;
        let (log, started) = (KeptLog::default(), Instant::now());
        let call = Call::new().test(&name).cancel_with(&invocation.cancel).on_log(log.sink());
        let observed =
            worker.run(&Job::call(&*file, wasm.clone(), call).observed_by(harness.clone()));
        let time = started.elapsed();
        trace.add(&name, &observed);
        let verdict = Verdict::new(name, observed, time, log.take());
        print(&match (&verdict.error, verdict.status()) {
            (None, _) => format!("test {} ... ok", verdict.name),
            (Some(reason), Status::Waived) => {
                format!("test {} ... skipped, {reason}", verdict.name)
            }
            (Some(_), _) => format!("test {} ... FAILED", verdict.name),
        });
        verdict
            .warnings
            .iter()
            .for_each(|warning| invocation.console.warn(&format!("{}: {warning}", verdict.name)));
        verdicts.push(verdict);
    }
    invocation.stage("writing the results")?;
    observation.save(trace, invocation)?;
    for file in &junit_files {
        let name = arguments.plugin.file_stem().unwrap_or_default().to_string_lossy();
        invocation.save_text(file, junit::document(&name, &verdicts)?)?;
    }
    conclude(&verdicts, total, started.elapsed())
}

fn conclude(verdicts: &[Verdict], total: usize, time: Duration) -> Result<Report> {
    let failed: Vec<&Verdict> = verdicts.iter().filter(|verdict| verdict.has_failed()).collect();
    let passed = verdicts.iter().filter(|verdict| verdict.error.is_none()).count();
    let skipped = verdicts.len() - passed - failed.len();
    let mut lines = vec![String::new()];
    if !failed.is_empty() {
        lines.extend(["failures:".into(), String::new()]);
    }
    for (verdict, error) in
        failed.iter().filter_map(|verdict| Some((verdict, verdict.error.as_ref()?)))
    {
        lines.push(format!("---- {} ----", verdict.name));
        // Indented, so that a plugin's text cannot pass for a result.
        lines.extend(verdict.output().map(|line| format!("  {line}")));
        let message = format!("{} ({}): {error}", error.status().as_str(), error.code());
        lines.extend(message.lines().map(|line| format!("  {line}")).chain([String::new()]));
    }
    lines.push(format!(
        "test result: {}. {passed} passed; {} failed; {skipped} skipped; {} filtered out; finished in {:.2}s",
        if failed.is_empty() { "ok" } else { "FAILED" },
        failed.len(),
        total - verdicts.len(),
        time.as_secs_f64()
    ));
    let report = Report {
        fields: vec![("tests", verdicts.iter().map(Verdict::to_json).collect())],
        lines,
        summary: Vec::new(),
    };
    match (failed.len(), passed, skipped) {
        (0, 0, 1..) => Err(Failure::waived("every test was skipped").with_findings(report)),
        (0, ..) => Ok(report),
        (count, ..) => {
            Err(Failure::tests_failed(format!("{count} of {} tests failed", verdicts.len()))
                .with_findings(report))
        }
    }
}
