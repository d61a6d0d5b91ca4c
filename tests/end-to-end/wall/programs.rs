//! Random kernels whose indices come from edge values and narrow types, where a compiler is most likely to
//! disagree with the PTX manual, and so with the prover.
//!
//! A kernel has several stanzas. Each computes an index, perhaps leaves on a test, notes the index in `seen`, and
//! writes a byte at that offset of `view`. No offset is far from the view, even with no fence.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

pub const THREADS: u32 = 8;
pub const STANZAS: u32 = 6;
/// The words of `noise`, which a kernel only reads; and the scalars that it is given.
pub const NOISE_WORDS: usize = 64;
pub const SCALARS: usize = 4;
/// How many values a kernel under pressure holds at once, with 32 registers to hold them in.
const PRESSURE: u32 = 40;

const EDGES: &[i64] = &[
    0,
    1,
    2,
    3,
    7,
    8,
    15,
    16,
    31,
    32,
    33,
    127,
    128,
    255,
    256,
    0x7fff,
    0x8000,
    0x8000,
    0xffff,
    0x1_0000,
    0x7f_ffff,
    0x80_0000,
    0x7fff_ffff,
    -0x8000_0000,
    -0x8000_0000,
    -0x7fff_ffff,
    -0x8000,
    -0x8001,
    -128,
    -2,
    -1,
];

/// `H`, `R` and `D` are registers of 16, 32 and 64 bits, and the small letters operands of those widths that may
/// be constants. `T` is a sign, `S` a shift, and `C` a comparison.
const STEPS: &[&str] = &[
    "abs.s32 R, R;",
    "abs.s16 H, H;",
    "abs.s64 D, D;",
    "neg.s32 R, R;",
    "neg.s16 H, H;",
    "neg.s64 D, D;",
    "not.b16 H, H;",
    "not.b32 R, R;",
    "add.s16 H, H, <h>;",
    "sub.s16 H, <h>, H;",
    "sub.s16 H, 0, H;",
    "mul.lo.s16 H, H, <h>;",
    "mad.lo.s16 H, H, <h>, <h>;",
    "mul.hi.T16 H, H, <h>;",
    "min.T16 H, H, <h>;",
    "max.T16 H, H, <h>;",
    "shr.T16 H, H, S;",
    "shl.b16 H, H, S;",
    "and.b16 H, H, <h>;",
    "xor.b16 H, H, <h>;",
    "mul.wide.T16 R, H, <h>;",
    "mad.wide.T16 R, H, <h>, R;",
    "add.s32 R, R, <r>;",
    "sub.s32 R, <r>, R;",
    "sub.s32 R, 0, R;",
    "mul.lo.s32 R, R, <r>;",
    "mul.hi.T32 R, R, <r>;",
    "mad.lo.s32 R, R, <r>, <r>;",
    "min.T32 R, R, <r>;",
    "max.T32 R, R, <r>;",
    "and.b32 R, R, <r>;",
    "or.b32 R, R, <r>;",
    "xor.b32 R, R, <r>;",
    "shl.b32 R, R, S;",
    "shr.T32 R, R, S;",
    "shr.T32 R, R, R;",
    "bfe.T32 R, R, S, S;",
    "sad.T32 R, R, <r>, 0;",
    "mul24.lo.T32 R, R, <r>;",
    "add.sat.s32 R, R, <r>;",
    "popc.b32 R, R;",
    "clz.b32 R, R;",
    "and.b32 %tmp, R, 1023; or.b32 %tmp, %tmp, 1; div.T32 R, R, %tmp;",
    "div.T32 R, R, 24;",
    "rem.T32 R, R, 24;",
    "div.T16 H, H, 7;",
    "rem.T16 H, H, 8;",
    "sub.s32 %tmp, 0, %r0; max.s32 %r0, %r0, %tmp;",
    "neg.s32 %tmp, %r0; setp.lt.s32 %p, %r0, 0; selp.b32 %r0, %tmp, %r0, %p;",
    "cvt.T32.T16 R, H;",
    "cvt.T32.T16 R, H;",
    "cvt.u16.u32 H, R;",
    "cvt.T32.T8 R, R;",
    "cvt.T16.T8 H, H;",
    "cvt.sat.u16.s32 H, R;",
    "cvt.sat.s16.u32 H, R;",
    "mov.b32 R, {H, H};",
    "cvt.T64.T32 D, R;",
    "cvt.T64.T16 D, H;",
    "cvt.u32.u64 R, D;",
    "mul.wide.T32 D, R, <r>;",
    "add.s64 D, D, D;",
    "sub.s64 D, D, D;",
    "shl.b64 D, D, 32;",
    "shr.T64 D, D, S;",
    "min.T64 D, D, D;",
    "TEST selp.b32 R, <r>, <r>, %p;",
    "TEST selp.b16 H, <h>, <h>, %p;",
    "TEST @%p neg.s32 R, R;",
    "ld.global.nc.T8 R, [%own];",
    "ld.global.nc.T16 R, [%own+2];",
    "ld.global.nc.T16 H, [%own];",
    "ld.global.nc.u32 R, [%own+32];",
    "and.b32 %tmp, R, 12; mad.wide.u32 %at, %tmp, 1, %frame; st.local.u32 [%at], R; ld.local.T16 R, [%frame+4];",
    "and.b32 %tmp, R, 14; mad.wide.u32 %at, %tmp, 1, %scalars; ld.param.T16 R, [%at];",
];

const TESTS: &[&str] = &[
    "setp.C.T32 %p, R, <r>;",
    "setp.C.T32 %p, %r0, <r>;",
    "setp.lt.s32 %p, %r0, 0;",
    "setp.C.T16 %p, H, <h>;",
    "setp.C.T64 %p, D, 0;",
];

/// Each leaves a number below 2^17 in `%index`.
const ENDINGS: &[&str] = &[
    "shr.u32 %index, %r0, 20;",
    "shr.u32 %index, %r0, 29;",
    "shr.s32 %index, %r0, 20; add.s32 %index, %index, 2048;",
    "cvt.s32.s16 %index, %h0; add.s32 %index, %index, 32768;",
    "cvt.u32.u16 %index, %h0;",
    "and.b32 %index, %r0, 255;",
    "min.u32 %index, %r0, 100;",
    "rem.u32 %index, %r0, 77;",
    "shr.u64 %at, %d0, 54; cvt.u32.u64 %index, %at;",
    "setp.ge.u32 %p, %r0, 300; @%p bra over; mov.u32 %index, %r0;",
];

pub struct Program {
    pub ptx: String,
    pub noise: Vec<i32>,
    pub scalars: Vec<i32>,
}

struct Dice(TestRng);

impl Dice {
    fn below(&mut self, count: usize) -> usize {
        self.0.next_u32() as usize % count
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn edges(&mut self, count: usize) -> Vec<i32> {
        (0..count).map(|_| self.pick(EDGES) as i32).collect()
    }

    /// Replaces the letters of one of the templates.
    fn fill(&mut self, templates: &[&str]) -> String {
        let mut template = self.pick(templates).replace("TEST", self.pick(TESTS));
        for (mark, register) in [("<h>", "H"), ("<r>", "R")] {
            while template.contains(mark) {
                let edge = self.pick(EDGES);
                let constant =
                    if register == "H" { (edge as i16).to_string() } else { edge.to_string() };
                template = template.replacen(mark, self.pick(&[register, &constant]), 1);
            }
        }
        let sign = self.pick(&["s", "u"]);
        let letter = |letter: char| match letter {
            'H' => self.pick(&["%h0", "%h0", "%h1"]).to_owned(),
            'R' => self.pick(&["%r0", "%r0", "%r0", "%r1"]).to_owned(),
            'D' => self.pick(&["%d0", "%d0", "%d1"]).to_owned(),
            'S' => self.pick(&[0, 1, 3, 8, 15, 16, 24, 31]).to_string(),
            'C' => self.pick(&["lt", "le", "gt", "ge", "eq", "ne"]).to_owned(),
            'T' => sign.to_owned(),
            other => other.to_string(),
        };
        template.chars().map(letter).collect::<String>() + "\n"
    }

    fn steps(&mut self, most: usize) -> String {
        (0..self.below(most + 1)).map(|_| self.fill(STEPS)).collect()
    }

    /// Its values are scalars, which the prover knows and the compiler does not, or are loaded.
    fn stanza(&mut self, number: u32, has_pressure: bool) -> String {
        let mut text = String::from("{\n");
        for register in 0..2 {
            text += &match self.below(3) {
                0 => format!(
                    "ld.global.nc.u32 %r{register}, [%own+{}];\n",
                    4 * self.below(NOISE_WORDS / 2)
                ),
                _ => format!("ld.param.u32 %r{register}, [scalars+{}];\n", 4 * self.below(SCALARS)),
            };
            text += &format!(
                "cvt.u16.u32 %h{register}, %r{register}; cvt.s64.s32 %d{register}, %r{register};\n"
            );
        }
        text += &self.steps(4);
        if self.below(3) > 0 {
            text += &(self.fill(TESTS) + "@%p bra over;\n" + &self.steps(2));
        }
        text += &self.fill(ENDINGS);
        if has_pressure {
            text += &format!(".reg .b32 %held<{PRESSURE}>;\n");
            text.extend(
                (0..PRESSURE).map(|it| format!("ld.volatile.global.u32 %held{it}, [%seen];\n")),
            );
            text.extend(
                (0..PRESSURE).map(|it| format!("st.volatile.global.u32 [%seen], %held{it};\n")),
            );
        }
        text + &format!(
            "add.u32 %tmp, %index, 1; st.global.u32 [%seen+{}], %tmp;
            mad.wide.u32 %at, %index, 1, %view; st.global.u8 [%at], 1;\nover:\n}}\n",
            4 * number
        )
    }
}

/// The same for the same seed. A word of `seen` is its index plus one, or 0 if the stanza was left.
pub fn program(seed: u32) -> Program {
    let mut dice = Dice(TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(8)));
    let pressed = dice.below(2 * STANZAS as usize) as u32;
    let stanzas: String =
        (0..STANZAS).map(|number| dice.stanza(number, number == pressed)).collect();
    let ptx = format!(
        ".version 8.0 .target sm_80 .address_size 64
        .entry test(.param .u64 view, .param .u64 seen, .param .u64 noise, .param .align 8 .b8 scalars[{}]) .maxnreg 32 {{
        .local .align 4 .b8 frame[16];
        .reg .b64 %view, %seen, %own, %at, %frame, %scalars, %d<2>; .reg .b32 %index, %tmp, %r<2>; .reg .b16 %h<2>; .reg .pred %p;
        ld.param.u64 %view, [view]; ld.param.u64 %seen, [seen]; ld.param.u64 %own, [noise];
        mov.u64 %frame, frame; mov.u64 %scalars, scalars; mov.u32 %tmp, %tid.x;
        mad.wide.u32 %seen, %tmp, {}, %seen; mad.wide.u32 %own, %tmp, 4, %own;
        {stanzas} }}",
        4 * SCALARS,
        4 * STANZAS
    );
    Program { ptx, noise: dice.edges(NOISE_WORDS), scalars: dice.edges(SCALARS) }
}
