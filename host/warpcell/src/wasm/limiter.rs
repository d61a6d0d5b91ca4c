//! Bounds a plugin's own memories and tables, all together.

use warpcell_core::{Charge, Meter};
use wasmtime::ResourceLimiter;

const TABLE_ELEMENT_BYTES: usize = 8;

pub(crate) struct Limiter {
    charge: Charge,
    bytes: u64,
}

impl Limiter {
    pub fn new(limit: u64) -> warpcell_device::Result<Self> {
        let meter = Meter::bytes("memory.wasm", limit);
        Ok(Self { charge: meter.charge(0)?, bytes: 0 })
    }

    /// Traps at the limit: allocators answer a plain refusal with an abort that says nothing.
    fn grow(
        &mut self,
        [current, desired]: [usize; 2],
        maximum: Option<usize>,
        unit: usize,
    ) -> wasmtime::Result<bool> {
        // The plugin's own maximum is not ours to enforce, and a growth that fails holds nothing.
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        let total =
            self.bytes.saturating_add(desired.saturating_sub(current).saturating_mul(unit) as u64);
        self.charge.resize(total).map_err(|error| error.context("the plugin's own memory"))?;
        self.bytes = total;
        Ok(true)
    }
}

impl ResourceLimiter for Limiter {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow([current, desired], maximum, 1)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow([current, desired], maximum, TABLE_ELEMENT_BYTES)
    }

    fn instances(&self) -> usize {
        256
    }

    fn tables(&self) -> usize {
        64
    }

    /// Each reserves more than 4 GiB of address space.
    fn memories(&self) -> usize {
        4
    }
}
