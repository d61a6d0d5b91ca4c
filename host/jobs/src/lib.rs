//! Jobs as people write them and verdicts as they read them, with the data files of both. The command line and the
//! Python package are fronts on this. It is internal, and may change in any release; the formats do not.
//!
//! A job goes this way:
//!
//! 1. [`JobLines`] cuts a file into lines, and an [`Intake`] makes each a [`Ticket`] with a [`Job`].
//! 2. A [`Store`] reads the job's files, within the policy's limits.
//! 3. A [`Judge`] runs and grades it on a worker, has the store save its outputs, and gives the [`Verdict`].
//! 4. A [`ResultsFile`] keeps verdicts, so that a later run can skip their jobs.

#![forbid(unsafe_code)]

pub mod data;
mod failure;
mod id;
mod intake;
pub mod job;
pub mod json;
mod judge;
mod kept_log;
mod lines;
mod results_file;
mod source;
pub mod verdict;

pub use failure::{Failure, Result};
pub use id::Id;
pub use intake::{Intake, Ticket};
pub use job::Job;
pub use judge::{Disk, Judge, Store};
pub use kept_log::KeptLog;
pub use lines::JobLines;
pub use results_file::{Finished, ResultsFile};
pub use source::{Limits, Source};
pub use verdict::Verdict;
