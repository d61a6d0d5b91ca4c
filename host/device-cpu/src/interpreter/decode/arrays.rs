//! Which shared or local array each address is computed from, so that the sanitizer can tell when it strays into the next.

use std::ops::Range;

use warpcell_ptx::typed::{Instruction, Opcode, Operand, Register, Value, VariableId};
use warpcell_ptx::{Module, Space};

use super::Frame;
use super::layout::Layout;
use crate::interpreter::code::Array;

/// nvcc puts all of a function's local arrays into one variable, whose name begins so.
const DEPOT: &str = "__local_depot";
/// A pass carries what is known once round each loop. What has not settled by then is not checked.
const MAX_PASSES: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Lineage {
    /// Nothing that has been seen makes it an address.
    Number,
    /// The variable's own address, unchanged.
    Start(VariableId),
    /// An address in the array that begins so far into the variable.
    Within(VariableId, u64),
    Unknown,
}

impl Lineage {
    fn moved(self) -> Lineage {
        if let Lineage::Start(id) = self { Lineage::Within(id, 0) } else { self }
    }

    /// For a register that is set in several places.
    fn or(self, other: Lineage) -> Lineage {
        match (self, other) {
            (Lineage::Number, only) | (only, Lineage::Number) => only,
            _ if self == other => self,
            _ if self.moved() == other.moved() => self.moved(),
            _ => Lineage::Unknown,
        }
    }

    /// For a sum.
    fn plus(self, other: Lineage) -> Lineage {
        match (self, other) {
            (Lineage::Number, only) | (only, Lineage::Number) => only.moved(),
            _ => Lineage::Unknown,
        }
    }
}

/// Which array each register of one function points into.
pub(super) struct Arrays<'a> {
    module: &'a Module,
    frame: &'a Frame<'a>,
    lineages: Vec<Lineage>,
    /// Where arrays begin within the function's depot, in order.
    depot_starts: Vec<u64>,
}

impl<'a> Arrays<'a> {
    pub fn trace(module: &'a Module, frame: &'a Frame<'a>) -> Self {
        let lineages = vec![Lineage::Number; frame.function.registers.len()];
        let mut arrays = Arrays { module, frame, lineages, depot_starts: Vec::new() };
        if !(0..MAX_PASSES).any(|_| !arrays.pass()) {
            arrays.lineages.fill(Lineage::Unknown);
        }
        let instructions = frame.function.instructions.iter();
        let mut starts = Vec::from_iter(instructions.filter_map(|it| Some(arrays.carving(it)?.1)));
        starts.sort_unstable();
        arrays.depot_starts = starts;
        arrays
    }

    /// Says whether it has learned anything.
    fn pass(&mut self) -> bool {
        let mut has_learned = false;
        for instruction in &self.frame.function.instructions {
            let result = self.result_of(instruction);
            for Register(index) in instruction.writes() {
                let known = &mut self.lineages[index as usize];
                has_learned |= std::mem::replace(known, known.or(result)) != *known;
            }
        }
        has_learned
    }

    fn of(&self, operand: &Operand) -> Lineage {
        match (operand.register(), operand.variable(), operand.value) {
            (Some(Register(index)), ..) => self.lineages[index as usize],
            (_, Some(id), Value::Variable(_, 0)) => Lineage::Start(id),
            (_, Some(id), _) if self.is_depot(id) => Lineage::Unknown,
            (_, Some(id), _) => Lineage::Within(id, 0),
            _ => Lineage::Number,
        }
    }

    fn result_of(&self, instruction: &Instruction) -> Lineage {
        if let Some((id, start)) = self.carving(instruction) {
            return Lineage::Within(id, start);
        }
        let of = |operand| self.of(operand);
        let is_depot =
            |it: &Operand| matches!(self.of(it), Lineage::Start(id) if self.is_depot(id));
        match (instruction.opcode, &instruction.inputs[..]) {
            (Opcode::Mov | Opcode::Cvta | Opcode::Cvt, [only]) => of(only),
            (Opcode::Ld | Opcode::Atom, _) => Lineage::Number,
            (_, inputs) if inputs.iter().any(is_depot) => Lineage::Unknown,
            (Opcode::Add, [one, other]) => of(one).plus(of(other)),
            (Opcode::Sub, [from, taken]) if of(taken) == Lineage::Number => of(from).moved(),
            (Opcode::Mad, [a, b, addend]) if [of(a), of(b)] == [Lineage::Number; 2] => {
                of(addend).moved()
            }
            (Opcode::Selp, [one, other, _]) => of(one).or(of(other)),
            (_, inputs) if inputs.iter().all(|it| of(it) == Lineage::Number) => Lineage::Number,
            _ => Lineage::Unknown,
        }
    }

    /// nvcc makes the address of each local array by adding a constant to that of the depot.
    fn carving(&self, instruction: &Instruction) -> Option<(VariableId, u64)> {
        let (Opcode::Add, [base, added]) = (instruction.opcode, &instruction.inputs[..]) else {
            return None;
        };
        match (self.of(base), added.value) {
            (Lineage::Start(id), Value::Immediate(start)) if self.is_depot(id) => Some((id, start)),
            _ => None,
        }
    }

    fn variable(&self, id: VariableId) -> &'a warpcell_ptx::Variable {
        match id {
            VariableId::Module(index) => &self.module.variables()[index as usize],
            VariableId::Function(index) => &self.frame.function.variables[index as usize].variable,
        }
    }

    fn is_depot(&self, id: VariableId) -> bool {
        self.variable(id).name.starts_with(DEPOT)
    }

    /// The array that a load, a store or an atomic is meant for, if that is known.
    pub fn aim_of(&self, instruction: &Instruction, layout: &Layout) -> Option<Array> {
        matches!(instruction.opcode, Opcode::Ld | Opcode::St | Opcode::Atom | Opcode::Red)
            .then_some(())?;
        let (id, start) = match self.of(instruction.inputs.first()?) {
            Lineage::Start(id) if !self.is_depot(id) => (id, 0),
            Lineage::Within(id, start) => (id, start),
            _ => return None,
        };
        let variable = self.variable(id);
        matches!(variable.space, Space::Shared | Space::Local).then_some(())?;
        let (_, address) = layout.find(self.frame, id)?;
        let Range { start, end } = self.part_of(id, start, variable.size);
        let offset =
            |within: u64| u32::try_from(address.saturating_add(within)).unwrap_or(u32::MAX);
        Some(Array { start: offset(start), end: offset(end) })
    }

    fn part_of(&self, id: VariableId, start: u64, size: u64) -> Range<u64> {
        let later =
            &self.depot_starts[self.depot_starts.partition_point(|other| *other <= start)..];
        match later.first() {
            Some(next) if self.is_depot(id) => start..*next,
            // Dynamic shared memory has no length.
            _ if size == 0 => start..u64::MAX,
            _ => start..size,
        }
    }
}
