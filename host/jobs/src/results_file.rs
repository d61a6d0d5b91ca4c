//! The file of verdicts from which a batch resumes.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;
use warpcell::Status;

use crate::failure::DUPLICATE_ID;
use crate::id::Key;
use crate::verdict::STATUSES;
use crate::{Failure, Id, Result, Ticket};

const VERDICT_START: &[u8] = br#"{"id":"#;

/// A file that is open for more verdicts, and locked against other batches.
pub struct ResultsFile {
    pub file: File,
    pub finished: Finished,
}

/// The jobs that have a verdict. Of several for one job, the last counts.
#[derive(Default)]
pub struct Finished(HashMap<Key, Earlier>);

struct Earlier {
    status: Status,
    line: u64,
}

impl Finished {
    pub fn status_of(&self, ticket: &Ticket) -> Option<Status> {
        // Two ids can round to one, so a rounded id counts only on its own line.
        let by_rounded_id = || {
            let key = Key::of(Some(&ticket.id.as_ref()?.rounded()?), ticket.line);
            self.0.get(&key).filter(|earlier| earlier.line == ticket.line)
        };
        self.0.get(&ticket.key).or_else(by_rounded_id).map(|earlier| earlier.status)
    }
}

/// The keys of a verdict that resuming needs. The others can be long, and are passed over.
#[derive(Deserialize)]
struct Summary {
    #[serde(deserialize_with = "Deserialize::deserialize")]
    id: Option<Box<RawValue>>,
    status: String,
    code: Option<String>,
    line: Option<u64>,
}

impl Summary {
    fn read(self) -> Option<(Key, Earlier)> {
        let status = STATUSES.into_iter().find(|status| self.status == status.as_str())?;
        let owns_its_id = self.code.as_deref() != Some(DUPLICATE_ID);
        let id = self.id.filter(|_| owns_its_id).and_then(|id| Id::read(&id));
        let line = self.line.unwrap_or(0);
        Some((Key::of(id.as_ref(), line), Earlier { status, line }))
    }
}

impl ResultsFile {
    /// It need not exist. A last line that a crash spoiled is dropped; any other file is refused, and left as it is.
    pub fn open(path: &Path) -> Result<ResultsFile> {
        reopen(path).map_err(|error| Failure::unusable_path("resume from", path, &error))
    }
}

fn reopen(path: &Path) -> io::Result<ResultsFile> {
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        return Err(io::Error::other("another batch is writing it"));
    }
    let mut reader = BufReader::new(file.try_clone()?);
    let (mut finished, mut whole_bytes) = (Finished::default(), 0);
    for number in 1_u64.. {
        let mut line = Line::new(&mut reader);
        let summary = serde_json::from_reader::<_, Summary>(BufReader::new(&mut line));
        io::copy(&mut line, &mut io::sink())?;
        let is_unfinished = summary.as_ref().is_err_and(|error| !error.is_data());
        match summary.ok().and_then(Summary::read) {
            Some((key, earlier)) => {
                finished.0.insert(key, earlier);
                if !line.has_end {
                    file.write_all(b"\n")?;
                }
            }
            None if line.is_blank => {}
            None if is_unfinished && line.could_be_torn() => file.set_len(whole_bytes)?,
            None => return Err(io::Error::other(format!("line {number} is not a verdict"))),
        }
        if !line.has_end {
            break;
        }
        whole_bytes += line.bytes;
    }
    Ok(ResultsFile { file, finished })
}

/// Reads up to the end of one line, and notes what it was like without keeping it.
struct Line<R> {
    reader: R,
    bytes: u64,
    has_end: bool,
    is_blank: bool,
    /// Its first few bytes, but for NULs. A crash leaves those where a file had grown and its data had not been written.
    start: Vec<u8>,
}

impl<R: BufRead> Line<R> {
    fn new(reader: R) -> Self {
        Self { reader, bytes: 0, has_end: false, is_blank: true, start: Vec::new() }
    }

    fn could_be_torn(&self) -> bool {
        !self.has_end && VERDICT_START.starts_with(&self.start)
    }
}

impl<R: BufRead> Read for Line<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.has_end {
            return Ok(0);
        }
        let ready = self.reader.fill_buf()?;
        let ready = &ready[..ready.len().min(out.len())];
        let piece = ready.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
        let count = piece.len();
        out[..count].copy_from_slice(piece);
        self.bytes += count as u64;
        self.has_end = piece.ends_with(b"\n");
        self.is_blank &= piece.trim_ascii().is_empty();
        let wanted = VERDICT_START.len() - self.start.len();
        self.start.extend(piece.iter().filter(|byte| **byte != 0).take(wanted));
        self.reader.consume(count);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::Intake;

    const WHOLE: &str = "{\"id\":1,\"status\":\"ok\",\"line\":1}\n";

    /// What is known of the jobs with these ids, and what the file holds afterwards.
    fn resume(contents: &str, ids: &[&str]) -> (Result<Vec<Option<Status>>>, String) {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, contents).unwrap();
        let mut intake = Intake::default();
        let statuses = ResultsFile::open(file.path()).map(|results| {
            let tickets = ids
                .iter()
                .zip(1..)
                .map(|(id, line)| intake.admit(line, format!("{{\"id\": {id}}}").as_bytes()));
            tickets.map(|ticket| results.finished.status_of(&ticket)).collect()
        });
        (statuses, fs::read_to_string(&file).unwrap())
    }

    #[test]
    fn what_a_crash_leaves_at_the_end_is_trimmed() {
        let nuls = "\0".repeat(20_000);
        for tail in [
            "{\"i",
            "{\"id\":2,\"sta",
            &nuls,
            &format!("{{\"id\":2,\"log\":\"a{nuls}"),
            &format!("{{{nuls}"),
        ] {
            let (statuses, after) = resume(&format!("{WHOLE}{tail}"), &["1", "2"]);
            assert_eq!((statuses.unwrap(), &*after), (vec![Some(Status::Ok), None], WHOLE));
        }
        assert_eq!(resume(WHOLE.trim_end(), &[]).1, WHOLE);
    }

    #[test]
    fn other_files_are_left_as_they_are() {
        for contents in [
            "{\"id\":1,\"plugin\":\"p\"}",
            "\0\0data",
            "{\"id\":1,\n",
            "{\"status\":\"ok\"}\n",
            &format!("\0\0\n{WHOLE}"),
        ] {
            let (statuses, after) = resume(contents, &[]);
            assert!(
                statuses.unwrap_err().message.contains("line 1 is not a verdict")
                    && after == contents
            );
        }
    }

    #[test]
    fn ids_that_release_1_0_0_rounded_are_known_on_their_own_lines() {
        let results = r#"{"id":1.5,"status":"ok","line":1}
            {"id":1e+22,"status":"failed","line":2}
            {"id":1e+22,"status":"refused","code":"duplicate-id","line":3}"#;
        let (statuses, _) =
            resume(results, &["1.50", "10000000000000000000001", "10000000000000000000002"]);
        assert_eq!(statuses.unwrap(), [Some(Status::Ok), Some(Status::Failed), None]);
    }
}
