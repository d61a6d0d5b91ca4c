//! The file of verdicts from which a batch resumes.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;
use warpcell::Status;

use crate::id::Key;
use crate::job::Combination;
use crate::verdict::status_named;
use crate::verdict_lines::{self, Ending};
use crate::{Failure, Result, Ticket};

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
            let key =
                Key::of(Some(&ticket.id.as_ref()?.rounded()?), ticket.matrix.as_ref(), ticket.line);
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
    matrix: Option<Combination>,
    status: String,
    code: Option<String>,
    line: Option<u64>,
}

impl Summary {
    fn read(self) -> Option<(Key, Earlier)> {
        let (status, line) = (status_named(&self.status)?, self.line.unwrap_or(0));
        let key =
            Key::of_verdict(self.id.as_deref(), self.code.as_deref(), self.matrix.as_ref(), line);
        Some((key, Earlier { status, line }))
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
    let mut finished = Finished::default();
    let take = |summary: Summary| {
        summary.read().map(|(key, earlier)| finished.0.insert(key, earlier)).is_some()
    };
    match verdict_lines::read_each(&file, take)? {
        Ending::Whole => {}
        Ending::Unterminated => file.write_all(b"\n")?,
        Ending::TornAfter(whole_bytes) => file.set_len(whole_bytes)?,
    }
    Ok(ResultsFile { file, finished })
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
            let tickets = ids.iter().zip(1..).map(|(id, line)| {
                intake.admit(line, format!("{{\"id\": {id}}}").as_bytes()).get(0)
            });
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
    fn a_verdict_can_be_torn_anywhere() {
        let verdict = r#"{"id":-2.5e+3,"status":"ok","values":{"a":[true,null,-1.5e-3]},"log":"\u001b\n","line":2}"#;
        for end in 1..verdict.len() {
            assert_eq!(resume(&format!("{WHOLE}{}", &verdict[..end]), &[]).1, WHOLE, "{end}");
        }
    }

    #[test]
    fn other_files_are_left_as_they_are() {
        for contents in [
            "{\"id\":1,\"plugin\":\"p\"}",
            "\0\0data",
            "{\"id\":1,\n",
            "{\"status\":\"ok\"}\n",
            &format!("\0\0\n{WHOLE}"),
            &WHOLE.repeat(2).replace('\n', "\r"),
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
