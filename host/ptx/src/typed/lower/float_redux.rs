//! A `redux` of floats becomes one of integers, on keys that are in the same order as the floats.
//!
//! PTX puts -0 below +0. With `.NaN`, one NaN makes the result the canonical NaN. Without it NaNs are passed over, and
//! the result is that NaN only if there is nothing else. So a NaN gets a key beyond every number's: at the end that
//! wins with `.NaN`, and at the end that loses without it.

use super::{Output, simple};
use crate::Type;
use crate::typed::{Instruction, Modifier, Opcode, Value};

const ALL_BUT_THE_SIGN: Value = Value::Immediate(0x7fff_ffff);
const INFINITY: Value = Value::Immediate(0x7f80_0000);
const CANONICAL_NAN: Value = Value::Immediate(0x7fff_ffff);
const LOWEST_KEY: Value = Value::Immediate(0x8000_0000);
const HIGHEST_KEY: Value = Value::Immediate(0x7fff_ffff);

pub(super) fn is_one(instruction: &Instruction) -> bool {
    instruction.opcode == Opcode::Redux && instruction.types[0] == Some(Type::F32)
}

pub(super) fn lower(output: &mut Output, redux: &Instruction) {
    let (value, mask) = (redux.inputs[0].value, redux.inputs[1].value);
    let is_nan_highest = redux.has(Modifier::Max) == redux.has(Modifier::PropagateNan);
    let nan_key = if is_nan_highest { HIGHEST_KEY } else { LOWEST_KEY };

    let magnitude =
        Value::Register(output.compute(redux, Opcode::And, Type::B32, &[value, ALL_BUT_THE_SIGN]));
    let number_key =
        if redux.has(Modifier::Abs) { magnitude } else { flip_negatives(output, redux, value) };
    let is_nan = test(output, redux, [magnitude, INFINITY], Modifier::Gt);
    let key = Value::Register(output.fresh(Type::B32));
    output.instructions.push(select(redux, key, is_nan, [nan_key, number_key]));

    // The result replaces the key, so that the register has a value also where the guard is false.
    let mut of_keys = simple(redux, Opcode::Redux, Type::S32, key, &[key, mask]);
    (of_keys.guard, of_keys.modifiers) = (redux.guard, redux.modifiers);
    of_keys.modifiers.remove(Modifier::Abs);
    of_keys.modifiers.remove(Modifier::PropagateNan);
    output.instructions.push(of_keys);

    let number = flip_negatives(output, redux, key);
    let is_nan = test(output, redux, [key, nan_key], Modifier::Eq);
    let result = select(redux, redux.results[0].value, is_nan, [CANONICAL_NAN, number]);
    output.instructions.push(Instruction { guard: redux.guard, ..result });
}

/// Turns a float into its key, or a key into its float. As signed integers, the bits of positive floats are in order
/// already. Those of negative ones are in reverse order, which flipping all but the sign mends.
fn flip_negatives(output: &mut Output, at: &Instruction, bits: Value) -> Value {
    let mut compute =
        |opcode, ty, inputs: [Value; 2]| Value::Register(output.compute(at, opcode, ty, &inputs));
    let signs = compute(Opcode::Shr, Type::S32, [bits, Value::Immediate(31)]);
    let flips = compute(Opcode::And, Type::B32, [signs, ALL_BUT_THE_SIGN]);
    compute(Opcode::Xor, Type::B32, [bits, flips])
}

/// Compares two signed integers, and gives the predicate.
fn test(output: &mut Output, at: &Instruction, inputs: [Value; 2], comparison: Modifier) -> Value {
    let answer = Value::Register(output.fresh(Type::Pred));
    let mut setp = simple(at, Opcode::Setp, Type::S32, answer, &inputs);
    setp.results[0].ty = Type::Pred;
    setp.modifiers.insert(comparison);
    output.instructions.push(setp);
    answer
}

fn select(
    at: &Instruction,
    result: Value,
    condition: Value,
    [if_true, if_false]: [Value; 2],
) -> Instruction {
    let mut selp = simple(at, Opcode::Selp, Type::B32, result, &[if_true, if_false, condition]);
    selp.inputs[2].ty = Type::Pred;
    selp
}
