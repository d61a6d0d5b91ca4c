use std::sync::Arc;

use warpcell_ptx::{Error, Module, Space, Symbol, Variable};

use super::{FIRST_VARIABLE_ADDRESS, Ram, Table, window};
use crate::interpreter::{RamGrant, limits};

/// Between global variables, so that running off one does not land in the next.
const GAP_BYTES: u64 = warpcell_ptx::limits::ALIGNMENT;
/// A table of functions can be loaded and compared, but its entries point at nothing.
const FIRST_FUNCTION_ADDRESS: u64 = 1 << 24;

/// An instance's `.global` and `.const` variables.
pub(crate) struct Variables {
    pub table: Table,
    /// By the index in the module, each within its own state space.
    pub addresses: Vec<Option<u64>>,
}

impl Variables {
    pub fn new(module: &Module) -> Result<Variables, Error> {
        let variables = module.variables();
        let bytes = module.variable_bytes();
        Error::check_limit(
            0,
            "the size of the module's variables in bytes",
            bytes,
            limits::VARIABLE_BYTES,
        )?;
        // For each variable that has storage, its offset there and its address.
        let mut places = vec![None; variables.len()];
        let (mut end, mut const_end) = (0u64, 0u64);
        for (index, variable) in
            variables.iter().enumerate().filter(|(_, variable)| has_storage(variable))
        {
            let align = u64::from(variable.align).max(16);
            let offset = end.next_multiple_of(align);
            end = offset + variable.size;
            let mut address = FIRST_VARIABLE_ADDRESS + offset + index as u64 * GAP_BYTES;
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
            places[index] = Some((offset, address));
        }
        let ram = Ram::zeroed(end)
            .ok_or_else(|| Error::new(0, format!("no memory for {end} bytes of variables")))?;
        let ram = Arc::new(ram);
        let addresses: Vec<_> =
            places.iter().map(|place| place.map(|(_, address)| address)).collect();
        let mut grants = Vec::new();
        for ((variable, place), index) in variables.iter().zip(places).zip(0..) {
            let Some((offset, address)) = place else { continue };
            ram.write(offset, &variable.initial);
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
                ram.write(offset + relocation.offset, &bytes[..relocation.size as usize]);
            }
            grants.push(RamGrant {
                ram: ram.clone(),
                offset,
                len: variable.size,
                address: address + window(variable.space),
                writable: variable.space == Space::Global,
                name: variable.name.as_str().into(),
                param: Some(index),
            });
        }
        Ok(Variables { table: Table::of_variables(grants), addresses })
    }
}

fn has_storage(variable: &Variable) -> bool {
    matches!(variable.space, Space::Global | Space::Const) && !variable.is_extern
}
