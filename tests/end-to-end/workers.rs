//! `--isolate process`, and the library's `Worker`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::Duration;

use warpcell::{Call, Device, Job, Worker};
use warpcell_tests::{plugin_path, policy, runtime, worker};

use crate::processes::{self, CAN_LOOK};
use crate::support::{Folder, Verdict, eventually, f32_npy, floats, zeros};
use crate::{EVERY_DEVICE, Suite, cases};

const ISOLATED: &str = "--isolate process --set workers.confine=false";
const ADD_ONE: &str = "__global__ void add_one(float* x, unsigned n) { if (threadIdx.x < n) x[threadIdx.x] += STEP; }";

pub fn add(suite: &mut Suite) {
    let (is_confined, has_compiler) =
        (worker("cpu", &[]).confinement_gap().is_none(), Device::compiler_version().is_ok());
    cases!(
        suite,
        EVERY_DEVICE,
        [every_example_runs_as_it_does_here, a_worker_goes_on_after_every_ending]
    );
    cases!(suite, EVERY_DEVICE, if CAN_LOOK, [a_worker_that_dies_or_stands_still_gives_a_verdict, no_worker_outlives_its_parent]);
    cases!(suite, EVERY_DEVICE, if is_confined, [a_worker_has_a_filter_and_no_environment]);
    cases!(suite, EVERY_DEVICE, if is_confined && has_compiler, [an_include_reaches_only_the_cuda_headers]);
    cases!(suite, &["cpu"], if has_compiler, [a_plugin_compiles_only_in_a_worker_and_by_leave]);
    cases!(suite, &["cpu"], if !is_confined, [a_worker_that_cannot_be_confined_is_refused]);
    cases!(suite, &["cpu"], [a_false_worker_is_only_an_error]);
    cases!(suite, &["cpu"], if CAN_LOOK, [a_worker_has_a_limit_on_its_memory]);
}

fn job(plugin: &str, call: Call) -> Job {
    Job::call(plugin, fs::read(plugin_path(plugin)).unwrap(), call)
}

fn every_example_runs_as_it_does_here(device: &'static str) {
    let (mut there, mut here) = (worker(device, &[]), Worker::in_process(runtime(device, &[])));
    for plugin in ["managed-ops", "memory-kinds", "graph-memory", "explicit-graph", "converge"] {
        let [there, here] = [&mut there, &mut here].map(|worker| {
            worker.run(&job(plugin, Call::new())).result.map(|output| output.usage().launches)
        });
        assert_eq!(there, here, "{plugin}");
    }
    let folder = Folder::with_plugin(device, "heat");
    folder.write("in.npy", f32_npy(&[3, 3], &[0.0, 4.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]));
    let [there, here] = [ISOLATED, ""].map(|mode| {
        let json = folder
            .run(&format!(
                "run heat.wasm --input grid=in.npy --output grid=out.npy --trace trace.json {mode}"
            ))
            .assert_ok()
            .json;
        (folder.read("out.npy"), json["peak_bytes"].clone(), json["modelled_pages"].clone())
    });
    assert_eq!(there, here);
    assert_eq!(
        folder.run(&format!("test heat.wasm {ISOLATED}")).assert_ok().json["tests"][0]["status"],
        "ok"
    );
}

fn a_worker_goes_on_after_every_ending(device: &'static str) {
    let mut worker = worker(device, &[]);
    let (add, soon) = (Call::new().input("x", floats(&[1.0])), Duration::from_millis(200));
    for (plugin, call, code) in [
        ("runaway", Call::new().entry("panics"), "trap"),
        ("runaway", Call::new().entry("recurses"), "trap"),
        ("runaway", Call::new().entry("floods-log").on_log(|_| {}), "quota-exceeded"),
        ("runaway", Call::new().entry("sleeps").timeout(soon), "timeout"),
        ("runaway", Call::new().entry("waits-for-a-kernel").timeout(soon), "timeout"),
        ("borrower", add.clone().param("more", 1), "out-of-bounds"),
        ("borrower", Call::new().lend("x", &zeros(&runtime("cpu", &[]), 1)), "usage"),
    ] {
        assert_eq!(worker.run(&job(plugin, call)).result.unwrap_err().code(), code);
        worker.run(&job("borrower", add.clone()).expect("x", floats(&[2.0]))).result.unwrap();
    }
}

/// The command and its worker, once the plugin sleeps there.
fn sleeping(folder: &Folder, options: &str) -> (Child, u32) {
    let mut command =
        folder.command(&format!("run runaway.wasm --entry sleeps {ISOLATED} {options}"));
    let mut child =
        command.env("SECRET", "1").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    assert!(
        BufReader::new(child.stderr.take().unwrap()).lines().any(|line| line.unwrap() == "started")
    );
    let worker = processes::children(child.id())[0];
    (child, worker)
}

fn a_worker_that_dies_or_stands_still_gives_a_verdict(device: &'static str) {
    let folder = Folder::with_plugin(device, "runaway");
    for (signal, timeout, ending, words) in
        [("KILL", 60, "error worker-lost", "SIGKILL"), ("STOP", 2, "limit timeout", "was killed")]
    {
        let (child, worker) = sleeping(&folder, &format!("--timeout {timeout}"));
        processes::signal(worker, signal);
        Verdict::new(child.wait_with_output().unwrap()).assert_ends(ending, &[words]);
        eventually("the worker is gone", || !processes::is_alive(worker));
    }
}

fn no_worker_outlives_its_parent(device: &'static str) {
    let (mut child, worker) = sleeping(&Folder::with_plugin(device, "runaway"), "--timeout 1h");
    child.kill().and_then(|()| child.wait()).unwrap();
    eventually("the worker is gone", || !processes::is_alive(worker));
}

fn a_worker_has_a_filter_and_no_environment(device: &'static str) {
    let (child, worker) = sleeping(&Folder::with_plugin(device, "runaway"), "");
    let environment = fs::read_to_string(format!("/proc/{worker}/environ")).unwrap();
    assert!(!environment.contains("SECRET") && !environment.contains("HOME"), "{environment}");
    for thread in fs::read_dir(format!("/proc/{worker}/task")).unwrap() {
        let thread = thread.unwrap().file_name().to_str().unwrap().parse().unwrap();
        assert!(processes::status(thread, "Seccomp").is_none_or(|mode| mode == "2"));
        assert!(processes::status(thread, "NoNewPrivs").is_none_or(|flag| flag == "1"));
    }
    processes::signal(child.id(), "INT");
    Verdict::new(child.wait_with_output().unwrap()).assert_ends("error cancelled", &[]);
}

fn a_worker_that_cannot_be_confined_is_refused(device: &'static str) {
    let folder = Folder::with_plugin(device, "converge");
    folder
        .run("run converge.wasm --isolate process")
        .assert_ends("error no-confinement", &["workers.confine"]);
    assert!(
        folder
            .run(&format!("run converge.wasm {ISOLATED}"))
            .assert_ok()
            .stderr
            .contains("not confined")
    );
}

fn a_worker_has_a_limit_on_its_memory(device: &'static str) {
    let folder = Folder::with_plugin(device, "runaway");
    folder
        .run(&format!("run runaway.wasm --entry sleeps {ISOLATED} --set workers.memory=1MiB"))
        .assert_ends("limit quota-exceeded", &["workers.memory"]);
}

fn compile(source: &str) -> Job {
    job(
        "borrower",
        Call::new()
            .entry("compiles")
            .param("source", format!("{source}\n{ADD_ONE}"))
            .input("x", floats(&[1.0])),
    )
}

fn a_plugin_compiles_only_in_a_worker_and_by_leave(device: &'static str) {
    let (job, leave) = (compile("#define STEP 1"), [("kernels.compile", "true")]);
    assert_eq!(worker(device, &[]).run(&job).result.unwrap_err().code(), "kernel-refused");
    assert_eq!(
        Worker::in_process(runtime(device, &leave)).run(&job).result.unwrap_err().code(),
        "unsupported"
    );
    worker(device, &leave).run(&job.expect("x", floats(&[2.0]))).result.unwrap();
}

fn an_include_reaches_only_the_cuda_headers(device: &'static str) {
    let (folder, mut worker) =
        (Folder::new(device), worker(device, &[("kernels.compile", "true")]));
    let halves = compile("#include <cuda_fp16.h>\n#define STEP __half2float(__float2half(0.5f))");
    worker.run(&halves.expect("x", floats(&[1.5]))).result.unwrap();

    folder.write("secret.h", "#define STEP 1\n#error the_secret");
    let secret = folder.path("secret.h").display().to_string();
    for path in
        [secret.clone(), "../".repeat(20) + &secret, "secret.h".into(), "/proc/self/status".into()]
    {
        let source = format!("#include \"{path}\"");
        let error = worker.run(&compile(&source)).result.unwrap_err();
        assert!(
            error.code() == "compile-error" && error.message().contains("not open source file"),
            "{error}"
        );
        folder.write("k.cu", source);
        for words in ["check k.cu", "launch k.cu k --grid 1 --block 1"] {
            let verdict = folder
                .run(&format!("{words} {ISOLATED}"))
                .assert_ends("refused compile-error", &["not open source file"]);
            assert!(!verdict.stderr.contains("the_secret"));
        }
    }
}

fn a_false_worker_is_only_an_error(device: &'static str) {
    for (script, words) in [
        ("exit 3", "ended"),
        ("exec sleep 60", "did not start"),
        ("exec yes >&0", "nonsense"),
        ("exec cat /dev/zero >&0", "nonsense"),
    ] {
        let error =
            Worker::isolated(["sh", "-c", script], device, policy(&[("workers.setup", "1s")]))
                .unwrap_err();
        assert!(
            error.code() == "worker-lost" && error.message().contains(words),
            "{script}: {error}"
        );
    }
}
