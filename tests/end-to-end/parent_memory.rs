//! No plugin and no file makes the command large.

use std::io::{self, BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::batch::{self, code, kernel_job};
use crate::processes::{self, CAN_LOOK, peak_memory};
use crate::support::{Folder, npy};
use crate::{Suite, cases};

const MIB: u64 = 1 << 20;
const IN_A_WORKER: &str = "--isolate process --set workers.confine=false";

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        &["cpu"],
        [
            a_file_is_refused_by_its_size,
            a_plugin_that_is_costly_to_compile_is_refused,
            a_trace_that_is_cut_short_says_so
        ]
    );
    cases!(suite, &["cpu"], if CAN_LOOK, [text_is_escaped_as_it_is_written, results_do_not_pile_up_across_tests, an_array_is_held_once_in_each_process]);
}

/// The command's peak memory when it starts to print, in MiB, and the length of what it prints. That is more than a pipe
/// holds, so the command is still there to be asked.
fn weigh(mut command: Command) -> (u64, u64) {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut stdout = child.stdout.take().unwrap();
    let start = io::copy(&mut stdout.by_ref().take(MIB), &mut io::sink()).unwrap();
    let peak = peak_memory(child.id());
    let rest = io::copy(&mut stdout, &mut io::sink()).unwrap();
    assert!(child.wait().unwrap().success());
    (peak, start + rest)
}

fn text_is_escaped_as_it_is_written(device: &'static str) {
    let (folder, bytes) = (Folder::with_plugin(device, "hoarder"), 32 * MIB);
    batch::write_jobs(&folder, &[json!({"plugin": "hoarder.wasm", "params": {"bytes": bytes}})]);
    let run = format!("run hoarder.wasm --param bytes={bytes} {IN_A_WORKER}");
    for command in [
        batch::batch(&folder, "jobs.jsonl --resume results.jsonl"),
        folder.command(&run),
        folder.bare_command(&format!("{run} --device cpu")),
    ] {
        let (peak, printed) = weigh(command);
        assert!(peak < 64 && printed > 5 * bytes, "{peak} MiB for {printed} bytes");
    }
    // Resuming reads that long line.
    let (mut child, mut verdicts) = batch::start(&folder, "- --resume results.jsonl");
    batch::send(&child, json!({"id": 0, "plugin": "hoarder.wasm"}));
    batch::send(&child, json!({"id": 1}));
    assert_eq!(verdicts.next().unwrap()["id"], 1);
    assert!(peak_memory(child.id()) < 32);
    child.wait().unwrap();
}

fn results_do_not_pile_up_across_tests(device: &'static str) {
    let folder = Folder::with_plugin(device, "hoarder");
    let [(few, _), (many, printed)] = ["early", "late"].map(|filter| {
        weigh(folder.command(&format!(
            "test hoarder.wasm {filter} --trace t.json --junit j.xml {IN_A_WORKER}"
        )))
    });
    // The six more tests print some 10 MiB more.
    assert!(many < few + 8 && printed > 12 * MIB, "{few} MiB, then {many}");
}

fn an_array_is_held_once_in_each_process(device: &'static str) {
    const SIZE: u64 = 128;
    let folder = batch::prepared(device);
    folder.write_sparse("large.bin", b"", SIZE * MIB);
    let (mut child, mut verdicts) = batch::start(&folder, "- --workers 1");
    let mut peaks_after = |id: u32, file: &str| {
        let job =
            json!({"id": id, "args": [format!("inout={file}"), "u32=0"], "expect": {file: file}});
        batch::send(&child, kernel_job(job));
        assert_eq!(code(&verdicts.next().unwrap()), "ok");
        [child.id(), processes::children(child.id())[0]].map(peak_memory)
    };
    let (before, after) = (peaks_after(0, "0.npy"), peaks_after(1, "large.bin"));
    // Beside its one copy, the parent has the expected array, and the worker has the device's.
    assert!((0..2).all(|at| after[at] - before[at] < SIZE * 5 / 2), "{before:?}, then {after:?}");
    child.wait().unwrap();
}

/// No machine that runs this could read these files whole.
fn a_file_is_refused_by_its_size(device: &'static str) {
    const TIB: u64 = 1 << 40;
    let folder = batch::prepared(device);
    for name in ["huge.bin", "huge.wasm", "huge.ptx"] {
        folder.write_sparse(name, b"", TIB);
    }
    folder.write_sparse("huge.npy", &npy(1, "|u1", false, &[1 << 40], &[]), TIB);
    let header = format!(r#"{{"x":{{"dtype":"U8","shape":[{TIB}],"data_offsets":[0,{TIB}]}}}}"#);
    folder.write_sparse(
        "huge.safetensors",
        &[&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat(),
        TIB,
    );
    for file in ["huge.bin", "huge.npy", "huge.safetensors"] {
        folder
            .run(&format!("run borrower.wasm --input x={file}"))
            .assert_ends("limit quota-exceeded", &[file, "1 TiB", "`memory.device`"]);
    }
    for command in ["run", "check", "test"] {
        folder
            .run(&format!("{command} huge.wasm"))
            .assert_ends("refused bad-plugin", &["huge.wasm: its 1 TiB", "`limits.plugin`"]);
    }
    folder
        .run("launch huge.ptx k --grid 1 --block 1")
        .assert_ends("limit quota-exceeded", &["1 TiB", "`kernels.ptx`"]);
    folder
        .run("run borrower.wasm --input x=/dev/zero --set memory.device=1MiB")
        .assert_ends("limit quota-exceeded", &["it passes the limit of 1 MiB"]);
    folder
        .run("run borrower.wasm --input x=0.npy --input y=1.npy --set memory.device=20")
        .assert_ends("limit quota-exceeded", &["1.npy", "of other files"]);
    assert_eq!(
        code(&batch::run(&folder, &[kernel_job(json!({"expect": {"0.npy": "huge.npy"}}))])[0]),
        "quota-exceeded"
    );
}

fn a_plugin_that_is_costly_to_compile_is_refused(device: &'static str) {
    let folder = Folder::with_plugin(device, "converge");
    // Each variable lives through every branch, so the cost grows with the square of their number.
    let each = |code: fn(u32) -> String| String::from_iter((1..=10_000).map(code));
    let sets = each(|local| {
        format!("(if (local.get 0) (then (local.set {local} (i32.load (local.get 0)))))")
    });
    let uses = each(|local| format!("(local.set 0 (i32.add (local.get 0) (local.get {local})))"));
    let locals = each(|_| " i32".into());
    let module = format!(
        "(module (memory 1) (func (param i32) (result i32) (local{locals}) {sets} {uses} (local.get 0)))"
    );
    folder.write("costly.wasm", wat::parse_str(module).unwrap());
    for command in ["run", "check"] {
        folder
            .run(&format!("{command} costly.wasm"))
            .assert_ends("refused bad-plugin", &["`compiler.memory`"]);
    }
    // Only a worker can pass this limit, so that is where `check` compiles.
    folder.run(&format!("check converge.wasm {IN_A_WORKER}")).assert_ok();
    folder
        .run(&format!("check converge.wasm {IN_A_WORKER} --set workers.memory=1MiB"))
        .assert_ends("limit quota-exceeded", &["`workers.memory`"]);
}

fn a_trace_that_is_cut_short_says_so(device: &'static str) {
    let folder = Folder::with_plugin(device, "hoarder");
    let run = |count| {
        folder
            .run(&format!(
                "run hoarder.wasm --entry fills-often --param count={count} --trace t.json"
            ))
            .assert_ok()
            .stderr
    };
    assert!(!run(10).contains("warning"));
    let stderr = run(270_000);
    assert!(stderr.contains("the first 262144 operations, and leaves out 7857"), "{stderr}");
    let lines = BufReader::new(std::fs::File::open(folder.path("t.json")).unwrap()).lines();
    assert_eq!(
        lines.filter(|line| line.as_ref().unwrap().contains(r#""cat":"fill""#)).count(),
        262_143
    );
}
