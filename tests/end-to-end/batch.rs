//! `warpcell batch`, and grading.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use serde_json::{Value as Json, json};
use warpcell::{Device, Value};
use warpcell_tests::{noise, plugin_path};

use crate::processes::{self, CAN_LOOK};
use crate::support::{BORROWER_PTX, Folder, f32_npy, parse_npy};
use crate::{EVERY_DEVICE, Suite, cases};

const THOUSAND_CASE: &str = "cuda::batch::a_thousand_jobs_get_a_verdict_each";

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        EVERY_DEVICE,
        [
            outputs_are_graded,
            a_job_that_an_idle_kernel_would_pass_is_warned_of,
            no_work_comes_before_the_clock,
            a_timed_job_counts_every_stream_and_resets_its_inputs
        ]
    );
    cases!(suite, EVERY_DEVICE, if Device::compiler_version().is_ok(), [compiler_errors_come_back_in_the_verdict]);
    cases!(suite, EVERY_DEVICE, if CAN_LOOK, [a_trusted_job_has_a_worker_of_its_own]);
    cases!(
        suite,
        &["cpu"],
        [
            a_read_of_an_unwritten_output_is_warned_of,
            a_bad_line_fails_alone,
            an_interrupted_batch_resumes,
            only_results_are_resumed_from
        ]
    );
    cases!(suite, &["cpu"], if CAN_LOOK, [a_thousand_jobs_get_a_verdict_each, a_lost_job_can_be_tried_again]);
    let is_hopper = Device::open("cuda")
        .is_ok_and(|gpu| gpu.properties().contains(&("compute-capability", Value::Integer(90))));
    cases!(suite, &["cuda"], if is_hopper && Device::compiler_version().is_ok(), [wgmma_is_graded_with_and_without_trust]);
    // It watches the whole card's free memory, so it runs only when asked for by itself.
    let is_alone = std::env::args().any(|word| word == THOUSAND_CASE);
    suite.add_if(suite.has_gpu && is_alone, THOUSAND_CASE, || {
        a_thousand_jobs_get_a_verdict_each("cuda")
    });
}

pub fn prepared(device: &'static str) -> Folder {
    let folder = Folder::with_plugin(device, "borrower");
    fs::copy(plugin_path("runaway"), folder.path("runaway.wasm")).unwrap();
    folder.write("k.ptx", BORROWER_PTX);
    folder.write("0.npy", f32_npy(&[2, 2], &[0.0; 4]));
    folder.write("1.npy", f32_npy(&[2, 2], &[1.0; 4]));
    folder
}

pub fn with(mut job: Json, more: Json) -> Json {
    job.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    job
}

pub fn plugin_job(more: Json) -> Json {
    with(json!({"plugin": "borrower.wasm", "inputs": {"x": "0.npy"}}), more)
}

pub fn kernel_job(more: Json) -> Json {
    with(
        json!({"source": "k.ptx", "kernel": "add_one", "grid": 1, "block": [8], "args": ["inout=0.npy", "u32=4"], "save": false}),
        more,
    )
}

fn sleeper(more: Json) -> Json {
    with(json!({"plugin": "runaway.wasm", "entry": "sleeps"}), more)
}

pub fn batch(folder: &Folder, words: &str) -> Command {
    folder.command(&format!("batch {words} --set workers.confine=false"))
}

pub fn write_jobs(folder: &Folder, jobs: &[Json]) {
    let numbered = jobs
        .iter()
        .enumerate()
        .map(|(id, job)| format!("{}\n", with(json!({"id": id}), job.clone())));
    folder.write("jobs.jsonl", numbered.collect::<String>());
}

pub fn parse(lines: &[u8]) -> Vec<Json> {
    let mut verdicts: Vec<Json> =
        lines.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
    verdicts.sort_by_key(|verdict| verdict["line"].as_u64());
    verdicts
}

pub fn run(folder: &Folder, jobs: &[Json]) -> Vec<Json> {
    write_jobs(folder, jobs);
    parse(&batch(folder, "jobs.jsonl").output().unwrap().stdout)
}

pub fn code(verdict: &Json) -> &str {
    verdict["code"].as_str().or(verdict["status"].as_str()).unwrap()
}

pub fn start(folder: &Folder, words: &str) -> (Child, impl Iterator<Item = Json> + use<>) {
    let mut child = batch(folder, words)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    (child, lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()))
}

pub fn send(child: &Child, job: Json) {
    child.stdin.as_ref().unwrap().write_all(format!("{job}\n").as_bytes()).unwrap();
}

fn a_bad_line_fails_alone(device: &'static str) {
    let folder = prepared(device);
    let good =
        |id: &str| plugin_job(json!({"id": id, "outputs": {"x": format!("{id}.npy")}})).to_string();
    let lines = [
        format!("\u{feff}{}\r", good("a")).into_bytes(),
        b"  ".into(),
        b"{\"id\": \"cut".into(),
        b"\xff\xfe".into(),
        vec![b'['; 3 << 20],
        good("a").into(),
        br#"{"id": "absent", "plugin": "absent.wasm"}"#.into(),
        br#"{"id": "text", "plugin": "k.ptx"}"#.into(),
        good("z").into(),
    ];
    folder.write("jobs.jsonl", lines.join(&b'\n'));
    for mode in ["process", "none"] {
        let output = batch(&folder, &format!("jobs.jsonl --isolate {mode}")).output().unwrap();
        let seen = Vec::from_iter(
            parse(&output.stdout)
                .iter()
                .map(|it| format!("{} {} {}", it["line"], it["id"], code(it))),
        );
        let expected = [
            r#"1 "a" ok"#,
            "3 null bad-input",
            "4 null bad-input",
            "5 null bad-input",
            r#"6 "a" duplicate-id"#,
            r#"7 "absent" not-found"#,
            r#"8 "text" bad-plugin"#,
            r#"9 "z" ok"#,
        ];
        assert_eq!((seen, output.status.code()), (expected.map(String::from).to_vec(), Some(1)));
        assert_eq!(parse_npy::<f32>(&folder.read("z.npy")).1, [1.0; 4]);
    }
    folder.write("none.jsonl", "");
    let output = batch(&folder, "none.jsonl").output().unwrap();
    assert!(output.status.success() && output.stdout.is_empty());
}

fn an_interrupted_batch_resumes(device: &'static str) {
    let folder = prepared(device);
    let quick = plugin_job(json!({}));
    write_jobs(&folder, &[quick.clone(), json!({"id": null}), sleeper(json!({})), quick.clone()]);
    let (mut child, verdicts) = start(&folder, "jobs.jsonl --resume results.jsonl --workers 1");
    assert_eq!(
        verdicts
            .enumerate()
            .inspect(|(at, _)| if *at == 1 {
                processes::signal(child.id(), "INT")
            })
            .count(),
        2
    );
    assert_eq!(child.wait().unwrap().code(), Some(4));

    folder.write("results.jsonl", [&folder.read("results.jsonl")[..], br#"{"id":2,"sta"#].concat());
    write_jobs(&folder, &[quick.clone(), json!({"id": null}), quick.clone(), quick]);
    let appended = fs::File::options().append(true).open(folder.path("results.jsonl")).unwrap();
    let output =
        batch(&folder, "jobs.jsonl --resume results.jsonl").stdout(appended).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "the earlier failure counts");
    assert_eq!(
        Vec::from_iter(parse(&folder.read("results.jsonl")).iter().map(code)),
        ["ok", "bad-input", "ok", "ok"]
    );
    assert!(
        batch(&folder, "jobs.jsonl --resume results.jsonl").output().unwrap().stdout.is_empty()
    );
}

fn only_results_are_resumed_from(device: &'static str) {
    let folder = prepared(device);
    write_jobs(&folder, &[plugin_job(json!({}))]);
    folder.write("unended.jsonl", folder.read("jobs.jsonl").trim_ascii());
    for file in ["jobs.jsonl", "unended.jsonl", "0.npy"] {
        let before = folder.read(file);
        folder
            .run(&format!("batch jobs.jsonl --resume {file}"))
            .assert_ends("refused bad-input", &["line 1 is not a verdict"]);
        assert_eq!(folder.read(file), before);
    }
}

fn outputs_are_graded(device: &'static str) {
    let folder = prepared(device);
    folder.write("near.npy", f32_npy(&[2, 2], &[1.0, 1.25, 1.5, 1.0]));
    folder.write("flat.npy", f32_npy(&[4], &[1.0; 4]));
    let verdicts = run(
        &folder,
        &[
            plugin_job(json!({"expect": {"x": "near.npy"}, "outputs": {"x": "wrong.npy"}})),
            plugin_job(
                json!({"expect": {"x": "near.npy"}, "atol": 0.5, "outputs": {"x": "wrong.npy"}, "save": false}),
            ),
            plugin_job(json!({"expect": {"x": "near.npy"}, "rtol": 0.34})),
            plugin_job(json!({"expect": {"x": "flat.npy"}})),
            plugin_job(json!({"expect": {"y": "1.npy"}})),
            plugin_job(json!({"expect": {"x": "1.npy"}, "atol": -1})),
            kernel_job(json!({"expect": {"0.npy": "1.npy"}})),
            kernel_job(json!({"expect": {"0.npy": "1.npy"}, "repeat": 2})),
        ],
    );
    assert_eq!(
        Vec::from_iter(verdicts.iter().map(code)),
        ["mismatch", "ok", "ok", "mismatch", "mismatch", "bad-input", "ok", "mismatch"]
    );
    assert_eq!(
        verdicts[0]["mismatch"],
        json!({"output": "x", "count": 2, "index": [1, 0], "actual": 1.0, "expected": 1.5})
    );
    assert!(!folder.path("wrong.npy").exists() && verdicts[1]["outputs"]["x"]["file"].is_null());
}

fn warnings_of(verdicts: &[Json], words: &str) -> Vec<bool> {
    verdicts.iter().map(|verdict| verdict["warnings"].to_string().contains(words)).collect()
}

fn a_job_that_an_idle_kernel_would_pass_is_warned_of(device: &'static str) {
    let idle = json!({"args": ["out=y:f32:2x2", "u32=0"], "expect": {"y": "0.npy"}});
    let jobs = [
        json!({"expect": {"0.npy": "1.npy"}, "atol": 0.5}),
        json!({"expect": {"0.npy": "1.npy"}, "atol": 1}),
        idle.clone(),
        with(idle, json!({"poison": true})),
    ];
    let verdicts = run(&prepared(device), &jobs.map(kernel_job));
    assert_eq!(Vec::from_iter(verdicts.iter().map(code)), ["ok", "ok", "ok", "mismatch"]);
    assert_eq!(warnings_of(&verdicts, "does nothing would pass"), [false, true, true, false]);
}

fn a_read_of_an_unwritten_output_is_warned_of(device: &'static str) {
    let folder = prepared(device);
    let jobs = [["out=y:f32:4", "u32=4"], ["out=y:f32:4", "u32=0"], ["inout=0.npy", "u32=4"]];
    write_jobs(&folder, &jobs.map(|arguments| kernel_job(json!({"args": arguments}))));
    let verdicts =
        parse(&batch(&folder, "jobs.jsonl --sanitize --workers 1").output().unwrap().stdout);
    assert_eq!(Vec::from_iter(verdicts.iter().map(code)), ["ok"; 3]);
    assert_eq!(warnings_of(&verdicts, "an output that nothing has written"), [true, false, false]);
}

fn a_timed_job_counts_every_stream_and_resets_its_inputs(device: &'static str) {
    let hidden = plugin_job(
        json!({"entry": "adds-late", "params": {"milliseconds": 20}, "time": {"warmup": 1, "repeats": 3}}),
    );
    let verdicts = run(
        &prepared(device),
        &[hidden, kernel_job(json!({"expect": {"0.npy": "1.npy"}, "time": true}))],
    );
    let [hidden, plain] = [0, 1].map(|at| &verdicts[at]["timing"]);
    let figure = |clock: &str, name: &str| {
        hidden[clock][name].as_f64().unwrap_or_else(|| panic!("{verdicts:?}"))
    };
    // The kernel itself waits that long, so no machine is too fast or too slow for this.
    assert!(
        19_000.0 <= figure("device_us", "min")
            && figure("device_us", "min") <= figure("device_us", "median"),
        "{hidden}"
    );
    assert!(figure("device_us", "min") <= figure("wall_us", "min"), "{hidden}");
    assert_eq!(
        json!([hidden["repeats"], hidden["has_checks"], plain["repeats"], plain["has_checks"]]),
        json!([3, true, 10, device == "cpu"])
    );
}

fn compiler_errors_come_back_in_the_verdict(device: &'static str) {
    let folder = prepared(device);
    folder.write("good.cu", include_str!("../../guests/testing/borrower/src/kernels.cu"));
    folder.write("bad.cu", "\n__global__ void add_one() { undeclared(); }");
    let verdicts = run(
        &folder,
        &["bad.cu", "good.cu"]
            .map(|source| kernel_job(json!({"source": source, "expect": {"0.npy": "1.npy"}}))),
    );
    assert_eq!([code(&verdicts[0]), code(&verdicts[1])], ["compile-error", "ok"]);
    assert!(
        verdicts[0]["message"].as_str().unwrap().contains("bad.cu(2): error"),
        "{}",
        verdicts[0]
    );
}

fn a_trusted_job_has_a_worker_of_its_own(device: &'static str) {
    let folder = prepared(device);
    for (trust, kept) in [(false, 1), (true, 0)] {
        let (mut child, mut verdicts) =
            start(&folder, &format!("- --workers 1 --set kernels.trust={trust}"));
        let mut workers = BTreeSet::new();
        for id in 0..3 {
            send(&child, kernel_job(json!({"id": id})));
            assert_eq!(code(&verdicts.next().unwrap()), "ok");
            workers.extend(processes::children(child.id()));
        }
        assert!(child.wait().unwrap().success() && workers.len() == kept, "{workers:?}");
    }
}

fn wgmma_is_graded_with_and_without_trust(device: &'static str) {
    let folder = prepared(device);
    folder.write("k.cu", include_str!("../kernels/warpgroup.cu"));
    folder.write("k.ptx", include_str!("../kernels/warpgroup.ptx"));
    folder.write("16.npy", f32_npy(&[512], &[16.0; 512]));
    let job = json!({"kernel": "multiply_ones", "block": 128, "args": ["out=p:f32:512"], "expect": {"p": "16.npy"}, "time": true});
    write_jobs(
        &folder,
        &["k.cu", "k.ptx"].map(|source| kernel_job(with(job.clone(), json!({"source": source})))),
    );
    for trust in [false, true] {
        let verdicts = parse(
            &batch(&folder, &format!("jobs.jsonl --set kernels.trust={trust}"))
                .output()
                .unwrap()
                .stdout,
        );
        assert_eq!(Vec::from_iter(verdicts.iter().map(code)), ["ok"; 2], "{verdicts:?}");
    }
}

fn no_work_comes_before_the_clock(device: &'static str) {
    let jobs = [false, true].map(|time| json!({"plugin": "early-bird.wasm", "time": time}));
    assert_eq!(
        Vec::from_iter(run(&Folder::with_plugin(device, "early-bird"), &jobs).iter().map(code)),
        ["ok", "trap"]
    );
}

fn a_lost_job_can_be_tried_again(device: &'static str) {
    let folder = prepared(device);
    let (mut child, mut verdicts) = start(&folder, "- --workers 1 --retries 1");
    send(&child, plugin_job(json!({"id": 0})));
    verdicts.next();
    // A stopped worker still seems alive, so the job goes to it.
    let worker = processes::children(child.id())[0];
    processes::signal(worker, "STOP");
    send(&child, plugin_job(json!({"id": 1})));
    std::thread::sleep(std::time::Duration::from_millis(100));
    processes::signal(worker, "KILL");
    assert_eq!(code(&verdicts.next().unwrap()), "ok");
    assert!(child.wait().unwrap().success());
}

/// In KiB: the parent's, its workers', and that in use on the whole GPU.
fn weigh(parent: u32, device: &str) -> [u64; 3] {
    let resident =
        |process| processes::status(process, "VmRSS").map_or(0, |kib| kib.parse().unwrap());
    let card = (device == "cuda")
        .then(|| cudarc::driver::CudaContext::new(0).unwrap().mem_get_info().unwrap());
    [
        resident(parent),
        processes::children(parent).into_iter().map(resident).sum(),
        card.map_or(0, |(free, total)| (total - free) as u64 / 1024),
    ]
}

fn a_thousand_jobs_get_a_verdict_each(device: &'static str) {
    const ROUND: usize = 100;
    let folder = prepared(device);
    let kinds = [
        ("ok", plugin_job(json!({"expect": {"x": "1.npy"}}))),
        ("ok", kernel_job(json!({"expect": {"0.npy": "1.npy"}}))),
        ("ok", plugin_job(json!({"entry": "makes", "params": {"len": 1 << 18, "keep": true}}))),
        ("mismatch", plugin_job(json!({"expect": {"x": "0.npy"}}))),
        ("out-of-bounds", plugin_job(json!({"params": {"more": 1}}))),
        ("out-of-bounds", kernel_job(json!({"args": ["inout=0.npy", "u32=5"]}))),
        ("trap", sleeper(json!({"entry": "panics"}))),
        ("timeout", sleeper(json!({"entry": "loops", "timeout": "20ms"}))),
        ("timeout", sleeper(json!({"entry": "waits-for-a-kernel", "timeout": "20ms"}))),
    ];
    let dice = noise(2000);
    let kind = |id: usize| &kinds[(dice[id] * kinds.len() as f32) as usize];
    let (mut child, mut verdicts) = start(&folder, "- --workers 2");
    let (mut codes, mut kills, mut weights) = (BTreeMap::new(), 0, Vec::new());
    for first in (0..1000).step_by(ROUND) {
        (first..first + ROUND)
            .for_each(|id| send(&child, with(kind(id).1.clone(), json!({"id": id}))));
        for (verdict, die) in verdicts.by_ref().take(ROUND).zip(&dice[1000 + first..]) {
            let id = verdict["id"].as_u64().unwrap() as usize;
            assert!(
                [kind(id).0, "worker-lost"].contains(&code(&verdict)),
                "not {}: {verdict}",
                kind(id).0
            );
            assert!(codes.insert(id, code(&verdict).to_owned()).is_none(), "{verdict}");
            // The later rounds show what long-lived workers hold.
            if first < 400 && *die < 0.02 {
                kills += processes::children(child.id())
                    .iter()
                    .take(1)
                    .map(|worker| processes::signal(*worker, "KILL"))
                    .count();
            }
        }
        weights.push(weigh(child.id(), device));
    }
    assert_eq!((child.wait().unwrap().code(), verdicts.count(), codes.len()), (Some(1), 0, 1000));
    let lost = codes.values().filter(|code| *code == "worker-lost").count();
    println!(
        "{kills} kills cost {lost} jobs; KiB of the parent, the workers and the card: {weights:?}"
    );
    assert!((1..=kills).contains(&lost), "{kills} kills cost {lost} jobs");
    // Most of the last 400 jobs take 1 MiB or more, so a leak would be far above this.
    assert!(
        (0..3).all(|part| weights[9][part] <= weights[4][part].max(weights[5][part]) + (48 << 10)),
        "{weights:?}"
    );
}
