//! What building a plugin takes in each language, and whether this machine has it.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::options::Language;

pub struct Toolchain {
    pub name: &'static str,
    pub purpose: &'static str,
    pub remedy: &'static str,
    probe: &'static [&'static str],
    /// Whether the probe prints a path that must exist.
    names_a_path: bool,
}

/// None for CUDA C++, whose toolchain is Warpcell's own.
pub fn of(language: Language) -> Option<Toolchain> {
    Some(match language {
        Language::Cuda => return None,
        Language::Rust => Toolchain {
            name: "Rust's wasm32 target",
            purpose: "building plugins in Rust",
            remedy: "rustup target add wasm32-unknown-unknown",
            probe: &["rustc", "--print", "target-libdir", "--target", "wasm32-unknown-unknown"],
            names_a_path: true,
        },
        Language::C => Toolchain {
            name: "clang with wasi-libc, or wasi-sdk's",
            purpose: "building plugins in C",
            remedy: "apt install make clang lld wasi-libc libclang-rt-dev-wasm32",
            probe: &["clang", "--target=wasm32-wasi", "-print-libgcc-file-name"],
            names_a_path: true,
        },
        Language::Python => Toolchain {
            name: "componentize-py",
            purpose: "building plugins in Python",
            remedy: "pip install 'componentize-py==0.25.*'",
            probe: &["componentize-py", "--version"],
            names_a_path: false,
        },
    })
}

impl Toolchain {
    pub fn is_present(&self) -> bool {
        let output =
            Command::new(self.probe[0]).args(&self.probe[1..]).stdin(Stdio::null()).output();
        let exists = |printed: &[u8]| Path::new(String::from_utf8_lossy(printed).trim()).exists();
        output.is_ok_and(|output| {
            output.status.success() && (!self.names_a_path || exists(&output.stdout))
        })
    }
}
