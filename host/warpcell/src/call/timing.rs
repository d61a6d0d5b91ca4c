//! What the repeats of a timed job add up to.

use std::time::Duration;

/// The times of a job's repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timing {
    /// The runs that count.
    pub repeats: u32,
    /// On the device's clock, from the entry's start to the end of the last work on any stream. For a bare kernel, that of
    /// its launches.
    pub device: Spread,
    /// On the host's clock, with the new instance and the copies of inputs and outputs.
    pub wall: Spread,
    /// Whether any timed kernel still checked an access or polled in a loop.
    pub has_checks: bool,
}

/// The shortest and the middle one of several times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spread {
    /// The shortest.
    pub min: Duration,
    /// The middle one.
    pub median: Duration,
}

impl Spread {
    /// `times` is not empty.
    pub(crate) fn of(mut times: Vec<Duration>) -> Self {
        times.sort_unstable();
        let (lower, upper) = (times[(times.len() - 1) / 2], times[times.len() / 2]);
        Self { min: times[0], median: lower + (upper - lower) / 2 }
    }
}
