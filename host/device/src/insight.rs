//! What a device that executes kernels itself can tell of them.

use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub writes: bool,
    /// Atomic or volatile. Two such accesses never race.
    pub synchronizes: bool,
}

impl Access {
    pub const READ: Self = Self { writes: false, synchronizes: false };
    pub const WRITE: Self = Self { writes: true, synchronizes: false };
}

/// Bytes that a launch used. Those that it read only after writing them are not listed as read.
pub struct Touch {
    /// The position of its view among [all of the launch's](crate::CheckedLaunch::view).
    pub grant: usize,
    /// Within the view's block.
    pub range: Range<u64>,
    pub access: Access,
    /// The instruction's line, in words.
    pub line: Arc<str>,
}

/// What the CPU device's model says has happened to the pages of one buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PageCounts {
    /// Pages that a kernel touched while they were elsewhere.
    pub device_faults: u64,
    /// Pages that the host touched while they were elsewhere.
    pub host_faults: u64,
    /// Pages moved or copied to the device, by a fault or a prefetch.
    pub migrated_to_device: u64,
    /// Pages moved or copied to the host, by a fault, a prefetch or an eviction.
    pub migrated_to_host: u64,
    /// Pages used across the bus where they lay, counted once for each launch or access by the host.
    pub remote_accesses: u64,
}

impl PageCounts {
    /// Its counts, each with its name in JSON.
    #[doc(hidden)]
    pub fn figures(&mut self) -> [(&'static str, &mut u64); 5] {
        [
            ("device_faults", &mut self.device_faults),
            ("host_faults", &mut self.host_faults),
            ("migrated_to_device", &mut self.migrated_to_device),
            ("migrated_to_host", &mut self.migrated_to_host),
            ("remote_accesses", &mut self.remote_accesses),
        ]
    }

    #[doc(hidden)]
    pub fn add(&mut self, mut more: PageCounts) {
        for ((_, sum), (_, count)) in self.figures().into_iter().zip(more.figures()) {
            *sum = sum.saturating_add(*count);
        }
    }
}

/// Takes why a buffer's counts have grown, which is `demand`, `prefetch` or `eviction`, and by how much.
pub type PageListener = Box<dyn Fn(&'static str, PageCounts) + Send>;

/// The counts of one buffer, and whoever follows them as they grow.
#[derive(Default)]
pub struct PageLog {
    pub counts: PageCounts,
    pub listener: Option<PageListener>,
}

impl PageLog {
    pub fn add(&mut self, cause: &'static str, more: PageCounts) {
        if more != PageCounts::default() {
            self.counts.add(more);
            self.listener.iter().for_each(|listener| listener(cause, more));
        }
    }
}

/// What the sanitizer has to say of a launch that it has let pass.
#[derive(Default)]
pub struct Examination {
    pub touches: Vec<Touch>,
    pub doubts: Vec<Doubt>,
}

/// What is probably a bug, but may be an idiom.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Doubt {
    /// Doubts that share this differ only in their threads and offsets, so one warning serves for all.
    pub topic: String,
    pub message: String,
}
