//! Each kind of instruction at its worst on a full GPU, beside what the fence's weights charge for it. The time
//! that a stop takes rests on no ratio here being far above 1.

use std::sync::Arc;
use std::time::Duration;

use warpcell::Launch;
use warpcell_ptx::fence::{Grant, NANOSECONDS_PER_WEIGHT};
use warpcell_ptx::prove::Prover;
use warpcell_ptx::{Module, Verified};
use warpcell_tests::arena::Arena;
use warpcell_tests::runtime;

use crate::Result;
use crate::table::Table;

/// Two blocks for each multiprocessor of an H100 or an H200.
const SIZES: [[u32; 3]; 2] = [[264, 1, 1], [1024, 1, 1]];
const VIEW_BYTES: u64 = 4 << 30;
/// Each probe runs for about this weight, so that it ends soon even if the weight is far too low.
const WORK: u64 = 50_000;
const COPIES_IN_A_PASS: usize = 8;

/// Makes `%x` another number, which differs from lane to lane.
const NEXT: &str = "mad.lo.u32 %x, %x, 2654435761, 12345;";
/// Points `%at` at a random line of the view.
const SCATTER: &str = "mad.lo.u32 %x, %x, 2654435761, 12345; and.b32 %y, %x, 0xffffff80; mad.wide.u32 %at, %y, 1, %view;";
const FRAGMENT: &str = "{%f0, %f1, %f2, %f3, %f4, %f5, %f6, %f7}";

struct Probe {
    name: &'static str,
    /// It changes `%x`, `%sum`, `%wide` or `%double`, which are all stored at the end.
    step: String,
    /// The size of the parameter `table`.
    table_bytes: u32,
    /// The views that are given beside the large one.
    more_views: u32,
}

fn probes() -> Vec<Probe> {
    let probe =
        |name, step: &str| Probe { name, step: step.to_owned(), table_bytes: 16, more_views: 0 };
    let gather = |name, table_bytes: u32| {
        let step = format!(
            "{NEXT} shr.u32 %y, %x, 8; and.b32 %y, %y, {}; mov.u64 %at, table; mad.wide.u32 %at, %y, 1, %at;
            ld.param.u32 %y, [%at]; add.u32 %sum, %sum, %y;",
            (1 << table_bytes.ilog2()) - 64
        );
        Probe { table_bytes, ..probe(name, &step) }
    };
    let search = |name, more_views| {
        let step = "mov.b64 {%y, %z}, %view; mov.b64 %at, {%y, %z}; ld.volatile.global.u32 %y, [%at]; add.u32 %sum, %sum, %y;";
        Probe { more_views, ..probe(name, step) }
    };
    let in_one_bank = "and.b32 %y, %t, 31; shl.b32 %y, %y, 7;";
    let in_frame = format!(
        "{NEXT} shr.u32 %y, %x, 20; and.b32 %y, %y, 2032; mov.u64 %at, frame; mad.wide.u32 %at, %y, 1, %at;"
    );
    vec![
        probe("mad", NEXT),
        probe("mul.hi.u64", "mul.hi.u64 %wide, %wide, %wide; or.b64 %wide, %wide, %view;"),
        probe(
            "popc, brev and clz of 64 bits",
            "brev.b64 %wide, %wide; popc.b64 %y, %wide; clz.b64 %z, %wide; mov.b64 %wide, {%y, %z};",
        ),
        probe("sin", "sin.approx.f32 %x, %x;"),
        probe("cvt", "cvt.rn.f32.u64 %x, %wide; cvt.rzi.s64.f32 %wide, %x;"),
        probe("fma.f64", "fma.rn.f64 %double, %double, %double, %double;"),
        probe("bfi.b64", "bfi.b64 %wide, %view, %wide, %x, %t; cvt.u32.u64 %x, %wide;"),
        probe("vavrg4", "vavrg4.s32.s32.s32.sat %x, %x, %t, %x;"),
        probe("div.s64", "div.s64 %at, %wide, %view; mad.lo.u64 %wide, %wide, %view, %at;"),
        probe(
            "div.f64 of subnormals",
            "and.b64 %at, %wide, 0xffffffffff; div.rp.f64 %double, %at, %wide; xor.b64 %wide, %wide, %double;",
        ),
        probe(
            "sqrt.f64 of subnormals",
            "and.b64 %at, %wide, 0xffffffffff; sqrt.rp.f64 %wide, %at;",
        ),
        probe("fns", "fns.b32 %y, %x, 0, %t; add.u32 %x, %x, %y;"),
        probe("shfl", "shfl.sync.idx.b32 %x, %x, %x, 31, -1;"),
        probe("redux", "redux.sync.add.u32 %y, %x, -1; add.u32 %x, %x, %y;"),
        probe("match", "match.any.sync.b64 %y, %wide, -1; mad.wide.u32 %wide, %y, %x, %wide;"),
        probe("barrier", "setp.eq.u32 %p, %x, 1; bar.red.popc.u32 %x, 0, %p;"),
        probe(
            "wmma.mma",
            &format!(
                "wmma.mma.sync.aligned.row.row.m16n16k16.f32.f32 {FRAGMENT}, {FRAGMENT}, {FRAGMENT}, {FRAGMENT}; add.u32 %sum, %sum, %f0;"
            ),
        ),
        probe(
            "mma of 4 bits",
            "mma.sync.aligned.m16n8k64.row.col.s32.s4.s4.s32 {%x, %f1, %f2, %f3}, {%x, %f1, %f2, %f3}, {%x, %f1}, {%x, %f1, %f2, %f3};",
        ),
        probe(
            "membar.sys after a store",
            &format!("{SCATTER} st.global.u32 [%at], 0; membar.sys;"),
        ),
        probe("st.release.sys", &format!("{SCATTER} st.release.sys.global.u32 [%at], 0;")),
        probe("nanosleep", "nanosleep.u32 1000000;"),
        probe(
            "ld.shared in one bank",
            &format!(
                "{in_one_bank} ld.volatile.shared.v4.u32 {{%f0, %f1, %f2, %z}}, [%y]; add.u32 %sum, %sum, %z;"
            ),
        ),
        probe("atom.shared.u32 at one address", "atom.shared.inc.u32 %x, [tile], %x;"),
        probe(
            "atom.shared.f16 at one address",
            "mov.b16 %half, 0x1000; atom.shared.exch.b32 %y, [tile], %x; atom.shared.add.noftz.f16 %half, [tile], %half;",
        ),
        probe(
            "atom.shared.f64 at one address",
            "atom.shared.add.f64 %double, [tile], 0d3ff0000000000000;",
        ),
        probe(
            "ld.global, scattered",
            &format!("{SCATTER} ld.global.u32 %y, [%at]; add.u32 %sum, %sum, %y;"),
        ),
        probe(
            "ld.global.L2::256B, scattered",
            &format!("{SCATTER} ld.global.L2::256B.u32 %y, [%at]; add.u32 %sum, %sum, %y;"),
        ),
        probe("st.global of a byte, scattered", &format!("{SCATTER} st.global.u8 [%at], 0;")),
        probe(
            "ld.volatile at one address",
            "ld.volatile.global.u32 %y, [%view]; add.u32 %sum, %sum, %y;",
        ),
        probe("st.volatile at one address", "st.volatile.global.u32 [%view], 0;"),
        probe(
            "cp.async, scattered",
            &format!("{SCATTER} cp.async.cg.shared.global [tile], [%at], 16;"),
        ),
        probe(
            "wmma.load, scattered",
            &format!(
                "{SCATTER} and.b32 %y, %x, 0x7fffff80; shfl.sync.idx.b32 %y, %y, 0, 31, -1; and.b32 %y, %y, 0x7fffff80; mad.wide.u32 %at, %y, 1, %view; wmma.load.c.sync.aligned.col.m8n32k16.global.f32 {FRAGMENT}, [%at], 4000000; add.u32 %sum, %sum, %f0;"
            ),
        ),
        probe(
            "ld.local, scattered",
            &format!("{in_frame} ld.local.u32 %y, [%at]; add.u32 %sum, %sum, %y;"),
        ),
        probe(
            "st.local.v4, scattered",
            &format!(
                "{in_frame} st.local.v4.u32 [%at], {{%x, %x, %x, %x}}; ld.local.u32 %y, [frame]; add.u32 %sum, %sum, %y;"
            ),
        ),
        probe("atom.cas.b64 at one address", "atom.global.cas.b64 %wide, [%view], %wide, 0;"),
        probe(
            "atom.v8.f16 at one address",
            "mov.b16 %half, 0; red.global.add.noftz.v8.f16 [%view], {%half, %half, %half, %half, %half, %half, %half, %half};",
        ),
        probe(
            "atom.sys.f64 at one address",
            "atom.acq_rel.sys.global.add.f64 %double, [%view], 0d0000000000000000;",
        ),
        gather("ld.param over 4 KiB", 4096),
        gather("ld.param over 16 KiB", 16 << 10),
        search("a search among 2 views", 1),
        search("a search among 200 views", 199),
    ]
}

fn ptx(probe: &Probe) -> String {
    let views: String =
        (0..probe.more_views).map(|number| format!(", .param .u64 view{number}")).collect();
    let frame = if probe.step.contains("frame") { ".local .align 16 .b8 frame[2048];" } else { "" };
    format!(
        ".version 8.3 .target sm_90 .address_size 64
        .entry probe(.param .u64 view, .param .u64 passes, .param .align 16 .b8 table[{}]{views}) .maxntid 1024 .minnctapersm 2 {{
        .shared .align 16 .b8 tile[4096]; {frame}
        .reg .b64 %view, %at, %wide, %double; .reg .b32 %t, %x, %y, %z, %sum, %left, %f<8>; .reg .b16 %half; .reg .pred %p;
        ld.param.u64 %view, [view]; ld.param.u32 %left, [passes];
        mov.u32 %t, %tid.x; mov.u32 %x, %ctaid.x; mad.lo.u32 %x, %x, 1024, %t; {NEXT}
        mul.wide.u32 %wide, %x, %x; cvt.rn.f64.u32 %double, %t; ld.shared.u32 %sum, [tile];
        again: .pragma \"nounroll\"; {}
        add.s32 %left, %left, -1; setp.gt.s32 %p, %left, 0; @%p bra again;
        xor.b64 %wide, %wide, %double; mad.wide.u32 %wide, %sum, 3, %wide; mad.wide.u32 %wide, %x, 5, %wide;
        setp.eq.u64 %p, %wide, 0x123456789; @%p st.global.u32 [%view], 0; }}",
        probe.table_bytes,
        probe.step.repeat(COPIES_IN_A_PASS)
    )
}

/// The weight of one thread's work in so many passes.
fn work(ptx: &str, passes: u64) -> Result<u64> {
    let kernel = Arc::new(Verified::new(&Arc::new(Module::parse(ptx.as_bytes())?), 0)?);
    let view = Grant { address: 1 << 40, len: VIEW_BYTES, writable: true, param: Some(0) };
    let mut params = [view.address, passes].map(u64::to_le_bytes).concat();
    params.resize(kernel.signature().param_bytes as usize, 0);
    let proved =
        Prover::new(kernel).and_then(|it| it.prove(&it.premises(SIZES, 0, &params, &[view])?));
    Ok(proved.ok_or("the probe's work has no bound")?.work)
}

pub fn measure(table: &mut Table) -> Result<()> {
    // A search goes by address, so the large view comes after the small ones.
    const SMALL_BYTES: u64 = 4096;
    let (arena, runtime) =
        (Arena::new("cuda", SMALL_BYTES + VIEW_BYTES), runtime("cuda", &[("timeout", "5s")]));
    for probe in probes() {
        let text = ptx(&probe);
        let passes = (WORK / (work(&text, 2)? - work(&text, 1)?)).max(1);
        let launch = Launch::new(text.clone(), "probe").grid(SIZES[0]).block(SIZES[1]);
        let launch = launch.lend_mut("view", &arena.slice(SMALL_BYTES..SMALL_BYTES + VIEW_BYTES));
        let launch =
            launch.bytes(&passes.to_le_bytes()).bytes(&vec![0; probe.table_bytes as usize]);
        let small = |number: u32| arena.slice(16 * u64::from(number)..16 * u64::from(number) + 8);
        let launch = (0..probe.more_views)
            .fold(launch, |it, number| it.lend(format!("v{number}"), &small(number)));
        let charged = Duration::from_nanos(work(&text, passes)? * NANOSECONDS_PER_WEIGHT);
        match runtime.launch(launch.repeat(3)) {
            Ok(launched) => {
                _ = table
                    .compare(&format!("weight: {}", probe.name), [launched.kernel_time(), charged])
            }
            Err(error) => table.skip(probe.name, error.message()),
        }
    }
    Ok(())
}

#[test]
fn every_probe_is_accepted_and_has_a_bound() {
    for probe in probes() {
        let bound = work(&ptx(&probe), 2).unwrap_or_else(|error| panic!("{}: {error}", probe.name));
        assert!(bound < 1 << 24, "{}: {bound}", probe.name);
    }
}
