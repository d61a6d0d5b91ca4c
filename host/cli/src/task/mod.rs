//! A plugin's call or a kernel's launch, from its files to its report. It comes from a command line, or from a line of a batch.

mod call;
mod launch;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use warpcell::{Array, Job, Output};

use crate::data;
use crate::failure::Result;
use crate::invocation::Invocation;
use crate::report::Report;

pub trait Task: Send {
    /// For people.
    fn title(&self) -> String;

    /// Refuses what is wrong whatever the files hold.
    fn written_files(&self) -> Result<Vec<&Path>>;

    /// Reads its code and its inputs.
    fn job(&self, controls: Controls, invocation: &Invocation) -> Result<Job>;

    /// One for each written file.
    fn written_arrays<'a>(&self, output: &'a Output) -> Result<Vec<&'a Array>>;

    /// What was given and not used.
    fn warnings(&self, _output: &Output) -> Vec<String> {
        Vec::new()
    }

    fn report(&self, output: &Output, is_saved: bool) -> Report;
}

pub struct Controls {
    pub log: Arc<dyn Fn(&str) + Send + Sync>,
    pub progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
    pub timeout: Option<Duration>,
}

/// A `Call` and a `Launch` have these methods alike.
macro_rules! controlled {
    ($builder:expr, $controls:expr, $invocation:expr) => {{
        let $crate::task::Controls { log, progress, timeout } = $controls;
        let mut builder = $builder.cancel_with(&$invocation.cancel).on_log(move |line| log(line));
        if let Some(progress) = progress {
            builder = builder.on_progress(move |done, total| progress(done, total));
        }
        timeout.into_iter().fold(builder, |builder, timeout| builder.timeout(timeout))
    }};
}
use controlled;

fn read_input(file: &Path, invocation: &Invocation) -> Result<Array> {
    invocation.stage(&format!("reading {}", file.display()))?;
    data::read(file)
}
