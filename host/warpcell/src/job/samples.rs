//! Gathers the times of a timed job's repeats.

use std::time::Duration;

use crate::{Output, Spread, Timing};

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

    /// At least one repeat has been added.
    pub fn into_timing(self) -> Timing {
        Timing {
            repeats: self.wall.len() as u32,
            device: Spread::of(self.device),
            wall: Spread::of(self.wall),
            has_checks: self.has_checks,
        }
    }
}
