//! What the repeats of a timed job add up to.

use std::time::Duration;

use crate::Output;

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

/// Of several times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spread {
    /// The shortest.
    pub min: Duration,
    /// The middle one.
    pub median: Duration,
}

impl Spread {
    /// There is at least one.
    pub(crate) fn of(mut times: Vec<Duration>) -> Self {
        times.sort_unstable();
        let (lower, upper) = (times[(times.len() - 1) / 2], times[times.len() / 2]);
        Self { min: times[0], median: lower + (upper - lower) / 2 }
    }
}

#[derive(Default)]
pub(super) struct Samples {
    device: Vec<Duration>,
    wall: Vec<Duration>,
    has_checks: bool,
}

impl Samples {
    pub fn add(&mut self, output: &Output) {
        self.device.push(output.device_time.unwrap_or(output.usage.wall_time));
        self.wall.push(output.usage.wall_time);
        self.has_checks |= output.usage.checked_launches > 0;
    }

    /// There is at least one.
    pub fn into_timing(self) -> Timing {
        Timing {
            repeats: self.wall.len() as u32,
            device: Spread::of(self.device),
            wall: Spread::of(self.wall),
            has_checks: self.has_checks,
        }
    }
}
