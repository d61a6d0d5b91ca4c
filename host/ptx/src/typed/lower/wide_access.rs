//! A load or a store of 32 bytes becomes two of 16.
//!
//! That keeps its meaning, since PTX treats a vector as separate accesses to its elements, in no order. Each part is
//! checked by itself, so the address need only be aligned to 16 bytes, where sm_100 asks for 32.

use smallvec::smallvec;

use super::Output;
use crate::Type;
use crate::typed::{Base, Group, Instruction, Modifier, Opcode, Operand, Value};

const WIDE_BYTES: usize = 32;

pub(super) fn is_one(instruction: &Instruction) -> bool {
    matches!(instruction.opcode, Opcode::Ld | Opcode::St)
        && element_bytes(instruction) * instruction.modifiers.vector_length() == WIDE_BYTES
}

fn element_bytes(access: &Instruction) -> usize {
    access.types[0].map_or(0, Type::bytes) as usize
}

pub(super) fn lower(output: &mut Output, wide: &Instruction) {
    let Value::Address(mut base, mut offset) = wide.inputs[0].value else {
        unreachable!("the form has an address first")
    };
    // A load may overwrite its own address, which the later parts still need.
    if let Base::Register(address) = base
        && wide.writes().any(|result| result == address)
    {
        base = Base::Register(output.compute(
            wide,
            Opcode::Mov,
            Type::B64,
            &[Value::Register(address)],
        ));
    }
    let elements = if wide.opcode == Opcode::Ld { &wide.results[..] } else { &wide.inputs[1..] };
    let is_skipped = |element: &Operand| element.value == Value::Sink;
    for half in elements.chunks(elements.len() / 2) {
        // The memory of an element that is `_` is not touched, so its neighbours go one by one.
        let part_length = if half.iter().any(is_skipped) { 1 } else { half.len() };
        for elements in half.chunks(part_length) {
            if !elements.iter().any(is_skipped) {
                output.instructions.push(part(wide, Value::Address(base, offset), elements));
            }
            offset = offset.wrapping_add((part_length * element_bytes(wide)) as i64);
        }
    }
}

/// The access that moves these of the elements of `wide`, with its guard, its order and its hints.
fn part(wide: &Instruction, address: Value, elements: &[Operand]) -> Instruction {
    use Modifier::*;
    let mut part = wide.clone();
    // Only an access of 32 bytes can have a priority in the L2 cache.
    for modifier in [V4, V8, L2EvictNormal, L2EvictFirst, L2EvictLast] {
        part.modifiers.remove(modifier);
    }
    let group = match elements.len() {
        1 => Group::Single,
        length => {
            part.modifiers.insert(if length == 2 { V2 } else { V4 });
            Group::Vector(length as u8)
        }
    };
    part.inputs = vec![Operand { value: address, ..wide.inputs[0] }];
    if wide.opcode == Opcode::Ld {
        part.results = elements.to_vec();
        part.groups = smallvec![group, Group::Single];
    } else {
        part.inputs.extend(elements);
        part.groups = smallvec![Group::Single, group];
    }
    part
}
