//! Finds the addresses that lie a constant distance apart, and those that are constants.
//!
//! This follows only moves and additions of constants, and only where control cannot have come from
//! elsewhere. What it finds is exact, and the fence writes it out as literal offsets, so it does not rest
//! on a compiler finding the same.

use super::{BANKS, Verified, convert_address, window};
use crate::effects::{Access, Action, Extent};
use crate::typed::{Base, Function, Instruction, Modifier, Opcode, Operand, Register, Value};
use crate::{Space, Type};

/// A value as a constant distance from an unknown one. Two with the same root differ by their offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Anchor {
    pub root: u32,
    pub offset: i64,
}

/// The root of constants: it stands for zero.
const ZERO: u32 = 0;

impl Anchor {
    pub fn is_constant(self) -> bool {
        self.root == ZERO
    }
}

/// What is known of the registers at one instruction, while walking a function in the order of its text.
pub(crate) struct Anchors<'a> {
    registers: &'a [Type],
    /// For each register, its anchor and the last run of code in which that holds.
    known: Vec<Option<(Anchor, u32)>>,
    is_written_once: Vec<bool>,
    run: u32,
    /// Every thread runs the code before the first branch or label, and runs it before all the rest.
    is_in_prologue: bool,
    last_root: u32,
}

impl<'a> Anchors<'a> {
    pub fn new(registers: &'a [Type], instructions: &[Instruction]) -> Anchors<'a> {
        let mut writes = vec![0_u32; registers.len()];
        for Register(written) in instructions.iter().flat_map(Instruction::writes) {
            writes[written as usize] += 1;
        }
        Anchors {
            registers,
            known: vec![None; registers.len()],
            is_written_once: writes.into_iter().map(|count| count == 1).collect(),
            run: 0,
            is_in_prologue: true,
            last_root: ZERO,
        }
    }

    /// Forgets what may not hold at an instruction that a branch leads to.
    pub fn pass_label(&mut self) {
        self.run += 1;
        self.is_in_prologue = false;
    }

    fn unknown(&mut self) -> Anchor {
        self.last_root += 1;
        Anchor { root: self.last_root, offset: 0 }
    }

    pub fn of_register(&mut self, Register(register): Register) -> Anchor {
        match self.known[register as usize] {
            Some((anchor, last_run)) if last_run >= self.run => anchor,
            _ => {
                let anchor = self.unknown();
                self.known[register as usize] = Some((anchor, self.run));
                anchor
            }
        }
    }

    /// An offset in a 32-bit register wraps around, and is kept as the nearest to zero.
    fn moved(&self, anchor: Anchor, by: i64, Register(register): Register) -> Anchor {
        let offset = anchor.offset.wrapping_add(by);
        let is_narrow = self.registers[register as usize].bits() == 32;
        Anchor { offset: if is_narrow { (offset as i32).into() } else { offset }, ..anchor }
    }

    pub fn of_address(&mut self, (base, offset): (Base, i64)) -> Anchor {
        match base {
            Base::Register(register) => {
                let anchor = self.of_register(register);
                self.moved(anchor, offset, register)
            }
            Base::Absolute => Anchor { root: ZERO, offset },
            Base::Variable(_) => self.unknown(),
        }
    }

    fn of_operand(&mut self, operand: &Operand) -> Option<Anchor> {
        match operand.value {
            Value::Register(register) => Some(self.of_register(register)),
            Value::Immediate(bits) => Some(Anchor { root: ZERO, offset: bits as i64 }),
            _ => None,
        }
    }

    fn result(&mut self, instruction: &Instruction) -> Option<Anchor> {
        use Type::*;
        let ([result], None) = (&instruction.results[..], instruction.guard) else { return None };
        if !matches!(result.ty, B32 | U32 | S32 | B64 | U64 | S64) {
            return None;
        }
        let (anchor, distance) = match (instruction.opcode, &instruction.inputs[..]) {
            (Opcode::Mov, [only]) => (self.of_operand(only)?, 0),
            (Opcode::Add, [a, b]) if !instruction.has(Modifier::Sat) => {
                match (self.of_operand(a)?, self.of_operand(b)?) {
                    (anchor, Anchor { root: ZERO, offset })
                    | (Anchor { root: ZERO, offset }, anchor) => (anchor, offset),
                    _ => return None,
                }
            }
            (Opcode::Cvta, [only]) => match self.of_operand(only)? {
                anchor if instruction.has(Modifier::Global) => (anchor, 0),
                Anchor { root: ZERO, offset } => {
                    let offset = convert_address(instruction, offset as u64) as i64;
                    (Anchor { root: ZERO, offset }, 0)
                }
                _ => return None,
            },
            _ => return None,
        };
        Some(self.moved(anchor, distance, result.register()?))
    }

    /// Goes past an instruction.
    pub fn pass(&mut self, instruction: &Instruction) {
        let result = self.result(instruction);
        for Register(written) in instruction.writes() {
            let anchor = result.unwrap_or_else(|| self.unknown());
            let lasts = self.is_in_prologue && self.is_written_once[written as usize];
            self.known[written as usize] = Some((anchor, if lasts { u32::MAX } else { self.run }));
        }
        if matches!(instruction.effects().action, Action::Branch | Action::BranchTable) {
            self.is_in_prologue = false;
        }
    }
}

impl Function {
    /// For each instruction, whether a branch leads to it.
    pub(crate) fn labels(&self) -> Vec<bool> {
        let mut is_label = vec![false; self.instructions.len()];
        for target in self.instructions.iter().flat_map(Instruction::targets) {
            is_label[target as usize] = true;
        }
        is_label
    }
}

impl Verified {
    /// Writes each constant address that is sound in shared, local or parameter memory as a literal.
    pub(super) fn fold_constant_addresses(&mut self) {
        let mut folded = Vec::new();
        let Function { registers, instructions, .. } = &self.function;
        let mut anchors = Anchors::new(registers, instructions);
        for (index, (instruction, is_label)) in
            instructions.iter().zip(self.function.labels()).enumerate()
        {
            if is_label {
                anchors.pass_label();
            }
            for access in instruction.effects().accesses {
                let Anchor { root: ZERO, offset } = anchors.of_address(access.address(instruction))
                else {
                    continue;
                };
                for bank in BANKS.into_iter().filter(|it| access.space.is_none_or(|to| to == *it)) {
                    let start = if access.space.is_none() { window(bank) } else { 0 };
                    let offset = offset.wrapping_sub(start as i64);
                    if self.is_sound(Access { space: Some(bank), ..access }, offset) {
                        folded.push((index, access.input, bank, offset));
                    }
                }
            }
            anchors.pass(instruction);
        }
        for (index, input, bank, offset) in folded {
            let instruction = &mut self.function.instructions[index];
            instruction.inputs[input].value = Value::Address(Base::Absolute, offset);
            instruction.set_space_of(input, bank);
        }
    }

    /// Whether an access at a constant offset keeps every rule, in any launch.
    fn is_sound(&self, access: Access, offset: i64) -> bool {
        let (Some(bank), Extent::Bytes(bytes), Ok(offset)) =
            (access.space, access.extent, u32::try_from(offset))
        else {
            return false;
        };
        let least_size = self.bank_bytes(bank).unwrap_or(self.footprint.static_shared_bytes);
        BANKS.contains(&bank)
            && access.possible_spaces.contains(&bank)
            && offset.is_multiple_of(access.align)
            && offset.checked_add(bytes).is_some_and(|end| end <= least_size)
    }

    /// Where a load of parameters starts, if that is a literal offset.
    pub(crate) fn parameter_place(&self, load: &Instruction) -> Option<u32> {
        let access =
            *load.effects().accesses.first().filter(|it| it.space == Some(Space::Param))?;
        self.literal_offset(load, access)
    }

    /// The offset of an access that the instruction itself shows to be sound. The fence writes it as a
    /// literal, which needs neither a clamp nor a check.
    pub(crate) fn literal_offset(&self, instruction: &Instruction, access: Access) -> Option<u32> {
        let (Base::Absolute, offset) = access.address(instruction) else { return None };
        self.is_sound(access, offset).then_some(offset as u32)
    }
}
