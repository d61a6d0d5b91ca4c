//! The example plugins.

use warpcell::{Array, Call, Device, Value};
use warpcell_tests::runtime;

use crate::support::{Folder, instantiate};
use crate::{EVERY_DEVICE, Suite, cases};

/// The example, a device, and how it ends there if not as `ok`.
const SELF_CHECKING: &[(&str, &[&str], &str, &str)] = &[
    ("managed-ops", &["cpu", "cpu:gh200", "cuda"], "", ""),
    ("managed-ops", &["cpu:cuda12"], "waived unsupported", "a discard needs `discard`"),
    ("managed-ops", &["cpu:wsl"], "waived waived", "`concurrent-managed-access`"),
    ("graph-memory", &["cpu", "cpu:cuda12", "cuda"], "", ""),
    ("explicit-graph", &["cpu", "cpu:cuda12", "cpu:wsl", "cuda"], "", ""),
    ("converge", &["cpu", "cuda"], "", ""),
    ("converge", &["cpu:cuda12"], "waived waived", "`conditional-nodes`"),
];

pub fn add(suite: &mut Suite) {
    cases!(suite, EVERY_DEVICE, [saxpy_adds]);
    cases!(
        suite,
        &["cpu", "cpu:gh200", "cpu:cuda12", "cpu:wsl", "cuda"],
        [each_kind_of_memory_reports_by_itself]
    );
    for &(example, devices, ending, words) in SELF_CHECKING {
        suite.add_on(devices, &format!("examples::{example}"), move |device| {
            let verdict = Folder::with_plugin(device, example).run(&format!("run {example}.wasm"));
            if ending.is_empty() {
                verdict.assert_ok()
            } else {
                verdict.assert_ends(ending, &[words])
            };
        });
    }
}

fn saxpy_adds(device: &'static str) {
    let array = |cells: [f32; 2]| Array::from_slice(&[2], &cells).unwrap();
    let call =
        Call::new().input("x", array([1.0, 2.0])).input("y", array([0.5, 0.25])).param("a", 3);
    let output = instantiate(&runtime(device, &[]), "saxpy").call(call).unwrap();
    assert_eq!(output.array("y"), Ok(&array([3.5, 6.25])));
}

fn each_kind_of_memory_reports_by_itself(device: &'static str) {
    let properties = Device::open(device).unwrap().properties();
    let has = |capability| properties.contains(&(capability, Value::Bool(true)));
    if device.starts_with("cpu") {
        assert_eq!(has("pageable-memory"), device == "cpu:gh200");
    }
    let verdict = Folder::with_plugin(device, "memory-kinds").run("run memory-kinds.wasm");
    let mut missing = Vec::new();
    for (kind, capability) in [
        ("pinned", "host-numa-pools"),
        ("managed", "managed-memory"),
        ("pageable", "pageable-memory"),
        ("device", ""),
    ] {
        let is_waived = !capability.is_empty() && !has(capability);
        missing.extend(is_waived.then_some(capability));
        let report = format!("{kind}: {}", if is_waived { "waived" } else { "passed" });
        assert!(verdict.stderr.contains(&report), "{verdict:?}");
    }
    if missing.is_empty() {
        verdict.assert_ok()
    } else {
        verdict.assert_ends("waived waived", &missing)
    };
}
