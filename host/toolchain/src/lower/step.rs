//! The instructions of a function, as the lowering reads them.

use wasm_encoder::reencode::{self, Reencode, RoundtripReencoder};
use wasm_encoder::{Instruction, MemArg, ValType};
use wasmparser::{
    BlockType, ContType, FrameKind, FuncType, FunctionBody, ModuleArity, RefType, SubType,
};

use super::Lowered;

pub(super) struct Step<'a> {
    pub instruction: Instruction<'a>,
    /// Where it lies in the module.
    pub offset: usize,
    /// How many operands it takes and how many results it gives. None for a call, a branch, and the edges of most blocks.
    pub arity: Option<(u32, u32)>,
}

impl<'a> Step<'a> {
    pub fn all_of(body: &FunctionBody<'a>) -> Lowered<Vec<Self>> {
        let read = |operator: wasmparser::Result<_>| {
            let (operator, offset): (wasmparser::Operator<'a>, _) = operator?;
            let arity = operator.operator_arity(&UnknownModule);
            let instruction = RoundtripReencoder.instruction(operator).map_err(unreadable)?;
            Ok(Self { instruction, offset, arity })
        };
        body.get_operators_reader()?.into_iter_with_offsets().map(read).collect()
    }

    pub fn opens_block(&self) -> bool {
        use Instruction::*;
        matches!(self.instruction, Block(_) | Loop(_) | If(_) | TryTable(..))
    }
}

pub(super) fn unreadable(cause: reencode::Error) -> reencode::Error<String> {
    reencode::Error::UserError(cause.to_string())
}

/// A load or a store.
pub(super) struct Access<'a> {
    pub place: &'a mut MemArg,
    pub bytes: i32,
    /// The type of a store's value.
    pub stored: Option<ValType>,
}

impl<'a> Access<'a> {
    pub fn of(instruction: &'a mut Instruction<'_>) -> Option<Self> {
        use Instruction::*;
        let (place, bytes, stored) = match instruction {
            I32Load8S(place) | I32Load8U(place) | I64Load8S(place) | I64Load8U(place) => {
                (place, 1, None)
            }
            I32Load16S(place) | I32Load16U(place) | I64Load16S(place) | I64Load16U(place) => {
                (place, 2, None)
            }
            I32Load(place) | F32Load(place) | I64Load32S(place) | I64Load32U(place) => {
                (place, 4, None)
            }
            I64Load(place) | F64Load(place) => (place, 8, None),
            I32Store8(place) => (place, 1, Some(ValType::I32)),
            I32Store16(place) => (place, 2, Some(ValType::I32)),
            I32Store(place) => (place, 4, Some(ValType::I32)),
            I64Store8(place) => (place, 1, Some(ValType::I64)),
            I64Store16(place) => (place, 2, Some(ValType::I64)),
            I64Store32(place) => (place, 4, Some(ValType::I64)),
            I64Store(place) => (place, 8, Some(ValType::I64)),
            F32Store(place) => (place, 4, Some(ValType::F32)),
            F64Store(place) => (place, 8, Some(ValType::F64)),
            _ => return None,
        };
        Some(Self { place, bytes, stored })
    }
}

/// Leaves unanswered each arity that depends on a module's types or on the open blocks.
struct UnknownModule;

impl ModuleArity for UnknownModule {
    fn sub_type_at(&self, _: u32) -> Option<&SubType> {
        None
    }

    fn tag_type_arity(&self, _: u32) -> Option<(u32, u32)> {
        None
    }

    fn type_index_of_function(&self, _: u32) -> Option<u32> {
        None
    }

    fn func_type_of_cont_type(&self, _: &ContType) -> Option<&FuncType> {
        None
    }

    fn sub_type_of_ref_type(&self, _: &RefType) -> Option<&SubType> {
        None
    }

    fn control_stack_height(&self) -> u32 {
        0
    }

    fn label_block(&self, _: u32) -> Option<(BlockType, FrameKind)> {
        None
    }
}
