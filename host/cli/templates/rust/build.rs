//! Compiles the kernel if there is an nvcc, and otherwise takes the PTX beside it.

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
        None => {
            println!(
                "cargo::warning=there is no nvcc, so src/kernel.ptx is used and src/kernel.cu is not"
            );
            fs::copy("src/kernel.ptx", ptx).unwrap();
        }
    }
}
