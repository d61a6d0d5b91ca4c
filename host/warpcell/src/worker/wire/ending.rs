//! How an order ended, on its way back. Every part of it is checked, since a job may have taken its worker over.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpcell_core::{KINDS, Policy};

use super::bounded::{MAX_ITEMS, bounded};
use super::{Failure, Form, nonsense, receive_blob};
use crate::data::byte_size;
use crate::{BufferPages, MemorySample, Observed, Operation, Output, PageCounts, Usage, Value};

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
    /// In the order of [`page_figures`].
    counts: [u64; 5],
}

#[derive(Serialize, Deserialize)]
struct SentSample {
    time: Duration,
    pool: Word,
    bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(in crate::worker) struct Ending {
    pub is_reusable: bool,
    result: Result<Outputs, Failure>,
    #[serde(deserialize_with = "bounded")]
    operations: Vec<SentOperation>,
    #[serde(deserialize_with = "bounded")]
    pages: Vec<SentPages>,
    #[serde(deserialize_with = "bounded")]
    memory: Vec<SentSample>,
    #[serde(deserialize_with = "bounded")]
    warnings: Vec<String>,
    #[serde(deserialize_with = "bounded")]
    counts: Vec<(Word, u64)>,
    #[serde(deserialize_with = "bounded")]
    peaks: Vec<(Word, u64)>,
}

#[derive(Serialize, Deserialize)]
struct Outputs {
    #[serde(deserialize_with = "bounded")]
    arrays: Vec<(String, Form)>,
    #[serde(deserialize_with = "bounded")]
    values: Vec<(String, Scalar)>,
    #[serde(deserialize_with = "bounded")]
    unread_params: Vec<String>,
    #[serde(deserialize_with = "bounded")]
    unread_inputs: Vec<String>,
    wall_time: Duration,
    /// In the order of [`usage_figures`].
    usage: [u64; 5],
    kernel_time: Option<Duration>,
    device_time: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
enum Scalar {
    Bool(bool),
    Integer(i64),
    Number(f64),
    /// It is a blob.
    Text,
}

/// A kind of operation or of memory, by its position.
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

/// In their order on the wire, for both directions.
fn usage_figures(it: &mut Usage) -> [&mut u64; 5] {
    [
        &mut it.launches,
        &mut it.checked_launches,
        &mut it.peak_device_bytes,
        &mut it.uploaded_bytes,
        &mut it.downloaded_bytes,
    ]
}

fn page_figures(it: &mut PageCounts) -> [&mut u64; 5] {
    [
        &mut it.device_faults,
        &mut it.host_faults,
        &mut it.migrated_to_device,
        &mut it.migrated_to_host,
        &mut it.remote_accesses,
    ]
}

fn fill<const N: usize>(places: [&mut u64; N], figures: [u64; N]) {
    places.into_iter().zip(figures).for_each(|(place, figure)| *place = figure);
}

impl Outputs {
    fn of<'a>(output: &'a Output, blobs: &mut Vec<&'a [u8]>) -> Self {
        let arrays = output
            .arrays
            .iter()
            .map(|(name, array)| (name.clone(), Form::of(array, blobs)))
            .collect();
        let mut scalar = |value: &'a Value| match value {
            Value::Bool(value) => Scalar::Bool(*value),
            Value::Integer(value) => Scalar::Integer(*value),
            Value::Number(value) => Scalar::Number(*value),
            Value::Text(text) => {
                blobs.push(text.as_bytes());
                Scalar::Text
            }
        };
        Self {
            arrays,
            values: output
                .values
                .iter()
                .map(|(name, value)| (name.clone(), scalar(value)))
                .collect(),
            unread_params: output.unread_params.clone(),
            unread_inputs: output.unread_inputs.clone(),
            wall_time: output.usage.wall_time,
            usage: usage_figures(&mut { output.usage }).map(|figure| *figure),
            kernel_time: output.kernel_time,
            device_time: output.device_time,
        }
    }

    fn receive(self, from: &mut impl Read, policy: &Policy) -> io::Result<Output> {
        let room = &mut { policy.output_bytes };
        let mut output = Output {
            kernel_time: self.kernel_time,
            device_time: self.device_time,
            ..Output::default()
        };
        for (name, form) in self.arrays {
            output.arrays.push((name, form.receive(from, room)?));
        }
        for (name, scalar) in self.values {
            let value = match scalar {
                Scalar::Bool(value) => Value::Bool(value),
                Scalar::Integer(value) => Value::Integer(value),
                Scalar::Number(value) => Value::Number(value),
                Scalar::Text => {
                    Value::Text(String::from_utf8(receive_blob(from, room)?).map_err(nonsense)?)
                }
            };
            output.values.push((name, value));
        }
        (output.unread_params, output.unread_inputs) = (self.unread_params, self.unread_inputs);
        output.usage.wall_time = self.wall_time;
        fill(usage_figures(&mut output.usage), self.usage);
        Ok(output)
    }
}

impl Ending {
    /// How an order ended, and the blobs that follow it.
    pub fn of(observed: &Observed<Output>, is_reusable: bool) -> (Self, Vec<&[u8]>) {
        let mut blobs = Vec::new();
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
            counts: page_figures(&mut { it.counts }).map(|figure| *figure),
        };
        let sample = |it: &MemorySample| SentSample {
            time: it.time,
            pool: Word::of(it.pool),
            bytes: it.bytes,
        };
        let ending = Self {
            is_reusable,
            result: observed
                .result
                .as_ref()
                .map(|output| Outputs::of(output, &mut blobs))
                .map_err(|error| Failure::of(&error.0)),
            operations: observed.operations.iter().map(operation).collect(),
            pages: observed.pages.iter().take(MAX_ITEMS).map(pages).collect(),
            memory: observed.memory.iter().take(MAX_ITEMS).map(sample).collect(),
            warnings: observed.warnings.clone(),
            counts: tally(&observed.counts),
            peaks: tally(&observed.peaks),
        };
        (ending, blobs)
    }

    /// The size of the arrays that it says will follow.
    pub fn array_bytes(&self) -> u64 {
        let size = |(_, Form { dtype, shape }): &(String, Form)| {
            byte_size(dtype.parse().ok()?, shape).ok()
        };
        self.result
            .iter()
            .flat_map(|outputs| &outputs.arrays)
            .filter_map(size)
            .fold(0, u64::saturating_add)
    }

    /// Reads its blobs.
    pub fn receive(self, from: &mut impl Read, policy: &Policy) -> io::Result<Observed<Output>> {
        /// Sums of these must not overflow.
        const MAX_COUNT: u64 = 1 << 40;
        let mut observed = Observed::unobserved(match self.result {
            Ok(outputs) => Ok(outputs.receive(from, policy)?),
            Err(failure) => Err(failure.into_error().into()),
        });
        for SentOperation { kind, name, stream, bytes, time } in self.operations {
            let it = observed.operations.push_mut(Operation::default());
            (it.kind, it.name, it.stream, it.bytes) = (kind.read()?, name, stream, bytes);
            it.time = time.filter(|time| time.start <= time.end);
        }
        for SentPages { name, kind, counts } in self.pages {
            let pages = observed.pages.push_mut(BufferPages::default());
            (pages.name, pages.kind) = (name, kind.read()?);
            fill(page_figures(&mut pages.counts), counts.map(|count| count.min(MAX_COUNT)));
        }
        for SentSample { time, pool, bytes } in self.memory {
            let it = observed.memory.push_mut(MemorySample::default());
            (it.time, it.pool, it.bytes) = (time, pool.read()?, bytes);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Array;
    use crate::worker::wire::{SMALL_FRAME, receive, send};

    fn read(mut bytes: &[u8], policy: &Policy) -> io::Result<Observed<Output>> {
        receive::<Ending>(&mut bytes, SMALL_FRAME)?.receive(&mut bytes, policy)
    }

    #[test]
    fn a_list_of_empty_items_has_a_limit() {
        let observed = Observed {
            warnings: vec![String::new(); MAX_ITEMS + 1],
            ..Observed::unobserved(Ok(Output::default()))
        };
        let mut bytes = Vec::new();
        send(&mut bytes, &Ending::of(&observed, true).0, &[]).unwrap();
        assert_eq!(
            read(&bytes, &Policy::default()).unwrap_err().kind(),
            io::ErrorKind::InvalidData
        );
    }

    #[test]
    fn an_ending_arrives_whole_and_a_damaged_one_is_only_an_error() {
        let array = Array::from_slice(&[2], &[1.5_f32, 2.5]).unwrap();
        let values = vec![("note".to_owned(), Value::Text("hello".into()))];
        let observed = Observed::unobserved(Ok(Output {
            arrays: vec![("x".into(), array.clone())],
            values: values.clone(),
            ..Output::default()
        }));
        let ((ending, blobs), mut bytes) = (Ending::of(&observed, true), Vec::new());
        send(&mut bytes, &ending, &blobs).unwrap();

        let output = read(&bytes, &Policy::default()).unwrap().result.unwrap();
        assert_eq!((output.array("x"), &output.values), (Ok(&array), &values));
        assert!(read(&bytes, &Policy { output_bytes: 12, ..Policy::default() }).is_err());
        for at in 0..bytes.len() {
            assert!(read(&bytes[..at], &Policy::default()).is_err());
            for byte in 0..=255 {
                let mut damaged = bytes.clone();
                damaged[at] = byte;
                drop(read(&damaged, &Policy::default()));
            }
        }
    }
}
