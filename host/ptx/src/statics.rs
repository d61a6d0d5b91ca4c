//! A module's `.global` and `.const` variables, laid out in one buffer. Loaded code is shared, so each
//! instance has such a buffer of its own.

use std::ops::Range;

use crate::{Space, Symbol, Variable};

/// That of the buffer itself.
pub(crate) const MAX_ALIGN: u64 = 256;

#[derive(Debug)]
pub struct Statics {
    /// By the index in the module.
    offsets: Vec<Option<u64>>,
    pub writable: Range<u64>,
    pub constant: Range<u64>,
}

impl Statics {
    pub(crate) fn new(variables: &[Variable]) -> Statics {
        let mut offsets = vec![None; variables.len()];
        let mut end = 0_u64;
        let [writable, constant] = [Space::Global, Space::Const].map(|space| {
            let start = end;
            for (offset, variable) in offsets.iter_mut().zip(variables) {
                if variable.space == space && !variable.is_extern {
                    // With a gap, a pointer to the end of one variable is not taken for one to the next.
                    let free = end + u64::from(end > 0);
                    end = *offset
                        .insert(free.next_multiple_of(MAX_ALIGN.min(variable.align.into())))
                        + variable.size;
                }
            }
            start..end
        });
        Statics { offsets, writable, constant }
    }

    pub fn bytes(&self) -> u64 {
        self.constant.end
    }

    pub fn offset(&self, variable: u32) -> Option<u64> {
        self.offsets[variable as usize]
    }

    /// The offset and bytes of each initial value, for a zeroed buffer at `base`. The address of what
    /// is not in the buffer, such as a function, is null.
    pub fn initial_values<'a>(
        &'a self,
        variables: &'a [Variable],
        base: u64,
    ) -> impl Iterator<Item = (u64, Vec<u8>)> + 'a {
        variables.iter().zip(&self.offsets).filter_map(move |(variable, offset)| {
            let mut bytes = variable.initial.clone();
            for relocation in &variable.relocations {
                let Symbol::Variable(target) = relocation.target else { continue };
                let Some(offset) = self.offset(target) else { continue };
                let address = (base + offset).wrapping_add(relocation.addend) >> relocation.shift;
                let size = relocation.size as usize;
                bytes[relocation.offset as usize..][..size]
                    .copy_from_slice(&address.to_le_bytes()[..size]);
            }
            offset.zip(Some(bytes).filter(|bytes| !bytes.is_empty()))
        })
    }
}
