//! A job's `matrix`, the settings that a job has for itself, and what its verdict measures.

use serde_json::{Value as Json, json};
use warpcell_tests::noise;

use crate::batch::{batch, code, kernel_job, parse, prepared, run, with, write_jobs};
use crate::support::{Folder, f32_npy};
use crate::{EVERY_DEVICE, Suite, cases};

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        EVERY_DEVICE,
        [
            each_combination_has_a_verdict_and_its_own_files,
            a_job_chooses_its_device_and_what_is_watched,
            a_job_can_only_tighten_the_policy,
            a_verdict_and_a_command_have_the_same_counts,
            a_warning_explains_a_mismatch
        ]
    );
    cases!(
        suite,
        &["cpu"],
        [a_sweep_resumes_and_can_grow, a_small_capacity_makes_every_pass_fault]
    );
}

/// Its grid has 16 pages of 4 KiB.
fn with_heat(device: &'static str) -> Folder {
    let folder = Folder::with_plugin(device, "heat");
    folder.write("in.npy", f32_npy(&[128, 128], &noise(128 * 128)));
    folder
}

fn heat(more: Json) -> Json {
    with(json!({"plugin": "heat.wasm", "inputs": {"grid": "in.npy"}, "params": {"steps": 2}}), more)
}

/// The verdicts of one sweep, in the order of the values of a key.
fn by(key: &str, mut verdicts: Vec<Json>) -> Vec<Json> {
    verdicts.sort_by_key(|verdict| verdict["matrix"][key].to_string());
    verdicts
}

fn each_combination_has_a_verdict_and_its_own_files(device: &'static str) {
    let folder = with_heat(device);
    let matrix = json!({"params.steps": [1, 3], "params.memory": ["device", "other"]});
    let outputs = json!({"grid": "{params.memory}-{params.steps}.npy"});
    let verdicts = run(&folder, &[heat(json!({"id": "a", "matrix": matrix, "outputs": outputs}))]);
    let describe = |it: &Json| {
        format!("{} {} {} {}", it["id"], it["matrix"], code(it), it["operations"]["kernel"])
    };
    let mut seen = Vec::from_iter(verdicts.iter().map(describe));
    seen.sort();
    assert_eq!(
        seen,
        [
            r#""a" {"params.steps":1,"params.memory":"device"} ok 1"#,
            r#""a" {"params.steps":1,"params.memory":"other"} bad-input null"#,
            r#""a" {"params.steps":3,"params.memory":"device"} ok 3"#,
            r#""a" {"params.steps":3,"params.memory":"other"} bad-input null"#,
        ]
    );
    assert_ne!(folder.read("device-1.npy"), folder.read("device-3.npy"));

    let colliding = heat(json!({"matrix": matrix, "outputs": {"grid": "{params.steps}.npy"}}));
    let [verdict] = &run(&folder, &[colliding])[..] else { panic!("it is refused whole") };
    assert!(verdict["message"].as_str().unwrap().contains("put {params.memory} in its name"));
}

fn a_sweep_resumes_and_can_grow(device: &'static str) {
    let folder = with_heat(device);
    let resume = |matrix: &str| {
        let line =
            heat(json!({"id": 1, "matrix": "MATRIX"})).to_string().replace(r#""MATRIX""#, matrix);
        folder.write("jobs.jsonl", line);
        parse(&batch(&folder, "jobs.jsonl --resume r.jsonl").output().unwrap().stdout).len()
    };
    assert_eq!(resume(r#"{"params.steps": [1, 2], "rtol": [0.10000000000000000001]}"#), 2);
    assert_eq!(resume(r#"{"rtol": [0.10000000000000000001], "params.steps": [2, 1]}"#), 0);
    assert_eq!(resume(r#"{"rtol": [0.10000000000000000001, 0.1], "params.steps": [1, 2, 3]}"#), 4);
    assert_eq!(parse(&folder.read("r.jsonl")).len(), 6);
}

fn a_job_chooses_its_device_and_what_is_watched(device: &'static str) {
    let folder = with_heat(device);
    let small = |more| with(heat(json!({"params": {"steps": 1, "memory": "device"}})), more);
    let verdicts = run(
        &folder,
        &[
            small(json!({"device": "auto"})),
            small(json!({"device": "CPU:gh200"})),
            small(json!({"counters": true, "sanitize": true})),
            small(json!({"trace": "t.json"})),
            small(json!({"device": "cpu:h1000"})),
            small(json!({"device": "cuda:200"})),
            small(json!({"trace": "missing/t.json"})),
        ],
    );
    let codes = Vec::from_iter(verdicts.iter().map(code));
    assert_eq!(codes, ["ok", "ok", "ok", "ok", "usage", "no-device", "not-found"]);
    let devices = Vec::from_iter(verdicts[..3].iter().map(|it| it["device"].as_str().unwrap()));
    assert!(devices[0].starts_with(device) && devices[1..] == ["cpu:gh200", "cpu:h100"]);
    let has = |key| Vec::from_iter(verdicts[..4].iter().map(|it| it.get(key).is_some()));
    assert_eq!(
        (has("counters"), has("timeline")),
        (vec![false, false, true, false], vec![false, false, false, true])
    );

    let spans = verdicts[3]["timeline"]["spans"].as_array().unwrap();
    let trace: Json = serde_json::from_slice(&folder.read("t.json")).unwrap();
    let slices = trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["ph"] == "X");
    assert!(spans.iter().map(|it| &it["kind"]).eq(slices.map(|it| &it["cat"])));
    assert!(spans.iter().any(|span| span["name"] == "jacobi"));
}

fn a_job_can_only_tighten_the_policy(device: &'static str) {
    let folder = with_heat(device);
    let on_device = |more| with(heat(json!({"params": {"memory": "device"}})), more);
    let jobs = [
        on_device(json!({"policy": {"memory": {"device": "128KiB"}}})),
        on_device(json!({})),
        on_device(json!({"policy": {"memory.device": "192KiB"}})),
        on_device(json!({"policy": {"kernels.own": false}})),
        on_device(json!({"policy": {"limits.plugin": 1000}})),
        on_device(json!({"policy": {"memory.device": "5GiB"}})),
        on_device(json!({"policy": {"kernels.trust": true}})),
        on_device(json!({"policy": {"memory.devise": 1}})),
    ];
    write_jobs(&folder, &jobs);
    for isolation in ["process", "none"] {
        let words = format!("jobs.jsonl --workers 1 --isolate {isolation}");
        let verdicts = parse(&batch(&folder, &words).output().unwrap().stdout);
        assert_eq!(
            Vec::from_iter(verdicts.iter().map(code)).join(" "),
            "quota-exceeded ok ok kernel-refused bad-plugin bad-policy bad-policy bad-policy"
        );
    }
}

fn a_verdict_and_a_command_have_the_same_counts(device: &'static str) {
    let folder = Folder::with_plugin(device, "converge");
    let plain = folder.run("run converge.wasm").assert_ok().json;
    let mut others = run(
        &folder,
        &[json!({}), json!({"trace": true}), json!({"time": true})]
            .map(|it| with(it, json!({"plugin": "converge.wasm"}))),
    );
    others.push(folder.run("run converge.wasm --trace t.json").assert_ok().json);
    assert_eq!(plain["operations"]["kernel"], plain["values"]["passes"].as_u64().unwrap() + 2);
    for key in ["operations", "peak_bytes", "modelled_pages"] {
        assert!(others.iter().all(|other| other[key] == plain[key]), "{key}: {others:?}");
    }
}

fn a_small_capacity_makes_every_pass_fault(device: &'static str) {
    let matrix = json!({"device": ["cpu:h100:128 kib", "cpu:h100:1MiB", "cpu:h100:32KiB"]});
    let job = heat(json!({"params": {"steps": 4, "prefetch": false}, "matrix": matrix}));
    let verdicts = by("device", run(&with_heat(device), &[job]));
    // The input takes 64 KiB of the capacity, and each step touches all of two buffers of that size.
    let seen =
        verdicts.iter().map(|it| format!("{} {} {}", it["device"], code(it), it["page_faults"]));
    assert_eq!(
        Vec::from_iter(seen),
        [
            r#""cpu:h100:128KiB" ok 80"#,
            r#""cpu:h100:1MiB" ok 32"#,
            r#""cpu:h100:32KiB" out-of-memory null"#
        ]
    );
}

fn a_warning_explains_a_mismatch(device: &'static str) {
    let job = kernel_job(json!({"args": ["inout=0.npy", "f32=0"], "expect": {"0.npy": "1.npy"}}));
    let verdict = &run(&prepared(device), &[job])[0];
    let message = verdict["message"].as_str().unwrap();
    assert!(code(verdict) == "mismatch" && message.contains("argument 2 is a float"), "{verdict}");
}
