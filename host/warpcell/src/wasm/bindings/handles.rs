//! The objects behind a plugin's handles, each counted against the policy.

use std::sync::Arc;

use warpcell_core::{Charge, Meter};
use warpcell_device::{Error, Result, error};
use wasmtime::component::{Resource, ResourceTable, ResourceTableError};

/// Errors are counted apart, so that a plugin with no handles left can still be told so.
const MAX_ERRORS: u64 = 1024;

pub struct Entry<T> {
    object: T,
    _charge: Charge,
}

pub(crate) type Handle<T> = Resource<Entry<T>>;

pub(crate) struct Handles {
    table: ResourceTable,
    handles: Arc<Meter>,
    errors: Arc<Meter>,
}

fn stale(cause: ResourceTableError) -> Error {
    error!(StaleHandle, "the handle is not usable: {cause}")
}

impl Handles {
    pub fn new(handles: Arc<Meter>) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(u32::MAX as usize);
        Self { table, handles, errors: Meter::things("fixed", MAX_ERRORS, "error handles") }
    }

    /// The handle is charged first, so that a call refused for want of one has done nothing.
    pub fn add<T: Send + 'static>(
        &mut self,
        make: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<Handle<T>> {
        let _charge = self.handles.charge(1)?;
        let object = make(self)?;
        self.table.push(Entry { object, _charge }).map_err(stale)
    }

    pub fn add_error(&mut self, object: Error) -> Result<Handle<Error>> {
        let _charge = self.errors.charge(1).map_err(|_| {
            error!(
                QuotaExceeded,
                "the plugin holds the limit of {MAX_ERRORS} errors; the next is: {object}"
            )
        })?;
        self.table.push(Entry { object, _charge }).map_err(stale)
    }

    pub fn get<T: 'static>(&self, handle: &Handle<T>) -> Result<&T> {
        self.table.get(handle).map(|entry| &entry.object).map_err(stale)
    }

    pub fn get_all<T: 'static>(&self, handles: &[Handle<T>]) -> Result<Vec<&T>> {
        handles.iter().map(|handle| self.get(handle)).collect()
    }

    pub fn get_mut<T: 'static>(&mut self, handle: &Handle<T>) -> Result<&mut T> {
        self.table.get_mut(handle).map(|entry| &mut entry.object).map_err(stale)
    }

    pub fn remove<T: 'static>(&mut self, handle: Handle<T>) -> Result<T> {
        self.table.delete(handle).map(|entry| entry.object).map_err(stale)
    }
}
