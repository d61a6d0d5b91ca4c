//! What fenced kernels and the host agree on. `runtime.cu` has the same layouts.

use super::Addressing;

/// An instance's record in device memory, through which its threads share what one of them has learnt.
/// A word is set when it holds the instance's serial number, so a record is reused without clearing.
pub const RECORD_BYTES: u64 = 64;
pub(super) mod record {
    pub const STOPPED: u32 = 0;
    /// The time at which the mailbox was last read. It is loaded together with `STOPPED`. The next word is set
    /// by the thread that reports a fault.
    pub const LAST_POLL: u32 = 4;
}

/// An instance's sink in device memory, to which the wall sends an access that has no allowed address. It
/// is aligned to 16 bytes, and holds nothing of another instance's. This is also the longest span of a group.
pub const SINK_BYTES: u32 = 4096;

/// An instance's mailbox in pinned host memory. It starts as zeros.
pub const MAILBOX_BYTES: usize = 1024;
/// The most values that one report carries. Each stays in registers until its test is settled.
pub(super) const MAX_FAULT_VALUES: usize = 8;
/// Offsets in bytes.
pub mod mailbox {
    /// Not zero when the instance is to stop. Either side sets it.
    pub const STOP: usize = 0;
    /// Not zero once all that follows has been written.
    pub const FAULTED: usize = 4;
    /// The launch's tag.
    pub const TAG: usize = 8;
    pub(crate) const SITE: usize = 16;
    /// A bit for each group of accesses that the site tested, which is set if the thread made them.
    pub(crate) const MADE: usize = 20;
    /// The block's index, and after it the thread's.
    pub(crate) const BLOCK: usize = 24;
    pub(crate) const THREAD: usize = 36;
    /// Values of 64 bits, whose meaning depends on the site.
    pub(crate) const VALUES: usize = 64;
    /// An assertion's condition, file and function.
    pub(crate) const STRINGS: usize = 256;
    pub(crate) const STRING_BYTES: usize = crate::report::ASSERTION_STRING_BYTES;
}

/// An instance's ring of `printf` records in pinned host memory. It starts as zeros.
pub const LOG_BYTES: usize = log::RING + log::RING_BYTES;
/// Offsets in bytes. A record is its size in a `u32`, which is written last, the format with its NUL,
/// and each argument: a number's bytes, or a string with its NUL. Its size is a multiple of four.
pub mod log {
    /// A `u64` that the host writes: the bytes that it has read and made zero again.
    pub const CONSUMED: usize = 64;
    pub const RING: usize = 128;
    pub const RING_BYTES: usize = 4 << 20;
}

/// The fence's parameters start with these. Offsets in bytes.
pub(super) mod hidden {
    pub const RECORD: u32 = 0;
    pub const MAILBOX: u32 = 8;
    pub const STATICS: u32 = 16;
    pub const LOG: u32 = 24;
    pub const SINK: u32 = 32;
    /// Zero, in 64 bits, for where the compiler must not know that.
    pub const ZERO: u32 = 40;
    /// A report loads these two as one.
    pub const SERIAL: u32 = 48;
    pub const TAG: u32 = 52;
    /// The shared memory that the kernel may use; its dynamic part; and all that the launch has.
    pub const SHARED_BYTES: u32 = 56;
    pub const DYNAMIC_SHARED_BYTES: u32 = 60;
    pub const ALLOCATED_SHARED_BYTES: u32 = 64;
    /// The part of the fuel between two polls that a thread does not get in this launch.
    pub const WITHHELD_FUEL: u32 = 68;
    /// The entries of the table that is searched, and their offset from `RECORD`.
    pub const ENTRY_COUNT: u32 = 72;
    pub const ENTRIES_OFFSET: u32 = 76;
    pub const SLOTS: u32 = 80;
}

/// The fields of one [`Slot`](super::wall::Slot). Offsets in bytes.
pub(super) mod bounds {
    pub const START: u32 = 0;
    pub const LAST: u32 = 8;
    pub const COUNT: u32 = 12;
    /// Only wide addressing has these two.
    pub const LAST_CHUNK: u32 = 16;
    pub const COUNT_HIGH: u32 = 20;
}

/// An entry of the table that is searched is an address and a length, with these bits in the length.
pub(super) const WRITABLE: u64 = 1 << 63;
/// The address is that of a sorted list of ranges, and the length counts them.
pub(super) const DIRECTORY: u64 = 1 << 62;
/// The size of an entry, and of a range in a directory.
pub const PAIR_BYTES: u32 = 16;

/// Where the fence's parameters lie, after the kernel's own.
#[derive(Clone, Copy)]
pub(super) struct HiddenLayout {
    pub start: u32,
    pub addressing: Addressing,
    /// The entries that the table has room for; none if the kernel never searches.
    pub capacity: u32,
}

impl HiddenLayout {
    /// The offset of the slot at this position. The table follows the last.
    pub fn slot(self, position: usize) -> u32 {
        let size = match self.addressing {
            Addressing::Narrow => bounds::LAST_CHUNK,
            Addressing::Wide => bounds::COUNT_HIGH + 4,
        };
        self.start + hidden::SLOTS + size * position as u32
    }

    pub fn end(self, slot_count: usize) -> u32 {
        self.slot(slot_count) + PAIR_BYTES * self.capacity
    }
}
