//! `warpcell test`, and the sanitizer behind it.

use serde_json::Value as Json;

use crate::support::Folder;
use crate::{EVERY_DEVICE, Suite, cases};

/// The bug, its code, and words of its report.
const FOUND: &[(&str, &str, &[&str])] = &[
    ("missing_barrier", "data-race", &["shared memory"]),
    ("reduction_skips_a_barrier", "data-race", &["shared memory"]),
    ("tile_reused_too_soon", "data-race", &["shared memory"]),
    ("assumes_warp_lockstep", "data-race", &["thread (0, 0, 0)", "thread (1, 0, 0)"]),
    ("histogram_without_atomics", "data-race", &["buffer `out`"]),
    ("counter_read_while_counting", "data-race", &["atomic"]),
    ("blocks_share_an_output", "data-race", &["block (0, 0, 0)", "block (1, 0, 0)"]),
    ("stencil_in_place", "data-race", &["buffer `out`"]),
    ("published_without_a_fence", "data-race", &["offset 8 of buffer `out`"]),
    ("async_copy_not_awaited", "data-race", &["shared memory"]),
    ("shared_halo_unwritten", "uninitialized-read", &["offset 256 of shared memory"]),
    ("local_array_unwritten", "uninitialized-read", &["offset 124 of local memory"]),
    ("barrier_in_a_branch", "barrier-divergence", &[]),
    ("barrier_in_an_uneven_loop", "barrier-divergence", &[]),
    ("one_past_the_end", "out-of-bounds", &["offset 512 of buffer `in`"]),
    ("misaligned_vector", "misaligned", &["offset 4 of buffer `in`"]),
    (
        "two_streams_with_no_event",
        "data-race",
        &[
            "buffer `a`",
            "a write by kernel `add_one`, PTX line",
            "on the main stream and a read by kernel",
        ],
    ),
    ("event_recorded_too_early", "data-race", &["a write by a fill", "a read by a download"]),
    ("wait_before_the_record", "data-race", &["a read by a copy", "a write by a fill"]),
    ("host_reads_before_the_kernel_ends", "data-race", &["buffer `result`", "a read by the host"]),
    ("staging_reused_during_a_copy", "data-race", &["a read by a copy", "a write by the host"]),
    ("halves_that_overlap", "data-race", &["4 bytes at offset 256 of buffer `a`"]),
    ("graph_lacks_an_edge", "data-race", &["a fill in node", ", in node"]),
    ("graph_beside_a_stream", "data-race", &["an upload on the main stream", "in node"]),
    (
        "scratch_half_written",
        "uninitialized-read",
        &["256 bytes at offset 256 of buffer `scratch`"],
    ),
    (
        "graph_scratch_half_written",
        "uninitialized-read",
        &["in node", "256 bytes at offset 256 of buffer `scratch`"],
    ),
    ("read_after_a_discard", "uninitialized-read", &["buffer `pages`", "discarded"]),
    ("write_to_a_read_only_view", "read-only", &["buffer `a`"]),
    ("use_after_free", "stale-handle", &["buffer `a`"]),
];
const BUGS: usize = FOUND.len() + 1;

pub fn add(suite: &mut Suite) {
    cases!(suite, EVERY_DEVICE, [every_mended_twin_passes]);
    cases!(
        suite,
        &["cpu"],
        [every_bug_is_found, results_read_as_cargo_gives_them, the_manual_shows_a_real_report]
    );
    cases!(suite, &["cpu:cuda12"], [a_waived_test_is_skipped]);
    cases!(suite, &["cuda"], [a_gpu_has_no_sanitizer]);
}

fn folder(device: &'static str) -> Folder {
    Folder::with_plugin(device, "planted-bugs")
}

fn tests(json: &Json) -> &[Json] {
    json["tests"].as_array().unwrap()
}

fn every_bug_is_found(device: &'static str) {
    let run = || {
        folder(device)
            .run("test planted-bugs.wasm bug::")
            .assert_ends("failed test-failed", &[])
            .json
    };
    let (first, second) = (run(), run());
    assert_eq!(tests(&first).len(), BUGS);
    for (test, again) in tests(&first).iter().zip(tests(&second)) {
        assert_eq!(test["message"], again["message"]);
        match FOUND.iter().find(|(name, ..)| test["name"] == format!("bug::{name}")) {
            Some((_, code, words)) => {
                let message = test["message"].as_str().unwrap_or_default();
                assert!(
                    test["code"] == *code && words.iter().all(|word| message.contains(word)),
                    "{test}"
                );
            }
            None => assert_eq!(
                test["warnings"][0],
                "buffer `a`, 512 B of device memory, is still allocated at the end"
            ),
        }
    }
}

fn every_mended_twin_passes(device: &'static str) {
    let json = folder(device).run("test planted-bugs.wasm mended::").assert_ok().json;
    assert_eq!(tests(&json).len(), BUGS);
    for test in tests(&json) {
        let needs_discard = test["name"] == "mended::read_after_a_discard" && device == "cuda";
        assert!(
            (test["status"] == "ok" || needs_discard) && test["warnings"][0].is_null(),
            "{test}"
        );
    }
}

fn stdout(folder: &Folder, words: &str) -> (Option<i32>, String) {
    let output = folder.bare_command(words).output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap())
}

fn results_read_as_cargo_gives_them(device: &'static str) {
    let folder = folder(device);
    let (code, text) = stdout(&folder, "test planted-bugs.wasm use_after_free --junit r.xml");
    let expected = "running 2 tests\ntest bug::use_after_free ... FAILED\ntest mended::use_after_free ... ok\n\nfailures:\n\n---- bug::use_after_free ----\n  fault (stale-handle): ";
    assert!(code == Some(1) && text.starts_with(expected), "{text}");
    assert!(
        text.contains("test result: FAILED. 1 passed; 1 failed; 0 skipped; 58 filtered out;"),
        "{text}"
    );
    let xml = String::from_utf8(folder.read("r.xml")).unwrap();
    for part in
        [r#"<testsuite name="planted-bugs" tests="2""#, r#"failures="1""#, r#"type="stale-handle""#]
    {
        assert!(xml.contains(part), "{xml}");
    }
}

fn the_manual_shows_a_real_report(device: &'static str) {
    let (_, text) = stdout(&folder(device), "test planted-bugs.wasm bug::staging");
    let manual = include_str!("../../docs/testing.md");
    assert!(manual.contains(text.split_once(" finished in").unwrap().0), "{text}");
}

fn a_waived_test_is_skipped(device: &'static str) {
    let folder = folder(device);
    let (code, text) = stdout(
        &folder,
        &format!("test planted-bugs.wasm mended::re --device {device} --junit r.xml"),
    );
    assert!(
        code == Some(0) && text.contains("test mended::read_after_a_discard ... skipped, "),
        "{text}"
    );
    assert!(String::from_utf8(folder.read("r.xml")).unwrap().contains("<skipped"));
    folder.run("test planted-bugs.wasm discard").assert_ends("waived waived", &[]);
}

fn a_gpu_has_no_sanitizer(device: &'static str) {
    Folder::with_plugin(device, "converge")
        .run("run converge.wasm --sanitize")
        .assert_ends("refused usage", &["CPU device"]);
}
