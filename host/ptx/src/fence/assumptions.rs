//! Spells out the instructions about which the driver's compiler is known to assume too much.
//!
//! It takes the result of `abs` to be positive, and computes a 16-bit negation in 32 bits without cutting it
//! back, so both go wrong for the most negative number. It then drops tests that a proof has relied on. The wall
//! holds even so, but a report could be lost, or a loop that was proved short go on. So these subtract from a
//! zero that the compiler cannot see. It also finds negations in other 16-bit arithmetic, such as `0 - x` and
//! `x * -1`, so each such result is mixed with that zero.

use super::abi::hidden;
use super::code::{Typed, Width};
use super::writer::Writer;
use crate::Type;
use crate::typed::{Instruction, Modifier, Opcode};

impl Writer<'_> {
    /// Says whether the instruction was one of those, and has been written.
    pub fn hide_from_compiler(&mut self, instruction: &Instruction) -> bool {
        match (instruction.opcode, instruction.types[0]) {
            (Opcode::Abs, Some(ty @ Type::S16)) => self.absolute::<u16>(instruction, ty),
            (Opcode::Abs, Some(ty @ Type::S32)) => self.absolute::<u32>(instruction, ty),
            (Opcode::Abs, Some(ty @ Type::S64)) => self.absolute::<u64>(instruction, ty),
            (Opcode::Neg, Some(Type::S16)) => {
                let negation = self.negation::<u16>(instruction);
                self.set_result(instruction, negation);
            }
            (
                Opcode::Add | Opcode::Sub | Opcode::Mul | Opcode::Mad | Opcode::Div,
                Some(Type::S16 | Type::U16),
            ) if !instruction.has(Modifier::Wide) => {
                self.plain(self.guard(instruction), instruction, &[]);
                let zero: Typed<u16> = self.hidden(hidden::ZERO);
                let result = self.code.xor(self.typed::<u16>(&instruction.results[0]), zero);
                self.set_result(instruction, result);
            }
            _ => return false,
        }
        true
    }

    fn negation<W: Width>(&mut self, instruction: &Instruction) -> Typed<W> {
        let zero = self.hidden(hidden::ZERO);
        self.code.sub(zero, self.typed(&instruction.inputs[0]))
    }

    fn absolute<W: Width>(&mut self, instruction: &Instruction, signed: Type) {
        let (value, negation) =
            (self.word(&instruction.inputs[0]), self.negation::<W>(instruction));
        let larger: Typed<W> =
            self.code.compute(format_args!("max.{signed}"), &[&value, &negation]);
        self.set_result(instruction, larger);
    }

    fn set_result<W: Width>(&mut self, instruction: &Instruction, value: Typed<W>) {
        self.code.assign(self.guard(instruction), self.typed(&instruction.results[0]), value);
    }
}
