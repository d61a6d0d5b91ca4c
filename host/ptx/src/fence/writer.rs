//! Writes the body of a kernel, an instruction at a time.

use std::collections::HashMap;
use std::fmt::{self, Display};

use smallvec::SmallVec;

use super::Variant;
use super::abandonment::Missed;
use super::abi::{HiddenLayout, hidden};
use super::access::Routes;
use super::code::{At, Code, Label, Name, Pred, Typed, U32, U64, When, Width, Word};
use super::explain::SiteKind;
use super::faults::Faults;
use super::lockstep;
use super::maps::Remembered;
use super::overlap::{self, Overlap};
use super::plan::Plan;
use super::polls::Odometer;
use super::products::Batch;
use super::runtime::Routines;
use super::safeguard::Safeguard;
use super::tiles::{Tiles, ends_batch};
use super::wall::Slot;
use super::warp;
use super::warpgroup::Membership;
use super::way_out::WayOut;
use crate::Verified;
use crate::effects::{Action, Effects, Synchronization};
use crate::flat::Ranges;
use crate::typed::{Group, Instruction, Modifier, Operand, Register, Special, Value, VariableId};

/// An operand of the fenced kernel: the plugin's own, or what the fence puts in its place.
#[derive(Clone, Copy)]
pub(super) enum Written {
    Word(Word),
    Address(At),
}

impl Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Written::Word(word) => word.fmt(f),
            Written::Address(address) => address.fmt(f),
        }
    }
}

/// The threads that are known to be at one place together, with nothing since that could have parted them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gathered {
    Unknown,
    Warp,
    Warpgroup,
}

pub(super) struct Writer<'a> {
    pub kernel: &'a Verified,
    pub variant: &'a Variant,
    pub plan: &'a Plan,
    /// Only tests leave one out.
    left_out: Option<Safeguard>,
    pub code: Code,
    /// Code that seldom runs, which goes after the body.
    pub cold: String,
    /// By the plugin's register.
    names: Vec<Name>,
    pub layout: HiddenLayout,
    /// The position of each among the fence's parameters.
    pub slots: HashMap<Slot, usize>,
    /// By group of the plan, once its first member has been written.
    pub group_routes: Vec<Routes>,
    pub faults: Faults,
    pub routines: Routines,
    pub odometer: Odometer,
    /// The real address of the block's shared memory.
    pub shared_start: U32,
    pub way_out: WayOut,
    pub gathered: Gathered,
    pub membership: Option<Membership>,
    /// How many have been written.
    pub gates: u16,
    /// Whether the place that is being written needs [lockstep](super::lockstep).
    pub keeps_lockstep: bool,
    /// Whether one of the kernel's own exits needs lockstep, so that its way out must wait for products.
    pub may_end_in_flight: bool,
    pub has_uncommitted_products: bool,
    /// By instruction.
    pub overlaps: Vec<Overlap>,
    /// The index of a `wgmma.fence` that [waits](Overlap::waits_for_product) for the next product.
    pub delayed_fence: Option<usize>,
    /// The index of a `wgmma.wait_group` that [waits](Overlap::waits_for_arrival) for the next arrival.
    pub delayed_wait: Option<usize>,
    /// What is known of the values of registers. Few kernels need that, so it is found on first use.
    pub ranges: Option<Ranges<'a>>,
    pub tiles: Tiles,
    pub batch: Batch,
    /// The shared memory that a launch must have, for where a clamp sends a matrix.
    pub longest_matrix: u32,
    pub remembered: Vec<Remembered>,
    /// Those of the tensor map of the copy that is being written.
    pub box_bytes: U32,
    /// Whether the thread has arrived at the cluster's barrier, and not waited since.
    pub has_arrived: Pred,
    /// Whether the thread has started a bulk copy, or a store that lands later.
    pub has_copied: Pred,
    pub missed: Missed,
    pub shuffles_whole_warps: bool,
    /// Whether a test for a whole warp may ask lanes that run apart where they are, as [`super::warp`] does.
    pub calls_rolls: bool,
}

impl<'a> Writer<'a> {
    pub fn new(
        kernel: &'a Verified,
        variant: &'a Variant,
        plan: &'a Plan,
        left_out: Option<Safeguard>,
    ) -> Writer<'a> {
        let (function, mut code) = (kernel.function(), Code::default());
        let shuffles_whole_warps = kernel.shuffles_whole_warps();
        let mut ranges = kernel.team().has_products.then(|| Ranges::new(function));
        let tiles = ranges.as_mut().map(|ranges| Tiles::of(function, ranges)).unwrap_or_default();
        Writer {
            kernel,
            variant,
            plan,
            left_out,
            cold: String::new(),
            names: function.registers.iter().map(|ty| code.register(*ty)).collect(),
            layout: HiddenLayout::new(kernel, variant.addressing),
            slots: HashMap::new(),
            group_routes: vec![Routes::new(); plan.groups.len()],
            faults: Faults::default(),
            routines: Routines::default(),
            odometer: Odometer::new(kernel, &mut code),
            shared_start: code.fresh(),
            way_out: WayOut::Exit,
            gathered: Gathered::Unknown,
            membership: None,
            gates: 0,
            keeps_lockstep: false,
            may_end_in_flight: false,
            has_uncommitted_products: false,
            overlaps: Vec::new(),
            delayed_fence: None,
            delayed_wait: None,
            ranges,
            tiles,
            batch: Batch::default(),
            longest_matrix: 0,
            remembered: Vec::new(),
            box_bytes: 0.into(),
            has_arrived: code.fresh(),
            has_copied: code.fresh(),
            missed: Missed::Nobody,
            calls_rolls: warp::may_call_rolls(kernel, shuffles_whole_warps),
            shuffles_whole_warps,
            code,
        }
    }

    pub fn keeps(&self, safeguard: Safeguard) -> bool {
        self.left_out != Some(safeguard)
    }

    pub fn body(&mut self) {
        let function = self.kernel.function();
        let needs_lockstep = lockstep::where_needed(function);
        self.overlaps = overlap::plan(function, &needs_lockstep);
        let mut is_rolled = vec![false; function.instructions.len()];
        function.no_unroll.iter().for_each(|index| is_rolled[*index as usize] = true);
        for (index, (instruction, is_label)) in
            function.instructions.iter().zip(function.labels()).enumerate()
        {
            let effects = instruction.effects();
            self.keeps_lockstep = needs_lockstep[index] || self.delayed_wait.is_some();
            self.watch_for_the_missing(instruction, &effects, is_label);
            let Overlap { tests_matrices, polls_for, .. } = self.overlaps[index];
            if tests_matrices || ends_batch(is_label, &effects, self.batch.places.len()) {
                self.test_matrices();
            }
            if self.plan.settles_before[index] {
                self.settle();
            }
            self.poll_before(index);
            if let Some(jump) = polls_for {
                self.poll_for_loop(index, jump);
            }
            if is_label {
                self.code.place(Label::Instruction(index as u32));
                self.gathered = Gathered::Unknown;
            }
            if is_rolled[index] {
                self.code.keep_rolled();
            }
            self.instruction(index, instruction, &effects);
        }
    }

    fn instruction(&mut self, index: usize, instruction: &Instruction, effects: &Effects) {
        let when = self.guard(instruction);
        match effects.action {
            Action::Compute if effects.accesses.is_empty() => {
                self.computation(index, instruction, effects)
            }
            Action::Compute if effects.synchronization == Synchronization::StartsBulkCopy => {
                self.bulk_copy(index, instruction, effects)
            }
            Action::Compute => self.access(index, instruction, effects),
            Action::ConvertAddress => self.convert_address(instruction),
            Action::TestSpace => self.test_space(instruction),
            Action::MapAddress => self.map_address(instruction),
            Action::Branch | Action::BranchTable => self.branch(index, instruction, effects.action),
            Action::Exit => self.leave(when),
            Action::Trap => self.fault(when, instruction, SiteKind::Trap, &[]),
            Action::Sleep => self.sleep(instruction),
            Action::Call(Some(service)) => self.service(service, instruction),
            Action::Call(None) | Action::Hint => {
                unreachable!("a flat function has no `{}`", instruction.mnemonic())
            }
        }
    }

    /// An instruction that touches no memory.
    fn computation(&mut self, index: usize, instruction: &Instruction, effects: &Effects) {
        let when = self.guard(instruction);
        match effects.synchronization {
            Synchronization::Shuffle => return self.shuffle(instruction),
            Synchronization::Members => {
                self.require_membership(instruction);
                if instruction.has(Modifier::Warp) {
                    self.answer_rolls(self.typed(&instruction.inputs[0]));
                }
            }
            Synchronization::WholeWarp => self.require_whole_warp(instruction),
            Synchronization::AwaitsProducts => {
                self.commit_products();
                self.require_whole_warp(instruction);
                if self.overlaps[index].waits_for_arrival {
                    return self.delayed_wait = Some(index);
                }
            }
            Synchronization::Counted => return self.counted_barrier(instruction),
            Synchronization::Cluster => return self.cluster_barrier(instruction),
            Synchronization::Warpgroup => return self.warpgroup_instruction(index, instruction),
            Synchronization::RenewsMaps => return self.renew_maps(instruction),
            // No thread can strand a barrier of the whole block.
            Synchronization::Block => {}
            Synchronization::None
            | Synchronization::Watches
            | Synchronization::Orders
            | Synchronization::StartsCopy
            | Synchronization::Signals
            | Synchronization::StartsBulkCopy => {}
        }
        if let Some(sparsity) = instruction.sparsity() {
            return self.sparse_product(when, instruction, sparsity);
        }
        let result = || &instruction.results[0];
        match instruction.inputs.first().map(|input| input.value) {
            Some(Value::Variable(VariableId::Module(variable), offset)) => {
                let start = self.kernel.module().statics().offset(variable).unwrap_or(0);
                let statics: U64 = self.hidden(hidden::STATICS);
                let address = self.code.add(statics, start.wrapping_add_signed(offset));
                self.code.assign(when, self.typed(result()), address);
            }
            Some(Value::Special(
                size @ (Special::DynamicSharedSize | Special::TotalSharedSize),
            )) => {
                let is_total = size == Special::TotalSharedSize;
                let bytes: U32 = self.hidden(if is_total {
                    hidden::SHARED_BYTES
                } else {
                    hidden::DYNAMIC_SHARED_BYTES
                });
                self.code.assign(when, self.typed(result()), bytes);
            }
            Some(Value::Special(half @ (Special::GridWorkspaceHi | Special::GridWorkspaceLo))) => {
                let at = self.layout.grid_workspace.unwrap_or(self.layout.start + hidden::ZERO);
                let half: U32 =
                    self.parameter(at + if half == Special::GridWorkspaceHi { 4 } else { 0 });
                self.code.assign(when, self.typed(result()), half);
            }
            _ if self.hide_from_compiler(instruction) => {}
            _ => self.plain(when, instruction, &[]),
        }
    }

    pub fn jump(&mut self, when: When, to: Label) {
        self.commit_products();
        self.code.jump(when, to);
        self.gathered = Gathered::Unknown;
    }

    /// Puts what `write` writes after the body.
    pub fn out_of_the_way(&mut self, write: impl FnOnce(&mut Self)) {
        let body = self.code.replace_text(String::new());
        let gathered = std::mem::replace(&mut self.gathered, Gathered::Unknown);
        write(self);
        self.gathered = gathered;
        let written = self.code.replace_text(body);
        self.cold += &written;
    }

    pub fn name(&self, register: Register) -> Name {
        self.names[register.0 as usize]
    }

    pub fn bits(&self, register: Register) -> u32 {
        self.kernel.function().registers[register.0 as usize].bits()
    }

    pub fn word(&self, operand: &Operand) -> Word {
        match operand.value {
            Value::Register(register) => Word::Register(self.name(register)),
            Value::Immediate(bits) => Word::Constant(operand.ty, bits),
            Value::Special(special) => Word::Symbol(special.name()),
            Value::Sink => Word::Symbol("_"),
            // An address above all: it must never be written as it stands.
            other => unreachable!("{other:?} needs the wall, or has no place in a flat function"),
        }
    }

    pub fn typed<W: Width>(&self, operand: &Operand) -> Typed<W> {
        debug_assert_eq!(operand.ty.bits(), W::BITS.bits());
        Typed::of(self.word(operand))
    }

    pub fn typed_register<W: Width>(&self, register: Register) -> Typed<W> {
        debug_assert_eq!(self.bits(register), W::BITS.bits());
        Typed::of(Word::Register(self.name(register)))
    }

    pub fn guard(&self, instruction: &Instruction) -> When {
        match instruction.guard {
            None => When::Always,
            Some(guard) if guard.negated => When::Unless(self.typed_register(guard.register)),
            Some(guard) => When::If(self.typed_register(guard.register)),
        }
    }

    /// Loads from this offset among all parameters.
    pub fn parameter<W: Width>(&mut self, offset: u32) -> Typed<W> {
        self.code.load("param", At(Word::Symbol("params"), offset))
    }

    /// Loads one of the fence's own parameters.
    pub fn hidden<W: Width>(&mut self, field: u32) -> Typed<W> {
        self.parameter(self.layout.start + field)
    }

    /// The offset among the parameters at which the host is to fill in this slot.
    pub fn slot_at(&mut self, slot: Slot) -> u32 {
        let next = self.slots.len();
        self.layout.slot(*self.slots.entry(slot).or_insert(next))
    }

    /// Writes an instruction as it is, but for the inputs at these positions.
    pub fn plain(&mut self, when: When, instruction: &Instruction, replaced: &[(usize, Written)]) {
        let result_count = instruction.results.len();
        let operands = instruction.results.iter().chain(&instruction.inputs).enumerate();
        let written = operands.map(|(position, operand)| {
            match replaced.iter().find(|(input, _)| result_count + input == position) {
                Some((_, replacement)) => *replacement,
                None => Written::Word(self.word(operand)),
            }
        });
        let written: SmallVec<[Written; 6]> = written.collect();
        let list = fmt::from_fn(|f| write_operands(f, &written, &instruction.groups));
        match written.is_empty() {
            true => self.code.emit(when, instruction.mnemonic(), &[]),
            false => self.code.emit(when, instruction.mnemonic(), &[&list]),
        }
    }
}

/// Writes operands with the braces, bars and brackets that their instruction had.
fn write_operands(
    f: &mut fmt::Formatter<'_>,
    operands: &[Written],
    groups: &[Group],
) -> fmt::Result {
    let (mut operands, mut groups, mut separator) = (operands.iter().peekable(), groups.iter(), "");
    while operands.peek().is_some() {
        f.write_str(std::mem::replace(&mut separator, ", "))?;
        let (count, [open, between, close]) = match groups.next() {
            Some(Group::Vector(count)) => (*count, ["{", ", ", "}"]),
            Some(Group::Pair) => (2, ["", "|", ""]),
            Some(Group::Tensor(count)) => {
                operands.next().map_or(Ok(()), |map| write!(f, "[{map}, "))?;
                (*count, ["{", ", ", "}]"])
            }
            Some(Group::Single) | None => (1, [""; 3]),
        };
        f.write_str(open)?;
        for (part, operand) in (0..count).zip(operands.by_ref()) {
            write!(f, "{}{operand}", if part == 0 { "" } else { between })?;
        }
        f.write_str(close)?;
    }
    Ok(())
}
