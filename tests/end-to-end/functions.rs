//! A program's host functions, through `warpcell call` and the crate.

use warpcell::{Argument, Call, DType, Value};
use warpcell_tests::{built_plugin, runtime};

use crate::support::{Folder, Verdict, cells, f32_npy, floats, instantiate, npy, parse_npy, zeros};
use crate::{EVERY_DEVICE, Suite, cases};

pub fn add(suite: &mut Suite) {
    let is_built = built_plugin("program-functions").is_some();
    cases!(suite, EVERY_DEVICE, if is_built, [
        arrays_go_in_and_come_out,
        an_instance_lends_tensors_and_keeps_its_variables,
    ]);
    cases!(suite, &["cpu"], if is_built, [
        every_kind_of_value_is_passed,
        an_argument_is_checked_against_the_signature,
        a_function_that_misbehaves_saves_nothing,
    ]);
}

pub fn prepared(device: &'static str) -> Folder {
    let folder = Folder::with_plugin(device, "program-functions");
    folder.write("x.npy", f32_npy(&[3], &[1.0, 2.0, 3.0]));
    folder.write("doubles.npy", npy(1, "<f8", false, &[1], &[0; 8]));
    folder
}

fn call(folder: &Folder, words: &str) -> Verdict {
    folder.run(&format!("call program-functions.wasm {words}"))
}

fn arrays_go_in_and_come_out(device: &'static str) {
    let folder = prepared(device);
    let read = |file| parse_npy::<f32>(&folder.read(file)).1;
    for (options, factor) in [("", 2.0), ("--isolate process --set workers.confine=false", 3.0)] {
        let words = format!("scale in=x.npy out=y.npy:f32:4 f32={factor} u64=3 {options}");
        let verdict = call(&folder, &words).assert_ok();
        assert_eq!(read("y.npy"), [factor, 2.0 * factor, 3.0 * factor, 0.0]);
        assert!(
            verdict.json["outputs"]["y.npy"]["file"] == "y.npy" && verdict.json["exit_code"] == 0
        );
    }
    call(&folder, "scale_aside in=x.npy out=z.npy:f32:3 i64=3").assert_ok();
    call(&folder, "scale_in_place inout=x.npy").assert_ok();
    assert_eq!([read("z.npy"), read("x.npy")], [[2.0, 4.0, 6.0], [2.0, 2.0, 3.0]]);
}

fn an_instance_lends_tensors_and_keeps_its_variables(device: &'static str) {
    let runtime = runtime(device, &[]);
    let (mut instance, y) = (instantiate(&runtime, "program-functions"), zeros(&runtime, 2));
    for count in 1..=2 {
        let x = Argument::input("x", floats(&[count as f32, 5.0]));
        let arguments =
            [x, Argument::lend_mut("y", &y), Argument::scalar(2.0_f32), Argument::scalar(2_u64)];
        instance.call(Call::function("scale", arguments)).unwrap();
        assert_eq!(cells(&y), [2.0 * count as f32, 10.0]);
        // A refusal leaves the instance as it was.
        let refused = instance.call(Call::function("count_calls", [Argument::null()])).unwrap_err();
        assert_eq!(refused.code(), "bad-input");
        let output = instance.call(Call::function("count_calls", [])).unwrap();
        assert_eq!(output.value("result").unwrap(), &Value::Integer(count));
    }
    let twice = [Argument::lend("x", &y), Argument::lend_mut("y", &y), Argument::scalar(2_u64)];
    instance.call(Call::function("scale_aside", twice)).unwrap();
    assert_eq!(cells(&y), [8.0, 20.0]);
    let outputs = [DType::F32, DType::I32].map(|dtype| Argument::output("y", dtype, &[1]));
    assert!(
        instance
            .call(Call::function("idle", outputs))
            .unwrap_err()
            .message()
            .contains("two outputs")
    );
}

fn every_kind_of_value_is_passed(device: &'static str) {
    let folder = prepared(device);
    let structs = "bytes=e803000010270000 f64=0.5";
    let refused = call(&folder, &format!("add_up i8=-1 u16=20 i64=300 {structs} u8=1 u8=1 null"));
    refused.assert_ends(
        "refused bad-input",
        &["argument 5 is f64, and `Wrapped wrapped` takes 8 bytes"],
    );
    let structs = "bytes=e803000010270000 bytes=000000000000e03f";
    let verdict =
        call(&folder, &format!("add_up i8=-1 u16=20 i64=300 {structs} u8=1 u8=1 null")).assert_ok();
    assert!(
        verdict.json["values"]["result"] == 11320.5 && verdict.json["stdout"] == "adding",
        "{verdict:?}"
    );
    let result = |words| call(&folder, words).assert_ok().json["values"]["result"].clone();
    assert_eq!(result("widen bytes=003e null"), 1.5);
    assert_eq!(result("same u64=7"), 7);
    assert_eq!(result("same u64=18446744073709551615"), "18446744073709551615");
}

fn an_argument_is_checked_against_the_signature(device: &'static str) {
    let (folder, y) = (prepared(device), "out=y.npy:f32:3");
    let signature = "`void scale(const float* x, float* y, float factor, size_t count)`";
    for (arguments, words) in [
        (format!("in=x.npy {y} f32=2"), "it has 4 parameters and was given 3"),
        (format!("in=x.npy {y} f64=2 u64=3"), "argument 3 is f64, and `float factor` takes f32"),
        (format!("in=x.npy {y} i32=2 u64=3"), "argument 3 is i32"),
        (format!("in=x.npy {y} f32=2 u32=3"), "argument 4 is u32, and `size_t count` takes u64"),
        (format!("in=x.npy {y} f32=2 i64=-3"), "argument 4 is outside the range of `size_t count`"),
        (format!("in=x.npy {y} f32=2 null"), "argument 4 is null"),
        (format!("in=x.npy {y} f32=2 in=x.npy"), "argument 4 is an array of f32"),
        (
            format!("u64=1 {y} f32=2 u64=3"),
            "argument 1 is u64, and `const float* x` takes an array of f32",
        ),
        (format!("in=doubles.npy {y} f32=2 u64=1"), "argument 1 is an array of f64"),
        (
            format!("{y} in=x.npy f32=2 u64=3"),
            "argument 1 is an output, and `const float* x` is only read",
        ),
    ] {
        call(&folder, &format!("scale {arguments}"))
            .assert_ends("refused bad-input", &[signature, words]);
    }
    call(&folder, "widen bytes=003e in=x.npy")
        .assert_ends("refused bad-input", &["takes an array of f16"]);
    call(&folder, "make_pair i32=1").assert_ends("refused bad-input", &["take only a scalar"]);
    call(&folder, "take_nothing bytes=00 i32=1").assert_ends("refused bad-input", &["Nothing"]);
    for missing in ["scael", "mangled", "a_kernel", "main"] {
        call(&folder, missing)
            .assert_ends("refused not-found", &["no `extern \"C\"` host function"]);
    }
    folder.run("run program-functions.wasm").assert_ends("refused not-found", &["`warpcell call`"]);
    assert!(!folder.path("y.npy").exists());
}

fn a_function_that_misbehaves_saves_nothing(device: &'static str) {
    let folder = prepared(device);
    for (words, ending, message) in [
        (
            "scale in=x.npy out=y.npy:f32:2 f32=1 u64=3",
            "fault out-of-bounds",
            &["functions.cu:8", "`y.npy`"][..],
        ),
        ("quit out=y.npy:f32:1", "fault trap", &["did not return"]),
        ("scale_in_place in=x.npy", "fault read-only", &["`x.npy`"]),
        (
            "peek in=x.npy",
            "fault out-of-bounds",
            &["functions.cu:", "offset 4 of `x.npy`", "device memory"],
        ),
        (
            "launch_too_much out=y.npy:f32:1",
            "failed plugin-failed",
            &["cudaErrorInvalidValue unread"],
        ),
    ] {
        call(&folder, words).assert_ends(ending, message);
        assert!(!folder.path("y.npy").exists());
    }
    assert_eq!(call(&folder, "free_it out=y.npy:f32:1").assert_ok().json["values"]["result"], 1);
}
