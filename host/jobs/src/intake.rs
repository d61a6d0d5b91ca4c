//! Makes the jobs of each line, and sees that no two lines have one id.

use std::collections::HashMap;

use crate::id::Key;
use crate::job::{Combination, Line};
use crate::lines::MAX_LINE_BYTES;
use crate::{Failure, Id, Job, Result};

/// One line of a batch, or one combination of a line's matrix. It gets a verdict whether or not it is a job.
#[derive(Clone)]
pub struct Ticket {
    pub line: u64,
    /// Its id, if one can be read.
    pub id: Option<Id>,
    pub matrix: Option<Combination>,
    pub job: Result<Job>,
    pub(crate) key: Key,
}

/// The tickets of one line. A matrix's are made as they are asked for, since it may have a million.
pub struct Tickets {
    line: u64,
    id: Option<Id>,
    asked: Result<Line>,
    /// False if an earlier line has the same id.
    owns_its_id: bool,
}

impl Tickets {
    pub fn of(line: u64, text: &[u8]) -> Tickets {
        let (id, asked) = match text.len() > MAX_LINE_BYTES {
            true => (None, Err(Failure::bad_input("the line is longer than 1 MiB"))),
            false => Line::parse(text),
        };
        Tickets { line, id, asked, owns_its_id: true }
    }

    pub fn count(&self) -> u64 {
        if let Ok(Line::Matrix(matrix)) = &self.asked { matrix.combinations } else { 1 }
    }

    /// `index` is less than their count.
    pub fn get(&self, index: u64) -> Ticket {
        let (matrix, job) = match &self.asked {
            Ok(Line::Matrix(matrix)) => {
                let (combination, job) = matrix.take(index);
                (Some(combination), job)
            }
            Ok(Line::Job(job)) => (None, Ok(Job::clone(job))),
            Err(failure) => (None, Err(failure.clone())),
        };
        let key =
            Key::of(self.id.as_ref().filter(|_| self.owns_its_id), matrix.as_ref(), self.line);
        Ticket { line: self.line, id: self.id.clone(), matrix, job, key }
    }

    pub fn all(self) -> impl Iterator<Item = Ticket> {
        (0..self.count()).map(move |index| self.get(index))
    }
}

#[derive(Default)]
pub struct Intake {
    first_lines: HashMap<Key, u64>,
}

impl Intake {
    pub fn admit(&mut self, line: u64, text: &[u8]) -> Tickets {
        let tickets = Tickets::of(line, text);
        let first =
            *self.first_lines.entry(Key::of(tickets.id.as_ref(), None, line)).or_insert(line);
        match &tickets.id {
            Some(taken) if first != line => {
                let refusal =
                    Failure::duplicate_id(format!("the id {taken} is also that of line {first}"));
                Tickets { asked: Err(refusal), owns_its_id: false, ..tickets }
            }
            _ => tickets,
        }
    }
}
