//! Where a batch's verdicts go, and how many there are of each status.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;

use parking_lot::Mutex;
use warpcell::Status;
use warpcell_jobs::verdict::STATUSES;
use warpcell_jobs::{Failure, Finished, Result, ResultsFile, Ticket, Verdict};

use crate::console::Console;
use crate::options::BatchArguments;
use crate::report::Report;

pub struct Ledger {
    console: Console,
    finished: Finished,
    retries_errors: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    file: Option<File>,
    /// Whether stdout is the results file too, as with `>> FILE`.
    is_stdout: bool,
    tally: BTreeMap<&'static str, u64>,
    earlier: u64,
    total: Option<u64>,
    failure: Option<Failure>,
}

impl Ledger {
    pub fn open(arguments: &BatchArguments, console: &Console) -> Result<Ledger> {
        let (mut state, mut finished) = (State::default(), Finished::default());
        if let Some(path) = &arguments.resume {
            let results = ResultsFile::open(path)?;
            finished = results.finished;
            state.is_stdout = is_stdout(&results.file);
            state.file = Some(results.file);
        }
        Ok(Ledger {
            console: console.clone(),
            finished,
            retries_errors: arguments.retry_errors,
            state: Mutex::new(state),
        })
    }

    pub fn expect(&self, total: Option<u64>) {
        self.state.lock().total = total;
        self.console.count_jobs(0, total);
    }

    /// Counts the verdict that an earlier run gave the job, and is false if there is none that stands.
    pub fn count_earlier(&self, ticket: &Ticket) -> bool {
        let stands = |status: &Status| !(self.retries_errors && *status == Status::Error);
        let Some(status) = self.finished.status_of(ticket).filter(stands) else { return false };
        let mut state = self.state.lock();
        state.earlier += 1;
        self.count(&mut state, status);
        true
    }

    /// False if verdicts can no longer be written.
    pub fn add(&self, verdict: &Verdict) -> bool {
        let mut state = self.state.lock();
        // A write that failed may have torn its line, which can be mended only while it is the last.
        if state.failure.is_some() {
            return false;
        }
        let own_file = state.file.as_ref().filter(|_| !state.is_stdout);
        let written = own_file.map_or(Ok(()), |file| verdict.write_line(file));
        match written.and_then(|()| self.console.aside(|| verdict.write_line(io::stdout()))) {
            Ok(()) => self.count(&mut state, verdict.status),
            Err(error) => {
                state.failure = Some(Failure::io(format!("cannot write a verdict: {error}")))
            }
        }
        state.failure.is_none()
    }

    fn count(&self, state: &mut State, status: Status) {
        *state.tally.entry(status.as_str()).or_default() += 1;
        self.console.count_jobs(state.tally.values().sum(), state.total);
    }

    /// `ending` says whether every job was taken.
    pub fn conclude(&self, ending: Result<()>) -> Report {
        let State { tally, earlier, failure, .. } = std::mem::take(&mut *self.state.lock());
        let count = |status: Status| tally.get(status.as_str()).copied().unwrap_or(0);
        let total: u64 = tally.values().sum();
        let mut parts = Vec::from_iter(
            STATUSES
                .into_iter()
                .filter(|status| count(*status) > 0)
                .map(|status| format!("{} {}", count(status), status.as_str())),
        );
        parts.extend((earlier > 0).then(|| format!("{earlier} of them from before")));
        let line = if total == 0 {
            "no job has a verdict".into()
        } else {
            format!("verdicts: {}", parts.join(", "))
        };
        let failed = total - count(Status::Ok) - count(Status::Waived);
        let failure = failure.or(ending.err()).or((failed > 0)
            .then(|| Failure::jobs_failed(format!("{failed} of {total} jobs did not succeed"))));
        Report::default().summary([line]).failing(failure)
    }
}

#[cfg(unix)]
fn is_stdout(file: &File) -> bool {
    use std::os::fd::AsFd;
    use std::os::unix::fs::MetadataExt;
    let identity = |file: &File| file.metadata().map(|it| (it.dev(), it.ino())).ok();
    io::stdout()
        .as_fd()
        .try_clone_to_owned()
        .is_ok_and(|stdout| identity(&stdout.into()) == identity(file))
}

#[cfg(not(unix))]
fn is_stdout(_: &File) -> bool {
    false
}
