//! What each thing in a plugin costs the compiler.

use std::ops::{Add, AddAssign, Mul};

use wasmparser::Operator;

/// CPU time and memory.
#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub micros: f64,
    pub bytes: f64,
}

/// The price of a step, the unit of code size. Pushing or popping one operand is one step.
pub(super) const STEP: Cost = Cost { micros: 1.0, bytes: 256.0 };
/// The price of a local that is declared, even if it is never used.
pub(super) const DECLARED_LOCAL: Cost = Cost { micros: 0.1, bytes: 256.0 };
/// The price of one cell in the compiler's table of variables by blocks.
pub(super) const TABLE_CELL: Cost = Cost { micros: 0.003, bytes: 4.0 };
/// The price of recording the last store to one global in one block.
pub(super) const GLOBAL_CELL: Cost = Cost { micros: 0.02, bytes: 4.0 };
/// The price of keeping one value alive through one block.
pub(super) const LIVE_VALUE: Cost = Cost { micros: 0.33, bytes: 20.0 };
/// The price of a variable whose value depends on the way by which a label was reached.
pub(super) const MERGED_VALUE: Cost = Cost { micros: 2.0, bytes: 1500.0 };
/// The price of passing one such variable along one branch.
pub(super) const PASSED_VALUE: Cost = Cost { micros: 2.2, bytes: 220.0 };
/// The price of one move in a search through blocks, loops or globals.
pub(super) const SEARCH: Cost = Cost { micros: 0.007, bytes: 0.0 };

/// The fixed price of any function, whether the plugin or the engine writes it.
pub(super) const FUNCTION: Cost = Cost { micros: 100.0, bytes: 6000.0 };
/// The price of each parameter and result of such a function.
pub(super) const SIGNATURE_VALUE: Cost = Cost { micros: 5.0, bytes: 200.0 };
/// The fixed price of a core module.
pub(super) const MODULE: Cost = Cost { micros: 200.0, bytes: 128_000.0 };
/// The price of a byte in the ready-made image of a memory or a table, with its copies.
pub(super) const IMAGE_BYTE: Cost = Cost { micros: 0.004, bytes: 4.0 };
/// The price of walking one node of a component function's type.
pub(super) const TYPE_NODE: Cost = Cost { micros: 0.2, bytes: 0.0 };
/// The price of the code that copies one such node from one component to another.
pub(super) const ADAPTER_NODE: Cost = Cost { micros: 100.0, bytes: 3000.0 };

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { micros: self.micros + other.micros, bytes: self.bytes + other.bytes }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Mul<f64> for Cost {
    type Output = Self;

    fn mul(self, count: f64) -> Self {
        Self { micros: self.micros * count, bytes: self.bytes * count }
    }
}

/// What an instruction grows into, apart from its operands.
#[derive(Clone, Copy)]
pub(super) struct Weight {
    pub steps: f64,
    /// How many basic blocks it adds.
    pub blocks: f64,
}

impl Weight {
    /// A copy, fill or growth of a memory, with its checks and the host's checkpoint.
    pub const BULK: Self = Self { steps: 150.0, blocks: 10.0 };

    pub fn of(operator: &Operator<'_>, is_simd: bool) -> Self {
        use Operator::*;
        let (steps, blocks) = match operator {
            LocalGet { .. } | LocalSet { .. } | LocalTee { .. } | Drop | Nop | End => (0.0, 0.0),
            I32Const { .. } | I64Const { .. } => (0.0, 0.0),
            Block { .. } | Else | Br { .. } | Return => (3.0, 1.0),
            BrIf { .. } | BrOnNull { .. } | BrOnNonNull { .. } => (8.0, 1.0),
            BrTable { targets } => (3.0 * f64::from(targets.len()), f64::from(targets.len())),
            If { .. } => (18.0, 2.0),
            // A loop begins with a look at the deadline, and the host puts a loop after each call and before each throw.
            Loop { .. } => (55.0, 5.0),
            Call { .. } | CallRef { .. } | Throw { .. } | ThrowRef => (55.0, 5.0),
            ReturnCall { .. } | ReturnCallRef { .. } | RefFunc { .. } => (20.0, 1.0),
            // A table's entry is filled in when it is first read.
            TableGet { .. } | TableSet { .. } | MemoryGrow { .. } => (60.0, 3.0),
            CallIndirect { .. } | ReturnCallIndirect { .. } => (120.0, 8.0),
            MemoryCopy { .. } | MemoryFill { .. } | MemoryInit { .. } => return Self::BULK,
            TableFill { .. } | TableGrow { .. } => (170.0, 12.0),
            TableCopy { .. } | TableInit { .. } => (340.0, 24.0),
            DataDrop { .. } | ElemDrop { .. } => (20.0, 0.0),
            I32DivS | I32DivU | I32RemS | I32RemU | I64DivS | I64DivU | I64RemS | I64RemU => {
                (16.0, 0.0)
            }
            F32ConvertI32U | F32ConvertI64U | F64ConvertI32U | F64ConvertI64U => (10.0, 0.0),
            _ if is_simd => (20.0, 0.0),
            _ => (2.0, 0.0),
        };
        Self { steps, blocks }
    }
}
