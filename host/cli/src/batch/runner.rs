//! One thread of a batch: it takes jobs to their verdicts on its own workers.

use std::path::Path;

use warpcell_jobs::job::{KernelLaunch, ProgramRun, Task};
use warpcell_jobs::{Disk, Hardware, Judge, Limits, Ticket, Verdict, Workers};

use super::ledger::Ledger;
use super::waiting::Waiting;
use crate::options::CompilerArguments;

/// What every thread of a batch goes by.
pub struct Runner<'a> {
    pub judge: Judge,
    pub limits: Limits,
    /// What the command line asks of the compiler, for every job.
    pub compiler: &'a CompilerArguments,
    /// The file of jobs.
    pub jobs: &'a Path,
    pub waiting: Waiting,
    pub ledger: &'a Ledger,
}

impl Runner<'_> {
    /// Takes the tickets with these needs. After a cancel it still takes them, so that nobody waits for room.
    pub fn serve(&self, mut workers: Workers<'_>, needs: &[Option<Hardware>]) {
        let cancel = &self.judge.cancel;
        while let Some(ticket) = self.waiting.take(needs) {
            if cancel.is_cancelled() {
                continue;
            }
            let verdict = self.run(ticket, &mut workers);
            // A job that was cut short has no verdict, so that it runs when the batch resumes.
            let was_cut_short = cancel.is_cancelled()
                && verdict.cause.as_ref().is_some_and(|cause| cause.code == "cancelled");
            if !was_cut_short && !self.ledger.add(&verdict) {
                cancel.cancel();
            }
        }
    }

    fn run(&self, mut ticket: Ticket, workers: &mut Workers<'_>) -> Verdict {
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
        self.judge.judge(ticket, &mut Disk::new(self.limits, self.judge.cancel.clone()), workers)
    }
}
