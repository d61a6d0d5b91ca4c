//! Compiles the kernel with nvcc. With none, the PTX beside it serves until the kernel changes, and then NVRTC does.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=src");
    for variable in ["NVCC", "CUDA_HOME", "PATH"] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    let ptx = PathBuf::from(env::var_os("OUT_DIR").unwrap()).join("kernel.ptx");
    let in_toolkit = env::var_os("CUDA_HOME").map(|home| PathBuf::from(home).join("bin/nvcc"));
    let candidates = [env::var_os("NVCC").map(PathBuf::from), Some("nvcc".into()), in_toolkit];
    let compile = |nvcc| {
        let options = ["-ptx", "-O3", "-lineinfo", "-arch=compute_75", "src/kernel.cu", "-o"];
        Command::new(nvcc).args(options).arg(&ptx).status().ok()
    };
    match candidates.into_iter().flatten().find_map(compile) {
        Some(status) => assert!(status.success(), "nvcc cannot compile src/kernel.cu"),
        None if is_saved_ptx_current() => {
            println!("cargo::warning=there is no nvcc, so src/kernel.ptx is used as it is");
            fs::copy("src/kernel.ptx", ptx).unwrap();
        }
        None => {
            let mut nvrtc = Command::new("warpcell");
            nvrtc.args(["check", "src/kernel.cu", "--arch", "sm_75", "--ptx"]).arg(&ptx);
            assert!(
                nvrtc.status().is_ok_and(|status| status.success()),
                "src/kernel.ptx may not match src/kernel.cu, and neither nvcc nor `warpcell check` compiled it"
            );
        }
    }
}

/// Files' times mean nothing after a clone, so `kernel.ptx.source` holds the text that the PTX was compiled from. It
/// cannot vouch for headers of the kernel's own.
fn is_saved_ptx_current() -> bool {
    let source = fs::read_to_string("src/kernel.cu").unwrap_or_default();
    fs::read_to_string("src/kernel.ptx.source").is_ok_and(|compiled| compiled == source)
        && !source.replace(' ', "").contains("include\"")
}
