//! Where a job's files come from, and where its outputs go.

use warpcell::{Array, Cancel};

use crate::data::{self, Contents, Destination, Fill, OutputFiles};
use crate::{Job, Limits, Result};

/// The files of one job.
pub trait Store {
    /// Gives the contents of each of the job's [sources](Job::sources), and refuses outputs that could not be saved.
    fn read(&mut self, job: &Job) -> Result<Vec<Contents>>;

    /// Takes an array for each of the job's [written files](Job::written).
    fn save(&mut self, arrays: Vec<Array>) -> Result<()>;

    /// For a job that names a file for its trace.
    fn save_trace(&mut self, fill: Fill<'_>) -> Result<()>;
}

/// This machine's files.
pub struct Disk {
    limits: Limits,
    cancel: Cancel,
    outputs: OutputFiles,
    trace: Option<Destination>,
}

impl Disk {
    pub fn new(limits: Limits, cancel: Cancel) -> Disk {
        Disk { limits, cancel, outputs: OutputFiles::default(), trace: None }
    }

    /// Refuses files that the job could not write, and keeps the others for saving.
    pub fn check_written(&mut self, job: &Job) -> Result<()> {
        self.outputs = OutputFiles::check(job.written())?;
        self.trace = job.watching.trace_file().map(Destination::check).transpose()?;
        Destination::check_distinct(self.outputs.destinations().chain(&self.trace))
    }
}

impl Store for Disk {
    fn read(&mut self, job: &Job) -> Result<Vec<Contents>> {
        self.check_written(job)?;
        self.limits.read_all(&job.sources())
    }

    fn save(&mut self, arrays: Vec<Array>) -> Result<()> {
        self.outputs.save(&arrays, &self.cancel)
    }

    fn save_trace(&mut self, fill: Fill<'_>) -> Result<()> {
        self.trace.iter().try_for_each(|file| data::save(&[(file, fill)], &self.cancel))
    }
}
