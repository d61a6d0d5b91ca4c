//! What one call used, in figures that the plugin cannot reset.

use std::time::Duration;

use warpcell_device::Op;

use crate::Scope;
use crate::graph::Passes;

/// What one call used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The time that counted against the deadline, copies of inputs and outputs included.
    pub wall_time: Duration,
    /// Kernels that were queued. A graph's count at each replay, and those inside a conditional each time that they run.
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

impl Usage {
    fn add(&mut self, count: LaunchCount) {
        self.launches += count.all;
        self.checked_launches += count.with_checks;
    }
}

/// How many launches some work holds.
#[derive(Clone, Copy, Default)]
pub(crate) struct LaunchCount {
    pub all: u64,
    pub with_checks: u64,
}

impl LaunchCount {
    pub fn of(op: &Op) -> Self {
        let Op::Launch(launch) = op else { return Self::default() };
        Self { all: 1, with_checks: launch.has_checks().into() }
    }

    pub fn add(&mut self, op: &Op) {
        let more = Self::of(op);
        (self.all, self.with_checks) = (self.all + more.all, self.with_checks + more.with_checks);
    }

    /// Takes back an operation that was added.
    pub fn remove(&mut self, op: &Op) {
        let less = Self::of(op);
        (self.all, self.with_checks) = (self.all - less.all, self.with_checks - less.with_checks);
    }
}

impl Scope {
    /// What the running call has used so far, or what the last one did.
    pub fn usage(&self) -> Usage {
        let mut usage = Usage { peak_device_bytes: self.quotas.accounted.peak(), ..self.usage };
        if self.is_in_call() {
            usage.wall_time = self.watch().elapsed();
            usage.add(self.passes_of_call().launches());
        }
        usage
    }

    /// The passes of conditionals that the device has made in the running call.
    pub(crate) fn passes_of_call(&self) -> Passes {
        Passes::between(&self.tally_before_call, &self.tenant.tally())
    }

    pub(crate) fn count_launches(&mut self, count: LaunchCount) {
        self.usage.add(count);
    }
}
