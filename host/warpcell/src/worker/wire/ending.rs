//! How an order ended, on its way back. Every part of it is checked, since a job may have taken its worker over.

use std::io::{self, Read};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpcell_core::Policy;

use super::bounded::bounded;
use super::notes::Notes;
use super::{Failure, Form, nonsense, receive_blob};
use crate::data::byte_size;
use crate::{Observed, Output, Usage, Value};

#[derive(Serialize, Deserialize)]
pub(in crate::worker) struct Ending {
    pub is_reusable: bool,
    result: Result<Outputs, Failure>,
    notes: Notes,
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
        for (place, figure) in usage_figures(&mut output.usage).into_iter().zip(self.usage) {
            *place = figure;
        }
        Ok(output)
    }
}

impl Ending {
    /// How an order ended, and the blobs that follow it.
    pub fn of(observed: &Observed<Output>, is_reusable: bool) -> (Self, Vec<&[u8]>) {
        let mut blobs = Vec::new();
        let ending = Self {
            is_reusable,
            result: observed
                .result
                .as_ref()
                .map(|output| Outputs::of(output, &mut blobs))
                .map_err(|error| Failure::of(&error.0)),
            notes: Notes::of(observed),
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
        let result = match self.result {
            Ok(outputs) => Ok(outputs.receive(from, policy)?),
            Err(failure) => Err(failure.into_error().into()),
        };
        self.notes.read(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Array;
    use crate::worker::wire::bounded::MAX_ITEMS;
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
