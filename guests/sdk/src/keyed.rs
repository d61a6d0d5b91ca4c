//! Launches by keys, which spare the engine its tracking of borrowed handles.

use std::ops::Deref;
use std::sync::OnceLock;

/// A handle, and its key once a launch has asked for that.
pub(crate) struct Keyed<T> {
    handle: T,
    key: OnceLock<u32>,
}

impl<T> Keyed<T> {
    pub fn new(handle: T) -> Self {
        Self { handle, key: OnceLock::new() }
    }

    #[inline]
    pub fn key(&self, ask: fn(&T) -> u32) -> u32 {
        *self.key.get_or_init(|| ask(&self.handle))
    }
}

impl<T> Deref for Keyed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.handle
    }
}

/// An argument that fits in eight bytes, as `keys.launch` of the WIT takes it.
#[derive(Clone, Copy)]
pub struct Word {
    pub(crate) bits: u64,
    pub(crate) size: u8,
}

impl Word {
    #[inline]
    pub(crate) fn of_bytes(bytes: &[u8]) -> Option<Self> {
        let mut word = [0; 8];
        word.get_mut(..bytes.len()).filter(|part| !part.is_empty())?.copy_from_slice(bytes);
        Some(Self { bits: u64::from_le_bytes(word), size: bytes.len() as u8 })
    }

    #[inline]
    pub(crate) fn of_view(view: &Keyed<crate::wit::memory::Buffer>) -> Self {
        Self { bits: view.key(crate::wit::keys::of_buffer).into(), size: 0 }
    }
}
