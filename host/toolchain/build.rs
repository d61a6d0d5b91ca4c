//! The library carries the files of `carried`, and Cargo cannot see that by itself.

fn main() {
    println!("cargo::rerun-if-changed=carried/cuda");
    println!("cargo::rerun-if-changed=carried/wit");
}
