//! One thread of a batch: it takes jobs to their verdicts on its own worker.

use std::path::Path;

use parking_lot::RwLock;
use warpcell::Worker;
use warpcell_jobs::job::{KernelLaunch, ProgramRun, Task};
use warpcell_jobs::{Disk, Judge, Limits, Result, Ticket, Verdict};

use super::feed::Feed;
use super::ledger::Ledger;
use crate::options::CompilerArguments;

pub struct Runner<'a> {
    pub judge: Judge,
    pub limits: Limits,
    /// What the command line asks of the compiler, for every job.
    pub compiler: &'a CompilerArguments,
    /// The file of jobs.
    pub jobs: &'a Path,
    /// It starts with its first job, so that a short batch starts few.
    pub worker: Option<Worker>,
    pub start: &'a (dyn Fn(&str) -> Result<Worker> + Sync),
    /// The device's jobs share this, and a timed one has it alone.
    pub turns: &'a RwLock<()>,
}

impl Runner<'_> {
    pub fn serve(mut self, feed: &Feed, ledger: &Ledger) {
        let cancel = self.judge.cancel.clone();
        while let Some(ticket) = feed.next(&cancel) {
            if ledger.count_earlier(&ticket) {
                continue;
            }
            let verdict = self.run(ticket);
            // A job that was cut short has no verdict, so that it runs when the batch resumes.
            let was_cut_short = cancel.is_cancelled()
                && verdict.cause.as_ref().is_some_and(|cause| cause.code == "cancelled");
            if !was_cut_short && !ledger.add(&verdict) {
                cancel.cancel();
            }
        }
    }

    fn run(&mut self, mut ticket: Ticket) -> Verdict {
        let is_timed = ticket.job.as_ref().is_ok_and(|job| job.grading.timed_runs.is_some());
        if let Ok(
            Task::Launch(KernelLaunch { include, define, arch, .. })
            | Task::Program(ProgramRun { include, define, arch, .. }),
        ) = ticket.job.as_mut().map(|job| &mut job.task)
        {
            // In each of these, the job's own word wins.
            include.extend_from_slice(&self.compiler.include);
            define.splice(..0, self.compiler.define.clone());
            *arch = arch.take().or_else(|| self.compiler.arch.clone());
        }
        ticket.job = ticket.job.and_then(|job| {
            job.program().map_or(Ok(()), |it| it.check_cannot_read_its_line(self.jobs))?;
            Ok(job)
        });
        self.judge.judge(ticket, &mut Disk::new(self.limits, self.judge.cancel.clone()), |job| {
            let _alone = is_timed.then(|| self.turns.write());
            let _among_others = (!is_timed).then(|| self.turns.read());
            let worker = self.worker.take().map_or_else(|| (self.start)(&self.judge.device), Ok)?;
            Ok(self.worker.insert(worker).run_once(job))
        })
    }
}
