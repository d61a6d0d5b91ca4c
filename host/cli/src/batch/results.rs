//! Where verdicts go, and what an earlier run of the batch left there.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value as Json;
use warpcell::Status;

use crate::console::Console;
use crate::escape;
use crate::failure::{DUPLICATE_ID, Failure, Result};
use crate::report::Report;

const STATUSES: [Status; 7] = [
    Status::Ok,
    Status::Failed,
    Status::Refused,
    Status::Fault,
    Status::Limit,
    Status::Error,
    Status::Waived,
];
const VERDICT_START: &[u8] = br#"{"id":"#;

/// How a job is known from one run to the next.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key {
    /// As JSON.
    Id(String),
    /// For a line with no id of its own.
    Line(u64),
}

impl Key {
    pub fn of(id: &Json, line: u64) -> Key {
        if id.is_null() { Key::Line(line) } else { Key::Id(id.to_string()) }
    }
}

pub type Finished = HashMap<Key, Status>;

pub struct Results {
    console: Console,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    file: Option<File>,
    tally: BTreeMap<&'static str, u64>,
    earlier: u64,
    total: Option<u64>,
    failure: Option<Failure>,
}

impl Results {
    pub fn open(resume: Option<&Path>, console: &Console) -> Result<(Results, Finished)> {
        let (mut state, mut finished) = (State::default(), Finished::new());
        if let Some(path) = resume {
            let file = reopen(path, &mut finished)
                .map_err(|error| Failure::unusable_path("resume from", path, &error))?;
            state.file = Some(file);
        }
        Ok((Results { console: console.clone(), state: Mutex::new(state) }, finished))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn expect(&self, total: Option<u64>) {
        self.state().total = total;
        self.console.count_jobs(0, total);
    }

    pub fn count_earlier(&self, status: Status) {
        let mut state = self.state();
        state.earlier += 1;
        self.count(&mut state, status);
    }

    /// False if verdicts can no longer be written.
    pub fn add(&self, status: Status, verdict: &Json) -> bool {
        let (line, mut state) = (escape::json(verdict) + "\n", self.state());
        // With `>> FILE`, stdout is the file.
        let mut own_file = state.file.as_ref().filter(|file| !is_stdout(file));
        let mut written = own_file.as_mut().map_or(Ok(()), |file| file.write_all(line.as_bytes()));
        self.console.aside(|| {
            if written.is_ok() {
                written = io::stdout().write_all(line.as_bytes());
            }
        });
        match written {
            Ok(()) => self.count(&mut state, status),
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
    pub fn conclude(&self, ending: Result<()>) -> Result<Report> {
        let State { tally, earlier, failure, .. } = std::mem::take(&mut *self.state());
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
        let report = Report { summary: vec![line], ..Report::default() };
        let failed = total - count(Status::Ok) - count(Status::Waived);
        let failure = failure.or(ending.err()).or((failed > 0)
            .then(|| Failure::jobs_failed(format!("{failed} of {total} jobs did not succeed"))));
        match failure {
            Some(failure) => Err(failure.with_findings(report)),
            None => Ok(report),
        }
    }
}

/// Opens it for more verdicts. A last line that a crash cut short is dropped; any other file is refused, and left as it is.
fn reopen(path: &Path, finished: &mut Finished) -> io::Result<File> {
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    if let Err(std::fs::TryLockError::WouldBlock) = file.try_lock() {
        return Err(io::Error::other("another batch is writing it"));
    }
    let (mut reader, mut whole_bytes) = (BufReader::new(file.try_clone()?), 0);
    for number in 1_u64.. {
        let mut line = Vec::new();
        if reader.read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let has_end = line.ends_with(b"\n");
        match serde_json::from_slice(&line).map(|verdict| read_verdict(&verdict)) {
            Ok(Some((key, status))) => {
                finished.insert(key, status);
                if !has_end {
                    file.write_all(b"\n")?;
                }
            }
            _ if line.trim_ascii().is_empty() => {}
            Err(_) if !has_end && line.iter().zip(VERDICT_START).all(|(a, b)| a == b) => {
                file.set_len(whole_bytes)?
            }
            _ => return Err(io::Error::other(format!("line {number} is not a verdict"))),
        }
        whole_bytes += line.len() as u64;
    }
    Ok(file)
}

fn read_verdict(verdict: &Json) -> Option<(Key, Status)> {
    let status = STATUSES.into_iter().find(|status| verdict["status"] == status.as_str())?;
    let id = if verdict["code"] == DUPLICATE_ID { &Json::Null } else { verdict.get("id")? };
    Some((Key::of(id, verdict["line"].as_u64().unwrap_or(0)), status))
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
