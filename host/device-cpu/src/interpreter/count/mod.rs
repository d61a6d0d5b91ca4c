//! Counts what a GPU would spend on each op of a launch. Unlike the interpreter's time, these counts are a GPU's too.

mod banks;
mod sectors;

use std::sync::Arc;

use parking_lot::Mutex;
use warpcell_device::Counters;
use warpcell_ptx::Space;
use warpcell_ptx::typed::Opcode;

use self::sectors::Sectors;
use super::code::Action;
use super::execute::{Observer, PageMarker, Step};
use super::memory::{Access, Home, Memory};
use super::registers::{Mask, Registers};
use super::{Code, Run};

/// Takes the counts of each op of a launch, also of one that faults.
pub type OpCounters = Arc<Mutex<Vec<Counters>>>;

/// One host thread's counts. They join the launch's when it is dropped.
pub(super) struct Counter<'a> {
    code: &'a Code,
    own: Vec<Counters>,
    of_launch: OpCounters,
    /// The accesses of the op in hand to shared memory, and its sectors of global memory.
    shared: Vec<Access>,
    sectors: Sectors,
}

impl<'a> Counter<'a> {
    /// Nothing if the launch is not counted.
    pub fn of(code: &'a Code, run: &Run) -> Option<Self> {
        let of_launch = run.counters.clone()?;
        let own = vec![Counters::default(); code.ops.len()];
        Some(Self { code, own, of_launch, shared: Vec::new(), sectors: Sectors::default() })
    }

    pub fn count_accesses(&mut self, step: &Step) {
        self.shared.clear();
        step.memory.survey(
            step.action,
            step.registers,
            step.lanes,
            &mut |access| match access.home {
                Home::Shared(_) => self.shared.push(access),
                Home::Buffer(_) | Home::Variable(_) => self.sectors.add(&access),
                // Only the GPU's compiler knows what stays in local memory.
                Home::Local => {}
            },
        );
        let counters = &mut self.own[step.pc as usize];
        self.sectors.move_into(counters);
        banks::count(step.action, &self.shared, counters);
    }
}

impl Observer for Counter<'_> {
    #[inline(always)]
    fn reach(&mut self, _warp: usize, pc: u32, lanes: Mask, registers: &Registers) {
        let (op, counters) = (&self.code.ops[pc as usize], &mut self.own[pc as usize]);
        let mut active = lanes & registers.predicate(op.guard);
        if let Action::Branch(_) = op.action {
            counters.divergent_branches += u64::from(active != 0 && active != lanes);
            active = lanes;
        }
        counters.instructions += 1;
        counters.thread_instructions += u64::from(active.count_ones());
    }

    fn before(&mut self, step: &Step) {
        PageMarker.before(step);
        self.count_accesses(step);
    }

    fn service_read(&mut self, memory: &Memory, access: Access) {
        PageMarker::mark(memory, access);
    }
}

impl Drop for Counter<'_> {
    fn drop(&mut self) {
        let mut of_launch = self.of_launch.lock();
        of_launch.resize(self.own.len(), Counters::default());
        for (pc, (sum, own)) in of_launch.iter_mut().zip(&self.own).enumerate() {
            if !self.code.costs_nothing(pc) {
                sum.add(*own);
            }
        }
    }
}

impl Code {
    /// Whether a GPU's compiler mostly makes no instruction of an op.
    fn costs_nothing(&self, pc: usize) -> bool {
        match (&self.ops[pc].action, self.origins[pc].opcode) {
            (Action::Compute(_), Opcode::Mov | Opcode::Cvta) | (Action::Pass(_), _) => true,
            (Action::Load(transfer), _) => transfer.address.space == Some(Space::Param),
            // The decoder adds such jumps where it reorders blocks.
            (Action::Branch(_), opcode) => opcode != Opcode::Bra,
            _ => false,
        }
    }

    /// The line of an op in its source, or else in the PTX.
    pub(crate) fn line_of(&self, pc: usize) -> (Option<&str>, u32) {
        let origin = &self.origins[pc];
        let in_source =
            origin.location.and_then(|at| Some((self.module.source_file(at.file)?, at.line)));
        in_source.map_or((None, origin.line), |(file, line)| (Some(file), line))
    }

    /// About how many registers a GPU's compiler would give each thread: as many as the PTX keeps live at once.
    pub(crate) fn live_registers(&self) -> u32 {
        /// The interpreter's own rows, and a few values that a GPU reads straight from the kernel's parameters.
        const ROWS_WITH_NO_REGISTER: u32 = 8;
        (self.rows as u32).saturating_sub(ROWS_WITH_NO_REGISTER)
    }
}
