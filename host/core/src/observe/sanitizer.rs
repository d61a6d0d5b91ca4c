//! Finds uses of a buffer with no order between them, and reads of bytes that nothing wrote.
//!
//! Only the order that the WIT promises counts. Core's own waits, as for room in a queue, do not.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Weak};

use rangemap::RangeMap;
use warpcell_device::{Access, Doubt, Error, Label, Op, Result, Rows, Touch, View, error};
use warpcell_ptx::report::kernel_name;

use super::Step;
use super::clock::{Clock, Stamp};
use super::history::{History, Use};
use crate::work::Subject;
use crate::{Buffer, NodeId, quoted};

/// Past this many ranges, all work so far is taken to be in order.
const MAX_RANGES: isize = 1 << 21;
/// What a clock or an operation costs, in ranges.
const CLOCK_RANGES: isize = 16;
const MAIN_STREAM: u64 = 1;

/// Who makes an access.
pub(super) struct Actor {
    what: String,
    stream: Option<u64>,
    node: Option<NodeId>,
}

impl Actor {
    pub fn of(stream: u64, step: Step<'_>) -> Self {
        let (what, node) = match step {
            Step::Upload(_) => ("an upload".into(), None),
            Step::Download(_) => ("a download".into(), None),
            Step::Work(work, _, node) => match &work.subject {
                Subject::Kernel(kernel) => {
                    (format!("kernel {}", quoted(&kernel_name(kernel.name()))), node)
                }
                Subject::Conditional(..) => ("a condition".into(), node),
                Subject::Alloc => ("an allocation".into(), node),
                _ => (format!("a {}", work.kind()), node),
            },
        };
        Self { what, stream: Some(stream), node }
    }

    fn describe(&self, line: Option<&str>) -> String {
        let line = line.map(|line| format!(", {line},")).unwrap_or_default();
        let node = self.node.map(|node| format!(" in node {node}")).unwrap_or_default();
        let stream = match self.stream {
            None => String::new(),
            Some(MAIN_STREAM) => " on the main stream".into(),
            Some(id) => format!(" on stream {id}"),
        };
        format!("{}{line}{node}{stream}", self.what)
    }
}

struct Bytes<'a> {
    label: &'a Arc<Label>,
    range: Range<u64>,
    access: Access,
    line: Option<Arc<str>>,
}

impl<'a> Bytes<'a> {
    fn of(view: &'a View, access: Access) -> Self {
        Self { label: &view.label, range: view.offset..view.offset + view.size, access, line: None }
    }

    fn rows(rows: &'a Rows, access: Access) -> impl Iterator<Item = Self> {
        let is_solid = rows.width == rows.pitch;
        let (width, height) =
            if is_solid { (rows.view.size, 1) } else { (rows.width, rows.height) };
        let starts = (0..height).map(move |row| rows.view.offset + row * rows.pitch);
        starts
            .map(move |start| Self { range: start..start + width, ..Self::of(&rows.view, access) })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Unwritten {
    Scratch,
    Discarded,
    /// A kernel may count on its zeros, but only here.
    Output,
}

#[derive(Default)]
pub(crate) struct Sanitizer {
    /// All that the operation in hand follows.
    pub now: Clock,
    host: Clock,
    latest: Clock,
    /// By the id of a stream, an event, an executable or a graph's buffer.
    clocks: HashMap<u64, Clock>,
    histories: HashMap<u64, History>,
    unwritten: HashMap<u64, (Weak<Label>, RangeMap<u64, Unwritten>)>,
    /// It is reported once no write can come that races with it.
    unwritten_read: Option<(Stamp, Error)>,
    /// What the operation in hand should be warned of, until the observer takes that.
    pub(super) doubt: Option<Doubt>,
    ranges: isize,
    has_forgotten: bool,
}

impl Sanitizer {
    pub(super) fn has_forgotten(&self) -> bool {
        self.has_forgotten
    }

    /// Starts an operation that follows the host and the stream.
    pub fn resume(&mut self, stream: u64) {
        self.now = self.host.clone();
        self.follow(stream);
    }

    pub fn follow(&mut self, id: u64) {
        if let Some(clock) = self.clocks.get(&id) {
            self.now.join(clock);
        }
    }

    pub fn save(&mut self, id: u64) {
        if self.clocks.insert(id, self.now.clone()).is_none() {
            self.ranges += CLOCK_RANGES;
        }
    }

    /// A run of a graph comes after every earlier use of the graph's own buffers.
    pub fn renew(&mut self, buffer: &Buffer) {
        self.follow(buffer.id());
        self.histories.remove(&buffer.id());
    }

    pub fn add_scratch(&mut self, buffer: &Buffer) -> Result<()> {
        self.set_unwritten(&buffer.for_reading()?, Unwritten::Scratch);
        self.make_room(0);
        Ok(())
    }

    pub fn add_output(&mut self, buffer: &Buffer) -> Result<()> {
        self.set_unwritten(&buffer.for_reading()?, Unwritten::Output);
        Ok(())
    }

    fn set_unwritten(&mut self, view: &View, why: Unwritten) {
        if view.size > 0 {
            let new = || (Arc::downgrade(&view.label), RangeMap::new());
            let (_, ranges) = self.unwritten.entry(view.label.id).or_insert_with(new);
            ranges.insert(view.offset..view.offset + view.size, why);
            self.ranges += CLOCK_RANGES;
        }
    }

    pub(super) fn host_waited(&mut self, id: Option<u64>) -> Result<()> {
        match id {
            Some(id) => self.clocks.get(&id).into_iter().for_each(|clock| self.host.join(clock)),
            None => self.order_all(),
        }
        self.report_settled_read()
    }

    /// Reports the held read of unwritten memory, once the host follows it.
    fn report_settled_read(&mut self) -> Result<()> {
        let settled = self.unwritten_read.take_if(|(stamp, _)| self.host.follows(*stamp));
        settled.map_or(Ok(()), |(_, error)| Err(error))
    }

    pub(super) fn host_accessed(&mut self, view: &View, access: Access) -> Result<()> {
        self.now = self.host.clone();
        let host = Actor { what: "the host".into(), stream: None, node: None };
        self.access(&host, std::iter::once(Bytes::of(view, access)))?;
        self.host = self.now.clone();
        self.report_settled_read()
    }

    pub(super) fn step(&mut self, actor: Actor, step: Step<'_>, touches: Vec<Touch>) -> Result<()> {
        let one = |view, access| std::iter::once(Bytes::of(view, access));
        let (work, op) = match step {
            Step::Upload(view) => return self.access(&actor, one(view, Access::WRITE)),
            Step::Download(view) => return self.access(&actor, one(view, Access::READ)),
            Step::Work(work, op, _) => (work, op),
        };
        match (&work.subject, op) {
            (Subject::Record(event), _) => self.save(event.id()),
            // A wait that has become an edge orders nothing once that edge is removed.
            (Subject::Wait(event), Op::Wait(_)) => self.follow(event.id()),
            (_, Op::Launch(launch)) => {
                let bytes = touches.iter().map(|touch| Bytes {
                    label: &launch.checked().view(touch.grant).label,
                    range: touch.range.clone(),
                    access: touch.access,
                    line: Some(touch.line.clone()),
                });
                self.acquire(bytes.clone());
                let (writes, reads) = (
                    bytes.clone().filter(|it| it.access.writes),
                    bytes.filter(|it| !it.access.writes),
                );
                self.access(&actor, reads.chain(writes))?;
            }
            (_, Op::Copy { target, source }) => {
                self.access(
                    &actor,
                    Bytes::rows(source, Access::READ).chain(Bytes::rows(target, Access::WRITE)),
                )?;
            }
            (_, Op::Fill { target, .. }) => {
                self.access(&actor, Bytes::rows(target, Access::WRITE))?;
                if let (Subject::Alloc, [buffer]) = (&work.subject, &work.buffers[..])
                    && buffer.graph_life().is_some_and(|life| life.is_scratch)
                {
                    self.add_scratch(buffer)?;
                }
            }
            (_, Op::Conditional(conditional)) => {
                self.access(&actor, one(&conditional.value, Access::READ))?
            }
            (_, Op::Migrate(migration)) => {
                self.access(
                    &actor,
                    migration.discard.iter().map(|view| Bytes::of(view, Access::WRITE)),
                )?;
                migration
                    .discard
                    .iter()
                    .for_each(|view| self.set_unwritten(view, Unwritten::Discarded));
            }
            _ => {}
        }
        self.make_room(0);
        Ok(())
    }

    /// A kernel that reads what another wrote atomically may be following it by a flag or a lock.
    fn acquire<'a>(&mut self, all: impl Iterator<Item = Bytes<'a>>) {
        for bytes in all.filter(|bytes| bytes.access.synchronizes && !bytes.access.writes) {
            let Some(history) = self.histories.get(&bytes.label.id) else { continue };
            let released: Vec<_> = history
                .unordered(&bytes.range, &self.now)
                .filter_map(|(_, it)| it.released.as_ref())
                .cloned()
                .collect();
            released.iter().for_each(|clock| self.now.join(clock));
        }
    }

    /// Reads come before writes.
    fn access<'a>(&mut self, actor: &Actor, all: impl Iterator<Item = Bytes<'a>>) -> Result<()> {
        let stamp = self.now.advance(&mut self.latest);
        let mut uses: HashMap<_, Arc<Use>> = HashMap::new();
        for Bytes { label, range, access, line } in all.filter(|bytes| !bytes.range.is_empty()) {
            let ours = uses
                .entry((access.writes, access.synchronizes, line.clone()))
                .or_insert_with(|| {
                    let released = (access.writes && access.synchronizes).then(|| self.now.clone());
                    Arc::new(Use { stamp, access, by: actor.describe(line.as_deref()), released })
                });
            let history = self.histories.entry(label.id).or_default();
            let conflicts = |theirs: Access| {
                (theirs.writes || access.writes) && !(theirs.synchronizes && access.synchronizes)
            };
            if let Some((bytes, theirs)) =
                history.unordered(&range, &self.now).find(|(_, it)| conflicts(it.access))
            {
                return Err(error!(
                    DataRace,
                    "data race on {}: nothing orders {theirs} and {ours}",
                    place(&bytes, label)
                ));
            }
            let mut growth = history.add(range.clone(), ours.clone());
            match self.unwritten.get_mut(&label.id) {
                Some((_, unwritten)) if access.writes => {
                    growth -= unwritten.len() as isize;
                    unwritten.remove(range);
                    growth += unwritten.len() as isize;
                }
                Some((_, unwritten)) if self.unwritten_read.is_none() => {
                    if let Some((bytes, why)) = unwritten.overlapping(&range).next() {
                        let read = bytes.start.max(range.start)..bytes.end.min(range.end);
                        let message = format!("{ours} of {}, which is {why}", place(&read, label));
                        match (why, &line) {
                            (Unwritten::Output, Some(line)) => {
                                self.doubt =
                                    Some(Doubt { topic: format!("output {line}"), message });
                            }
                            (Unwritten::Output, None) => {}
                            _ => {
                                self.unwritten_read =
                                    Some((stamp, error!(UninitializedRead, "{message}")))
                            }
                        }
                    }
                }
                _ => {}
            }
            self.make_room(growth);
        }
        Ok(())
    }

    fn make_room(&mut self, growth: isize) {
        self.ranges += growth;
        if self.ranges > MAX_RANGES {
            self.has_forgotten = true;
            self.order_all();
            self.now.join(&self.latest);
        }
    }

    fn order_all(&mut self) {
        self.host = self.latest.clone();
        (self.clocks, self.histories) = Default::default();
        self.unwritten.retain(|_, (label, ranges)| label.strong_count() > 0 && !ranges.is_empty());
        self.ranges = self.unwritten.values().map(|(_, ranges)| ranges.len() as isize).sum();
        if self.ranges > MAX_RANGES / 2 {
            (self.unwritten, self.ranges, self.has_forgotten) = (HashMap::new(), 0, true);
        }
    }
}

fn place(bytes: &Range<u64>, label: &Label) -> String {
    let (size, offset) = (bytes.end - bytes.start, bytes.start);
    format!(
        "{size} {} at offset {offset} of buffer `{label}`",
        if size == 1 { "byte" } else { "bytes" }
    )
}

impl fmt::Display for Unwritten {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Scratch => "scratch memory that nothing has written",
            Self::Discarded => "discarded, and not written since",
            Self::Output => "an output that nothing has written; other hosts do not clear it",
        })
    }
}

impl fmt::Display for Use {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let manner = if self.access.synchronizes { "an atomic or volatile" } else { "a" };
        write!(f, "{manner} {} by {}", if self.access.writes { "write" } else { "read" }, self.by)
    }
}
