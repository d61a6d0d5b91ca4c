//! What a job is compared with, and how it is timed.

use indexmap::IndexMap;
use serde::Deserialize;

use crate::data::{Contents, DataFile, Typing};

#[derive(Clone, Default)]
pub struct Grading {
    /// The file that each of these outputs must match.
    pub expected: IndexMap<String, DataFile>,
    pub rtol: Option<f64>,
    pub atol: Option<f64>,
    /// Whether a kernel's outputs start as poison, as a function's always do.
    pub poisons: bool,
    pub timed_runs: Option<Runs>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Runs {
    warmup: Option<u32>,
    repeats: Option<u32>,
}

const USUAL_WARM_UP: u32 = 2;
const USUAL_REPEATS: u32 = 10;

impl Grading {
    /// `contents` are those of its files. The elements are compared by [`warpcell::Job::expect`].
    pub(super) fn apply(&self, mut job: warpcell::Job, contents: Vec<Contents>) -> warpcell::Job {
        for (output, Contents { array, typing }) in self.expected.keys().zip(contents) {
            job = match typing {
                Typing::Raw => job.expect_bytes(output, array),
                Typing::Stated | Typing::Guessed => job.expect(output, array),
            };
        }
        job = if self.poisons { job.poison_outputs() } else { job };
        job = self.rtol.into_iter().fold(job, warpcell::Job::rtol);
        job = self.atol.into_iter().fold(job, warpcell::Job::atol);
        match self.timed_runs {
            Some(Runs { warmup, repeats }) => {
                job.timed(warmup.unwrap_or(USUAL_WARM_UP), repeats.unwrap_or(USUAL_REPEATS))
            }
            None => job,
        }
    }
}
