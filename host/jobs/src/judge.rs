//! Takes a ticket to its verdict.

use std::sync::Arc;

use warpcell::{Cancel, Observed, Output, Status};

use crate::job::Hooks;
use crate::source_lines::Texts;
use crate::timeline::Timeline;
use crate::verdict::{Cause, ProgramEnd, Success};
use crate::{Failure, Job, KeptLog, Measures, Result, Store, Ticket, Trace, Verdict, Workers};

/// A verdict has this much of what a program prints. Grading sees all of it.
const MAX_STDOUT_BYTES: usize = 1 << 20;

/// A verdict has the page counts of this many buffers.
const MAX_BUFFERS: usize = 256;

pub struct Judge {
    pub cancel: Cancel,
    /// Whether every job is sanitized, whatever it says itself.
    pub sanitizes: bool,
    /// Whether every job has counters.
    pub counts_kernels: bool,
    /// How many more times a job runs if its worker is lost.
    pub retries: u8,
}

/// One try of a job. It fills in the verdict as far as it gets.
struct Attempt<'a> {
    job: &'a Job,
    store: &'a mut dyn Store,
    verdict: Verdict,
    log: KeptLog,
    texts: Texts,
}

impl Judge {
    pub fn judge(
        &self,
        mut ticket: Ticket,
        store: &mut dyn Store,
        workers: &mut Workers<'_>,
    ) -> Verdict {
        let device =
            ticket.job.as_ref().map_err(Failure::clone).and_then(|job| workers.device_for(job));
        if let Ok(Job { watching, .. }) = &mut ticket.job {
            watching.sanitizes |= self.sanitizes;
            watching.counts_kernels |= self.counts_kernels;
        }
        let (job, device) = match (&ticket.job, &device) {
            (Ok(job), Ok(device)) => (job, device),
            (Err(failure), _) | (_, Err(failure)) => {
                let verdict = Verdict::of(&ticket, failure.status, Some(failure.clone().into()));
                return Verdict { device: Some(workers.usual_device.clone()), ..verdict };
            }
        };
        let mut retries = 0..self.retries;
        loop {
            let verdict =
                Verdict { device: Some(device.clone()), ..Verdict::of(&ticket, Status::Ok, None) };
            let attempt =
                Attempt { job, store, verdict, log: KeptLog::default(), texts: Texts::default() };
            let is_timed = job.grading.timed_runs.is_some();
            let verdict = attempt.conclude(&self.cancel, |job| workers.run(device, is_timed, job));
            let is_lost = verdict.cause.as_ref().is_some_and(|cause| cause.code == "worker-lost");
            if !is_lost || retries.next().is_none() {
                return verdict;
            }
        }
    }
}

impl Attempt<'_> {
    /// `run` takes a job to a worker.
    fn conclude(
        mut self,
        cancel: &Cancel,
        run: impl FnOnce(warpcell::Job) -> Result<Observed<Output>>,
    ) -> Verdict {
        match self.carry_out(cancel, run) {
            Ok(success) => self.verdict.success = Some(success),
            Err(failure) => {
                self.verdict.source_lines = self.texts.quoted_by(&failure.message);
                (self.verdict.status, self.verdict.cause) =
                    (failure.status, Some(Cause::from(failure)));
            }
        }
        Verdict { log: self.log.take(), ..self.verdict }
    }

    /// Each attempt reads the files anew, so that no array is held while the job runs.
    fn carry_out(
        &mut self,
        cancel: &Cancel,
        run: impl FnOnce(warpcell::Job) -> Result<Observed<Output>>,
    ) -> Result<Success> {
        let job = self.job;
        let contents = self.store.read(job)?;
        let doubts = job.doubts(&contents);
        self.texts = Texts::of(&job.sources(), &contents);
        let sink = self.log.sink();
        let hooks = Hooks {
            cancel: cancel.clone(),
            log: Arc::new(move |line, _| sink(line)),
            progress: None,
            stdout: None,
        };
        let mut observed = run(job.assemble(contents, hooks)?.observed_by(job.watching.harness()))?;
        let traced = self.take_notes(&mut observed);
        let warnings = [doubts, observed.warnings].concat();
        let mut output = observed.result.map_err(|error| with_doubts(error.into(), &warnings))?;
        traced.and_then(|()| self.store.save(job.written_arrays(&output)?))?;
        Ok(Success {
            warnings: [warnings, job.unread(&output)].concat(),
            timing: output.timing().map(Into::into),
            results: job.take_results(&mut output),
        })
    }

    /// Gives the verdict what was seen, and saves the trace, whether or not the run succeeded.
    fn take_notes(&mut self, observed: &mut Observed<Output>) -> Result<()> {
        let (job, verdict) = (self.job, &mut self.verdict);
        if let Some(cut @ 1..) = observed.stdout.len().checked_sub(MAX_STDOUT_BYTES) {
            observed.stdout.truncate(MAX_STDOUT_BYTES);
            observed
                .warnings
                .push(format!("`stdout` lacks the last {cut} bytes that were printed"));
        }
        verdict.program = job.program().map(|_| ProgramEnd {
            exit_code: ProgramEnd::exit_code_of(&observed.result),
            stdout: String::from_utf8_lossy(&observed.stdout).into_owned(),
        });
        verdict.mismatch = observed.mismatch.take().map(Into::into);
        if observed.result.is_ok() || observed.counts().next().is_some() {
            verdict.measures = Some(Measures::take(observed).of_first_buffers(MAX_BUFFERS));
            verdict.timeline = job.watching.is_traced().then(|| Timeline::of(observed));
        }
        if job.watching.trace_file().is_none() {
            return Ok(());
        }
        let mut trace = Trace::default();
        trace.add(&job.file(), observed)?;
        self.store.save_trace(&|out| trace.write(out))
    }
}

/// A failed job's verdict has no warnings, and one of them may say why its output seems wrong.
fn with_doubts(mut failure: Failure, doubts: &[String]) -> Failure {
    if failure.code == "mismatch" {
        failure.message.extend(doubts.iter().flat_map(|doubt| ["\n", doubt]));
    }
    failure
}
