//! `warpcell launch`.

use warpcell::Device;

use crate::support::{Folder, f32_npy, parse_npy};
use crate::{EVERY_DEVICE, Suite, cases};

const PTX: &str = include_str!("../kernels/axpy.ptx");
const SOURCE: &str = include_str!("../kernels/axpy.cu");

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        EVERY_DEVICE,
        [
            repeats_on_the_same_buffers,
            finds_a_cpp_kernel_and_shapes_its_output,
            refuses_what_does_not_fit,
            reports_a_fault_and_keeps_the_file
        ]
    );

    let has_compiler = Device::compiler_version().is_ok();
    cases!(suite, EVERY_DEVICE, if has_compiler, [compiles_cuda, has_the_names_of_the_standard_headers]);
    suite.add_if(!has_compiler, "launch::says_how_to_get_a_compiler", || {
        let folder = prepared("cpu");
        folder
            .run("launch axpy.cu axpy --grid 1 --block 1")
            .assert_ends("error no-compiler", &["pip install"]);
    });
}

fn prepared(device: &'static str) -> Folder {
    let folder = Folder::new(device);
    folder.write("axpy.ptx", PTX);
    folder.write("axpy.cu", SOURCE);
    folder.write("x.npy", f32_npy(&[3], &[1.0, 2.0, 3.0]));
    folder.write("y.npy", f32_npy(&[3], &[0.5; 3]));
    folder
}

fn y(folder: &Folder) -> Vec<f32> {
    parse_npy(&folder.read("y.npy")).1
}

fn repeats_on_the_same_buffers(device: &'static str) {
    let folder = prepared(device);
    folder.write("axpy.ptx", format!("\u{feff}{}", PTX.replace('\n', "\r\n")));
    let words =
        "launch axpy.ptx axpy --grid 2 --block 2 --repeat 100 inout=y.npy in=x.npy f32=2 u32=3";
    assert!(folder.run(words).assert_ok().json["kernel_us"].as_f64().unwrap() > 0.0);
    assert_eq!(y(&folder), [200.5, 400.5, 600.5]);
}

fn finds_a_cpp_kernel_and_shapes_its_output(device: &'static str) {
    let folder = prepared(device);
    folder
        .run("launch axpy.ptx coordinates --grid 1,2 --block 3 out=o.npy:u32:2x3 null")
        .assert_ok();
    let (header, cells) = parse_npy::<u32>(&folder.read("o.npy"));
    assert!(header.contains("'<u4'") && header.contains("(2,3"), "{header}");
    assert_eq!(cells, [0, 1, 2, 10, 11, 12]);
}

fn refuses_what_does_not_fit(device: &'static str) {
    let folder = prepared(device);
    folder.write("cut.ptx", &PTX[..PTX.len() - 30]);
    let launch =
        |words: &str| folder.run(&format!("launch {words} --grid 1 --block 4 inout=y.npy"));
    launch("axpy.ptx axpy").assert_ends("refused invalid-argument", &["4 parameters", "given 1"]);
    launch("axpy.ptx axpy in=x.npy f32=2 i32=3")
        .assert_ends("refused invalid-argument", &["argument 2", "4 bytes"]);
    launch("axpy.ptx axpi").assert_ends("refused not-found", &["did you mean `axpy`?"]);
    launch("cut.ptx axpy").assert_ends("refused bad-ptx", &["cut.ptx", "line"]);
    launch("axpy.ptx axpy out=o.npy:f32:1000000x1000000")
        .assert_ends("limit quota-exceeded", &["o.npy", "4 GiB"]);
    folder.run("launch axpy.ptx axpy --grid 1 --block 4 --set memory.output=20 inout=y.npy inout=x.npy f32=2 i32=3")
        .assert_ends("limit quota-exceeded", &["`memory.output`"]);
    assert_eq!(y(&folder), [0.5; 3]);
}

fn reports_a_fault_and_keeps_the_file(device: &'static str) {
    let folder = prepared(device);
    let launch =
        |words: &str| folder.run(&format!("launch axpy.ptx axpy --grid 1 --block 32 {words}"));
    launch("inout=y.npy in=x.npy f32=2 i32=4")
        .assert_ends("fault out-of-bounds", &["axpy", ".npy"]);
    launch("in=y.npy in=x.npy f32=2 i32=3").assert_ends("fault read-only", &["y.npy"]);
    assert_eq!(y(&folder), [0.5; 3]);
}

fn compiles_cuda(device: &'static str) {
    let folder = prepared(device);
    folder.write("uses.cu", "\u{feff}#include <cuda_fp16.h>\r\n#include \"axpy.cu\"\r\n");
    folder
        .run("launch uses.cu axpy --grid 1 --block 32 inout=y.npy in=x.npy f32=-1 i32=2")
        .assert_ok();
    assert_eq!(y(&folder), [-0.5, -1.5, 0.5]);
    folder.write("bad.cu", "\n__global__ void f() { missing(); }");
    folder
        .run("launch bad.cu f --grid 1 --block 1")
        .assert_ends("refused compile-error", &["bad.cu(2)", "missing"]);
}

fn has_the_names_of_the_standard_headers(device: &'static str) {
    let folder = Folder::new(device);
    let standard = "stdint.h cstdint stdio.h math.h cmath float.h assert.h limits.h stdlib.h";
    let cudas = "cuda.h cuda_runtime.h cuda_fp16.h mma.h cuda/std/limits cuda/std/cmath cooperative_groups.h";
    let kernel = "__global__ void k(float* y) { assert(y); std::uint64_t n = INT_MAX; y[0] = n; y[1] = -INFINITY; y[2] = FLT_MAX; y[3] = std::floor(M_PI); }";
    for headers in [standard.into(), format!("{standard} {cudas}"), format!("{cudas} {standard}")] {
        folder.write(
            "k.cu",
            headers.split(' ').map(|name| format!("#include <{name}>\n")).collect::<String>()
                + kernel,
        );
        folder.run("launch k.cu k --grid 1 --block 1 out=y.npy:f32:4").assert_ok();
        assert_eq!(y(&folder), [i32::MAX as f32, f32::NEG_INFINITY, f32::MAX, 3.0]);
    }
}
