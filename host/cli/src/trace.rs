//! A timeline in the Trace Event format, which Perfetto opens.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde_json::{Value as Json, json};
use warpcell::{MemorySample, Observed, Operation};
use warpcell_jobs::verdict::microseconds;
use warpcell_jobs::{Result, json};

use crate::spool::Spool;

const MAIN_STREAM: u64 = 1;

/// Each call is a process, and each of its streams a thread.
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
    let streams = BTreeSet::from_iter(observed.operations.iter().map(|it| it.stream));
    let threads = streams.into_iter().map(move |stream| {
        let name =
            if stream == MAIN_STREAM { "main stream".into() } else { format!("stream {stream}") };
        json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": stream, "args": {"name": name}})
    });
    let operations = observed.operations.iter().filter_map(move |Operation { kind, name, stream, bytes, time, .. }| {
        let time = time.as_ref()?;
        let title = if *kind == "kernel" { name.clone() } else { format!("{kind} {name}") };
        Some(json!({
            "ph": "X", "name": title.trim_end(), "cat": kind, "pid": pid, "tid": stream,
            "ts": microseconds(time.start), "dur": microseconds(time.end - time.start), "args": {"bytes": bytes},
        }))
    });
    let counters = observed.memory.iter().map(move |MemorySample { time, pool, bytes, .. }| {
        let name = format!("{pool} memory");
        json!({"ph": "C", "name": name, "pid": pid, "ts": microseconds(*time), "args": {"bytes": bytes}})
    });
    [process].into_iter().chain(threads).chain(operations).chain(counters)
}
