//! Maps raw handles back to the objects that have them. An entry goes with its object's last owner.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use warpcell_device::Result;

use crate::Device;

/// A context, and a handle in it.
type Key = (u64, u64);

pub(super) struct Registry<T>(Mutex<BTreeMap<Key, Weak<T>>>);

/// An object holds its own.
pub(super) struct Registration<T: 'static> {
    registry: &'static Registry<T>,
    key: Key,
}

impl<T> Registry<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// The object that has the handle, or else one made of what `open` gives.
    pub fn find_or_add<I>(
        &'static self,
        device: &Device,
        handle: u64,
        open: impl FnOnce() -> Result<I>,
        make: impl FnOnce(I, Registration<T>) -> T,
    ) -> Result<Arc<T>> {
        let (key, mut entries) = ((device.0.context(), handle), self.0.lock());
        if let Some(known) = entries.get(&key).and_then(Weak::upgrade) {
            return Ok(known);
        }
        let object = Arc::new(make(open()?, Registration { registry: self, key }));
        entries.insert(key, Arc::downgrade(&object));
        Ok(object)
    }
}

impl<T> Registration<T> {
    pub fn handle(&self) -> u64 {
        self.key.1
    }
}

impl<T> Drop for Registration<T> {
    fn drop(&mut self) {
        let mut entries = self.registry.0.lock();
        // The handle may already have a new object.
        if entries.get(&self.key).is_some_and(|object| object.strong_count() == 0) {
            entries.remove(&self.key);
        }
    }
}

/// Makes an object compare, and show, by its identity.
macro_rules! by_identity {
    ($type:ident) => {
        impl PartialEq for $type {
            fn eq(&self, other: &Self) -> bool {
                std::sync::Arc::ptr_eq(&self.0, &other.0)
            }
        }

        impl Eq for $type {}

        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}({:#x})", stringify!($type), self.handle().0)
            }
        }
    };
}
pub(super) use by_identity;

#[cfg(test)]
mod tests {
    use super::*;

    struct Object(Registration<Object>);

    #[test]
    fn an_entry_goes_with_its_last_owner() {
        static OBJECTS: Registry<Object> = Registry::new();
        let device = Device::open("cpu").unwrap();
        let import = || OBJECTS.find_or_add(&device, 7, || Ok(()), |(), it| Object(it)).unwrap();
        let (first, second) = (import(), import());
        assert!(Arc::ptr_eq(&first, &second) && first.0.handle() == 7);
        drop(first);
        assert_eq!(OBJECTS.0.lock().len(), 1);
        drop(second);
        assert_eq!(OBJECTS.0.lock().len(), 0);
    }
}
