//! Reads the jobs a line at a time, as workers become free.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use warpcell::Cancel;
use warpcell_jobs::{Failure, Intake, JobLines, Result, Ticket};

const PATROL: Duration = Duration::from_millis(50);

pub struct JobFile {
    path: PathBuf,
    reader: Box<dyn Read + Send>,
    /// How many jobs it has. That is unknown for a pipe.
    pub count: Option<u64>,
}

pub fn open(path: &Path) -> Result<JobFile> {
    if path == "-" {
        return Ok(JobFile { path: path.into(), reader: Box::new(io::stdin()), count: None });
    }
    let open = || {
        let mut file = File::open(path)?;
        let kind = file.metadata()?.file_type();
        let mut count = None;
        if kind.is_file() || kind.is_dir() {
            count = Some(JobLines::new(&file).try_fold(0, |count, line| line.map(|_| count + 1))?);
            file.rewind()?;
        }
        Ok(JobFile { path: path.into(), reader: Box::new(file), count })
    };
    open().map_err(|error| Failure::unusable_path("read", path, &error))
}

pub struct Feed {
    tickets: Mutex<Receiver<Result<Ticket>>>,
    failure: OnceLock<Failure>,
}

impl Feed {
    /// A thread reads, so that a silent pipe cannot keep a signal from ending the batch.
    pub fn start(JobFile { path, reader, .. }: JobFile) -> Feed {
        let (sender, tickets) = mpsc::sync_channel(1);
        thread::spawn(move || {
            let mut intake = Intake::default();
            for line in JobLines::new(reader) {
                let is_last = line.is_err();
                let ticket = line.map(|(number, text)| intake.admit(number, &text));
                if sender
                    .send(ticket.map_err(|error| Failure::unusable_path("read", &path, &error)))
                    .is_err()
                    || is_last
                {
                    return;
                }
            }
        });
        Feed { tickets: Mutex::new(tickets), failure: OnceLock::new() }
    }

    pub fn next(&self, cancel: &Cancel) -> Option<Ticket> {
        let tickets = self.tickets.lock();
        while !cancel.is_cancelled() {
            match tickets.recv_timeout(PATROL) {
                Ok(ticket) => return ticket.map_err(|failure| self.failure.set(failure)).ok(),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        None
    }

    /// Fails if the jobs could not be read to their end.
    pub fn end(self) -> Result<()> {
        self.failure.into_inner().map_or(Ok(()), Err)
    }
}
