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
        None if modified("src/kernel.cu") > modified("src/kernel.ptx") => {
            let mut nvrtc = Command::new("warpcell");
            let status = nvrtc.args(["check", "src/kernel.cu", "--ptx"]).arg(&ptx).status();
            assert!(
                status.is_ok_and(|status| status.success()),
                "src/kernel.cu is newer than src/kernel.ptx, and `warpcell check` cannot compile it; \
                 if it has not changed, touch src/kernel.ptx"
            );
        }
        None => {
            println!("cargo::warning=there is no nvcc, so src/kernel.ptx is used as it is");
            fs::copy("src/kernel.ptx", ptx).unwrap();
        }
    }
}

fn modified(path: &str) -> std::time::SystemTime {
    fs::metadata(path).and_then(|file| file.modified()).unwrap()
}
