//! Takes a ticket to its verdict.

use std::sync::Arc;

use warpcell::{Array, Cancel, Harness, Observed, Output, Status};

use crate::data::{Contents, OutputFiles};
use crate::job::Hooks;
use crate::verdict::{Cause, Mismatch, ProgramEnd, Success};
use crate::{Failure, Job, KeptLog, Limits, Result, Ticket, Verdict};

/// A verdict has this much of what a program prints. Grading sees all of it.
const MAX_STDOUT_BYTES: usize = 1 << 20;

/// Where one job's files come from, and where its outputs go.
pub trait Store {
    /// Gives the contents of each of the job's [sources](Job::sources), and refuses outputs that could not be saved.
    fn read(&mut self, job: &Job) -> Result<Vec<Contents>>;

    /// Takes an array for each of the job's [written files](Job::written).
    fn save(&mut self, arrays: Vec<Array>) -> Result<()>;
}

/// This machine's files.
pub struct Disk {
    limits: Limits,
    cancel: Cancel,
    outputs: OutputFiles,
}

impl Disk {
    pub fn new(limits: Limits, cancel: Cancel) -> Disk {
        Disk { limits, cancel, outputs: OutputFiles::default() }
    }
}

impl Store for Disk {
    fn read(&mut self, job: &Job) -> Result<Vec<Contents>> {
        self.outputs = OutputFiles::check(job.written())?;
        self.limits.read_all(&job.sources())
    }

    fn save(&mut self, arrays: Vec<Array>) -> Result<()> {
        self.outputs.save(&arrays, &self.cancel)
    }
}

pub struct Judge {
    /// The name of the device on which jobs run.
    pub device: String,
    pub cancel: Cancel,
    pub sanitizes: bool,
    /// How many more times a job runs if its worker is lost.
    pub retries: u8,
}

/// What a verdict tells of a run, whether or not that succeeded.
#[derive(Default)]
struct Notes {
    log: KeptLog,
    mismatch: Option<Mismatch>,
    program: Option<ProgramEnd>,
}

impl Judge {
    /// `run` takes a job to a worker.
    pub fn judge(
        &self,
        Ticket { line, id, job, .. }: Ticket,
        store: &mut dyn Store,
        mut run: impl FnMut(warpcell::Job) -> Result<Observed<Output>>,
    ) -> Verdict {
        let mut notes = Notes::default();
        let outcome = job.and_then(|job| {
            let mut outcome = self.attempt(&job, store, &mut run, &mut notes);
            for _ in 0..self.retries {
                if outcome.as_ref().is_err_and(|failure| failure.code == "worker-lost") {
                    notes = Notes::default();
                    outcome = self.attempt(&job, store, &mut run, &mut notes);
                }
            }
            outcome
        });
        let (device, log) = (Some(self.device.clone()), notes.log.take());
        match outcome {
            Ok(success) => Verdict {
                id,
                status: Status::Ok,
                device,
                cause: None,
                mismatch: None,
                success: Some(success),
                program: notes.program,
                log,
                line,
            },
            Err(Failure { status, code, message }) => Verdict {
                device,
                mismatch: notes.mismatch,
                program: notes.program,
                log,
                ..Verdict::failed(id, line, status, Cause { code: code.into(), message })
            },
        }
    }

    /// Each attempt reads the files anew, so that none are held while the job runs.
    fn attempt(
        &self,
        job: &Job,
        store: &mut dyn Store,
        run: &mut impl FnMut(warpcell::Job) -> Result<Observed<Output>>,
        notes: &mut Notes,
    ) -> Result<Success> {
        let contents = store.read(job)?;
        let doubts = job.doubts(&contents);
        let sink = notes.log.sink();
        let hooks = Hooks {
            cancel: self.cancel.clone(),
            log: Arc::new(move |line, _| sink(line)),
            progress: None,
            stdout: None,
        };
        let mut runnable = job.assemble(contents, hooks)?;
        if self.sanitizes {
            runnable = runnable.observed_by(Harness::new().sanitize(true));
        }
        let mut observed = run(runnable)?;
        if let Some(cut @ 1..) = observed.stdout.len().checked_sub(MAX_STDOUT_BYTES) {
            observed.stdout.truncate(MAX_STDOUT_BYTES);
            observed
                .warnings
                .push(format!("`stdout` lacks the last {cut} bytes that were printed"));
        }
        notes.program = job.program().map(|_| ProgramEnd {
            exit_code: ProgramEnd::exit_code_of(&observed.result),
            stdout: String::from_utf8_lossy(&observed.stdout).into_owned(),
        });
        notes.mismatch = observed.mismatch.map(Mismatch::from);
        let mut output = observed.result.map_err(|error| with_doubts(error.into(), &doubts))?;
        store.save(job.written_arrays(&output)?)?;
        Ok(Success {
            warnings: [doubts, observed.warnings, job.unread(&output)].concat(),
            timing: output.timing().map(Into::into),
            results: job.take_results(&mut output),
        })
    }
}

/// A failed job's verdict has no warnings, and a file that was misread may be why its output seems wrong.
fn with_doubts(mut failure: Failure, doubts: &[String]) -> Failure {
    if failure.code == "mismatch" {
        failure.message.extend(doubts.iter().flat_map(|doubt| ["\n", doubt]));
    }
    failure
}
