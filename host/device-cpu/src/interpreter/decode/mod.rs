//! Turns the typed form of a kernel into [`Code`].
//!
//! Nothing is inlined. Without recursion, each function can have registers and local memory of its
//! own at fixed places, so the code is as long as the text.

mod allocate;
mod arrays;
mod hopper;
mod instruction;
mod layout;
mod matrix;
mod usage;

use std::collections::HashMap;
use std::sync::Arc;

use warpcell_ptx::flat::Source;
use warpcell_ptx::typed::{self, BasicBlock, Function, Instruction, Modifier, Operand, Value};
use warpcell_ptx::{Error, Module};

use super::code::{Action, Array, Op, Origin};
use super::memory::{Aim, Variables};
use super::registers::{Class, LANES, Row, Slot};
use super::{Code, limits};
use allocate::Allocator;
use arrays::Arrays;
use layout::Layout;
use usage::Usage;

pub(super) type Traces = HashMap<(u32, u32), Vec<Source>>;

/// What is settled about a function before any code is made.
struct Frame<'a> {
    function: &'a Function,
    blocks: Vec<BasicBlock>,
    /// For each register.
    slots: Vec<Slot>,
    /// For each variable, within its state space.
    addresses: Vec<u64>,
    link: Slot,
    usage: Usage,
}

struct Decoder<'a> {
    code: Code,
    layout: Layout<'a>,
    constants: HashMap<(u64, Class), Slot>,
    /// The functions decoded so far, each with its first op.
    callees: HashMap<u32, (&'a Frame<'a>, u32)>,
    traces: Traces,
    /// Those of the instruction in hand.
    aim: Option<Aim>,
    array: Option<Array>,
    may_be_merged: bool,
    /// With none, `setmaxnreg` is ignored, as it is on a GPU.
    first_registers: Option<u32>,
}

pub(super) fn kernel(
    module: &Arc<Module>,
    variables: &Arc<Variables>,
    index: usize,
    traces: Traces,
) -> Result<Code, Error> {
    let kernel = module.typed_kernel(index)?;
    let (layout, addresses) = Layout::new(module, variables, &module.kernels()[index], &kernel)?;
    let mut allocator = Allocator::new();
    let mut frames = Vec::new();
    for (function, addresses) in kernel.functions.iter().zip(addresses) {
        let blocks = typed::basic_blocks(function);
        let (slots, link) = allocator
            .allocate(function, &blocks)
            .map_err(|error| error.at(module, module.definition(function.id)))?;
        frames.push(Frame {
            function,
            blocks,
            slots,
            addresses,
            link,
            usage: Usage::new(function),
        });
    }
    let code = Code {
        module: module.clone(),
        index,
        variables: variables.clone(),
        ops: Vec::new(),
        origins: Vec::new(),
        operands: Vec::new(),
        entry: 0,
        constants: Vec::new(),
        rows: allocator.rows as usize,
        predicates: allocator.predicates as usize,
        frame_bytes: layout.frame_bytes,
        is_tritons: is_from_python(module, &kernel),
        footprint: layout.footprint(),
    };
    let mut decoder = Decoder {
        code,
        layout,
        constants: HashMap::new(),
        callees: HashMap::new(),
        traces,
        aim: None,
        array: None,
        may_be_merged: false,
        first_registers: kernel.functions.last().and_then(|entry| entry.tuning.first_registers()),
    };
    for frame in &frames {
        decoder.function(frame)?;
    }
    let mut code = decoder.code;
    code.ops.shrink_to_fit();
    code.origins.shrink_to_fit();
    code.operands.shrink_to_fit();
    code.constants.shrink_to_fit();
    Ok(code)
}

fn is_from_python(module: &Module, kernel: &typed::Kernel) -> bool {
    let instructions = kernel.functions.iter().flat_map(|function| &function.instructions);
    let first_file = instructions.filter_map(|it| module.source_file(it.location?.file)).next();
    first_file.is_some_and(|path| path.ends_with(".py"))
}

impl<'a> Decoder<'a> {
    fn check_constants(&self, line: u32) -> Result<(), Error> {
        let what = "the number of distinct constants";
        Error::check_limit(line, what, self.constants.len() as u64, limits::CONSTANTS)
    }

    fn function(&mut self, frame: &'a Frame<'a>) -> Result<(), Error> {
        let instructions = &frame.function.instructions;
        let entry = self.code.ops.len();
        let module = self.code.module.clone();
        let arrays = Arrays::trace(&module, frame);
        let mut first_op = vec![0; instructions.len()];
        for (position, block) in frame.blocks.iter().enumerate() {
            self.may_be_merged = false;
            for index in block.instructions.clone() {
                self.may_be_merged |= block.predecessors.len() > 1
                    && frame.usage.depends_on_path(&instructions[index]);
                first_op[index] = self.code.ops.len() as u32;
                self.aim = self
                    .traces
                    .get(&(frame.function.id, index as u32))
                    .and_then(|sources| Aim::new(sources));
                let instruction = &instructions[index];
                self.array = arrays.aim_of(instruction, &self.layout);
                self.instruction(frame, instruction)
                    .and_then(|()| self.check_constants(instruction.line))
                    .map_err(|error| error.at(&self.code.module, instruction.location))?;
            }
            let end = block.instructions.end;
            let next_is_adjacent =
                frame.blocks.get(position + 1).is_some_and(|next| next.instructions.start == end);
            if instructions[end - 1].falls_through() && !next_is_adjacent {
                self.push(frame, &instructions[end - 1], Slot::TRUE, Action::Branch(end as u32));
            }
        }
        for op in &mut self.code.ops[entry..] {
            let targets = match &mut op.action {
                Action::Branch(target) => std::slice::from_mut(target),
                Action::BranchTable(_, targets) => targets,
                _ => continue,
            };
            targets.iter_mut().for_each(|target| *target = first_op[*target as usize]);
        }
        // The kernel comes last, so its entry is the one that stays.
        self.code.entry = entry as u32;
        self.callees.insert(frame.function.id, (frame, entry as u32));
        Ok(())
    }

    fn push(&mut self, frame: &Frame, instruction: &Instruction, guard: Slot, action: Action) {
        let slot = |operand: &Operand| {
            let negated = matches!(operand.value, Value::Negated(_));
            Some(Slot { negated, ..frame.slots[operand.register()?.0 as usize] })
        };
        let operands = &mut self.code.operands;
        let start = operands.len();
        operands.extend(instruction.results.iter().filter_map(slot));
        let middle = operands.len();
        let inputs = instruction.inputs.iter().rposition(|input| input.register().is_some());
        let inputs = &instruction.inputs[..inputs.map_or(0, |last| last + 1)];
        operands.extend(inputs.iter().map(|input| slot(input).unwrap_or(Slot::FALSE)));
        let operands = [start, middle, operands.len()].map(|at| at as u32);
        self.code.ops.push(Op { guard, action });
        self.code.origins.push(Origin {
            line: instruction.line,
            location: instruction.location,
            fate: frame.usage.fate(instruction),
            may_be_merged: self.may_be_merged,
            moves_volatile_data: instruction.has(Modifier::Volatile)
                && !frame.usage.is_tested(instruction),
            array: self.array,
            opcode: instruction.opcode,
            operands,
        });
    }

    fn constant(&mut self, value: u64, class: Class) -> Slot {
        if class == Class::Predicate {
            return if value == 0 { Slot::FALSE } else { Slot::TRUE };
        }
        *self.constants.entry((value, class)).or_insert_with(|| {
            let slot = Slot::new((self.code.rows + self.code.constants.len()) as u32, class);
            self.code.constants.push(Row([value as u32; LANES]));
            if class == Class::Wide {
                self.code.constants.push(Row([(value >> 32) as u32; LANES]));
            }
            slot
        })
    }
}
