//! What a harness saw in a worker, on its way back. Every part of it is checked, since a job may have taken its worker over.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpcell_core::KINDS;

use super::bounded::{MAX_ITEMS, bounded};
use super::nonsense;
use crate::{
    BufferPages, Counters, KernelCounters, MemoryEvent, MemorySample, Observed, Operation,
    PageCounts,
};

/// Sums of counts must not overflow.
const MAX_COUNT: u64 = 1 << 40;

#[derive(Serialize, Deserialize)]
pub(super) struct Notes {
    #[serde(deserialize_with = "bounded")]
    operations: Vec<SentOperation>,
    #[serde(deserialize_with = "bounded")]
    pages: Vec<SentPages>,
    #[serde(deserialize_with = "bounded")]
    memory: Vec<SentSample>,
    #[serde(deserialize_with = "bounded")]
    memory_events: Vec<SentEvent>,
    #[serde(deserialize_with = "bounded")]
    kernels: Vec<SentKernel>,
    /// The lines of all kernels, each with its kernel's position. Lists within a list would have no limit in all.
    #[serde(deserialize_with = "bounded")]
    lines: Vec<(usize, String, [u64; 8])>,
    #[serde(deserialize_with = "bounded")]
    warnings: Vec<String>,
    #[serde(deserialize_with = "bounded")]
    counts: Vec<(Word, u64)>,
    #[serde(deserialize_with = "bounded")]
    peaks: Vec<(Word, u64)>,
}

#[derive(Serialize, Deserialize)]
struct SentOperation {
    kind: Word,
    name: String,
    stream: u64,
    bytes: u64,
    time: Option<Range<Duration>>,
}

#[derive(Serialize, Deserialize)]
struct SentPages {
    name: String,
    kind: Word,
    counts: [u64; 5],
}

#[derive(Serialize, Deserialize)]
struct SentSample {
    time: Duration,
    pool: Word,
    bytes: u64,
}

#[derive(Serialize, Deserialize)]
struct SentEvent {
    kind: Word,
    name: String,
    time: Range<Duration>,
    bytes: u64,
    pages: [u64; 5],
}

#[derive(Serialize, Deserialize)]
struct SentKernel {
    name: String,
    launches: u64,
    total: [u64; 8],
    occupancy: f64,
    occupancy_limit: Word,
    cycles: u64,
}

/// One of the [kinds](KINDS), by its position.
#[derive(Serialize, Deserialize)]
struct Word(usize);

impl Word {
    fn of(word: &str) -> Self {
        Self(KINDS.iter().position(|known| *known == word).unwrap_or(usize::MAX))
    }

    fn read(self) -> io::Result<&'static str> {
        KINDS.get(self.0).copied().ok_or_else(|| nonsense("an unknown kind"))
    }
}

fn numbers<const N: usize>(figures: [(&str, &mut u64); N]) -> [u64; N] {
    figures.map(|(_, count)| *count)
}

fn page_counts(numbers: [u64; 5]) -> PageCounts {
    let mut counts = PageCounts::default();
    counts.figures().into_iter().zip(numbers).for_each(|((_, it), n)| *it = n.min(MAX_COUNT));
    counts
}

fn counters(numbers: [u64; 8]) -> Counters {
    let mut counters = Counters::default();
    counters.figures().into_iter().zip(numbers).for_each(|((_, it), number)| *it = number);
    counters
}

impl Notes {
    pub fn of<T>(observed: &Observed<T>) -> Self {
        let tally =
            |all: &BTreeMap<&str, u64>| all.iter().map(|(word, n)| (Word::of(word), *n)).collect();
        let operation = |it: &Operation| SentOperation {
            kind: Word::of(it.kind),
            name: it.name.clone(),
            stream: it.stream,
            bytes: it.bytes,
            time: it.time.clone(),
        };
        let pages = |it: &BufferPages| SentPages {
            name: it.name.clone(),
            kind: Word::of(it.kind),
            counts: numbers({ it.counts }.figures()),
        };
        let sample = |it: &MemorySample| SentSample {
            time: it.time,
            pool: Word::of(it.pool),
            bytes: it.bytes,
        };
        let event = |it: &MemoryEvent| SentEvent {
            kind: Word::of(it.kind),
            name: it.name.clone(),
            time: it.time.clone(),
            bytes: it.bytes,
            pages: numbers({ it.pages }.figures()),
        };
        let kernel = |it: &KernelCounters| SentKernel {
            name: it.name.clone(),
            launches: it.launches,
            total: numbers({ it.total }.figures()),
            occupancy: it.occupancy,
            occupancy_limit: Word::of(it.occupancy_limit),
            cycles: it.cycles,
        };
        let lines = observed.kernels.iter().enumerate().flat_map(|(position, kernel)| {
            kernel
                .lines
                .iter()
                .map(move |(line, it)| (position, line.clone(), numbers({ *it }.figures())))
        });
        Self {
            operations: observed.operations.iter().map(operation).collect(),
            pages: observed.pages.iter().take(MAX_ITEMS).map(pages).collect(),
            memory: observed.memory.iter().take(MAX_ITEMS).map(sample).collect(),
            memory_events: observed.memory_events.iter().map(event).collect(),
            kernels: observed.kernels.iter().map(kernel).collect(),
            lines: lines.collect(),
            warnings: observed.warnings.clone(),
            counts: tally(&observed.counts),
            peaks: tally(&observed.peaks),
        }
    }

    pub fn read<T>(self, result: crate::Result<T>) -> io::Result<Observed<T>> {
        let mut observed = Observed::unobserved(result);
        for SentOperation { kind, name, stream, bytes, time } in self.operations {
            let it = observed.operations.push_mut(Operation::default());
            (it.kind, it.name, it.stream, it.bytes) = (kind.read()?, name, stream, bytes);
            it.time = time.filter(|time| time.start <= time.end);
        }
        for SentPages { name, kind, counts } in self.pages {
            let it = observed.pages.push_mut(BufferPages::default());
            (it.name, it.kind, it.counts) = (name, kind.read()?, page_counts(counts));
        }
        for SentSample { time, pool, bytes } in self.memory {
            let it = observed.memory.push_mut(MemorySample::default());
            (it.time, it.pool, it.bytes) = (time, pool.read()?, bytes);
        }
        for SentEvent { kind, name, time, bytes, pages } in self.memory_events {
            let it = observed.memory_events.push_mut(MemoryEvent::default());
            (it.kind, it.name, it.bytes, it.pages) =
                (kind.read()?, name, bytes, page_counts(pages));
            it.time = time.start..time.end.max(time.start);
        }
        for SentKernel { name, launches, total, occupancy, occupancy_limit, cycles } in self.kernels
        {
            let it = observed.kernels.push_mut(KernelCounters::default());
            (it.name, it.launches, it.total, it.cycles) = (name, launches, counters(total), cycles);
            (it.occupancy, it.occupancy_limit) = (occupancy, occupancy_limit.read()?);
        }
        for (position, line, numbers) in self.lines {
            let kernel =
                observed.kernels.get_mut(position).ok_or_else(|| nonsense("no such kernel"))?;
            kernel.lines.insert(line, counters(numbers));
        }
        let tally = |all: Vec<(Word, u64)>| {
            all.into_iter()
                .map(|(word, n)| Ok((word.read()?, n.min(MAX_COUNT))))
                .collect::<io::Result<_>>()
        };
        Ok(Observed {
            warnings: self.warnings,
            counts: tally(self.counts)?,
            peaks: tally(self.peaks)?,
            ..observed
        })
    }
}
