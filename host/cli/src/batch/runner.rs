//! One thread of a batch: it takes jobs to their verdicts on its own worker.

use std::sync::{Arc, PoisonError, RwLock};

use serde_json::{Value as Json, json};
use warpcell::{Harness, Job, Observed, Output, Status, Worker};

use super::feed::{Feed, Item, Ticket};
use super::grading::{describe_mismatch, describe_timing};
use super::line::Order;
use super::results::Results;
use crate::data::Destination;
use crate::failure::Result;
use crate::invocation::Invocation;
use crate::kept_log::KeptLog;
use crate::task::Controls;

type Fields = Vec<(&'static str, Json)>;

pub struct Runner<'a> {
    pub device: String,
    /// Started with its first job, so that a short batch starts few.
    pub worker: Option<Worker>,
    pub start: &'a (dyn Fn(&str) -> Result<Worker> + Sync),
    /// A timed job has this alone.
    pub turns: &'a RwLock<()>,
    pub retries: u8,
    pub invocation: Invocation,
}

impl Runner<'_> {
    pub fn serve(mut self, feed: &Feed, results: &Results) {
        while let Some(item) = feed.next(&self.invocation.cancel) {
            match item {
                Item::Finished(status) => results.count_earlier(status),
                Item::Open(ticket) => {
                    // A job that was cut short has no verdict, so that it runs when the batch resumes.
                    let verdict = self.judge(*ticket);
                    if verdict.is_some_and(|(status, verdict)| !results.add(status, &verdict)) {
                        self.invocation.cancel.cancel();
                    }
                }
            }
        }
    }

    fn judge(&mut self, Ticket { line, id, order }: Ticket) -> Option<(Status, Json)> {
        let (mut details, log) = (Fields::new(), KeptLog::default());
        let failure = order.and_then(|order| self.carry_out(&order, &log, &mut details)).err();
        let status = failure.as_ref().map_or(Status::Ok, |failure| failure.status);
        let mut fields =
            vec![("id", id), ("status", json!(status.as_str())), ("device", json!(self.device))];
        if let Some(failure) = failure {
            if failure.code == "cancelled" && self.invocation.cancel.is_cancelled() {
                return None;
            }
            fields.extend([("code", json!(failure.code)), ("message", json!(failure.message))]);
        }
        details.extend([("log", json!(log.take())), ("line", json!(line))]);
        Some((status, fields.into_iter().chain(details).collect()))
    }

    fn carry_out(&mut self, order: &Order, log: &KeptLog, details: &mut Fields) -> Result<()> {
        let Order { task, timeout, grading, saves } = order;
        let destinations =
            if *saves { Destination::check_all(task.written_files()?)? } else { Vec::new() };
        let controls = Controls { log: Arc::new(log.sink()), progress: None, timeout: *timeout };
        let mut job = grading.apply(task.job(controls, &self.invocation)?)?;
        if self.invocation.options.sanitize {
            job = job.observed_by(Harness::new().sanitize(true));
        }

        let mut observed = self.run(&job, grading.timing.is_some())?;
        for _ in 0..self.retries {
            if observed.result.as_ref().is_err_and(|error| error.code() == "worker-lost") {
                log.take();
                observed = self.run(&job, grading.timing.is_some())?;
            }
        }
        details.extend(observed.mismatch.as_ref().map(|it| ("mismatch", describe_mismatch(it))));
        let output = observed.result?;
        if *saves {
            self.invocation
                .save(&Vec::from_iter(destinations.iter().zip(task.written_arrays(&output)?)))?;
        }
        details.extend(task.report(&output, *saves).fields);
        details.extend(output.timing().map(|it| ("timing", describe_timing(it))));
        details.push(("warnings", json!([observed.warnings, task.warnings(&output)].concat())));
        Ok(())
    }

    fn run(&mut self, job: &Job, is_timed: bool) -> Result<Observed<Output>> {
        let _alone = is_timed.then(|| self.turns.write().unwrap_or_else(PoisonError::into_inner));
        let _among_others =
            (!is_timed).then(|| self.turns.read().unwrap_or_else(PoisonError::into_inner));
        let worker = self.worker.take().map_or_else(|| (self.start)(&self.device), Ok)?;
        Ok(self.worker.insert(worker).run(job))
    }
}
