//! How a function uses its registers, which tells the sanitizer what a compiler meant by an access.

use warpcell_ptx::typed::{Function, Instruction, Opcode};

use crate::interpreter::code::Fate;

pub(super) struct Usage {
    fates: Vec<Fate>,
    /// Counted as far as two.
    definitions: Vec<u8>,
    /// Whether a comparison reads the register, or some of its bits.
    are_tested: Vec<bool>,
}

impl Usage {
    pub fn new(function: &Function) -> Usage {
        let count = function.registers.len();
        let (mut fates, mut definitions) = (vec![Fate::Dropped; count], vec![0u8; count]);
        for instruction in &function.instructions {
            for (position, input) in instruction.inputs.iter().enumerate() {
                let Some(register) = input.register() else { continue };
                let is_stored = instruction.opcode == Opcode::St && position > 0;
                let fate = &mut fates[register.0 as usize];
                *fate = (*fate).max(if is_stored { Fate::Copied } else { Fate::Used });
            }
            for register in instruction.writes() {
                definitions[register.0 as usize] = 2.min(definitions[register.0 as usize] + 1);
            }
        }
        Usage { fates, definitions, are_tested: tested_registers(function) }
    }

    pub fn is_tested(&self, instruction: &Instruction) -> bool {
        instruction.writes().any(|register| self.are_tested[register.0 as usize])
    }

    pub fn fate(&self, instruction: &Instruction) -> Fate {
        let fates = instruction.writes().map(|register| self.fates[register.0 as usize]);
        fates.max().unwrap_or(Fate::Dropped)
    }

    /// Whether it reads a register that is set in more than one place.
    pub fn depends_on_path(&self, instruction: &Instruction) -> bool {
        instruction.reads().any(|register| self.definitions[register.0 as usize] > 1)
    }
}

fn tested_registers(function: &Function) -> Vec<bool> {
    use Opcode::{And, Bfe, Cvt, Mov, Prmt, Setp, Shfl, Shr, Sub, Xor};
    let mut are_tested = vec![false; function.registers.len()];
    // The second pass reaches a load at the end of a loop whose test is at its start.
    for instruction in [(); 2].iter().flat_map(|()| function.instructions.iter().rev()) {
        let passes_on =
            matches!(instruction.opcode, And | Bfe | Cvt | Mov | Prmt | Shfl | Shr | Sub | Xor);
        let feeds_a_test = instruction.writes().any(|register| are_tested[register.0 as usize]);
        if instruction.opcode == Setp || (passes_on && feeds_a_test) {
            instruction.reads().for_each(|register| are_tested[register.0 as usize] = true);
        }
    }
    are_tested
}
