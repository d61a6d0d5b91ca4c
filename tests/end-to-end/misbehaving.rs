//! Plugins that run away or break rules: each gets its verdict, and all that it held comes back.

use std::time::Duration;

use warpcell::{Array, Call, Cancel, Runtime, Tensor};
use warpcell_tests::runtime;

use crate::support::{Folder, eventually, instantiate};
use crate::{EVERY_DEVICE, Suite, cases};

const SMALL: &[(&str, &str)] = &[
    ("memory.device", "64MiB"),
    ("memory.wasm", "64MiB"),
    ("memory.output", "8MiB"),
    ("limits.handles", "500"),
    ("limits.nodes", "300"),
    ("limits.log", "64KiB"),
    ("kernels.modules", "3"),
];

/// The entry, its code and words of its message.
const GREEDY: &[(&str, &str, &str)] = &[
    ("grows-memory", "quota-exceeded", "64 MiB (`memory.wasm`)"),
    ("floods-log", "quota-exceeded", "64 KiB (`limits.log`)"),
    ("floods-stdout", "quota-exceeded", "64 KiB (`limits.log`)"),
    ("floods-printf", "quota-exceeded", "64 KiB (`limits.log`)"),
    ("opens-handles", "quota-exceeded", "500 handles (`limits.handles`)"),
    ("opens-wasi-handles", "quota-exceeded", "500 (`limits.handles`)"),
    ("keeps-errors", "quota-exceeded", "1024 errors"),
    ("opens-streams", "quota-exceeded", "32 streams (`limits.streams`)"),
    ("allocates", "quota-exceeded", "stream.alloc-device: 8 MiB more"),
    ("records-nodes", "quota-exceeded", "300 graph nodes (`limits.nodes`)"),
    ("loads-modules", "quota-exceeded", "3 modules (`kernels.modules`)"),
    ("gives-results", "quota-exceeded", "1024 results (`limits.results`)"),
    ("gives-one-buffer-often", "quota-exceeded", "8 MiB (`memory.output`)"),
    ("uses-a-dropped-handle", "stale-handle", "handle that it does not hold"),
    ("recurses", "trap", "call stack exhausted"),
    ("panics", "trap", "cleared"),
];

const ENDLESS: &[&str] = &[
    "loops",
    "sleeps",
    "sleeps-until",
    "waits-for-a-kernel",
    "fills-the-queue",
    "leaves-a-kernel-running",
    "loops-in-a-graph",
    "crowds-the-device",
    "launches-the-largest-grid",
    "queues-many-kernels",
];

pub fn add(suite: &mut Suite) {
    for &(entry, code, words) in GREEDY {
        suite.add_on(EVERY_DEVICE, &format!("misbehaving::{entry}"), move |device| {
            assert_ends(&runtime(device, SMALL), "runaway", Call::new().entry(entry), code, words);
        });
    }
    for &entry in ENDLESS {
        suite.add_on(EVERY_DEVICE, &format!("misbehaving::{entry}::times_out"), move |device| {
            let runtime = runtime(device, &[("timeout", "0.4s")]);
            assert_is_stopped(&runtime, endless(device, entry), "timeout", "400ms");
        });
        suite.add_on(EVERY_DEVICE, &format!("misbehaving::{entry}::is_cancelled"), move |device| {
            let cancel = Cancel::new();
            let call = endless(device, entry).cancel_with(&cancel).on_log(move |_| {
                let cancel = cancel.clone();
                std::thread::spawn(move || {
                    std::thread::sleep(Duration::from_millis(20));
                    cancel.cancel();
                });
            });
            assert_is_stopped(&runtime(device, &[]), call, "cancelled", "cancelled");
        });
    }
    cases!(
        suite,
        EVERY_DEVICE,
        [
            the_next_plugin_runs_after_a_runaway,
            a_failed_run_touches_no_file,
            wasi_shows_nothing_of_the_host
        ]
    );
}

/// On a GPU the kernel must end by itself, and soon.
fn endless(device: &str, entry: &str) -> Call {
    Call::new().entry(entry).param("milliseconds", if device == "cuda" { 1000 } else { u32::MAX })
}

#[track_caller]
fn assert_ends(runtime: &Runtime, plugin: &str, call: Call, code: &str, words: &str) {
    let error = instantiate(runtime, plugin).call(call).unwrap_err();
    assert!(error.code() == code && error.message().contains(words), "{error:?}");
    assert_reclaimed(runtime);
}

/// A runaway kernel that is not stopped comes to its own end on a GPU, and then says so.
#[track_caller]
fn assert_is_stopped(runtime: &Runtime, call: Call, code: &str, words: &str) {
    let finished =
        Tensor::upload(runtime.device(), &Array::from_slice(&[1], &[0_u32]).unwrap()).unwrap();
    assert_ends(runtime, "runaway", call.lend_mut("finished", &finished), code, words);
    assert_eq!(
        finished.to_array().unwrap().to_vec::<u32>().unwrap(),
        [0],
        "the kernel ran to its end"
    );
}

fn the_next_plugin_runs_after_a_runaway(device: &'static str) {
    let hasty = runtime(device, &[("timeout", "0.4s")]);
    assert_ends(&hasty, "runaway", endless(device, "crowds-the-device"), "timeout", "400ms");
    instantiate(&runtime(device, &[]), "graph-memory").call(Call::new()).unwrap();
}

/// What a kernel still uses comes back when it ends.
pub fn assert_reclaimed(runtime: &Runtime) {
    eventually("device memory is reclaimed", || runtime.device_memory_in_use() == 0);
}

fn a_failed_run_touches_no_file(device: &'static str) {
    let folder = Folder::with_plugin(device, "runaway");
    folder.write("old.npy", "untouched");
    for (words, expected) in [
        ("--entry loops --timeout 100ms --output loot=old.npy", "limit timeout"),
        ("--entry floods-log --set limits.log=4k --output loot=new.npy", "limit quota-exceeded"),
        ("--entry panics --output loot=old.npy", "fault trap"),
    ] {
        let verdict = folder.run(&format!("run runaway.wasm {words}")).assert_ends(expected, &[]);
        assert!(!verdict.stderr.contains(['\x1b', '\x07']), "{:?}", verdict.stderr);
    }
    assert_eq!((folder.read("old.npy"), folder.file_count()), (b"untouched".to_vec(), 2));
}

fn wasi_shows_nothing_of_the_host(device: &'static str) {
    let folder = Folder::with_plugin(device, "runaway");
    folder.run("run runaway.wasm --entry snoops").assert_ok();
    assert!(folder.run("run runaway.wasm --entry naps").assert_ok().stderr.contains("awake"));
}
