//! What core asks of a device: the operations, the graph form and the traits that run them.
//!
//! Devices trust core. Every range, right and size in an [`Op`] has been checked before a device
//! sees it, so a rule lives once and both devices refuse the same things in the same words.

#![forbid(unsafe_code)]

mod copy;
mod counters;
mod disk_cache;
mod error;
mod exposed;
mod graph;
mod info;
mod insight;
mod launch;
mod lent;
mod managed;
mod memory;
mod op;
mod pages;
pub mod printf;
mod traits;
mod vetted;
mod watch;

pub use copy::copy_together;
pub use counters::{Counters, KernelCounters};
pub use disk_cache::{DiskCache, Entry as DiskCacheEntry};
pub use error::{Code, Error, Result, Status};
pub use exposed::{ByAddress, ExposedViews, FormerViews};
pub use graph::{Branching, Conditional, Node, Tally};
pub use info::{Capability, Info};
pub use insight::{Access, Doubt, Examination, PageCounts, PageLog, Touch};
pub use launch::{CheckedLaunch, Geometry, GrantedView, Latitude, Launch};
pub use lent::{HostWords, Lent};
pub use managed::{Advice, Location, Placement};
pub use memory::{ALIGNMENT, Block, Kind, Label, View};
pub use op::{Migration, Op, Pattern, QueueTime, Rows};
pub use pages::Pages;
pub use traits::{
    Admitted, Device, EncodedMap, Event, EventFlags, Executable, Footprint, ForeignKernel, Kernel,
    KernelLog, Memory, Module, Stream, Tenant, downcast,
};
pub use vetted::Vetted;
pub use watch::{Alarm, Cancel, Watch};
