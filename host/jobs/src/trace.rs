//! A timeline in the Trace Event format, which Perfetto opens.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::io::{self, Write};

use serde_json::{Value as Json, json};
use warpcell::{MemoryEvent, MemorySample, Observed, Operation, PageCounts};
use warpcell_ptx::report::kernel_name;

use crate::verdict::microseconds;
use crate::{Result, Spool, json};

const MAIN_STREAM: u64 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Track {
    Stream(u64),
    /// The plugin's accesses in place.
    Host,
    /// What the CPU device's model does with pages.
    Pages,
}

impl Track {
    /// A stream has its id, which is far below the others' numbers.
    fn thread(self) -> u64 {
        match self {
            Track::Stream(id) => id,
            Track::Host => 2_000_000_000,
            Track::Pages => 2_000_000_001,
        }
    }
}

impl fmt::Display for Track {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Track::Stream(MAIN_STREAM) => f.write_str("main stream"),
            Track::Stream(id) => write!(f, "stream {id}"),
            Track::Host => f.write_str("host"),
            Track::Pages => f.write_str("pages"),
        }
    }
}

/// An operation or an event that has a time.
pub(crate) struct Slice<'a> {
    pub track: Track,
    pub kind: &'static str,
    pub name: Cow<'a, str>,
    pub start_us: f64,
    pub end_us: f64,
    pub bytes: u64,
    pub pages: PageCounts,
}

pub(crate) fn slices<T>(observed: &Observed<T>) -> impl Iterator<Item = Slice<'_>> {
    let mut kernel_names = HashMap::new();
    let operations = observed.operations.iter().filter_map(
        move |Operation { kind, name, stream, bytes, time, .. }| {
            let [start_us, end_us] =
                time.as_ref().map(|it| [it.start, it.end].map(microseconds))?;
            let name = match *kind {
                "kernel" => kernel_names.entry(name).or_insert_with(|| kernel_name(name)).clone(),
                _ => name.into(),
            };
            let (track, pages) = (Track::Stream(*stream), PageCounts::default());
            Some(Slice { track, kind, name, start_us, end_us, bytes: *bytes, pages })
        },
    );
    let events = observed.memory_events.iter().map(
        |MemoryEvent { kind, name, time, bytes, pages, .. }| {
            let [start_us, end_us] = [time.start, time.end].map(microseconds);
            let track = if kind.starts_with("host") { Track::Host } else { Track::Pages };
            Slice { track, kind, name: name.into(), start_us, end_us, bytes: *bytes, pages: *pages }
        },
    );
    operations.chain(events)
}

/// Each call is a process, and each of its tracks a thread.
#[derive(Default)]
pub struct Trace {
    events: Spool,
    calls: u32,
}

impl Trace {
    pub fn add<T>(&mut self, name: &str, observed: &Observed<T>) -> Result<()> {
        self.calls += 1;
        let mut separator: &[u8] = if self.calls == 1 { b"" } else { b",\n" };
        self.events.add(|out| {
            events(self.calls, name, observed).try_for_each(|event| {
                out.write_all(std::mem::replace(&mut separator, b",\n"))?;
                json::write(out, &event)
            })
        })
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(b"{\"traceEvents\":[\n")?;
        self.events.copy_to(out)?;
        out.write_all(b"\n]}\n")
    }
}

fn events<T>(pid: u32, name: &str, observed: &Observed<T>) -> impl Iterator<Item = Json> {
    let process = json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}});
    let streams = observed.operations.iter().map(|it| Track::Stream(it.stream));
    let tracks = BTreeSet::from_iter(streams.chain(slices(observed).map(|slice| slice.track)));
    let threads = tracks.into_iter().map(move |track| {
        json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": track.thread(), "args": {"name": track.to_string()}})
    });
    let memory = observed.memory.iter().map(move |MemorySample { time, pool, bytes, .. }| {
        let name = format!("{pool} memory");
        json!({"ph": "C", "name": name, "pid": pid, "ts": microseconds(*time), "args": {"bytes": bytes}})
    });
    let slices = slices(observed).map(move |slice| event_of(pid, slice));
    [process]
        .into_iter()
        .chain(threads)
        .chain(slices)
        .chain(memory)
        .chain(page_counters(pid, observed))
}

fn event_of(
    pid: u32,
    Slice { track, kind, name, start_us, end_us, bytes, mut pages }: Slice<'_>,
) -> Json {
    let title = if kind == "kernel" { name.into() } else { format!("{kind} {name}") };
    let mut event = json!({"name": title.trim_end(), "cat": kind, "pid": pid, "tid": track.thread(), "ts": start_us});
    if track == Track::Pages {
        (event["ph"], event["s"]) = ("i".into(), "t".into());
        event["args"] = pages.figures().into_iter().map(|(name, count)| (name, *count)).collect();
    } else {
        (event["ph"], event["dur"]) = ("X".into(), (end_us - start_us).into());
        event["args"] = json!({"bytes": bytes});
    }
    event
}

/// The faults and the migrations so far, at each change.
fn page_counters<T>(pid: u32, observed: &Observed<T>) -> impl Iterator<Item = Json> {
    let mut sum = PageCounts::default();
    slices(observed).filter(|slice| slice.track == Track::Pages).flat_map(move |slice| {
        sum.add(slice.pages);
        let faults = json!({"on device": sum.device_faults, "on host": sum.host_faults});
        let migrated = json!({"to device": sum.migrated_to_device, "to host": sum.migrated_to_host});
        [("page faults", faults), ("pages migrated", migrated)]
            .map(|(name, args)| json!({"ph": "C", "name": name, "pid": pid, "ts": slice.start_us, "args": args}))
    })
}
