//! The operations that a stream runs and a graph holds.

use std::sync::Arc;

use crate::{CheckedLaunch, Conditional, Event, Launch, Location, View};

/// Device time as a queue counts it, in units of about 30 µs.
pub type QueueTime = u32;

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
pub enum Op {
    /// Only orders other work. Operations on no bytes become this.
    Empty,
    Launch(Arc<dyn Launch>),
    Copy {
        target: Rows,
        source: Rows,
    },
    /// Copies of one row each, as a target and its source, in no set order. Never in a graph.
    CopyBatch(Vec<[Rows; 2]>),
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
            Self::Launch(launch) => 1 + (launch.checked().params.len() / 4096) as u32,
            Self::Migrate(Migration { discard, prefetch }) => {
                16 * (discard.len().min(1) + prefetch.len().min(Migration::UNBATCHED_RUN)) as u32
            }
            Self::Conditional(Conditional { bodies, .. }) => {
                let nodes = bodies.iter().flatten().map(|node| node.op.slots());
                nodes.fold(2 + bodies.len() as u32, u32::saturating_add)
            }
            Self::CopyBatch(copies) => copies.len() as u32,
            _ => 1,
        }
    }

    /// What it counts against a queue's limit.
    pub fn weight(&self) -> u32 {
        self.slots().saturating_add(self.unstoppable_time())
    }

    /// How long it takes even when its instance is stopped: copies cannot be interrupted, and blocks that
    /// only exit still have to start.
    pub fn unstoppable_time(&self) -> QueueTime {
        let of = |view: &View| view.block.kind.time_to_move(view.size);
        match self {
            Self::Launch(launch) => {
                let CheckedLaunch { geometry, kernel, .. } = launch.checked();
                let nanoseconds = geometry.weighted_blocks(kernel.static_shared_bytes());
                let starting = QueueTime::try_from(nanoseconds >> 15).unwrap_or(QueueTime::MAX);
                starting.saturating_add(launch.time_without_polls())
            }
            Self::Copy { target, source } => of(&target.view).max(of(&source.view)),
            Self::CopyBatch(copies) => copies
                .iter()
                .map(|[target, source]| of(&target.view).max(of(&source.view)))
                .fold(0, u32::saturating_add),
            Self::Fill { target, .. } => of(&target.view),
            Self::Migrate(migration) => {
                migration.prefetch.iter().map(|(view, _)| of(view)).fold(0, u32::saturating_add)
            }
            Self::Conditional(Conditional { bodies, .. }) => bodies
                .iter()
                .flatten()
                .map(|node| node.op.unstoppable_time())
                .fold(0, u32::saturating_add),
            Self::Empty | Self::Record(_) | Self::Wait(_) => 0,
        }
    }

    /// Whether drivers have a graph node for it. Core cuts a graph at the others.
    pub fn fits_in_graph(&self) -> bool {
        !matches!(self, Self::Migrate(_) | Self::CopyBatch(_))
    }
}
