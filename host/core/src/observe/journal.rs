//! What an observed instance did and held. Each list has a limit; the counts have none.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warpcell_device::{Doubt, KernelCounters, Label, Op, PageCounts, PageLog, Rows};

use super::Step;
use super::memory_events::{MemoryEvent, MemoryEvents};
use crate::buffer::Allocation;
use crate::suggest::shortened;
use crate::work::Subject;
use crate::{Buffer, Size};

const MAX_OPERATIONS: usize = 1 << 18;
/// An allocation changes the memory in use twice, so the samples last as long as the operations do.
const MAX_SAMPLES: usize = 2 * MAX_OPERATIONS;
const MAX_BUFFERS: usize = 1 << 16;
const MAX_NAMED_LEFTOVERS: usize = 16;

pub type WarningSink = Arc<dyn Fn(&str) + Send + Sync>;

/// Every kind of operation, memory, event and limit that a journal names.
pub const KINDS: [&str; 30] = [
    "empty",
    "kernel",
    "copy",
    "fill",
    "prefetch",
    "discard",
    "discard-prefetch",
    "record-event",
    "wait-event",
    "alloc",
    "free",
    "child",
    "if",
    "while",
    "switch",
    "upload",
    "download",
    "device",
    "managed",
    "pinned",
    "pageable",
    "graph",
    "host-read",
    "host-write",
    "demand",
    "eviction",
    "threads",
    "blocks",
    "shared",
    "registers",
];

/// Something that a stream did, by itself or as a node of a graph.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Operation {
    /// `alloc`, `upload`, `download`, or the kind of a node, such as `kernel`, `copy` or `prefetch`.
    pub kind: &'static str,
    /// The name of its kernel, or of the first buffer that it writes or moves. It may be empty.
    pub name: String,
    /// The stream's id. The main stream's is 1.
    pub stream: u64,
    /// The bytes that it allocates, writes or moves; 0 for a kernel.
    pub bytes: u64,
    /// When the device ran it, since the instance was made. Known only in a trace.
    pub time: Option<Range<Duration>>,
}

/// A change in the memory that is in use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemorySample {
    /// When the host saw it, since the instance was made.
    pub time: Duration,
    /// `device`, which includes managed memory, `pinned` or `pageable`.
    pub pool: &'static str,
    /// All that is in use there from then on.
    pub bytes: u64,
}

/// What the CPU device's model says of one buffer. These are not measurements.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BufferPages {
    /// Its label, or `#` and its id.
    pub name: String,
    /// `managed`, `pinned` or `pageable`.
    pub kind: &'static str,
    /// In pages of the profile's size.
    pub counts: PageCounts,
}

/// A buffer is often labelled after its first operation, so its name is read last.
enum Name {
    None,
    Kernel(Arc<str>),
    Buffer(Arc<Label>),
}

struct Allocated {
    label: Arc<Label>,
    kind: &'static str,
    size: u64,
    allocation: Weak<Allocation>,
    counts: Option<Arc<Mutex<PageLog>>>,
}

impl Allocated {
    fn is_live(&self) -> bool {
        self.allocation.upgrade().is_some_and(|allocation| allocation.holds_memory())
    }
}

#[derive(Default)]
pub struct Journal {
    operations: Vec<(Operation, Name)>,
    /// Whether operations are only counted.
    pub(super) omits_operations: bool,
    kernel_names: HashMap<u64, Arc<str>>,
    pub counts: BTreeMap<&'static str, u64>,
    buffers: Vec<Allocated>,
    /// By pool: now, and at most.
    memory: BTreeMap<&'static str, [u64; 2]>,
    pub samples: Vec<MemorySample>,
    pub(super) events: MemoryEvents,
    pub kernels: Vec<KernelCounters>,
    pub warnings: Vec<String>,
    /// The topics that have been warned of, so that none is twice.
    topics: Vec<String>,
    /// Takes each warning at once, but for those of leftovers, which an instance that lives on may still use.
    on_warning: Option<WarningSink>,
}

impl Journal {
    pub fn operations(&self) -> Vec<Operation> {
        let named = |(operation, name): &(Operation, Name)| {
            let name = match name {
                Name::None => String::new(),
                Name::Kernel(name) => name.to_string(),
                Name::Buffer(label) => label.to_string(),
            };
            Operation { name, ..operation.clone() }
        };
        self.operations.iter().map(named).collect()
    }

    pub fn pages(&self) -> Vec<BufferPages> {
        let of = |buffer: &Allocated| {
            let counts = buffer.counts.as_ref()?.lock().counts;
            Some(BufferPages { name: buffer.label.to_string(), kind: buffer.kind, counts })
        };
        self.buffers.iter().filter_map(of).collect()
    }

    pub fn memory_events(&self) -> Vec<MemoryEvent> {
        self.events.named()
    }

    pub fn peaks(&self) -> BTreeMap<&'static str, u64> {
        self.memory.iter().map(|(pool, [_, peak])| (*pool, *peak)).collect()
    }

    pub fn warning_to(on_warning: Option<WarningSink>) -> Self {
        Self { on_warning, ..Self::default() }
    }

    pub(super) fn note_doubt(&mut self, Doubt { topic, message }: Doubt) {
        const MAX_DOUBTS: usize = 32;
        match self.topics.len() {
            _ if self.topics.contains(&topic) => {}
            MAX_DOUBTS => self.warn("there are more warnings than these".into()),
            _ => {
                self.topics.push(topic);
                self.warn(message);
            }
        }
    }

    pub(super) fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.on_warning.iter().for_each(|sink| sink(&warning));
            self.warnings.push(warning);
        }
    }

    fn add(
        &mut self,
        kind: &'static str,
        stream: u64,
        bytes: u64,
        name: impl FnOnce(&mut Self) -> Name,
    ) -> Option<usize> {
        *self.counts.entry(kind).or_default() += 1;
        if self.omits_operations || self.operations.len() == MAX_OPERATIONS {
            return None;
        }
        let name = name(self);
        self.operations
            .push((Operation { kind, name: String::new(), stream, bytes, time: None }, name));
        Some(self.operations.len() - 1)
    }

    pub(super) fn add_step(&mut self, stream: u64, step: Step<'_>) -> Option<usize> {
        let area = |rows: &Rows| rows.width * rows.height;
        let (kind, view, bytes) = match step {
            Step::Upload(view) => ("upload", Some(view), view.size),
            Step::Download(view) => ("download", Some(view), view.size),
            Step::Work(work, Op::Copy { target, .. } | Op::Fill { target, .. }, _) => {
                (work.kind(), Some(&target.view), area(target))
            }
            Step::Work(work, Op::Migrate(migration), _) => {
                let discarded = migration.discard.iter().filter(|_| migration.prefetch.is_empty());
                let mut views = migration.prefetch.iter().map(|(view, _)| view).chain(discarded);
                let bytes = views.clone().map(|view| view.size).sum();
                (work.kind(), views.next(), bytes)
            }
            Step::Work(work, ..) => (work.kind(), None, 0),
        };
        self.add(kind, stream, bytes, |journal| match (step, view) {
            (Step::Work(crate::Work { subject: Subject::Kernel(kernel), .. }, ..), _) => {
                let name = journal.kernel_names.entry(kernel.id());
                Name::Kernel(name.or_insert_with(|| shortened(kernel.name()).into()).clone())
            }
            (_, Some(view)) => Name::Buffer(view.label.clone()),
            _ => Name::None,
        })
    }

    /// A graph's allocation is an operation each time that its node runs. In a trace, `origin` is the start of time.
    pub(super) fn add_buffer(&mut self, stream: u64, buffer: &Buffer, origin: Option<Instant>) {
        let (label, size) = (buffer.allocation.label.clone(), buffer.size());
        if buffer.graph_life().is_none() {
            self.add("alloc", stream, size, |_| Name::Buffer(label.clone()));
        }
        if self.buffers.len() == 2 * MAX_BUFFERS {
            self.buffers.retain(|buffer| buffer.counts.is_some() || buffer.is_live());
            self.buffers.truncate(MAX_BUFFERS);
        }
        let counts = buffer.block().ok().and_then(|block| block.memory.page_log());
        if let Some((log, origin)) = counts.as_ref().zip(origin) {
            let (events, label) = (self.events.clone(), label.clone());
            log.lock().listener = Some(Box::new(move |kind, pages| {
                let now = origin.elapsed();
                events.add(
                    MemoryEvent { kind, time: now..now, pages, ..MemoryEvent::default() },
                    &label,
                );
            }));
        }
        let allocation = Arc::downgrade(&buffer.allocation);
        self.buffers.push(Allocated { label, kind: buffer.kind_name(), size, allocation, counts });
    }

    pub(super) fn set_time(&mut self, position: usize, time: Range<Duration>) {
        self.operations[position].0.time = Some(time);
    }

    pub(super) fn set_memory(&mut self, pool: &'static str, bytes: u64, time: Option<Duration>) {
        let [now, peak] = self.memory.entry(pool).or_default();
        *peak = bytes.max(*peak);
        if std::mem::replace(now, bytes) != bytes && self.samples.len() < MAX_SAMPLES {
            self.samples.extend(time.map(|time| MemorySample { time, pool, bytes }));
        }
    }

    pub(super) fn warn_of_live_buffers(&mut self) {
        let mut live = self.buffers.iter().filter(|buffer| buffer.is_live());
        for Allocated { label, kind, size, .. } in live.by_ref().take(MAX_NAMED_LEFTOVERS) {
            self.warnings.push(format!(
                "buffer `{label}`, {} of {kind} memory, is still allocated at the end",
                Size(*size)
            ));
        }
        if let more @ 1.. = live.count() {
            self.warnings.push(format!("{more} more buffers are still allocated at the end"));
        }
    }
}
