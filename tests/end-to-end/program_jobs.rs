//! Programs and functions as jobs: their grading, and the confinement of their compilers.

use std::fs;

use serde_json::{Value as Json, json};
use warpcell::{Call, Cancel, Job, Sources, Value, Worker};
use warpcell_tests::{built_plugin, cli_path, plugin_path, policy, runtime};

use crate::batch::{self, code, with};
use crate::functions::prepared;
use crate::processes::{self, CAN_LOOK};
use crate::support::{Folder, eventually, f32_npy, npy};
use crate::{EVERY_DEVICE, Suite, cases};

/// It takes the compiler for ever, and little memory.
const ENDLESS_SOURCE: &str = "#if __COUNTER__ >= 0 && __INCLUDE_LEVEL__ < 60\n#include \"endless.c\"\n#include \"endless.c\"\n#endif\n";

pub fn add(suite: &mut Suite) {
    let are_built = built_plugin("program-functions").is_some();
    cases!(suite, EVERY_DEVICE, if are_built, [
        a_function_is_graded_and_timed_on_poisoned_outputs,
        a_program_is_graded_by_what_it_prints,
    ]);
    let has_toolchain = are_built && std::env::var_os("WARPCELL_TOOLCHAIN").is_some();
    cases!(suite, &["cpu"], if has_toolchain, [
        the_crate_builds_texts_and_calls_them,
        a_compiler_has_a_limit_of_memory,
        a_changed_header_is_built_again,
    ]);
    cases!(suite, &["cpu"], if has_toolchain && CAN_LOOK, [no_compiler_outlasts_its_time]);
    let can_confine = Worker::isolated([cli_path()], "cpu", policy(&[])).is_ok();
    cases!(suite, &["cpu"], if has_toolchain && can_confine, [
        a_source_reads_only_what_its_job_names,
        a_new_project_runs_as_its_readme_says,
    ]);
}

fn codes(verdicts: &[Json]) -> Vec<&str> {
    verdicts.iter().map(code).collect()
}

fn assert_says(verdict: &Json, words: &str) {
    assert!(verdict["message"].as_str().is_some_and(|it| it.contains(words)), "{verdict}");
}

fn a_function_is_graded_and_timed_on_poisoned_outputs(device: &'static str) {
    let folder = prepared(device);
    folder.write("want.npy", f32_npy(&[3], &[2.0, 4.0, 6.0]));
    folder.write("zeros.npy", f32_npy(&[3], &[0.0; 3]));
    folder.write("minus.npy", npy(1, "<i4", false, &[1], &[0xff; 4]));
    let job = |function, args: &[&str], more| {
        with(
            json!({"program": "program-functions.wasm", "function": function, "args": args, "save": false}),
            more,
        )
    };
    let (want, idle) = (json!({"expect": {"y": "want.npy"}}), ["out=y:f32:3", "out=z:i32:1"]);
    let verdicts = batch::run(
        &folder,
        &[
            job(
                "scale_aside",
                &["in=x.npy", "out=y:f32:3", "u64=3"],
                with(json!({"time": true}), want.clone()),
            ),
            job("scale_aside", &["in=x.npy", "out=y:f32:3", "u64=2"], want),
            job("idle", &idle, json!({"expect": {"y": "zeros.npy"}})),
            job("idle", &idle, json!({"expect": {"z": "minus.npy"}})),
            job("same", &["u64=5"], json!({})),
        ],
    );
    assert_eq!(codes(&verdicts), ["ok", "mismatch", "mismatch", "mismatch", "ok"], "{verdicts:?}");
    assert!(
        verdicts[0]["timing"]["repeats"] == 10
            && verdicts[0]["timing"]["device_us"]["min"].as_f64() > Some(0.0)
    );
    assert_eq!(
        verdicts[1]["mismatch"],
        json!({"output": "y", "count": 1, "index": [2], "actual": "NaN", "expected": 6.0})
    );
    assert_eq!(verdicts[4]["values"]["result"], 5);
}

fn a_program_is_graded_by_what_it_prints(device: &'static str) {
    let folder = Folder::with_plugin(device, "program-scale");
    fs::copy(plugin_path("program-bugs"), folder.path("bugs.wasm")).unwrap();
    folder.write("want.txt", "2046\n");
    let job = |more| with(json!({"program": "program-scale.wasm", "argv": [1024]}), more);
    let verdicts = batch::run(
        &folder,
        &[
            job(json!({"expect_stdout": "2046", "time": {"warmup": 1, "repeats": 2}})),
            job(json!({"expect_stdout": {"file": "want.txt"}})),
            job(json!({"expect_stdout": "2047\n"})),
            json!({"program": "bugs.wasm", "argv": ["status"], "expect_stdout": "before"}),
        ],
    );
    assert_eq!(codes(&verdicts), ["ok", "ok", "mismatch", "exit-status"], "{verdicts:?}");
    assert_says(&verdicts[2], r#"line 1 of stdout is "2046", and should be "2047""#);
    let ends = Vec::from_iter(verdicts.iter().map(|it| json!([it["exit_code"], it["stdout"]])));
    assert_eq!(json!(ends), json!([[0, "2046\n"], [0, "2046\n"], [0, "2046\n"], [3, "before\n"]]));
}

fn the_crate_builds_texts_and_calls_them(device: &'static str) {
    let sources = Sources::new()
        .text("src/a.c", "#include \"../answer.h\"\nint answer(void) { return ANSWER; }")
        .text("answer.h", "#warning mind\n#define ANSWER 42");
    let (runtime, call) = (runtime(device, &[]), Call::function("answer", []));
    let isolated = sources
        .build_isolated([cli_path()], &policy(&[("workers.confine", "false")]), &Cancel::new())
        .unwrap();
    assert!(
        isolated.warnings[0].contains("answer.h:1:2: warning: mind"),
        "{:?}",
        isolated.warnings
    );
    for output in [
        runtime.load(&isolated.wasm).unwrap().call(call.clone()),
        runtime.load(&sources.build().unwrap().wasm).unwrap().call(call.clone()),
        Worker::in_process(runtime).run(&Job::program(sources, call)).result,
    ] {
        assert_eq!(output.unwrap().value("result").unwrap(), &Value::Integer(42));
    }
}

fn a_source_reads_only_what_its_job_names(device: &'static str) {
    let folder = Folder::new(device);
    fs::create_dir(folder.path("headers")).unwrap();
    for file in ["want.txt", "headers/listed.h", "beside.h"] {
        folder.write(file, "42");
    }
    let printing = |name: &str, directive: &str| {
        folder.write(
            name,
            format!("#include <stdio.h>\nint main() {{ printf(\"%d\", (\n{directive}\n)); }}"),
        );
        json!({"program": name, "expect_stdout": {"file": "want.txt"}})
    };
    let whole_name = format!("#include {:?}", folder.path("want.txt"));
    let jobs = [
        with(printing("a.c", "#include <listed.h>"), json!({"include": ["headers"]})),
        with(printing("b.c", "#include \"beside.h\""), json!({"program": ["b.c", "beside.h"]})),
        printing("c.c", "#include \"want.txt\""),
        printing("d.c", &whole_name),
        printing("e.c", "#embed \"want.txt\""),
        with(printing("f.c", "#include <../want.txt>"), json!({"include": ["headers"]})),
        with(printing("g.c", "#include <want.txt>"), json!({"include": ["."]})),
        json!({"program": "g.c", "include": ["."], "expect_stdout": "42"}),
    ];
    let verdicts = batch::run(&folder, &jobs);
    let refused = "compile-error";
    assert_eq!(
        codes(&verdicts),
        ["ok", "ok", refused, refused, refused, refused, "bad-input", "bad-input"],
        "{verdicts:?}"
    );
    assert_says(&verdicts[2], "a confined compiler reads only");
    assert_says(&verdicts[2], "c.c:3");
    assert_says(&verdicts[6], "could read it");
    folder.run("run c.c --isolate process").assert_ends("refused compile-error", &["confined"]);
    assert_eq!(folder.run("run c.c").assert_ok().json["stdout"], "42");
}

fn a_changed_header_is_built_again(device: &'static str) {
    let folder = Folder::new(device);
    fs::create_dir(folder.path("headers")).unwrap();
    folder.write("a.c", "#include <value.h>\nint value(void) { return VALUE; }");
    let (mut command, mut verdicts) = batch::start(&folder, "- --workers 1 -I headers");
    for value in 1..=2 {
        folder.write("headers/value.h", format!("#define VALUE {value}"));
        batch::send(&command, json!({"id": value, "program": "a.c", "function": "value"}));
        assert_eq!(verdicts.next().unwrap()["values"]["result"], value);
    }
    drop(command.stdin.take());
    command.wait().unwrap();
}

fn no_compiler_outlasts_its_time(device: &'static str) {
    let folder = Folder::new(device);
    folder.write("endless.c", ENDLESS_SOURCE);
    let (mut command, mut verdicts) = batch::start(&folder, "- --workers 1 --set workers.setup=4s");
    batch::send(&command, json!({"id": 1, "program": "endless.c"}));
    let mut compilers = Vec::new();
    eventually("a compiler runs", || {
        compilers =
            processes::children(command.id()).into_iter().flat_map(processes::children).collect();
        !compilers.is_empty()
    });
    let verdict = verdicts.next().unwrap();
    assert_eq!(code(&verdict), "timeout");
    assert_says(&verdict, "workers.setup");
    eventually("the compiler is gone", || !processes::is_alive(compilers[0]));
    drop(command.stdin.take());
    command.wait().unwrap();
}

fn a_compiler_has_a_limit_of_memory(device: &'static str) {
    let folder = Folder::new(device);
    let doublings = (1..40).map(|n| format!("#define M{n}(x) M{0}(M{0}(x))\n", n - 1));
    folder.write("bomb.c", format!("#define M0(x) x x\n{}M39(;)", String::from_iter(doublings)));
    let words = "build bomb.c -o a.wasm --isolate process --set workers.confine=false --set workers.memory=2GiB";
    folder.run(words).assert_ends("limit quota-exceeded", &["workers.memory"]);
}

fn a_new_project_runs_as_its_readme_says(device: &'static str) {
    let folder = Folder::new(device);
    folder.run("new . --lang cuda").assert_ok();
    let readme = String::from_utf8(folder.read("README.md")).unwrap();
    let commands = Vec::from_iter(readme.lines().filter_map(|line| line.strip_prefix("warpcell ")));
    let printed = commands.iter().map(|words| {
        let output = folder.bare_command(&format!("--device {device} {words}")).output().unwrap();
        assert!(output.status.success(), "{words}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    });
    assert_eq!(printed.filter(|stdout| stdout.contains("sum = 285")).count(), 3);
    assert!(folder.path("squares.npy").exists() && folder.path("program.wasm").exists());
}
