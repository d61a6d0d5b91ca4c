//! Writes a matrix's stride as a literal where its register only ever holds one. Compilers keep each stride in a register,
//! and only a matrix with a literal one can be proved. The tests of a product's thousands of loads take very long to compile.

use std::collections::HashMap;

use crate::effects::Extent;
use crate::typed::{Function, Opcode, Register, Value};

pub(super) fn make_literal(function: &mut Function) {
    let mut strides = Vec::new();
    for (index, instruction) in function.instructions.iter().enumerate() {
        for access in instruction.effects().accesses {
            if let Extent::Tile(tile) = access.extent {
                let register = instruction.inputs[tile.stride].register();
                strides.extend(register.map(|register| (index, tile.stride, register)));
            }
        }
    }
    if strides.is_empty() {
        return;
    }
    // For each register that is written, its one value, or None if it may have others.
    let mut constants: HashMap<Register, Option<u64>> = HashMap::new();
    for instruction in &function.instructions {
        let constant = match (instruction.opcode, &instruction.results[..], &instruction.inputs[..])
        {
            (Opcode::Mov, [_], [only]) if let Value::Immediate(bits) = only.value => Some(bits),
            _ => None,
        };
        for register in instruction.writes() {
            let known = constants.entry(register).or_insert(constant);
            *known = known.filter(|bits| Some(*bits) == constant);
        }
    }
    for (index, input, register) in strides {
        if let Some(Some(bits)) = constants.get(&register) {
            function.instructions[index].inputs[input].value = Value::Immediate(*bits);
        }
    }
}
