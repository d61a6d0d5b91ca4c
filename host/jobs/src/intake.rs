//! Makes a job of each line, and sees that no two have one id.

use std::collections::HashMap;

use crate::id::Key;
use crate::lines::MAX_LINE_BYTES;
use crate::{Failure, Id, Job, Result};

/// One line of a batch. It gets a verdict whether or not it is a job.
#[derive(Clone)]
pub struct Ticket {
    pub line: u64,
    /// Its id, if one can be read.
    pub id: Option<Id>,
    pub job: Result<Job>,
    pub(crate) key: Key,
}

#[derive(Default)]
pub struct Intake {
    first_lines: HashMap<Key, u64>,
}

impl Intake {
    pub fn admit(&mut self, line: u64, text: &[u8]) -> Ticket {
        let (id, job) = match text.len() > MAX_LINE_BYTES {
            true => (None, Err(Failure::bad_input("the line is longer than 1 MiB"))),
            false => Job::parse(text),
        };
        let key = Key::of(id.as_ref(), line);
        match (&id, *self.first_lines.entry(key).or_insert(line)) {
            (Some(taken), first) if first != line => {
                let job = Err(Failure::duplicate_id(format!(
                    "the id {taken} is also that of line {first}"
                )));
                Ticket { line, id, job, key: Key::Line(line) }
            }
            _ => Ticket { line, id, job, key },
        }
    }
}
