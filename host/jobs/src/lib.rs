//! Jobs as people write them and verdicts as they read them, with the data files of both. The command line and the
//! Python package are fronts on this. It is internal, and may change in any release; the formats do not.
//!
//! A job goes this way:
//!
//! 1. [`JobLines`] cuts a file into lines, and an [`Intake`] makes of each a [`Ticket`] with a [`Job`], or one for each
//!    combination of its matrix.
//! 2. A [`Store`] reads the job's files, within the policy's limits.
//! 3. A [`Judge`] runs and grades it on one of its thread's [`Workers`], has the store save its outputs, and gives the [`Verdict`].
//! 4. A [`ResultsFile`] keeps verdicts, so that a later run can skip their jobs.
//! 5. A [`report`] shows them as a table or a page.

#![forbid(unsafe_code)]

pub mod data;
mod exact;
mod failure;
mod id;
mod intake;
pub mod job;
pub mod json;
mod judge;
mod kept_log;
mod lines;
pub mod measures;
pub mod report;
mod results_file;
mod source;
mod source_lines;
mod spool;
mod store;
mod timeline;
mod trace;
pub mod verdict;
mod verdict_lines;
mod workers;

pub use failure::{Failure, Result};
pub use id::Id;
pub use intake::{Intake, Ticket, Tickets};
pub use job::Job;
pub use judge::Judge;
pub use kept_log::KeptLog;
pub use lines::JobLines;
pub use measures::Measures;
pub use results_file::{Finished, ResultsFile};
pub use source::{Limits, Source};
pub use spool::Spool;
pub use store::{Disk, Store};
pub use trace::Trace;
pub use verdict::Verdict;
pub use workers::{Crew, Hardware, Workers};
