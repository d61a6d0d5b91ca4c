//! The CPU device: it executes PTX itself, and stands in for a GPU that is not there.

#![forbid(unsafe_code)]

mod address_range;
mod counted;
mod event;
mod execute;
pub mod interpreter;
mod launch;
mod memory;
mod module;
mod occupancy;
mod paging;
mod profile;
mod stream;
mod tenant;

pub use profile::{DEFAULT_PROFILE, PROFILES};
pub use tenant::open;
