//! One module for each command, but for `batch`.

pub mod build;
pub mod check;
pub mod info;
pub mod new;
pub mod program;
pub mod report;
pub mod single;
pub mod test;
