use crate::keyword::keywords;

keywords! {
    /// The type of an operand or of a variable's elements.
    Type {
        Pred = "pred",
        B8 = "b8", B16 = "b16", B32 = "b32", B64 = "b64", B128 = "b128",
        U8 = "u8", U16 = "u16", U32 = "u32", U64 = "u64",
        S8 = "s8", S16 = "s16", S32 = "s32", S64 = "s64",
        F16 = "f16", F16x2 = "f16x2", Bf16 = "bf16", Bf16x2 = "bf16x2",
        Tf32 = "tf32", F32 = "f32", F32x2 = "f32x2", F64 = "f64",
        U16x2 = "u16x2", S16x2 = "s16x2", U4 = "u4", S4 = "s4",
        E4m3 = "e4m3", E5m2 = "e5m2", E4m3x2 = "e4m3x2", E5m2x2 = "e5m2x2",
    }
}

impl Type {
    pub fn bits(self) -> u32 {
        use Type::*;
        match self {
            Pred => 1,
            U4 | S4 => 4,
            B8 | U8 | S8 | E4m3 | E5m2 => 8,
            B16 | U16 | S16 | F16 | Bf16 | E4m3x2 | E5m2x2 => 16,
            B32 | U32 | S32 | F16x2 | Bf16x2 | Tf32 | F32 | U16x2 | S16x2 => 32,
            B64 | U64 | S64 | F32x2 | F64 => 64,
            B128 => 128,
        }
    }

    pub fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Type::S4 | Type::S8 | Type::S16 | Type::S32 | Type::S64)
    }

    pub fn is_integer(self) -> bool {
        self.is_signed() || matches!(self, Type::U4 | Type::U8 | Type::U16 | Type::U32 | Type::U64)
    }

    pub fn is_float(self) -> bool {
        use Type::*;
        matches!(
            self,
            F16 | F16x2 | Bf16 | Bf16x2 | Tf32 | F32 | F32x2 | F64 | E4m3 | E5m2 | E4m3x2 | E5m2x2
        )
    }

    /// Whether a register or a variable can have it. The others only describe an instruction's operands.
    pub(crate) fn can_be_declared(self) -> bool {
        use Type::*;
        !matches!(self, F32x2 | U16x2 | S16x2 | U4 | S4 | E4m3 | E5m2 | E4m3x2 | E5m2x2)
    }

    /// Keeps the bits of `value` that a value of this type has.
    pub fn truncate(self, value: u64) -> u64 {
        value & (u64::MAX >> 64u32.saturating_sub(self.bits()))
    }
}

keywords! {
    /// A state space in memory.
    Space { Global = "global", Const = "const", Shared = "shared", Local = "local", Param = "param" }
}
