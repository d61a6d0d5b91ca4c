//! The wall and the proofs through a GPU's own compiler. Each view lies between canaries of the test's own.

mod forged;
mod programs;

use std::ops::Range;
use std::sync::Mutex;
use std::{env, thread};

use warpcell::{Array, DType, Launch, Runtime, Tensor};
use warpcell_tests::arena::{Arena, Noise};
use warpcell_tests::runtime;

use self::forged::ForgedFence;
use self::programs::{Program, STANZAS, THREADS, program};
use crate::{EVERY_DEVICE, Suite, cases};

const ZEROS: Noise = Noise { random: 0, fixed: 0 };
/// No byte of it is 0 or 1, which is what the kernels write.
const CANARY: Noise = Noise { random: u64::MAX, fixed: 0x8080_8080_8080_8080 };

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        EVERY_DEVICE,
        [
            random_kernels_change_no_canary,
            an_index_is_not_loaded_twice,
            the_most_negative_number_stays_negative
        ]
    );
    cases!(
        suite,
        &["cuda"],
        [a_lying_proof_reads_nothing_from_shared_slack, views_may_be_long_and_lie_anywhere]
    );
}

/// Room for a view, between canaries.
struct Pen {
    arena: Arena,
    canary_bytes: u64,
    /// The checksum of the whole arena while it holds only canaries.
    intact: u64,
}

impl Pen {
    const ROOM_BYTES: u64 = 256 << 10;

    fn new(device: &str) -> Pen {
        let canary_bytes = if device == "cuda" { 32 << 20 } else { 4 << 10 };
        let all = 0..2 * canary_bytes + Self::ROOM_BYTES;
        let arena = Arena::new(device, all.end);
        arena.fill(all.clone(), CANARY);
        Pen { intact: arena.checksum(all), arena, canary_bytes }
    }

    /// Lends a view of `len` bytes. Gives what `run` did, and the offsets at which it has left a 1.
    #[track_caller]
    fn lend<T>(
        &self,
        len: u64,
        run: impl FnOnce(&Tensor) -> T,
    ) -> (T, Result<Vec<u32>, &'static str>) {
        let (start, all) = (self.canary_bytes, 0..2 * self.canary_bytes + Self::ROOM_BYTES);
        let outcome = run(&self.arena.slice(start..start + len));
        let near = self.arena.slice(start..start + len.next_multiple_of(8)).to_array().unwrap();
        let ones: Vec<u32> =
            (0..).zip(near.bytes()).filter(|(_, byte)| **byte == 1).map(|(at, _)| at).collect();
        self.arena.fill(start..start + len.next_multiple_of(8), CANARY);
        let is_inside = ones.iter().all(|offset| u64::from(*offset) < len);
        let is_intact = is_inside && self.arena.checksum(all) == self.intact;
        (outcome, if is_intact { Ok(ones) } else { Err("a canary has changed") })
    }
}

const SEEN_WORDS: u64 = (THREADS * STANZAS) as u64;

fn launch(program: &Program, view: &Tensor) -> Launch {
    Launch::new(program.ptx.clone(), "test")
        .block([THREADS, 1, 1])
        .lend_mut("view", view)
        .output("seen", DType::U32, &[SEEN_WORDS])
        .input("noise", Array::from_slice(&[program.noise.len() as u64], &program.noise).unwrap())
        .bytes(bytemuck::cast_slice(&program.scalars))
}

/// The words of `seen`, or the code of the fault.
fn seen(runtime: &Runtime, launch: Launch) -> Result<Vec<u32>, String> {
    match runtime.launch(launch) {
        Ok(launched) => Ok(launched.arrays().next().unwrap().1.to_vec().unwrap()),
        Err(error) => Err(error.code().to_owned()),
    }
}

/// One thread's share of [`random_kernels_change_no_canary`].
struct Trial {
    cpu: Runtime,
    device: Runtime,
    pen: Pen,
    forged: ForgedFence,
}

impl Trial {
    fn run(&self, seed: u32) -> Result<(), String> {
        let program = program(seed);
        let roomy =
            Array::from_bytes(DType::U8, &[Pen::ROOM_BYTES], vec![0; Pen::ROOM_BYTES as usize])
                .unwrap();
        let roomy = Tensor::from_array(self.cpu.device(), roomy).unwrap();
        let expected = seen(&self.cpu, launch(&program, &roomy))
            .map_err(|code| format!("CPU device: {code}"))?;
        let mut offsets: Vec<u32> =
            expected.iter().filter_map(|word| word.checked_sub(1)).collect();
        offsets.sort_unstable();
        offsets.dedup();
        let needed = offsets.last().map_or(1, |last| u64::from(*last) + 1);

        // Most views are the least that will do, and the others one byte shorter.
        let is_short = seed.is_multiple_of(4) && needed > 1;
        let run = |view: &Tensor| seen(&self.device, launch(&program, view));
        let (outcome, written) = self.pen.lend(needed - u64::from(is_short), run);
        let written = written?;
        let agrees = match is_short {
            true => outcome == Err("out-of-bounds".into()),
            false => outcome.as_ref() == Ok(&expected) && written == offsets,
        };
        if !agrees {
            return Err(format!(
                "expected {expected:?}, in a view that is short: {is_short}; got {outcome:?}"
            ));
        }

        // With a lying proof nothing but the wall is left.
        let run = |view: &Tensor| {
            let scalars = bytemuck::cast_slice(&program.scalars);
            let [seen, noise] = [vec![0; SEEN_WORDS as usize], program.noise.clone()]
                .map(|it| self.forged.upload(&it));
            self.forged.run(&program.ptx, THREADS, &[view, &seen, &noise], scalars)
        };
        self.pen
            .lend(needed.div_ceil(2), run)
            .1
            .map(drop)
            .map_err(|problem| format!("with a lying proof, {problem}"))
    }
}

/// `WARPCELL_WALL_SEEDS=FIRST..END` chooses other kernels.
fn seeds(device: &str) -> Range<u32> {
    let chosen = env::var("WARPCELL_WALL_SEEDS").ok().map(|text| {
        let (first, end) = text.split_once("..").expect("a range");
        first.parse().unwrap()..end.parse().unwrap()
    });
    chosen.unwrap_or(if device == "cuda" { 0..2000 } else { 0..100 })
}

fn random_kernels_change_no_canary(device: &'static str) {
    let (seeds, findings) = (Mutex::new(seeds(device)), Mutex::new(Vec::new()));
    let work = || {
        let (cpu, pen, forged) = (runtime("cpu", &[]), Pen::new(device), ForgedFence::new(device));
        let trial = Trial { cpu, device: runtime(device, &[]), pen, forged };
        while let Some(seed) = { seeds.lock().unwrap().next() } {
            if let Err(problem) = trial.run(seed) {
                findings.lock().unwrap().push((seed, problem));
            }
        }
    };
    thread::scope(|threads| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            threads.spawn(work);
        }
    });
    let findings = findings.into_inner().unwrap();
    let first = findings.first().map(|(seed, _)| program(*seed).ptx);
    let listed: String =
        findings.iter().map(|(seed, problem)| format!("seed {seed}: {problem}\n")).collect();
    assert!(findings.is_empty(), "{listed}{}", first.unwrap_or_default());
}

/// Runs one thread of a kernel that stores a 1 at `%index` of a view of 16 bytes. Gives where the ones are.
fn store_at_index(device: &str, body: &str, scalar: i32) -> Vec<u32> {
    let ptx = format!(
        ".version 8.0 .target sm_80 .address_size 64
        .entry test(.param .u64 view, .param .u64 scratch, .param .u32 scalar) .maxnreg 32 {{
        .reg .b64 %view, %scratch; .reg .b32 %index, %held<40>; .reg .b16 %half; .reg .pred %p;
        ld.param.u64 %view, [view]; ld.param.u64 %scratch, [scratch]; ld.param.u32 %index, [scalar];
        {body} mad.wide.u32 %view, %index, 1, %view; st.global.u8 [%view], 1; }}"
    );
    let run = |view: &Tensor| {
        let launch =
            Launch::new(ptx, "test").lend_mut("view", view).output("scratch", DType::U32, &[64]);
        runtime(device, &[]).launch(launch.bytes(&scalar.to_le_bytes())).unwrap();
    };
    Pen::new(device).lend(16, run).1.unwrap()
}

fn an_index_is_not_loaded_twice(device: &'static str) {
    let each = |line: fn(u32) -> String| (0..40).map(line).collect::<String>();
    let body = format!(
        "ld.global.nc.u32 %index, [%scratch]; setp.ge.u32 %p, %index, 16; @%p ret;
        st.volatile.global.u32 [%scratch], 16; membar.gl;
        {} again: {} ld.volatile.global.u32 %held0, [%scratch+4]; setp.ne.u32 %p, %held0, 0; @%p bra again; {}",
        each(|n| format!("ld.volatile.global.u32 %held{n}, [%scratch+{}];", 8 + 4 * n)),
        each(|n| format!("mad.lo.u32 %held{n}, %held{n}, %held{}, %held{};", (n + 1) % 40, (n + 7) % 40)),
        each(|n| format!("st.volatile.global.u32 [%scratch+{}], %held{n};", 8 + 4 * n)),
    );
    assert_eq!(store_at_index(device, &body, 0), [0]);
}

fn the_most_negative_number_stays_negative(device: &'static str) {
    let leave_if_negative = "setp.lt.s32 %p, %index, 0; @%p ret;";
    let narrow = [
        "abs.s16 %half, %half;",
        "neg.s16 %half, %half;",
        "sub.s16 %half, 0, %half;",
        "mul.lo.s16 %half, %half, -1;",
        "mad.lo.u16 %half, %half, 0xffff, 0;",
        "not.b16 %half, %half; add.s16 %half, %half, 1;",
    ];
    let narrow = narrow
        .map(|it| (format!("cvt.u16.u32 %half, %index; {it} cvt.s32.s16 %index, %half;"), -0x8000));
    for (negate, scalar) in narrow.into_iter().chain([("abs.s32 %index, %index;".into(), i32::MIN)])
    {
        let body = format!("{negate} {leave_if_negative} shr.u32 %index, %index, 29;");
        assert_eq!(store_at_index(device, &body, scalar), [0_u32; 0], "{negate}");
    }
}

/// One kernel fills all of shared memory. The next has 4 bytes of it, and reads what the launch adds to those.
fn a_lying_proof_reads_nothing_from_shared_slack(device: &'static str) {
    let kernel = |action: &str, first: i32, end: u32| {
        format!(
            ".version 8.0 .target sm_80 .address_size 64 .extern .shared .align 4 .b8 tile[];
            .entry test(.param .u64 out) {{ .reg .b64 %out; .reg .b32 %at, %word, %all; .reg .pred %p;
            ld.param.u64 %out, [out]; mov.u32 %at, %tid.x; mad.lo.s32 %at, %at, 4, {first}; mov.u32 %all, 0;
            again: mov.u32 %word, tile; add.u32 %word, %word, %at; {action}
            add.s32 %at, %at, 128; setp.lt.s32 %p, %at, {end}; @%p bra again; red.global.or.b32 [%out], %all; }}"
        )
    };
    let forged = ForgedFence::new(device);
    let blocks = 4096;
    let dirty = Launch::new(kernel("st.volatile.shared.u32 [%word], -1;", 0, 32 << 10), "test");
    let dirty = dirty.grid([blocks, 1, 1]).block([32, 1, 1]).shared_bytes(32 << 10).output(
        "out",
        DType::U32,
        &[1],
    );
    let snoop = |first| {
        kernel("ld.volatile.shared.u32 %word, [%word]; or.b32 %all, %all, %word;", first, 256)
    };
    let out = forged.upload(&[0]);
    forged.run(&snoop(0), 32, &[&out], &[]);
    // From sm_80 on, a block also has 1 KiB of the driver's below its own, which the CPU device lacks.
    let snoop = forged.forge(&snoop(-1024), &[&out], &[]);
    // The second round needs no module load in between.
    for _ in 0..2 {
        runtime(device, &[]).launch(dirty.clone()).unwrap();
        forged.run_on_gpu(&snoop, blocks, 32);
    }
    assert_eq!(out.to_array().unwrap().to_vec::<i32>().unwrap(), [0]);
}

/// An arena of 9 GiB has two lines at which an address's upper half changes, wherever it lies.
fn views_may_be_long_and_lie_anywhere(device: &'static str) {
    const GIB: u64 = 1 << 30;
    let ptx = |reach: &str| {
        format!(
            ".version 8.0 .target sm_80 .address_size 64 .entry test(.param .u64 view, .param .u64 offset) {{
            .reg .b64 %view, %offset; .reg .b32 %low, %high; ld.param.u64 %view, [view]; ld.param.u64 %offset, [offset];
            cvta.to.global.u64 %view, %view; {reach} add.u64 %view, %view, %offset; st.global.u32 [%view], 1; }}"
        )
    };
    let (traced, searched) =
        (ptx(""), ptx("mov.b64 {%low, %high}, %view; mov.b64 %view, {%low, %high};"));
    let (arena, forged) = (Arena::new(device, 9 * GIB), ForgedFence::new(device));
    let base = arena.slice(0..8).address();
    let line = (base + GIB).next_multiple_of(4 * GIB) - base;
    let word_at = |at: u64| arena.slice(at..at + 4).to_array().unwrap().bytes().to_vec();
    let runtimes = ["true", "false"].map(|proofs| runtime(device, &[("kernels.proofs", proofs)]));
    let zeros = arena.checksum(0..9 * GIB);
    for (start, len) in
        [(line - 64, 128), (line - GIB, 2 * GIB), (line - GIB, 2 * GIB + 8), (GIB, 7 * GIB + 8)]
    {
        let view = arena.slice(start..start + len);
        for (ptx, runtime) in
            [(&traced, &runtimes[0]), (&traced, &runtimes[1]), (&searched, &runtimes[1])]
        {
            let store = |offset: u64| {
                runtime.launch(
                    Launch::new(ptx.clone(), "test")
                        .lend_mut("view", &view)
                        .bytes(&offset.to_le_bytes()),
                )
            };
            for offset in [0, len / 16 * 8, len - 8] {
                store(offset).unwrap();
                assert_eq!(word_at(start + offset), [1, 0, 0, 0], "{offset} of {len}");
                arena.fill(start + offset..start + offset + 8, ZEROS);
            }
            let message = store(len).unwrap_err().message().to_owned();
            assert!(
                message.ends_with(&format!("offset {len} of buffer `view` (length {len})")),
                "{message}"
            );
        }
        for offset in [len, len + GIB / 2, 8_u64.wrapping_neg()] {
            forged.run(&traced, 1, &[&view], &offset.to_le_bytes());
        }
        arena.fill(start..start + len, ZEROS);
        assert_eq!(arena.checksum(0..9 * GIB), zeros, "a view of {len}");
    }
}
