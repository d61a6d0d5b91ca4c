//! Allocations and views, as operations carry them.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Memory, QueueTime, Result, error};

/// Every allocation starts at a multiple of this.
pub const ALIGNMENT: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Device,
    Managed,
    /// On this NUMA node, if one is named.
    Pinned(Option<u32>),
    Pageable,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Device => "device",
            Self::Managed => "managed",
            Self::Pinned(_) => "pinned",
            Self::Pageable => "pageable",
        }
    }

    /// Whether each access by a kernel crosses the bus. Managed pages move to the GPU, and stay there.
    pub fn stays_on_host(self) -> bool {
        matches!(self, Self::Pinned(_) | Self::Pageable)
    }

    /// How long moving this many bytes takes. For all but device memory they may cross the bus.
    pub fn time_to_move(self, bytes: u64) -> QueueTime {
        let unit = if self == Self::Device { 64 << 20 } else { 1 << 20 };
        u32::try_from(bytes / unit).unwrap_or(u32::MAX)
    }

    /// The unit in which this kind is handed out, and so charged. Managed and pageable memory
    /// move in 64 KiB pieces, which two instances must never share.
    pub fn granularity(self) -> u64 {
        match self {
            Self::Device => 2 * ALIGNMENT,
            Self::Pinned(_) => 4 << 10,
            Self::Managed | Self::Pageable => 64 << 10,
        }
    }
}

/// A device's memory with what it costs. Whatever may still touch the memory holds the block, so
/// by the time it is dropped the device can hand the memory to anyone.
pub struct Block {
    pub memory: Box<dyn Memory>,
    pub address: u64,
    pub kind: Kind,
    pub size: u64,
    /// It is the application's or a module's, so its address may have any alignment and the driver may not know it.
    pub is_lent: bool,
    _charge: Box<dyn Send + Sync>,
}

impl Block {
    pub fn new(
        memory: Box<dyn Memory>,
        kind: Kind,
        size: u64,
        charge: impl Send + Sync + 'static,
    ) -> Self {
        Self {
            address: memory.address(),
            memory,
            kind,
            size,
            is_lent: false,
            _charge: Box::new(charge),
        }
    }
}

/// What messages call an allocation.
pub struct Label {
    pub id: u64,
    text: Mutex<Option<Box<str>>>,
}

impl Label {
    const MAX_BYTES: usize = 64;

    pub fn new(id: u64) -> Self {
        Self { id, text: Mutex::new(None) }
    }

    pub fn set(&self, text: &str) {
        *self.text.lock() = Some(text[..text.floor_char_boundary(Self::MAX_BYTES)].into());
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.text.lock() {
            Some(text) => f.write_str(text),
            None => write!(f, "#{}", self.id),
        }
    }
}

/// A range that lies inside its block.
#[derive(Clone)]
pub struct View {
    pub block: Arc<Block>,
    pub label: Arc<Label>,
    pub offset: u64,
    pub size: u64,
    pub writable: bool,
}

impl View {
    pub fn address(&self) -> u64 {
        self.block.address + self.offset
    }

    /// An empty list that can take its bytes.
    pub fn room_on_host(&self) -> Result<Vec<u8>> {
        let (mut bytes, size) = (Vec::new(), self.size);
        let reserved =
            usize::try_from(size).ok().and_then(|size| bytes.try_reserve_exact(size).ok());
        reserved
            .map(|()| bytes)
            .ok_or_else(|| error!(OutOfMemory, "the host has no room for {size} bytes"))
    }
}
