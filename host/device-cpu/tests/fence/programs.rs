//! Random index arithmetic, with guards and loops, that ends in one access. `%r0` to `%r3` and `%d0` to
//! `%d2` hold numbers; `@ACCESS` stands for the access, whose offset is in `%at`.

use proptest::prelude::*;
use proptest::sample::select;

const NUMBERS: &[i64] = &[
    0,
    1,
    1,
    2,
    3,
    4,
    5,
    7,
    8,
    12,
    16,
    31,
    32,
    48,
    100,
    255,
    -1,
    -2,
    -4,
    -7,
    -32,
    0x7fff_fff0,
    0x7fff_ffff,
    -0x8000_0000,
    0x4000_0000,
    0x5555_5556,
];

const STEPS: &[&str] = &[
    "add.s32 R, R, X;",
    "add.s32 R, R, X;",
    "sub.s32 R, X, R;",
    "mul.lo.s32 R, R, X;",
    "mad.lo.s32 R, R, X, R;",
    "mul.hi.T32 R, R, X;",
    "neg.s32 R, R;",
    "not.b32 R, R;",
    "and.b32 R, R, X;",
    "and.b32 R, R, X;",
    "or.b32 R, R, X;",
    "xor.b32 R, R, X;",
    "shl.b32 R, R, S;",
    "shr.T32 R, R, S;",
    "shr.T32 R, R, X;",
    "div.T32 R, R, X;",
    "rem.T32 R, R, X;",
    "min.T32 R, R, X;",
    "max.T32 R, R, X;",
    "bfe.T32 R, R, S, S;",
    "bfi.b32 R, R, X, S, S;",
    // How compilers divide by a constant and take the remainder.
    "mul.hi.s32 %r3, %r0, 0x2aaaaaab; shr.u32 %r2, %r3, 31; shr.s32 %r3, %r3, S; add.s32 %r3, %r3, %r2; mad.lo.s32 R, %r3, -12, %r0;",
    "mul.hi.s32 %r3, %r0, -1840700269; add.s32 %r3, %r3, %r0; shr.u32 %r2, %r3, 31; shr.s32 %r3, %r3, 2; add.s32 %r3, %r3, %r2; mad.lo.s32 R, %r3, -7, %r0;",
    "mul.hi.s32 %r3, %r0, 0x55555555; sub.s32 %r3, %r3, %r0; shr.u32 %r2, %r3, 31; shr.s32 %r3, %r3, 1; add.s32 %r3, %r3, %r2; mad.lo.s32 R, %r3, 3, %r0;",
    "mul.wide.u32 %d2, %r0, 0xcccccccd; shr.u64 %d2, %d2, 34; cvt.u32.u64 %r3, %d2; mad.lo.s32 R, %r3, -5, %r0;",
    "mul.hi.u32 %r3, %r0, N; shr.u32 %r3, %r3, S; mad.lo.s32 R, %r3, N, %r0;",
    "shr.s32 %r3, %r0, 31; shr.u32 %r3, %r3, 27; add.s32 %r3, %r3, %r0; and.b32 %r3, %r3, -32; sub.s32 R, %r0, %r3;",
    "div.T32 %r3, %r0, %n; mul.lo.s32 %r3, %r3, %n; sub.s32 R, %r0, %r3;",
    "add.sat.s32 R, R, X;",
    "TEST selp.b32 R, X, X, %p;",
    "TEST @%p add.s32 R, R, X;",
    "TEST @!%p mov.b32 R, X;",
    "cvt.u16.u32 %h, R; add.u16 %h, %h, 0x7ffa; cvt.T32.T16 R, %h;",
    "cvt.T32.T8 R, R;",
    "ld.global.T8 R, [%noise+S];",
    "ld.global.u32 R, [%noise];",
    "mul.wide.T32 D, R, X;",
    "mad.wide.T32 D, R, X, D;",
    "cvt.T64.T32 D, R;",
    "cvt.u32.u64 R, D;",
    "add.s64 D, D, D;",
    "sub.s64 D, D, D;",
    "shl.b64 D, D, S;",
    "shr.T64 D, D, S;",
    "and.b64 D, D, N;",
    "shl.b64 %at, D, 32; shr.T64 D, %at, 30;",
];

const TESTS: &[&str] = &[
    "setp.C.T32 %p, R, X;",
    "setp.C.T32 %p, R, X;",
    "setp.C.T64 %p, D, N;",
    "setp.C.T32 %q, R, X; setp.C.L.T32 %p, R, X, %q;",
    "setp.C.T32 %q, R, X; setp.C.L.T32 %q|%p, R, X, !%q;",
    "setp.C.T32 %p, R, X; setp.C.T32 %q, R, X; L.pred %p, %p, %q;",
];

const OFFSETS: &[&str] = &[
    "cvt.T64.T32 %at, R;",
    "mul.wide.T32 %at, R, 4;",
    "mov.b64 %at, D;",
    "mad.wide.s32 %at, R, -4, D;",
];

/// Each has `%i` for its counter and `BODY` inside. `%passes` counts for the test, which ends a loop that runs long.
const LOOPS: &[&str] = &[
    "mov.b32 %i, X; again: BODY add.s32 %i, %i, K; setp.C.T32 %p, %i, X; @%p bra again;",
    "mov.b32 %i, X; again: setp.C.T32 %p, %i, X; @%p bra done; BODY add.s32 %i, %i, K; bra again; done:",
    "mov.b32 %i, R; setp.ge.s32 %p, %i, %n; @%p bra done; again: BODY add.s32 %i, %i, S; setp.lt.s32 %p, %i, %n; @%p bra again; done:",
    "and.b32 %i, R, 3; setp.eq.s32 %p, %i, 0; @%p bra done; again: BODY add.s32 %i, %i, -1; setp.ne.s32 %p, %i, 0; @%p bra again; done:",
    "mov.b32 %i, %n; again: BODY TEST @%p bra done; add.s32 %i, %i, -4; setp.ne.s32 %p, %i, 0; @%p bra again; done:",
    "mov.b32 %i, 64; again: BODY shr.u32 %i, %i, 1; setp.ne.s32 %p, %i, 0; @%p bra again;",
    "mov.b32 %i, 0; again: add.s32 %i, %i, 1; TEST @%p bra next; BODY next: setp.lt.u32 %p, %i, 5; @%p bra again;",
];
const IN_EVERY_PASS: &str = "add.u32 %passes, %passes, 1; red.global.max.u32 [%noise+64], %passes; ld.global.u32 %limit, [%noise+68]; setp.gt.u32 %q, %passes, %limit; @%q exit;";

/// Draws one choice after another from a list of numbers.
struct Dice(std::vec::IntoIter<usize>);

impl Dice {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.next().unwrap_or(0) % choices.len()]
    }

    /// Gives each capital letter a value. A `T` keeps its value through an instruction.
    fn fill(&mut self, template: &str) -> String {
        let (mut text, mut sign) = (String::new(), self.pick(&["s", "u"]));
        for character in template.replace("TEST", self.pick(TESTS)).chars() {
            match character {
                'R' => text += self.pick(&["%r0", "%r0", "%r1", "%r2", "%r3"]),
                'D' => text += self.pick(&["%d0", "%d0", "%d1", "%d2"]),
                'X' if self.pick(&[true, false]) => {
                    text += self.pick(&["%r0", "%r1", "%r2", "%n", "%n"])
                }
                'X' | 'N' => text += &self.pick(NUMBERS).to_string(),
                'S' => text += &self.pick(&[0, 1, 2, 3, 5, 8, 31, 32, 33]).to_string(),
                'K' => text += &self.pick(&[1, 2, 32, -1, -3, 0x4000_0000]).to_string(),
                'C' => text += self.pick(&["lt", "lt", "le", "gt", "ge", "ne", "eq"]),
                'L' => text += self.pick(&["and", "or", "xor"]),
                'T' => text += sign,
                ';' => (text, sign) = (text + ";\n", self.pick(&["s", "u"])),
                other => text.push(other),
            }
        }
        text
    }

    fn steps(&mut self, most: usize) -> String {
        let count = self.0.next().unwrap_or(0) % (most + 1);
        (0..count).map(|_| self.fill_one(STEPS)).collect()
    }

    fn fill_one(&mut self, templates: &[&str]) -> String {
        let template = self.pick(templates);
        self.fill(template)
    }

    fn nest(&mut self, depth: u32) -> String {
        let inner = match depth {
            0 => self.fill_one(OFFSETS) + self.pick(&["@ACCESS", "@ACCESS", "@%p @ACCESS"]),
            _ => self.nest(depth - 1),
        };
        let (before, after) = (self.steps(3), self.steps(1));
        let wrapped = match self.pick(&[0, 1, 2, 3, 3, 3]) {
            0 => inner,
            1 => self.fill("TEST @%p bra over;") + &inner + "over:",
            2 => {
                self.fill("TEST @%p bra other;")
                    + &self.steps(2)
                    + "bra joined; other:"
                    + &self.steps(2)
                    + "joined:"
                    + &inner
            }
            _ => {
                let (start, end) = self.pick(LOOPS).split_once("BODY").unwrap();
                let used = self.fill_one(&[
                    "mov.b32 R, %i;",
                    "add.s32 %r0, %i, %r1;",
                    "add.s64 %d0, %d0, N;",
                    "",
                ]);
                [self.fill(start), IN_EVERY_PASS.into(), used, inner, after, self.fill(end)]
                    .concat()
            }
        };
        format!("{before}{{ .reg .b32 %i; {wrapped} }}\n")
    }
}

/// The code, and the value of `%n`.
pub fn program() -> impl Strategy<Value = (String, i64)> {
    let code = (prop::collection::vec(0..5040_usize, 400), 0..3_u32)
        .prop_map(|(numbers, depth)| Dice(numbers.into_iter()).nest(depth));
    (code, select(NUMBERS))
}
