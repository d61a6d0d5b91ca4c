//! The cost of one function, from one pass over its body.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use wasmparser::{
    BlockType, Catch as Clause, ContType, FrameKind, FuncType, FunctionBody, ModuleArity, Operator,
    RefType, SubType,
};

use super::Result;
use super::module::Module;
use super::prices::{
    Cost, DECLARED_LOCAL, GLOBAL_CELL, LIVE_VALUE, MERGED_VALUE, PASSED_VALUE, SEARCH, STEP,
    TABLE_CELL, Weight,
};

/// The engine refuses a larger function, so the scan need not find memory for one.
const MAX_FUNCTION_BYTES: usize = 7_654_321;

const STEPS_PER_HANDLER_EDGE: f64 = 4.0;

/// A `block`, a `loop`, an `if` or a whole function: something that has a label to branch to.
struct Scope {
    ty: BlockType,
    kind: FrameKind,
    /// The basic blocks in it.
    blocks: Range<f64>,
    /// Its part of `FunctionScan::assignments`.
    assignments: Range<usize>,
    /// How many branches lead to its label, apart from the way in or out that needs none.
    branches: f64,
    /// The height of the operand stack below its parameters.
    stack_base: f64,
    /// Which of its arms the scan is in: 0, then 1 after an `else`, and None after its end.
    arm: Option<u8>,
    /// How many catch clauses lead to its label. Paths meet in the block of each, too.
    clauses: f64,
    /// For a `try_table`, the scopes that its clauses lead to.
    handlers: Vec<usize>,
    /// `FunctionScan::throwers` at its beginning.
    throwers_before: f64,
}

/// The place where a local is first assigned.
#[derive(Clone, Copy)]
struct Birth {
    block: f64,
    /// The index in `FunctionScan::scopes` of the scope around it.
    scope: usize,
    /// The `Scope::arm` of that scope at the time.
    arm: Option<u8>,
}

/// How a function uses one local.
#[derive(Default)]
struct Local {
    /// Its first assignment, or None if some read may be reached without passing that.
    birth: Option<Birth>,
    is_reassigned: bool,
    /// The block of its last read or assignment.
    last_block: f64,
    /// The last outermost loop that reads it and began after its birth. The next round needs it.
    needed_through: Option<usize>,
}

impl Local {
    /// Whether its value may depend on the path taken. That of a compiler's temporary does not.
    fn can_merge(&self) -> bool {
        self.is_reassigned || self.birth.is_none()
    }
}

/// One pass over the body of a function.
pub(super) struct FunctionScan<'a> {
    module: &'a Module,
    /// Every scope so far, in the order of their beginnings.
    scopes: Vec<Scope>,
    /// The scopes that have not ended, outermost first, as indices into `scopes`.
    open: Vec<usize>,
    /// The loops among `open`.
    open_loops: Vec<usize>,
    /// Only the locals that are used, since a few bytes can declare thousands.
    locals: BTreeMap<u32, Local>,
    /// The local that each assignment is to, in order.
    assignments: Vec<u32>,
    /// The globals that are used. The compiler follows the stores to each one apart.
    globals: BTreeSet<u32>,
    declared_locals: f64,
    steps: f64,
    blocks: f64,
    stack_height: f64,
    /// The sum over all blocks of the operands that wait on the stack meanwhile.
    waiting_operands: f64,
    /// The sum over all steps of the square of their loop depth.
    steps_in_loops: f64,
    /// The clauses of all open `try_table`s.
    open_handlers: f64,
    /// How many instructions so far may throw.
    throwers: f64,
}

impl<'a> FunctionScan<'a> {
    pub fn cost_of(module: &'a Module, body: &FunctionBody<'_>) -> Result<Cost> {
        if body.range().len() > MAX_FUNCTION_BYTES {
            return Ok(STEP * f64::INFINITY);
        }
        let mut scan = Self {
            module,
            scopes: Vec::new(),
            open: Vec::new(),
            open_loops: Vec::new(),
            locals: BTreeMap::new(),
            assignments: Vec::new(),
            globals: BTreeSet::new(),
            declared_locals: 0.0,
            steps: 0.0,
            blocks: 0.0,
            stack_height: 0.0,
            waiting_operands: 0.0,
            steps_in_loops: 0.0,
            open_handlers: 0.0,
            throwers: 0.0,
        };
        for group in body.get_locals_reader()? {
            scan.declared_locals += f64::from(group?.0);
        }
        let ty = module.functions.get(module.next_function);
        let ty = ty.map_or(BlockType::Empty, |&ty| BlockType::FuncType(ty));
        scan.begin_scope(ty, FrameKind::Block);

        let mut operators = body.get_operators_reader()?;
        while !operators.eof() {
            const SIMD_PREFIX: u8 = 0xfd;
            let (operator, offset) = operators.read_with_offset()?;
            let is_simd = body.as_bytes().get(offset - body.range().start) == Some(&SIMD_PREFIX);
            scan.count(&operator, is_simd);
            scan.follow(&operator)?;
        }
        operators.finish()?;
        Ok(scan.cost())
    }

    /// Adds an instruction's size, and moves the operand stack.
    fn count(&mut self, operator: &Operator<'_>, is_simd: bool) {
        use Operator::*;
        let (pops, pushes) = operator.operator_arity(self).unwrap_or_default();
        let (pops, pushes) = (f64::from(pops), f64::from(pushes));
        // A call, or a return, moves each operand to or from a place that the ABI fixes.
        let steps_per_operand = match operator {
            Call { .. } | CallIndirect { .. } | CallRef { .. } | Return => 5.0,
            ReturnCall { .. } | ReturnCallIndirect { .. } | ReturnCallRef { .. } => 5.0,
            _ => 1.0,
        };
        let weight = Weight::of(operator, is_simd);
        let steps = weight.steps + steps_per_operand * (pops + pushes);
        self.steps += steps;
        self.steps_in_loops += steps * (self.open_loops.len() as f64).powi(2);
        self.blocks += weight.blocks;
        // Unreachable code may pop what is not there.
        let floor = self.innermost().map_or(0.0, |scope| scope.stack_base);
        let waiting = (self.stack_height - pops).max(floor);
        self.waiting_operands += waiting * weight.blocks;
        self.stack_height = waiting + pushes;
    }

    /// Notes what an instruction does to scopes and variables.
    fn follow(&mut self, operator: &Operator<'_>) -> Result {
        use Operator::*;
        match *operator {
            Block { blockty } | Try { blockty } => {
                self.begin_scope(blockty, FrameKind::Block);
            }
            TryTable { ref try_table } => {
                let handlers = try_table.catches.iter().filter_map(|catch| match *catch {
                    Clause::One { label, .. } | Clause::OneRef { label, .. } => self.label(label),
                    Clause::All { label } | Clause::AllRef { label } => self.label(label),
                });
                let handlers: Vec<_> = handlers.collect();
                // Each clause has a block of its own, which reads the exception's values and leads to its label.
                self.blocks += handlers.len() as f64;
                self.steps += self.exception_steps() * handlers.len() as f64;
                self.open_handlers += handlers.len() as f64;
                self.begin_scope(try_table.ty, FrameKind::Block);
                let throwers_before = self.throwers;
                if let Some(scope) = self.innermost() {
                    (scope.handlers, scope.throwers_before) = (handlers, throwers_before);
                }
            }
            Call { .. } | CallIndirect { .. } => self.may_throw(),
            Throw { .. } | ThrowRef => {
                self.steps += self.exception_steps();
                self.may_throw();
            }
            Loop { blockty } => self.begin_scope(blockty, FrameKind::Loop),
            If { blockty } => {
                self.begin_scope(blockty, FrameKind::If);
                self.branch_to(0);
            }
            Else => {
                if let Some(scope) = self.innermost() {
                    scope.arm = Some(1);
                }
            }
            End | Delegate { .. } => self.end_scope(),
            Br { relative_depth }
            | BrIf { relative_depth }
            | BrOnNull { relative_depth }
            | BrOnNonNull { relative_depth } => self.branch_to(relative_depth),
            BrTable { ref targets } => {
                self.branch_to(targets.default());
                for target in targets.targets() {
                    self.branch_to(target?);
                }
            }
            LocalGet { local_index } => self.read_local(local_index),
            LocalSet { local_index } | LocalTee { local_index } => self.assign_local(local_index),
            GlobalGet { global_index } | GlobalSet { global_index } => {
                self.globals.insert(global_index);
            }
            _ => {}
        }
        Ok(())
    }

    fn innermost(&mut self) -> Option<&mut Scope> {
        self.open.last().map(|&scope| &mut self.scopes[scope])
    }

    /// Finds the index in `scopes` of the scope that a branch names.
    fn label(&self, relative_depth: u32) -> Option<usize> {
        self.open.iter().rev().nth(relative_depth as usize).copied()
    }

    fn branch_to(&mut self, relative_depth: u32) {
        if let Some(scope) = self.label(relative_depth) {
            self.scopes[scope].branches += 1.0;
        }
    }

    /// What it takes to allocate an exception and fill it, or to read it.
    fn exception_steps(&self) -> f64 {
        Weight::BULK.steps * f64::from(1 + self.module.widest_tag)
    }

    /// An instruction that may throw ends its block, with an edge to every clause around it. Each edge becomes a block.
    fn may_throw(&mut self) {
        self.throwers += 1.0;
        if self.open_handlers > 0.0 {
            self.blocks += 1.0 + self.open_handlers;
            self.steps += STEPS_PER_HANDLER_EDGE * self.open_handlers;
        }
    }

    fn begin_scope(&mut self, ty: BlockType, kind: FrameKind) {
        let (params, _) = self.block_type_arity(ty).unwrap_or_default();
        if kind == FrameKind::Loop {
            self.open_loops.push(self.scopes.len());
        }
        self.open.push(self.scopes.len());
        self.scopes.push(Scope {
            ty,
            kind,
            blocks: self.blocks..self.blocks,
            assignments: self.assignments.len()..self.assignments.len(),
            branches: 0.0,
            stack_base: (self.stack_height - f64::from(params)).max(0.0),
            arm: Some(0),
            clauses: 0.0,
            handlers: Vec::new(),
            throwers_before: 0.0,
        });
    }

    fn end_scope(&mut self) {
        let Some(ended) = self.open.pop() else { return };
        let (_, results) = self.block_type_arity(self.scopes[ended].ty).unwrap_or_default();
        let scope = &mut self.scopes[ended];
        scope.arm = None;
        scope.blocks.end = self.blocks;
        scope.assignments.end = self.assignments.len();
        self.stack_height = scope.stack_base + f64::from(results);
        if scope.kind == FrameKind::Loop {
            self.open_loops.pop();
        }
        let throwers = self.throwers - scope.throwers_before;
        for handler in std::mem::take(&mut scope.handlers) {
            self.open_handlers -= 1.0;
            self.scopes[handler].branches += throwers + 1.0;
            self.scopes[handler].clauses += 1.0;
        }
    }

    fn assign_local(&mut self, index: u32) {
        let block = self.blocks;
        let birth =
            self.open.last().map(|&scope| Birth { block, scope, arm: self.scopes[scope].arm });
        let local = self.locals.entry(index).and_modify(|local| local.is_reassigned = true);
        local.or_insert(Local { birth, ..Local::default() }).last_block = block;
        self.assignments.push(index);
    }

    fn read_local(&mut self, index: u32) {
        let local = self.locals.entry(index).or_default();
        local.last_block = self.blocks;
        // Code is entered only from the top, so while the arm of a birth lasts, all paths pass it.
        local.birth = local.birth.filter(|birth| self.scopes[birth.scope].arm == birth.arm);
        let birth_scope = local.birth.map_or(0, |birth| birth.scope);
        let older_loops = self.open_loops.partition_point(|&scope| scope <= birth_scope);
        if let Some(&scope) = self.open_loops.get(older_loops) {
            local.needed_through = Some(scope);
        }
    }

    /// Prices what the pass has counted.
    fn cost(&self) -> Cost {
        let mut cost = STEP * self.steps + DECLARED_LOCAL * self.declared_locals;

        // A variable has a cell for each block up to its last, and is looked up, and kept in a
        // register or a slot, in each block where it is alive.
        cost += LIVE_VALUE * self.waiting_operands;
        for local in self.locals.values() {
            let loop_end = local.needed_through.map_or(0.0, |scope| self.scopes[scope].blocks.end);
            let first = local.birth.map_or(0.0, |birth| birth.block);
            let last = local.last_block.max(loop_end);
            cost += TABLE_CELL * last + LIVE_VALUE * (last - first);
        }

        // Each block records the last store to each global, and each global is compared with all.
        let globals = self.globals.len() as f64;
        cost += GLOBAL_CELL * (globals * self.blocks) + SEARCH * globals.powi(2);

        // To hoist an instruction, the optimizer searches the loops around it for each of them.
        cost += SEARCH * (self.steps_in_loops / 16.0);

        cost + self.cost_of_labels()
    }

    /// Prices the places where paths meet.
    fn cost_of_labels(&self) -> Cost {
        // The entry at `i` counts those of the first `i` assignments whose local can merge.
        let mut merging_before = vec![0_u32];
        let mut count = 0;
        for index in &self.assignments {
            count += u32::from(self.locals.get(index).is_some_and(Local::can_merge));
            merging_before.push(count);
        }
        let merging_locals = self.locals.values().filter(|local| local.can_merge()).count() as f64;

        let mut cost = Cost::default();
        for scope in &self.scopes {
            // The parameters and results of a scope are variables too.
            let (params, results) = self.block_type_arity(scope.ty).unwrap_or_default();
            let operands = f64::from(params + results);
            cost += TABLE_CELL * (operands * scope.blocks.end);

            if scope.branches > 0.0 {
                let Range { start, end } = scope.assignments;
                let assigned = f64::from(merging_before[end] - merging_before[start]);
                let merged = operands + assigned.min(merging_locals);
                cost +=
                    (MERGED_VALUE * (1.0 + scope.clauses) + PASSED_VALUE * scope.branches) * merged;
            }

            // The dominator of a label is found by a walk back from each branch. A loop's values
            // are compared with those of the whole function when registers are chosen.
            cost += SEARCH * (scope.branches * (scope.blocks.end - scope.blocks.start));
            if scope.kind == FrameKind::Loop {
                cost += SEARCH * (2.0 * self.blocks);
            }
        }
        cost
    }
}

/// Lets wasmparser say how many operands an instruction pops and pushes.
impl ModuleArity for FunctionScan<'_> {
    fn sub_type_at(&self, index: u32) -> Option<&SubType> {
        self.module.types.get(index as usize)
    }

    fn type_index_of_function(&self, index: u32) -> Option<u32> {
        self.module.functions.get(index as usize).copied()
    }

    fn control_stack_height(&self) -> u32 {
        self.open.len() as u32
    }

    fn label_block(&self, relative_depth: u32) -> Option<(BlockType, FrameKind)> {
        let scope = &self.scopes[self.label(relative_depth)?];
        Some((scope.ty, scope.kind))
    }

    /// Every tag is taken to have as many values as the widest.
    fn tag_type_arity(&self, _: u32) -> Option<(u32, u32)> {
        Some((self.module.widest_tag, 0))
    }

    // The rest serve continuations, which the engine does not enable.

    fn func_type_of_cont_type(&self, _: &ContType) -> Option<&FuncType> {
        None
    }

    fn sub_type_of_ref_type(&self, _: &RefType) -> Option<&SubType> {
        None
    }
}
