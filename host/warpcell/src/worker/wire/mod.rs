//! What a parent and its worker say to each other. A message is a frame, and then blobs for whatever may be large; each comes
//! after its length. The format is private to one version.

mod bounded;
mod ending;
mod notes;
mod order;

use std::ffi::OsString;
use std::io::{self, BufWriter, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warpcell_device::{Code, Error, error};

pub(super) use self::ending::Ending;
pub(super) use self::order::{SentCudaOptions, SentOrder, Task};
use super::DeviceLabel;
use crate::{Array, Policy};

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");
/// How many plugins or sources a worker keeps.
pub(super) const SLOTS: usize = 16;
pub(super) const SMALL_FRAME: u64 = 4 << 20;
/// Room for an ending with a harness's notes.
pub(super) const LARGE_FRAME: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Setup {
    pub version: String,
    pub parent: u32,
    pub device: String,
    pub settings: Vec<(String, String)>,
    pub toolkit: Vec<OsString>,
    pub include_folders: Vec<OsString>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Ready {
    pub device: DeviceLabel,
    pub gap: Option<String>,
}

pub(super) type Welcome = Result<Ready, Failure>;

#[derive(Serialize, Deserialize)]
pub(super) enum News {
    Started,
    /// Its line is a blob.
    Log,
    /// Its bytes are a blob.
    Stdout,
    Progress {
        done: u64,
        total: u64,
    },
    Ended(Box<Ending>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Failure {
    code: String,
    message: String,
    exit_code: Option<u8>,
}

impl Failure {
    pub fn of(error: &Error) -> Self {
        Self {
            code: error.code.as_str().into(),
            message: error.message.clone(),
            exit_code: error.exit_code,
        }
    }

    pub fn into_error(self) -> Error {
        match Code::ALL.iter().find(|code| code.as_str() == self.code) {
            Some(code) => Error { exit_code: self.exit_code, ..Error::new(*code, self.message) },
            None => error!(WorkerLost, "the worker sent nonsense: an unknown code"),
        }
    }
}

/// An array's dtype and shape. Its bytes are a blob.
#[derive(Serialize, Deserialize)]
struct Form {
    dtype: String,
    #[serde(deserialize_with = "bounded::bounded")]
    shape: Vec<u64>,
}

impl Form {
    fn of<'a>(array: &'a Array, blobs: &mut Vec<&'a [u8]>) -> Self {
        blobs.push(array.bytes());
        Self { dtype: array.dtype().to_string(), shape: array.shape().to_vec() }
    }

    fn receive(self, from: &mut impl Read, room: &mut u64) -> io::Result<Array> {
        Array::from_bytes(
            self.dtype.parse().map_err(nonsense)?,
            &self.shape,
            receive_blob(from, room)?,
        )
        .map_err(nonsense)
    }
}

pub(super) fn settings_of(policy: &Policy) -> Vec<(String, String)> {
    policy.settings().into_iter().map(|(key, value)| (key.into(), value)).collect()
}

pub(super) fn policy_of(settings: &[(String, String)]) -> Result<Policy, Error> {
    let mut policy = Policy::default();
    settings.iter().try_for_each(|(key, value)| policy.0.set(key, value)).map(|()| policy)
}

pub(super) fn nonsense(what: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.to_string())
}

/// A byte that is not UTF-8 becomes three, and each unfinished line gets an end.
pub(super) fn log_room(policy: &warpcell_core::Policy) -> u64 {
    policy.log_bytes.saturating_mul(3).saturating_add(16)
}

pub(super) fn send(
    to: &mut impl Write,
    message: &impl Serialize,
    blobs: &[&[u8]],
) -> io::Result<()> {
    let (frame, mut to) = (postcard::to_stdvec(message).map_err(nonsense)?, BufWriter::new(to));
    for blob in [&frame[..]].iter().chain(blobs) {
        to.write_all(&(blob.len() as u64).to_le_bytes())?;
        to.write_all(blob)?;
    }
    to.flush()
}

/// Takes its length out of `room`. Memory is taken only as bytes arrive.
pub(super) fn receive_blob(from: &mut impl Read, room: &mut u64) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    from.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    *room = room
        .checked_sub(length)
        .ok_or_else(|| nonsense(format!("{length} bytes where {room} are allowed")))?;
    let mut bytes = Vec::with_capacity(length.min(SMALL_FRAME) as usize);
    match from.take(length).read_to_end(&mut bytes)? as u64 == length {
        true => Ok(bytes),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

pub(super) fn receive<T: DeserializeOwned>(from: &mut impl Read, mut limit: u64) -> io::Result<T> {
    postcard::from_bytes(&receive_blob(from, &mut limit)?).map_err(nonsense)
}
