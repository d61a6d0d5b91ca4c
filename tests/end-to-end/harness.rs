//! The harness that an application's own tests use.

use warpcell::{Array, Call, Harness, Observed, Output};
use warpcell_tests::{noise, plugin_path, runtime};

use crate::support::Folder;
use crate::{EVERY_DEVICE, Suite, cases};

/// One reads discarded memory on purpose, and one counts on work that is still queued.
const NOT_FOR_THE_SANITIZER: &[&str] =
    &["a-discard-shows-no-other-memory", "pools-count-this-instance"];

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        EVERY_DEVICE,
        [
            operations_and_memory_are_noted,
            the_nth_allocation_or_launch_fails,
            a_traced_graph_gives_the_same_results,
            a_scalar_of_the_wrong_kind_is_warned_of_once,
            the_passes_of_conditionals_are_counted_with_and_without_a_trace
        ]
    );
    cases!(suite, &["cpu", "cpu:gh200"], [a_prefetch_removes_the_faults]);
    cases!(suite, &["cpu:gh200"], [correct_plugins_raise_no_alarm, the_model_is_in_the_json]);
}

/// The grid has 64 KiB.
fn heat(device: &str, harness: Harness, call: Call) -> Observed<Output> {
    let runtime = runtime(device, &[]);
    let grid = Array::from_slice(&[128, 128], &noise(128 * 128)).unwrap();
    let observed = harness.call(
        &runtime.load_file(plugin_path("heat")).unwrap(),
        call.input("grid", grid).param("steps", 3),
    );
    assert_eq!(runtime.device_memory_in_use(), 0);
    observed
}

fn operations_and_memory_are_noted(device: &'static str) {
    for harness in [Harness::new(), Harness::new().trace(true)] {
        let observed = heat(device, harness, Call::new().param("memory", "device"));
        let seen: Vec<_> =
            observed.operations.iter().map(|it| format!("{} {}", it.kind, it.name)).collect();
        let expected = "alloc grid, upload grid, alloc even, alloc odd, copy even, copy odd, kernel jacobi, kernel jacobi, kernel jacobi, download odd";
        assert_eq!(seen.join(", "), expected);
        assert_eq!((observed.count("kernel"), observed.peak_memory("device")), (3, 3 << 16));
        assert!(
            observed.result.is_ok() && observed.warnings.is_empty() && observed.pages.is_empty()
        );
    }
}

fn the_nth_allocation_or_launch_fails(device: &'static str) {
    let code = |harness| {
        heat(device, harness, Call::new().param("memory", "device"))
            .result
            .err()
            .map(|error| error.code())
    };
    let allocations = [0, 1, 2, 3].map(|nth| code(Harness::new().fail_allocation(nth)));
    assert_eq!(allocations, [None, Some("out-of-memory"), Some("out-of-memory"), None]);
    assert_eq!(
        [1, 2].map(|nth| code(Harness::new().fail_launch(nth))),
        [Some("device-error"), None]
    );
}

fn a_prefetch_removes_the_faults(device: &'static str) {
    let pages = if device == "cpu" { 16 } else { 1 };
    let [with, without] =
        [true, false].map(|on| heat(device, Harness::new(), Call::new().param("prefetch", on)));
    assert_eq!((with.page_faults(), with.pages_migrated()), (0, 3 * pages));
    assert_eq!((without.page_faults(), without.pages_migrated()), (2 * pages, 2 * pages));
}

fn the_model_is_in_the_json(device: &'static str) {
    let json =
        Folder::with_plugin(device, "memory-kinds").run("run memory-kinds.wasm").assert_ok().json;
    for buffer in json["modelled_pages"].as_array().unwrap() {
        let moves = buffer["kind"] == "managed";
        assert_eq!(
            (buffer["device_faults"] != 0, buffer["remote_accesses"] != 0),
            (moves, !moves),
            "{buffer}"
        );
    }
    assert!(json["modelled_pages"][2].is_object());
}

fn each_entry_passes(device: &str, harness: &Harness, plugins: &[&str], skipped: &[&str]) {
    let mut failures = Vec::new();
    for name in plugins {
        let plugin =
            runtime(device, &[("memory.device", "64MiB")]).load_file(plugin_path(name)).unwrap();
        for entry in plugin
            .instantiate()
            .unwrap()
            .entries()
            .iter()
            .filter(|entry| !skipped.contains(&entry.as_str()))
        {
            let error = harness.call(&plugin, Call::new().entry(entry)).result.err();
            failures.extend(
                error
                    .filter(|error| error.code() != "waived")
                    .map(|error| format!("{entry}: {error}")),
            );
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

fn correct_plugins_raise_no_alarm(device: &'static str) {
    let plugins = [
        "converge",
        "explicit-graph",
        "graph-memory",
        "managed-ops",
        "memory-kinds",
        "conformance",
    ];
    each_entry_passes(device, &Harness::new().sanitize(true), &plugins, NOT_FOR_THE_SANITIZER);
}

fn a_traced_graph_gives_the_same_results(device: &'static str) {
    each_entry_passes(
        device,
        &Harness::new().trace(true),
        &["converge", "explicit-graph", "graph-memory"],
        &[],
    );
}

fn the_passes_of_conditionals_are_counted_with_and_without_a_trace(device: &'static str) {
    let plugin = runtime(device, &[]).load_file(plugin_path("converge")).unwrap();
    let mut instance = plugin.instantiate().unwrap();
    let output = instance.call(Call::new()).unwrap();
    let passes: u64 = output.value("passes").unwrap().to_string().parse().unwrap();
    // Beside the loop's kernel and fill, the graph has two kernels and a fill, and three of its branches fill.
    let (kernels, fills) = (passes + 2, passes + 4);
    assert_eq!(output.usage().launches, kernels);
    assert_eq!(instance.call(Call::new()).unwrap().usage().launches, kernels);
    for harness in [Harness::new(), Harness::new().trace(true)] {
        let observed = harness.call(&plugin, Call::new());
        let counts = ["kernel", "fill", "while", "if", "switch"].map(|kind| observed.count(kind));
        assert_eq!(counts, [kernels, fills, passes + 1, 3, 2]);
        assert_eq!(observed.result.unwrap().usage().launches, kernels);
    }
}

fn a_scalar_of_the_wrong_kind_is_warned_of_once(device: &'static str) {
    let plugin = runtime(device, &[]).load_file(plugin_path("conformance")).unwrap();
    let warnings_of = |entry| Harness::new().call(&plugin, Call::new().entry(entry)).warnings;
    assert_eq!(
        warnings_of("swapped-scalars-arrive-as-their-bits"),
        [
            "kernel `add`: argument 2 is a float, and its parameter is an integer; its bits are passed as they are"
        ]
    );
    assert_eq!(warnings_of("arguments-of-every-size-arrive"), [""; 0]);
}
