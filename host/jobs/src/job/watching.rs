//! What is watched of a job's run, beyond the counts that every verdict has.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use warpcell::Harness;

#[derive(Clone, Default)]
pub struct Watching {
    pub sanitizes: bool,
    pub counts_kernels: bool,
    pub tracing: Tracing,
}

/// A traced job's verdict has a timeline. A file gets the whole trace too.
#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected true, false or the name of a file")]
pub enum Tracing {
    Flag(bool),
    File(PathBuf),
}

impl Default for Tracing {
    fn default() -> Self {
        Self::Flag(false)
    }
}

impl Watching {
    pub fn needs_the_cpu(&self) -> bool {
        self.sanitizes || self.counts_kernels
    }

    pub fn is_traced(&self) -> bool {
        !matches!(self.tracing, Tracing::Flag(false))
    }

    pub fn trace_file(&self) -> Option<&Path> {
        if let Tracing::File(path) = &self.tracing { Some(path) } else { None }
    }

    pub fn harness(&self) -> Harness {
        let harness = Harness::new().brief(true).trace(self.is_traced());
        harness.sanitize(self.sanitizes).counters(self.counts_kernels)
    }
}
