//! What one call used, in figures that the plugin cannot reset.

use std::time::Duration;

use warpcell_device::Op;

use crate::Scope;

/// What one call used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The time that counted against the deadline, copies of inputs and outputs included.
    pub wall_time: Duration,
    /// Kernels that were queued. A graph's count at each replay, and those inside a conditional once.
    pub launches: u64,
    /// Those of them whose code still checks an access or polls in a loop. On the CPU device, all.
    pub checked_launches: u64,
    /// The most device and managed memory that the instance held at once. Loans in place do not count.
    pub peak_device_bytes: u64,
    /// Copied from the host to buffers, inputs included.
    pub uploaded_bytes: u64,
    /// Copied from buffers to the host, outputs included.
    pub downloaded_bytes: u64,
}

/// All launches, and the checked ones.
pub(crate) fn launches_in(op: &Op) -> [u64; 2] {
    if let Op::Launch(launch) = op { [1, launch.is_checked.into()] } else { [0; 2] }
}

impl Scope {
    /// Of the running call, or the last one.
    pub fn usage(&self) -> Usage {
        let wall_time =
            if self.is_in_call() { self.watch().elapsed() } else { self.usage.wall_time };
        Usage { wall_time, peak_device_bytes: self.quotas.accounted.peak(), ..self.usage }
    }

    pub(crate) fn count_launches(&mut self, [all, checked]: [u64; 2]) {
        self.usage.launches += all;
        self.usage.checked_launches += checked;
    }
}
