//! One module for each command, but for `batch`.

pub mod check;
pub mod info;
pub mod new;
pub mod single;
pub mod test;
