//! Shows a file of verdicts to people, as a table or as one page that needs no network.

mod page;
mod ranking;
mod row;
mod sweep;
mod table;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use indexmap::IndexMap;
use serde::Serialize;

pub use self::ranking::Ranking;
use self::row::{Row, StoredVerdict};
use self::sweep::Sweep;
use crate::id::Key;
use crate::verdict_lines::{self, Ending};
use crate::{Failure, Result};

/// The spans of all timelines together. A browser opens this many at once with ease.
const MAX_SPANS: usize = 100_000;

#[derive(Serialize)]
pub struct Results {
    /// The name of their file.
    title: String,
    /// One for each job, in the order of the jobs' lines and of their swept values.
    rows: Vec<Row>,
    sweeps: Vec<Sweep>,
    /// For each distinct failure, the positions of the rows that had it.
    failures: Vec<Vec<usize>>,
    pub rankings: Vec<Ranking>,
    /// What a reader should know of what is missing, or may mislead.
    pub notes: Vec<String>,
}

impl Results {
    /// `-` is stdin. Of several verdicts for one job, the last counts.
    pub fn read(path: &Path) -> Result<Results> {
        let title = row::shown(&path.file_name().unwrap_or_default().to_string_lossy());
        let results = match path == "-" {
            true => Results::of(io::stdin().lock(), "results".into()),
            false => File::open(path).and_then(|file| Results::of(file, title)),
        };
        results.map_err(|error| Failure::unusable_path("read", path, &error))
    }

    fn of(file: impl Read, title: String) -> io::Result<Results> {
        let (mut by_job, mut room_for_spans, mut lost_timelines) = (HashMap::new(), MAX_SPANS, 0);
        let mut swept = HashSet::new();
        let ending = verdict_lines::read_each(file, |mut verdict: StoredVerdict| {
            match room_for_spans
                .checked_sub(verdict.timeline.as_ref().map_or(0, |it| it.spans.len()))
            {
                Some(left) => room_for_spans = left,
                None => (verdict.timeline, lost_timelines) = (None, lost_timelines + 1),
            }
            let key = verdict.key();
            swept.extend(verdict.key_of_its_line().filter(|line| *line != key));
            Row::of(verdict).map(|row| by_job.insert(key, row)).is_some()
        })?;
        // A matrix that was refused whole, and then mended, has left a verdict with no combination.
        by_job.retain(|key: &Key, row| row.status != "refused" || !swept.contains(key));

        let mut rows = Vec::from_iter(by_job.into_values());
        let sweeps = sweep::arrange(&mut rows);
        let failures = alike_failures(&rows);
        let rankings = ranking::of(&rows);
        let mut notes = Vec::new();
        if rows.is_empty() {
            notes.push("The file has no verdicts.".into());
        }
        if rows.iter().any(|row| {
            row.is_on_the_cpu()
                && row.figure(row::CYCLES).is_none()
                && row.figure(row::TIME).is_some()
        }) {
            notes.push("Time on the CPU device says nothing of a GPU's. To compare kernels there, run the batch with --counters.".into());
        }
        if lost_timelines > 0 {
            notes.push(format!("The last {lost_timelines} timelines found no room."));
        }
        if let Ending::TornAfter(_) = ending {
            notes.push("The file's last line is not whole, and is left out.".into());
        }
        Ok(Results { title, rows, sweeps, failures, rankings, notes })
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }
}

/// A source that does not compile fails all of its cases in the same words.
fn alike_failures(rows: &[Row]) -> Vec<Vec<usize>> {
    let mut alike = IndexMap::<_, Vec<usize>>::new();
    for (position, row) in rows.iter().enumerate() {
        if let Some(failure) = &row.failure {
            alike
                .entry((&row.submission, &failure.code, &failure.message))
                .or_default()
                .push(position);
        }
    }
    alike.into_values().collect()
}
