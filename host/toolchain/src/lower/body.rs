//! Lowers the body of one function.

use wasm_encoder::reencode::{self, Reencode, RoundtripReencoder};
use wasm_encoder::{BlockType, Function, Instruction, InstructionSink, MemArg, ValType};
use wasmparser::{FunctionBody, Operator};

use super::Lowered;
use super::sites::Sites;

/// An access below this address is through a null pointer. Addresses are tested less this, so that one test of the upper
/// half finds both those and the device's.
const NULL_PAGE: i64 = 4096;
/// Marks a store in the word that tells the runtime an access's size.
const IS_STORE: i32 = 1 << 8;

/// The runtime's functions and variables that lowered code uses.
pub(super) struct Hooks {
    /// None if no device address can be the host code's to use. The test of an access then leads only to `stray`, which
    /// does not return, so the compiler need save no registers for it.
    pub reach: Option<u32>,
    pub stray: u32,
    pub copy: u32,
    pub fill: u32,
    pub site_address: i32,
}

/// The locals that are added to each function, by their place after its own.
#[derive(Clone, Copy)]
enum Scratch {
    Address,
    Source,
    I64,
    I32,
    F32,
    F64,
}

const SCRATCH_LOCALS: [(u32, ValType); 4] =
    [(3, ValType::I64), (1, ValType::I32), (1, ValType::F32), (1, ValType::F64)];

/// A load or a store.
struct Access<'a> {
    place: &'a mut MemArg,
    bytes: i32,
    /// Where a store's value waits while its address is tested.
    stored: Option<Scratch>,
}

impl<'a> Access<'a> {
    fn of(instruction: &'a mut Instruction<'_>) -> Option<Self> {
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
            I32Store8(place) => (place, 1, Some(Scratch::I32)),
            I32Store16(place) => (place, 2, Some(Scratch::I32)),
            I32Store(place) => (place, 4, Some(Scratch::I32)),
            I64Store8(place) => (place, 1, Some(Scratch::I64)),
            I64Store16(place) => (place, 2, Some(Scratch::I64)),
            I64Store32(place) => (place, 4, Some(Scratch::I64)),
            I64Store(place) => (place, 8, Some(Scratch::I64)),
            F32Store(place) => (place, 4, Some(Scratch::F32)),
            F64Store(place) => (place, 8, Some(Scratch::F64)),
            _ => return None,
        };
        Some(Self { place, bytes, stored })
    }
}

pub(super) struct BodyLowering<'a, 'sites> {
    hooks: &'a Hooks,
    sites: &'a mut Sites<'sites>,
    function: Function,
    first_scratch: u32,
    /// Where the instruction that is being lowered lies in the module.
    offset: usize,
}

impl<'a, 'sites> BodyLowering<'a, 'sites> {
    pub fn lower(
        hooks: &'a Hooks,
        sites: &'a mut Sites<'sites>,
        parameters: u32,
        body: &FunctionBody<'_>,
    ) -> Lowered<Function> {
        let unknown = |cause: reencode::Error| reencode::Error::UserError(cause.to_string());
        let (mut locals, mut first_scratch) = (Vec::new(), parameters);
        for group in body.get_locals_reader()? {
            let (count, ty) = group?;
            locals.push((count, RoundtripReencoder.val_type(ty).map_err(unknown)?));
            first_scratch += count;
        }
        locals.extend(SCRATCH_LOCALS);
        let function = Function::new(locals);
        let mut lowering = Self { hooks, sites, function, first_scratch, offset: 0 };
        for operator in body.get_operators_reader()?.into_iter_with_offsets() {
            let (operator, offset): (Operator<'_>, _) = operator?;
            lowering.offset = offset;
            lowering.add(RoundtripReencoder.instruction(operator).map_err(unknown)?);
        }
        Ok(lowering.function)
    }

    fn code(&mut self) -> InstructionSink<'_> {
        self.function.instructions()
    }

    fn local(&self, scratch: Scratch) -> u32 {
        self.first_scratch + scratch as u32
    }

    fn add(&mut self, mut instruction: Instruction<'_>) {
        match instruction {
            Instruction::MemoryCopy { .. } => return self.copy(),
            Instruction::MemoryFill(_) => return self.fill(),
            Instruction::MemorySize(_) => {
                self.code().memory_size(0).i64_extend_i32_u();
                return;
            }
            // The runtime asks for less than 4 GiB. A refusal is -1 in either width.
            Instruction::MemoryGrow(_) => {
                self.code().i32_wrap_i64().memory_grow(0).i64_extend_i32_s();
                return;
            }
            Instruction::Call(_) => self.note_site(),
            Instruction::CallIndirect { .. } => {
                self.note_site();
                self.code().i32_wrap_i64();
            }
            _ => Access::of(&mut instruction).into_iter().for_each(|it| self.translate_address(it)),
        }
        self.function.instruction(&instruction);
    }

    /// Tells the runtime where the program is, if that is in the user's own code.
    fn note_site(&mut self) {
        if let Some(site) = self.sites.at(self.offset) {
            let (address, word) =
                (self.hooks.site_address, MemArg { offset: 0, align: 2, memory_index: 0 });
            self.code().i32_const(address).i32_const(site.cast_signed()).i32_store(word);
        }
    }

    /// Takes a word off the stack, and begins code that runs only if its upper half is not zero.
    fn if_far(&mut self) {
        self.code().i64_const(32).i64_shr_u().i64_const(0).i64_ne().if_(BlockType::Empty);
        self.note_site();
    }

    /// Replaces the 64-bit address among an access's operands by one in the Wasm memory.
    fn translate_address(&mut self, Access { place, bytes, stored }: Access<'_>) {
        let (address, value) = (self.local(Scratch::Address), stored.map(|it| self.local(it)));
        if let Some(value) = value {
            self.code().local_set(value);
        }
        self.code().i64_const(place.offset.cast_signed().wrapping_sub(NULL_PAGE)).i64_add();
        self.code().local_tee(address);
        self.if_far();
        self.code().local_get(address).i64_const(NULL_PAGE).i64_add();
        self.code().i32_const(if value.is_some() { bytes | IS_STORE } else { bytes });
        let Hooks { reach, stray, .. } = *self.hooks;
        match reach {
            Some(reach) => {
                self.code().call(reach).i64_const(NULL_PAGE).i64_sub().local_set(address).end()
            }
            None => self.code().call(stray).unreachable().end(),
        };
        self.code().local_get(address).i32_wrap_i64();
        if let Some(value) = value {
            self.code().local_get(value);
        }
        place.offset = NULL_PAGE.cast_unsigned();
    }

    fn copy(&mut self) {
        let [target, source, size] =
            [Scratch::Address, Scratch::Source, Scratch::I64].map(|it| self.local(it));
        self.code()
            .local_set(size)
            .local_set(source)
            .local_tee(target)
            .i64_const(NULL_PAGE)
            .i64_sub();
        self.code()
            .local_get(source)
            .i64_const(NULL_PAGE)
            .i64_sub()
            .i64_or()
            .local_get(size)
            .i64_or();
        self.if_far();
        let far_copy = self.hooks.copy;
        self.code().local_get(target).local_get(source).local_get(size).call(far_copy).else_();
        for operand in [target, source, size] {
            self.code().local_get(operand).i32_wrap_i64();
        }
        self.code().memory_copy(0, 0).end();
    }

    fn fill(&mut self) {
        let [target, byte, size] =
            [Scratch::Address, Scratch::I32, Scratch::I64].map(|it| self.local(it));
        self.code()
            .local_set(size)
            .local_set(byte)
            .local_tee(target)
            .i64_const(NULL_PAGE)
            .i64_sub();
        self.code().local_get(size).i64_or();
        self.if_far();
        let far_fill = self.hooks.fill;
        self.code().local_get(target).local_get(byte).local_get(size).call(far_fill).else_();
        self.code().local_get(target).i32_wrap_i64().local_get(byte).local_get(size).i32_wrap_i64();
        self.code().memory_fill(0).end();
    }
}
