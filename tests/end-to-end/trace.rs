//! `--trace`, and the summary that stands in for it.

use serde_json::Value as Json;
use warpcell_tests::noise;

use crate::support::{Folder, Verdict, f32_npy};
use crate::{EVERY_DEVICE, Suite, cases};

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        EVERY_DEVICE,
        [a_trace_has_each_operation_in_order, each_stream_has_a_track, the_host_has_a_track]
    );
    cases!(suite, &["cpu"], [a_run_ends_with_a_summary, a_trace_has_every_fault_and_migration]);
}

fn heat(device: &'static str) -> Folder {
    let folder = Folder::with_plugin(device, "heat");
    folder.write("in.npy", f32_npy(&[64, 64], &noise(64 * 64)));
    folder
}

fn events(folder: &Folder, phase: &str) -> Vec<Json> {
    let trace: Json = serde_json::from_slice(&folder.read("t.json")).unwrap();
    trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["ph"] == phase)
        .cloned()
        .collect()
}

fn a_trace_has_each_operation_in_order(device: &'static str) {
    let folder = heat(device);
    folder.run("run heat.wasm --input grid=in.npy --param steps=2 --trace t.json").assert_ok();
    let slices = events(&folder, "X");
    let names: Vec<_> = slices.iter().map(|slice| slice["name"].as_str().unwrap()).collect();
    let expected = "upload grid, copy even, prefetch even, copy odd, prefetch odd, jacobi, jacobi, prefetch even, download even";
    assert_eq!(names.join(", "), expected);
    assert!(slices.is_sorted_by_key(|slice| slice["ts"].as_f64().unwrap()));
    assert!(slices[5]["dur"].as_f64().unwrap() > 0.0);
    let bytes: Vec<_> = events(&folder, "C")
        .iter()
        .filter_map(|it| Some(it["args"]["bytes"].as_u64()? >> 10))
        .collect();
    assert_eq!(bytes, [16, 80, 144, 64, 0]);
}

fn each_stream_has_a_track(device: &'static str) {
    let folder = Folder::with_plugin(device, "planted-bugs");
    folder.run("test planted-bugs.wasm mended::two_streams --trace t.json").assert_ok();
    let tracks = events(&folder, "M").into_iter().filter(|event| event["name"] == "thread_name");
    let kernels = events(&folder, "X").into_iter().filter(|event| event["cat"] == "kernel");
    let ids = |events: Vec<Json>| {
        events.iter().map(|event| event["tid"].as_u64().unwrap()).collect::<Vec<_>>()
    };
    let tracks = ids(tracks.collect());
    assert!(tracks.len() == 2 && tracks == ids(kernels.collect()));
}

fn a_run_ends_with_a_summary(device: &'static str) {
    let output = heat(device)
        .bare_command("run heat.wasm --input grid=in.npy --device cpu")
        .output()
        .unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(
        stderr.contains("launches 100, copies 4, prefetches 3, peak device memory 144.00 KiB"),
        "{stderr}"
    );
    assert!(stderr.contains("pages migrated 12, demand faults 0"), "{stderr}");
}

fn the_host_has_a_track(device: &'static str) {
    let folder = Folder::with_plugin(device, "planted-bugs");
    folder.run("test planted-bugs.wasm mended::staging --trace t.json").assert_ok();
    let track = events(&folder, "M").into_iter().find(|it| it["args"]["name"] == "host").unwrap();
    let accesses = events(&folder, "X").into_iter().filter(|it| it["tid"] == track["tid"]);
    let accesses = accesses.map(|it| format!("{} {}", it["name"], it["args"]["bytes"]));
    assert_eq!(Vec::from_iter(accesses), [r#""host-write staging" 512"#; 2]);
}

fn a_trace_has_every_fault_and_migration(device: &'static str) {
    let folder = heat(device);
    let words =
        "run heat.wasm --input grid=in.npy --param steps=3 --param prefetch=false --trace t.json";
    // The input leaves room for six of the eight managed pages.
    let json = Verdict::new(
        folder.bare_command(&format!("{words} --json --device cpu:h100:40KiB")).output().unwrap(),
    )
    .assert_ok()
    .json;
    let moments = events(&folder, "i");
    let sum = |key: &str| moments.iter().map(|it| it["args"][key].as_u64().unwrap()).sum::<u64>();
    assert!(sum("device_faults") > 8 && moments.iter().any(|it| it["name"] == "eviction even"));
    assert_eq!(json["page_faults"], sum("device_faults") + sum("host_faults"));
    assert_eq!(json["pages_migrated"], sum("migrated_to_device") + sum("migrated_to_host"));
    let counter = events(&folder, "C").into_iter().rfind(|it| it["name"] == "page faults").unwrap();
    assert_eq!(counter["args"]["on device"], sum("device_faults"));
}
