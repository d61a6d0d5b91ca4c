//! Reads the jobs a line at a time, as workers become free.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use warpcell::Cancel;
use warpcell_jobs::{Failure, Intake, JobLines, Result, Tickets};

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
            let counts = JobLines::new(&file)
                .map(|line| line.map(|(at, text)| Tickets::of(at, &text).count()));
            count = Some(counts.sum::<io::Result<u64>>()?);
            file.rewind()?;
        }
        Ok(JobFile { path: path.into(), reader: Box::new(file), count })
    };
    open().map_err(|error| Failure::unusable_path("read", path, &error))
}

pub struct Feed(Receiver<Result<Tickets>>);

impl Feed {
    /// A thread reads, so that a silent pipe cannot keep a signal from ending the batch.
    pub fn start(JobFile { path, reader, .. }: JobFile) -> Feed {
        let (sender, lines) = mpsc::sync_channel(1);
        thread::spawn(move || {
            let mut intake = Intake::default();
            for line in JobLines::new(reader) {
                let is_last = line.is_err();
                let line = line.map_err(|error| Failure::unusable_path("read", &path, &error));
                if sender.send(line.map(|(number, text)| intake.admit(number, &text))).is_err()
                    || is_last
                {
                    return;
                }
            }
        });
        Feed(lines)
    }

    /// The tickets of the next line. Nothing at the end, or after a cancel.
    pub fn next(&self, cancel: &Cancel) -> Result<Option<Tickets>> {
        while !cancel.is_cancelled() {
            match self.0.recv_timeout(PATROL) {
                Ok(tickets) => return tickets.map(Some),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        Ok(None)
    }
}
