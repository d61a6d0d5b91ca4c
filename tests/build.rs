//! Gathers the manual's pages, so that their Rust code runs as doctests, from the root of the checkout.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut manual = String::new();
    for page in ["docs/embedding.md", "docs/jobs.md", "docs/testing.md"] {
        println!("cargo::rerun-if-changed=../{page}");
        for line in fs::read_to_string(root.join(page))?.lines() {
            manual.extend([line, "\n"]);
            if line.starts_with("fn main()") {
                manual += &format!("std::env::set_current_dir({root:?}).unwrap();\n");
            }
        }
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("manual.md"), manual)
}
