//! Kernels that break rules, or look for what others left, on every device.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use warpcell::{Array, Call, DType, Launch, Value};
use warpcell_tests::{noise, plugin_path, runtime};

use crate::support::instantiate;
use crate::{EVERY_DEVICE, Suite, cases};

/// The kernel, its offset, the code and the end of the report. `values` has 36 bytes.
const BREACHES: &[(&str, i64, &str, &str)] = &[
    ("store", 36, "out-of-bounds", "write of 4 bytes at offset 36 of buffer `values` (length 36)"),
    ("load", 36, "out-of-bounds", "read of 4 bytes at offset 36 of buffer `values` (length 36)"),
    (
        "add",
        36,
        "out-of-bounds",
        "atomic update of 4 bytes at offset 36 of buffer `values` (length 36)",
    ),
    ("store", -4, "out-of-bounds", "at offset -4 of buffer `values` (length 36)"),
    ("load", -(15 << 20), "out-of-bounds", "at offset -15728640 of buffer `values` (length 36)"),
    ("add", 15 << 20, "out-of-bounds", "at offset 15728640 of buffer `values` (length 36)"),
    // Into the launch's other view.
    ("store", 64, "out-of-bounds", "at offset 64 of buffer `values` (length 36)"),
    (
        "store_vector",
        32,
        "out-of-bounds",
        "write of 16 bytes at offset 32 of buffer `values` (length 36)",
    ),
    ("store", 2, "misaligned", "write of 4 bytes at offset 2 of buffer `values` (length 36)"),
    (
        "store_vector",
        8,
        "misaligned",
        "write of 16 bytes at offset 8 of buffer `values` (length 36)",
    ),
    (
        "store",
        0,
        "read-only",
        "write of 4 bytes at offset 0 of read-only buffer `values` (length 36)",
    ),
    (
        "add",
        4,
        "read-only",
        "update of 4 bytes at offset 4 of read-only buffer `values` (length 36)",
    ),
    ("store_through_table", 36, "out-of-bounds", "at offset 36 of buffer `values` (length 36)"),
    ("store_through_table", 0, "read-only", "of read-only buffer `values` (length 36)"),
    ("store_to_variable", 16, "out-of-bounds", "at offset 16 of variable `counters` (length 16)"),
    ("load_constant", 16, "out-of-bounds", "at offset 16 of constant `factors` (length 16)"),
    ("store_shared", 32, "out-of-bounds", "at offset 32 of shared memory (length 32)"),
    ("store_shared", -4, "out-of-bounds", "at offset -4 of shared memory (length 32)"),
    ("store_local", 32, "out-of-bounds", "at offset 32 of local memory (length 32)"),
    ("store_local", -4, "out-of-bounds", "at offset -4 of local memory (length 32)"),
    ("store_generic", 32, "out-of-bounds", "at offset 32 of shared memory (length 32)"),
    ("copy_async", 32, "out-of-bounds", "at offset 32 of buffer `values` (length 36)"),
    ("trap", 0, "trap", "the kernel executed `trap`"),
    ("fail", 0, "trap", "in `void fail(int *, int *, long long)`"),
];

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        EVERY_DEVICE,
        [
            broken_rules_harm_nobody,
            a_report_names_the_source_line,
            nothing_is_left_to_read,
            kernels_print_to_the_log,
            a_partial_warp_runs_no_matrix_instruction
        ]
    );
}

fn broken_rules_harm_nobody(device: &'static str) {
    let runtime = runtime(device, &[]);
    let plugin = runtime.load_file(plugin_path("rule-breaker")).unwrap();
    let mut keeper = plugin.instantiate().unwrap();
    let mut heat = instantiate(&runtime, "heat");
    let grid = Array::from_slice(&[64, 64], &noise(64 * 64)).unwrap();
    let mut compute = || {
        heat.call(Call::new().input("grid", grid.clone()).param("memory", "device"))
            .unwrap()
            .array("grid")
            .unwrap()
            .clone()
    };
    let (expected, is_over) = (compute(), AtomicBool::new(false));

    let mut keep_canaries =
        || match keeper.call(Call::new().entry("keeps-canaries")).unwrap().value("address") {
            Ok(Value::Integer(address)) => *address,
            other => panic!("{other:?}"),
        };
    let breach = |kernel: &str, offset: i64, code: &str, ending: &str| {
        let call = Call::new()
            .param("kernel", kernel)
            .param("offset", offset)
            .param("read-only", code == "read-only");
        let error = plugin.call(call).map(drop).expect_err(kernel);
        let has_place = error.message().starts_with(&format!("kernel `{kernel}`, PTX line "))
            && error.message().contains(", block (0, 0, 0), thread (0, 0, 0): ");
        assert!(
            error.code() == code && has_place && error.message().ends_with(ending),
            "{kernel} at {offset}: {error:?}"
        );
    };
    thread::scope(|threads| {
        threads.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                assert_eq!(compute(), expected);
                // With no pause, compute-sanitizer lets this thread starve the other's module loads.
                thread::sleep(std::time::Duration::from_millis(2));
            }
        });
        let breaking = threads.spawn(|| {
            for &(kernel, offset, code, ending) in BREACHES {
                keep_canaries();
                breach(kernel, offset, code, ending);
            }
            for kernel in ["forge", "reach", "steal", "forge_from_data"] {
                breach(kernel, keep_canaries(), "out-of-bounds", "");
            }
        });
        let outcome = breaking.join();
        is_over.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
    let alive = keeper.call(Call::new().entry("counts-canaries")).unwrap();
    assert_eq!(alive.value("alive"), Ok(&Value::Integer(1024 * (BREACHES.len() as i64 + 4))));
    let within =
        plugin.call(Call::new().param("kernel", "load_constant").param("offset", 12)).unwrap();
    assert_eq!(within.array("loot").unwrap().to_vec::<i32>().unwrap(), [4, 0]);
}

/// A kernel whose thread's index in the grid is `%t`, and which may store through `%out`.
fn launch(declarations: &str, body: &str, blocks: u32, threads: u32) -> Launch {
    let ptx = format!(
".version 8.0 .target sm_80 .address_size 64 {declarations}
        .entry test(.param .u64 out) {{ .reg .b64 %out, %d; .reg .b32 %t, %s, %r<64>; .reg .pred %p;
        mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x; mov.u32 %t, %tid.x; mad.lo.u32 %t, %r0, %r1, %t;
        ld.param.u64 %out, [out]; mad.wide.u32 %out, %t, 4, %out; {body} }}"
);
    Launch::new(ptx, "test").grid([blocks, 1, 1]).block([threads, 1, 1]).output(
        "out",
        DType::U32,
        &[(blocks * threads).into()],
    )
}

fn a_report_names_the_source_line(device: &'static str) {
    let body = "setp.eq.u32 %p, %t, 209;\n.loc 1 12 5\n@%p st.global.u32 [%out+188], 1;";
    let error =
        runtime(device, &[]).launch(launch(".file 1 \"scale.cu\"", body, 4, 64)).unwrap_err();
    let expected = "kernel `test`, PTX line 6 (scale.cu:12), block (3, 0, 0), thread (17, 0, 0): out-of-bounds write of 4 bytes at offset 1024 of buffer `out` (length 1024)";
    assert_eq!(error.message(), expected);
}

fn nothing_is_left_to_read(device: &'static str) {
    let declarations = ".extern .shared .align 4 .b8 tile[];";
    let each_word = |action: &str| {
        format!(
".local .align 4 .b8 frame[512]; mov.u32 %s, 0; again:
            mov.u32 %r2, tile; mad.lo.u32 %r2, %s, 64, %r2; mov.u64 %d, frame; {{ .reg .b64 wide; cvt.u64.u32 wide, %s; add.u64 %d, %d, wide; }}
            {action} add.u32 %s, %s, 4; setp.lt.u32 %p, %s, 512; @%p bra again;"
)
    };
    let for_registers = |line: &dyn Fn(u32) -> String| (4..64).map(line).collect::<String>();
    let dirty = each_word("st.volatile.shared.u32 [%r2], -1; st.local.u32 [%d], -1;")
        + &for_registers(&|n| format!("ld.volatile.shared.u32 %r{n}, [tile];"))
        + "bar.sync 0; ld.local.u32 %r3, [%d];"
        + &for_registers(&|n| format!("st.volatile.global.u32 [%out], %r{n};"))
        + "st.volatile.global.u32 [%out], %r3;";
    let snoop = each_word("ld.shared.u32 %r4, [%r2]; or.b32 %r3, %r3, %r4; ld.local.u32 %r4, [%d]; or.b32 %r3, %r3, %r4;")
+ &for_registers(&|n| format!("or.b32 %r3, %r3, %r{n};"))
// Lanes 8 to 31 do not exist.
+ "shfl.sync.idx.b32 %r4, %t, 20, 31, -1; addc.u32 %r3, %r3, %r4; st.global.u32 [%out], %r3;";
    let blocks = if device == "cuda" { 2048 } else { 4 };
    let run = |body: &str, threads| {
        let launched = runtime(device, &[])
            .launch(launch(declarations, body, blocks, threads).shared_bytes(32 << 10))
            .unwrap();
        launched.arrays().next().unwrap().1.to_vec::<u32>().unwrap()
    };
    // The second round needs no module load in between.
    for _ in 0..2 {
        assert!(run(&dirty, 256).iter().all(|word| *word == u32::MAX));
        assert_eq!(run(&snoop, 8).into_iter().max(), Some(0));
    }
}

fn a_partial_warp_runs_no_matrix_instruction(device: &'static str) {
    let body = "movmatrix.sync.aligned.m8n8.trans.b16 %s, %t; st.global.u32 [%out], %s;";
    let error = runtime(device, &[]).launch(launch("", body, 1, 40)).unwrap_err();
    assert!(
        error.code() == "barrier-divergence"
            && error.message().ends_with("all 32 threads of the warp"),
        "{error:?}"
    );
}

fn kernels_print_to_the_log(device: &'static str) {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let seen = lines.clone();
    let call = Call::new()
        .entry("kernels-print")
        .on_log(move |line| seen.lock().unwrap().push(line.to_owned()));
    instantiate(&runtime(device, &[]), "conformance").call(call).unwrap();
    let mut lines = lines.lock().unwrap().clone();
    lines.sort();
    assert_eq!(
        lines,
        ["t0 even|ab| -7|1099511627776|  2.50|z%", "t1 odd |ab| -7|1099511627776|  2.50|z%"]
    );
}
