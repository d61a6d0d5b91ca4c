//! The operations that a stream runs and a graph holds.

use std::any::Any;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::{Conditional, Event, Kernel, Location, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

impl Geometry {
    /// Its blocks, each counted once more for every 512 threads and 32 KiB of shared memory. Each of these
    /// takes an H200 about a nanosecond, even when it only starts and exits.
    pub fn weighted_blocks(&self, static_shared_bytes: u64) -> u128 {
        let volume = |sizes: [u32; 3]| sizes.into_iter().map(u128::from).product::<u128>();
        let shared = u128::from(static_shared_bytes) + u128::from(self.shared_bytes);
        volume(self.grid).saturating_mul(1 + volume(self.block) / 512 + (shared >> 15))
    }
}

#[derive(Clone)]
pub struct Launch {
    pub kernel: Arc<dyn Kernel>,
    pub geometry: Geometry,
    /// All parameters, at the offsets of the kernel's signature.
    pub params: SmallVec<[u8; 64]>,
    /// What the kernel may touch.
    pub grants: SmallVec<[Grant; 4]>,
    /// The [directories](warpcell_ptx::fence::Reach) of its pointer tables.
    pub directories: Vec<View>,
    /// What [`Kernel::bind`] made of it.
    pub bound: Option<Arc<dyn Any + Send + Sync>>,
    /// The [bulk](Op::bulk) of its threads, if they never look at the stop flag.
    pub unstoppable_bulk: u32,
    /// Whether its code still checks an access, or polls in a loop.
    pub is_checked: bool,
}

#[derive(Clone)]
pub struct Grant {
    pub view: View,
    /// The offset of its pointer among the parameters. If none, it is in a pointer table.
    pub param: Option<u32>,
}

/// One, two, four or eight bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    bytes: [u8; 8],
    len: u8,
}

impl Pattern {
    pub const ZERO: Self = Self { bytes: [0; 8], len: 1 };

    pub fn new(pattern: &[u8]) -> Option<Self> {
        matches!(pattern.len(), 1 | 2 | 4 | 8).then(|| {
            let mut bytes = [0; 8];
            bytes[..pattern.len()].copy_from_slice(pattern);
            Self { bytes, len: pattern.len() as u8 }
        })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }

    pub fn value(self) -> u64 {
        u64::from_le_bytes(self.bytes)
    }
}

/// `height` rows of `width` bytes, `pitch` bytes apart, from the start of a view. None is empty.
#[derive(Clone)]
pub struct Rows {
    pub view: View,
    pub width: u64,
    pub height: u64,
    pub pitch: u64,
}

impl Rows {
    pub fn whole(view: View) -> Self {
        Self { width: view.size, height: 1, pitch: view.size, view }
    }
}

/// Discards, then prefetches. No view is empty, and a discarded one is whole pages.
#[derive(Clone)]
pub struct Migration {
    pub discard: Vec<View>,
    pub prefetch: Vec<(View, Location)>,
}

impl Migration {
    /// A driver without batch calls queues at most this many prefetches before it waits.
    pub const UNBATCHED_RUN: usize = 8;
}

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "the large one is the common one")]
pub enum Op {
    /// Only orders other work. Operations on no bytes become this.
    Empty,
    Launch(Launch),
    Copy {
        target: Rows,
        source: Rows,
    },
    Fill {
        target: Rows,
        pattern: Pattern,
    },
    Migrate(Migration),
    /// Only in a graph.
    Conditional(Conditional),
    Record(Arc<dyn Event>),
    Wait(Arc<dyn Event>),
}

impl Op {
    /// How much of a driver's queue this takes, in small launches. A full queue blocks the caller
    /// past any deadline. It holds 1,021 small launches, 122 with the largest parameters, or 56
    /// prefetches (H200, CUDA 13.0).
    pub fn slots(&self) -> u32 {
        match self {
            Self::Launch(launch) => 1 + (launch.params.len() / 4096) as u32,
            Self::Migrate(Migration { discard, prefetch }) => {
                16 * (discard.len().min(1) + prefetch.len().min(Migration::UNBATCHED_RUN)) as u32
            }
            Self::Conditional(Conditional { bodies, .. }) => {
                let nodes = bodies.iter().flatten().map(|node| node.op.slots());
                nodes.fold(2 + bodies.len() as u32, u32::saturating_add)
            }
            _ => 1,
        }
    }

    /// What it counts against a queue's limit.
    pub fn weight(&self) -> u32 {
        self.slots().saturating_add(self.bulk())
    }

    /// How long it takes even when its instance is stopped, in units of about 30 µs: copies cannot
    /// be interrupted, and blocks that only exit still have to start.
    pub fn bulk(&self) -> u32 {
        let of = |view: &View| view.block.kind.bulk(view.size);
        match self {
            Self::Launch(launch) => u32::try_from(
                launch.geometry.weighted_blocks(launch.kernel.static_shared_bytes()) >> 15,
            )
            .unwrap_or(u32::MAX)
            .saturating_add(launch.unstoppable_bulk),
            Self::Copy { target, source } => of(&target.view).max(of(&source.view)),
            Self::Fill { target, .. } => of(&target.view),
            Self::Migrate(migration) => {
                migration.prefetch.iter().map(|(view, _)| of(view)).fold(0, u32::saturating_add)
            }
            Self::Conditional(Conditional { bodies, .. }) => {
                bodies.iter().flatten().map(|node| node.op.bulk()).fold(0, u32::saturating_add)
            }
            Self::Empty | Self::Record(_) | Self::Wait(_) => 0,
        }
    }

    /// Whether drivers have a graph node for it. Core cuts a graph at the others.
    pub fn fits_in_graph(&self) -> bool {
        !matches!(self, Self::Migrate(_))
    }
}
