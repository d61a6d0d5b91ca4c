//! Reads the jobs a line at a time, as workers become free.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;
use std::{iter, thread};

use serde_json::Value as Json;
use warpcell::{Cancel, Status};

use super::line::{self, Order};
use super::results::{Finished, Key};
use crate::failure::{Failure, Result};

const MAX_LINE_BYTES: usize = 1 << 20;
const PATROL: Duration = Duration::from_millis(50);

pub struct Jobs {
    path: PathBuf,
    reader: Box<dyn Read + Send>,
    /// Unknown for a pipe.
    pub count: Option<u64>,
}

pub fn open(path: &Path) -> Result<Jobs> {
    if path == "-" {
        return Ok(Jobs { path: path.into(), reader: Box::new(io::stdin()), count: None });
    }
    let open = || {
        let mut file = File::open(path)?;
        let kind = file.metadata()?.file_type();
        let mut count = None;
        if kind.is_file() || kind.is_dir() {
            count = Some(lines(&file).try_fold(0, |count, line| line.map(|_| count + 1))?);
            file.rewind()?;
        }
        Ok(Jobs { path: path.into(), reader: Box::new(file), count })
    };
    open().map_err(|error| Failure::unusable_path("read", path, &error))
}

/// Those that are not blank, by number. One that is too long is cut just past the limit.
fn lines(reader: impl Read) -> impl Iterator<Item = io::Result<(u64, Vec<u8>)>> {
    let (mut reader, mut number) = (BufReader::new(reader), 0);
    let mut next = move || loop {
        let mut line = Vec::new();
        if reader.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        number += 1;
        if line.len() > MAX_LINE_BYTES {
            if !line.ends_with(b"\n") {
                reader.skip_until(b'\n')?;
            }
            return Ok(Some((number, line)));
        }
        let text = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line).trim_ascii();
        if !text.is_empty() {
            return Ok(Some((number, text.to_vec())));
        }
    };
    iter::from_fn(move || next().transpose())
}

pub struct Ticket {
    pub line: u64,
    /// Null if the line has none.
    pub id: Json,
    pub order: Result<Order>,
}

pub enum Item {
    Open(Box<Ticket>),
    /// By an earlier run.
    Finished(Status),
}

pub struct Feed {
    items: Mutex<Receiver<Result<Item>>>,
    failure: OnceLock<Failure>,
}

impl Feed {
    /// A thread reads, so that a silent pipe cannot keep a signal from ending the batch.
    pub fn start(Jobs { path, reader, .. }: Jobs, finished: Finished) -> Feed {
        let (sender, items) = mpsc::sync_channel(1);
        let mut first_lines = HashMap::new();
        let mut item = move |(number, text): (u64, Vec<u8>)| {
            let (id, mut order) = match text.len() > MAX_LINE_BYTES {
                true => (Json::Null, Err(Failure::bad_input("the line is longer than 1 MiB"))),
                false => line::parse(&text),
            };
            let mut key = Key::of(&id, number);
            match first_lines.entry(key.clone()) {
                Entry::Vacant(place) => drop(place.insert(number)),
                Entry::Occupied(first) => {
                    key = Key::Line(number);
                    order = Err(Failure::duplicate_id(format!(
                        "the id {id} is also that of line {}",
                        first.get()
                    )));
                }
            }
            finished.get(&key).map_or_else(
                || Item::Open(Box::new(Ticket { line: number, id, order })),
                |status| Item::Finished(*status),
            )
        };
        thread::spawn(move || {
            for line in lines(reader) {
                let (is_last, unreadable) =
                    (line.is_err(), |error| Failure::unusable_path("read", &path, &error));
                if sender.send(line.map(&mut item).map_err(unreadable)).is_err() || is_last {
                    return;
                }
            }
        });
        Feed { items: Mutex::new(items), failure: OnceLock::new() }
    }

    pub fn next(&self, cancel: &Cancel) -> Option<Item> {
        let items = self.items.lock().unwrap_or_else(PoisonError::into_inner);
        while !cancel.is_cancelled() {
            match items.recv_timeout(PATROL) {
                Ok(item) => return item.map_err(|failure| self.failure.set(failure)).ok(),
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
