//! Gives a module's `.global` and `.const` variables their memory and their addresses.

use std::sync::Arc;

use warpcell_ptx::{Error, Module, Space, Symbol, Variable};

use super::{FIRST_BUFFER_ADDRESS, FIRST_VARIABLE_ADDRESS, Ram, Table, window};
use crate::address_range::{AddressRange, Reservation};
use crate::interpreter::{RamGrant, limits};

/// Between global variables, so that running off one does not land in the next.
const GAP_BYTES: u64 = warpcell_ptx::limits::ALIGNMENT;
/// A table of functions can be loaded and compared, but its entries point at nothing.
const FIRST_FUNCTION_ADDRESS: u64 = 1 << 24;

/// The addresses that the variables of an instance's modules share, each within its own state space.
pub(crate) struct VariableSpace {
    global: AddressRange,
    constant: AddressRange,
}

impl Default for VariableSpace {
    fn default() -> Self {
        Self {
            // The upper half stays empty, so that a stray address is blamed on the right kind of memory.
            global: AddressRange::new(FIRST_VARIABLE_ADDRESS..FIRST_BUFFER_ADDRESS / 2),
            constant: AddressRange::new(0..1 << 31),
        }
    }
}

/// An instance's `.global` and `.const` variables.
pub(crate) struct Variables {
    pub table: Table,
    /// By the index in the module, each within its own state space.
    pub addresses: Vec<Option<u64>>,
    _reserved: [Reservation; 2],
}

impl Variables {
    pub fn new(module: &Module, space: &VariableSpace) -> Result<Variables, Error> {
        let variables = module.variables();
        let bytes = module.variable_bytes();
        Error::check_limit(
            0,
            "the size of the module's variables in bytes",
            bytes,
            limits::VARIABLE_BYTES,
        )?;
        // For each variable that has storage, its distance from the module's first address in its state space.
        let mut places = vec![None; variables.len()];
        let (mut end, mut const_end) = (0u64, 0u64);
        for (index, variable) in
            variables.iter().enumerate().filter(|(_, variable)| has_storage(variable))
        {
            let align = u64::from(variable.align).max(16);
            let offset = end.next_multiple_of(align);
            end = offset + variable.size;
            let mut address = offset + index as u64 * GAP_BYTES;
            if variable.space == Space::Const {
                address = const_end.next_multiple_of(align);
                const_end = address + variable.size;
                Error::check_limit(
                    variable.line,
                    "the size of constant memory in bytes",
                    const_end,
                    limits::CONST_BYTES,
                )?;
            }
            places[index] = Some(address);
        }
        let no_room = || Error::new(0, format!("no memory for {end} bytes of variables"));
        let global_end = end + variables.len() as u64 * GAP_BYTES;
        let global = space.global.reserve(global_end).ok_or_else(no_room)?;
        let constant = space.constant.reserve(const_end).ok_or_else(no_room)?;
        let address_of = |(variable, place): (&Variable, Option<u64>)| {
            Some(
                place? + if variable.space == Space::Const { constant.start } else { global.start },
            )
        };
        let addresses: Vec<_> = variables.iter().zip(places).map(address_of).collect();
        let mut grants = Vec::new();
        for ((variable, address), index) in variables.iter().zip(&addresses).zip(0..) {
            let Some(address) = address else { continue };
            // Each has a `Ram` of its own, so that it can be a buffer too.
            let ram = Arc::new(Ram::zeroed(variable.size).ok_or_else(no_room)?);
            ram.write(0, &variable.initial);
            for relocation in &variable.relocations {
                let target = match relocation.target {
                    Symbol::Function(id) => Some(FIRST_FUNCTION_ADDRESS + u64::from(id) * 16),
                    Symbol::Variable(target) => {
                        let space = if relocation.generic {
                            variables[target as usize].space
                        } else {
                            Space::Global
                        };
                        addresses[target as usize].map(|address| address + window(space))
                    }
                };
                let no_address = || {
                    format!(
                        "`{}` starts with an address that is not fixed in this module",
                        variable.name
                    )
                };
                let target = target.ok_or_else(|| Error::new(variable.line, no_address()))?;
                let bytes =
                    (target.wrapping_add(relocation.addend) >> relocation.shift).to_le_bytes();
                ram.write(relocation.offset, &bytes[..relocation.size as usize]);
            }
            grants.push(RamGrant {
                ram,
                offset: 0,
                len: variable.size,
                address: address + window(variable.space),
                writable: variable.space == Space::Global,
                name: variable.name.as_str().into(),
                param: Some(index),
            });
        }
        Ok(Variables {
            table: Table::of_variables(grants),
            addresses,
            _reserved: [global, constant],
        })
    }
}

fn has_storage(variable: &Variable) -> bool {
    matches!(variable.space, Space::Global | Space::Const) && !variable.is_extern
}
