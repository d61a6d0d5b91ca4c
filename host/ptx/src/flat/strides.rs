//! Writes a matrix's stride as a literal where its register is sure to hold a constant. Compilers keep each stride in a register,
//! and only a matrix with a literal one can be proved. The tests of a product's thousands of loads take very long to compile.

use super::Anchors;
use crate::effects::Extent;
use crate::typed::{Function, Value};

pub(super) fn make_literal(function: &mut Function) {
    let mut anchors = Anchors::new(&function.registers, &function.instructions);
    let mut literals = Vec::new();
    for (index, (instruction, is_label)) in
        function.instructions.iter().zip(function.labels()).enumerate()
    {
        if is_label {
            anchors.pass_label();
        }
        for access in instruction.effects().accesses {
            let Extent::Tile(tile) = access.extent else { continue };
            let stride =
                instruction.inputs[tile.stride].register().map(|it| anchors.of_register(it));
            let constant = stride.filter(|stride| stride.is_constant());
            literals.extend(constant.map(|stride| (index, tile.stride, stride.offset as u32)));
        }
        anchors.pass(instruction);
    }
    for (index, input, stride) in literals {
        function.instructions[index].inputs[input].value = Value::Immediate(stride.into());
    }
}
