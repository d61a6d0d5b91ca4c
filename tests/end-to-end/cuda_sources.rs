//! Kernels in CUDA C++, as people write them for nvcc.

use std::fs;

use serde_json::json;
use warpcell::Device;

use crate::batch::{self, code};
use crate::support::{Folder, Verdict, f32_npy, parse_npy};
use crate::{EVERY_DEVICE, Suite, cases};

pub fn add(suite: &mut Suite) {
    let has_compiler = Device::compiler_version().is_ok();
    cases!(suite, EVERY_DEVICE, if has_compiler, [what_nvcc_declares_is_there, options_reach_the_compiler, a_template_is_launched_by_name]);
    cases!(suite, &["cpu"], if has_compiler, [host_code_is_named_as_the_cause, a_refusal_gives_the_sources_line_and_its_ptx, an_old_gpu_refuses_what_it_lacks, any_file_name_will_do, a_job_has_its_own_options]);
}

/// Launches one thread of a kernel that writes one float.
fn launch(folder: &Folder, file: &str, kernel: &str, options: &str) -> Verdict {
    let mut command =
        folder.command(&format!("launch --grid 1 --block 1 --set workers.confine=false {options}"));
    Verdict::new(command.args([file, kernel, "out=y.npy:f32:1"]).output().unwrap())
}

fn result(folder: &Folder, file: &str, kernel: &str, options: &str) -> f32 {
    launch(folder, file, kernel, options).assert_ok();
    parse_npy(&folder.read("y.npy")).1[0]
}

fn what_nvcc_declares_is_there(device: &'static str) {
    let folder = Folder::new(device);
    // Each gives 7.
    for (headers, body) in [
        ("", "uint n = INT_MAX % 8; *y = fminf(INFINITY, n) + isnan(NAN) - 1;"),
        (
            "cuda_runtime.h iostream vector",
            "constexpr float top = INFINITY; ushort n = 7; *y = fminf(top, n);",
        ),
        (
            "cmath",
            "*y = std::hypot(*y, 5.f) + std::isinf(HUGE_VALF) + int(M_LOG2E) + std::expm1(*y);",
        ),
        (
            "stdint.h limits.h stdbool.h",
            "*y = INT16_MAX % 8 + UINT8_MAX - UCHAR_MAX + UINT64_C(0);",
        ),
        ("stddef.h", "struct S { char a[7], b; }; *y = offsetof(S, b);"),
        (
            "algorithm limits type_traits",
            "*y = std::max(std::numeric_limits<int8_t>::digits, int(std::is_void_v<int>));",
        ),
        (
            "array utility tuple",
            "std::array<int, 2> a{7, 1}; std::swap(a[0], a[1]); *y = std::get<0>(std::make_tuple(a[1]));",
        ),
        (
            "cub/cub.cuh",
            "using Sum = cub::WarpReduce<float, 1>; __shared__ Sum::TempStorage room; *y = Sum(room).Sum(7.f);",
        ),
        ("", "__int128 wide = (__int128)(7 + int(*y)) << 80; *y = int(wide >> 80);"),
    ] {
        let includes = String::from_iter(
            headers.split_whitespace().map(|name| format!("#include <{name}>\n")),
        );
        folder.write("k.cu", format!("{includes}__global__ void k(float* y) {{ {body} }}"));
        assert_eq!(result(&folder, "k.cu", "k", ""), 7.0, "{body}");
    }
    // A source for NVRTC defines such names itself.
    folder.write(
        "k.cu",
        "typedef unsigned long uint64_t; __global__ void k(float* y) { *y = uint64_t(7); }",
    );
    assert_eq!(result(&folder, "k.cu", "k", ""), 7.0);
}

fn with_a_header(device: &'static str) -> Folder {
    let folder = Folder::new(device);
    for (name, base) in [("one", 1000), ("two", 2000)] {
        fs::create_dir(folder.path(name)).unwrap();
        folder.write(&format!("{name}/base.h"), format!("#define BASE {base}"));
    }
    folder.write("k.cu", "#include <base.h>\n__global__ void k(float* y) { *y = BASE + __CUDA_ARCH__ + TILE + FAST; }");
    folder
}

fn options_reach_the_compiler(device: &'static str) {
    let folder = with_a_header(device);
    for isolation in ["none", "process"] {
        let options = format!("-I one -DTILE=4 -D FAST --arch sm_75 --isolate {isolation}");
        assert_eq!(result(&folder, "k.cu", "k", &options), 1755.0);
    }
    launch(&folder, "k.cu", "k", "").assert_ends("refused compile-error", &["base.h"]);
    launch(&folder, "k.cu", "k", "--arch sm_11")
        .assert_ends("refused compile-error", &["does not know sm_11"]);
    launch(&folder, "k.cu", "k", "--arch new").assert_ends("refused bad-input", &["such as sm_75"]);
    launch(&folder, "k.ptx", "k", "-DFAST").assert_ends("refused usage", &["a .cu file"]);
}

fn a_job_has_its_own_options(device: &'static str) {
    let folder = with_a_header(device);
    let job = |(include, define, sum): (&[&str], &[&str], f32)| {
        folder.write(&format!("{sum}.npy"), f32_npy(&[1], &[sum]));
        json!({"source": "k.cu", "kernel": "k", "grid": 1, "block": 1, "args": ["out=y:f32:1"], "save": false,
            "include": include, "define": define, "expect": {"y": format!("{sum}.npy")}})
    };
    let jobs = [
        (&["one"][..], &["TILE=1"][..], 1802.0),
        (&["one"], &["TILE=2"], 1803.0),
        (&["two"], &["TILE=2", "FAST=0"], 2802.0),
        (&[], &[], 0.0),
    ];
    batch::write_jobs(&folder, &jobs.map(job));
    let verdicts = batch::parse(
        &batch::batch(&folder, "jobs.jsonl --workers 1 -DFAST --arch sm_80")
            .output()
            .unwrap()
            .stdout,
    );
    assert_eq!(
        Vec::from_iter(verdicts.iter().map(code)),
        ["ok", "ok", "ok", "compile-error"],
        "{verdicts:?}"
    );
}

fn a_template_is_launched_by_name(device: &'static str) {
    let folder = Folder::new(device);
    folder.write(
        "k.cu",
        "namespace ops { template <class T, int N> __global__ void fill(T* y) { *y = N; } }",
    );
    assert_eq!(result(&folder, "k.cu", "ops::fill<float, 5>", "--isolate process"), 5.0);
    launch(&folder, "k.cu", "fill", "")
        .assert_ends("refused not-found", &["A template needs its arguments"]);
    folder
        .run("check k.cu --instance ops::fill<float,5> --instance ops::fill<float,6> --ptx k.ptx")
        .assert_ok();
    assert_eq!(result(&folder, "k.ptx", "fill<float,6>", ""), 6.0);
    launch(&folder, "k.ptx", "fill", "")
        .assert_ends("refused not-found", &["`ops::fill<float, 5>`", "`ops::fill<float, 6>`"]);
}

fn host_code_is_named_as_the_cause(device: &'static str) {
    let folder = Folder::new(device);
    let (kernel, host) = (
        "__global__ void k(float* y) { *y = 7; }",
        "void go(float* y) { k<<<1, 1>>>(y); cudaDeviceSynchronize(); }",
    );
    folder.write("k.cu", format!("{kernel}\n{host}"));
    launch(&folder, "k.cu", "k", "")
        .assert_ends("refused compile-error", &["host code", "#ifndef __CUDACC_RTC__"]);
    folder.write("k.cu", format!("{kernel}\n#ifndef __CUDACC_RTC__\n{host}\n#endif"));
    assert_eq!(result(&folder, "k.cu", "k", ""), 7.0);
}

fn a_refusal_gives_the_sources_line_and_its_ptx(device: &'static str) {
    let folder = Folder::new(device);
    folder.write("k.cu", "__global__ void k(float* y) {\n\n  asm volatile(\"pmevent 1;\");\n}");
    folder
        .run("check k.cu --ptx k.ptx --emit fenced.ptx")
        .assert_ends("refused kernel-refused", &["k.cu:3"]);
    assert!(
        String::from_utf8(folder.read("k.ptx")).unwrap().contains("pmevent")
            && !folder.path("fenced.ptx").exists()
    );
    launch(&folder, "k.cu", "k", "").assert_ends("refused kernel-refused", &["k.cu:3"]);
}

fn an_old_gpu_refuses_what_it_lacks(device: &'static str) {
    let folder = Folder::new(device);
    folder.write("k.cu", "#include <cuda_bf16.h>\n__global__ void k(__nv_bfloat16* y) { y[1] = __hadd(y[0], __float2bfloat16(7)); }");
    let verdict = folder.run("check k.cu --ptx new.ptx").assert_ok();
    assert!(
        verdict.json["oldest_architecture"] == 90 && verdict.stderr.contains("`--arch sm_75`"),
        "{verdict:?}"
    );
    assert_eq!(
        folder.run("check k.cu --ptx old.ptx --arch sm_75").assert_ok().json["oldest_architecture"],
        75
    );
    let on_a_t4 = |words: &str| {
        Verdict::new(
            folder.bare_command(&format!("{words} --device cpu:t4 --json")).output().unwrap(),
        )
    };
    for words in ["check new.ptx", "launch new.ptx k --grid 1 --block 1 out=y.npy:f32:1"] {
        on_a_t4(words).assert_ends(
            "refused kernel-refused",
            &["bf16", "needs a GPU of compute capability", "this one has 7.5"],
        );
    }
    for file in ["old.ptx", "k.cu"] {
        on_a_t4(&format!("launch {file} k --grid 1 --block 1 out=y.npy:f32:1")).assert_ok();
        assert_eq!(parse_npy::<f32>(&folder.read("y.npy")).1, [7.0]);
    }
}

fn any_file_name_will_do(device: &'static str) {
    let folder = Folder::new(device);
    for name in ["my \"k\".cu", "back\\slash.cu", "größe\n.CU"] {
        folder.write(name, "__global__ void k(float* y) { *y = 7; }");
        assert_eq!(result(&folder, name, "k", ""), 7.0);
    }
    let texts = json!({"-k.cu": "__global__ void k() {}"});
    let job =
        json!({"id": 1, "source": "-k.cu", "texts": texts, "kernel": "k", "grid": 1, "block": 1});
    folder.write("jobs.jsonl", job.to_string());
    let output = folder.command("batch jobs.jsonl --isolate none").output().unwrap();
    assert_eq!(batch::parse(&output.stdout)[0]["status"], "ok");
}
