//! What the end-to-end tests and the benchmark share.

pub mod arena;

use std::env;
use std::path::PathBuf;

use warpcell::{Device, Policy, Runtime, Worker};

/// Set by the GPU bundle's script. Without it, the files are where `cargo xtask` builds them.
fn bundle() -> Option<PathBuf> {
    env::var_os("WARPCELL_BUNDLE").map(PathBuf::from)
}

fn existing(path: PathBuf) -> PathBuf {
    assert!(path.exists(), "{} is missing; run `cargo xtask test`", path.display());
    path
}

fn release_folder() -> PathBuf {
    let this = env::current_exe().expect("the running program has a path");
    let folder = this.ancestors().find(|folder| folder.ends_with("release"));
    folder.expect("this is a release build; run `cargo xtask test`").to_owned()
}

pub fn cli_path() -> PathBuf {
    existing(bundle().unwrap_or_else(release_folder).join("warpcell"))
}

pub fn example_path(name: &str) -> PathBuf {
    existing(bundle().unwrap_or_else(release_folder).join("examples").join(name))
}

/// Nothing for a port whose tools are not here.
pub fn built_plugin(name: &str) -> Option<PathBuf> {
    let folder = bundle().unwrap_or_else(|| release_folder().join(".."));
    Some(folder.join("plugins").join(name).with_extension("wasm")).filter(|path| path.exists())
}

pub fn plugin_path(name: &str) -> PathBuf {
    built_plugin(name)
        .unwrap_or_else(|| panic!("the plugin {name} is missing; run `cargo xtask test`"))
}

/// What was frozen of each release.
pub fn releases_folder() -> PathBuf {
    tests_folder().join("releases")
}

/// The sources of the CUDA C++ programs.
pub fn programs_folder() -> PathBuf {
    tests_folder().join("programs")
}

fn tests_folder() -> PathBuf {
    bundle().map_or(env!("CARGO_MANIFEST_DIR").into(), |bundle| bundle.join("tests"))
}

pub fn policy(settings: &[(&str, &str)]) -> Policy {
    let mut policy = Policy::default();
    for (key, value) in settings {
        policy.set(key, value).expect("the setting is valid");
    }
    policy
}

pub fn runtime(device: &str, settings: &[(&str, &str)]) -> Runtime {
    Runtime::new(Device::open(device).expect("the device opens"), policy(settings))
        .expect("it starts")
}

/// Confined if this system can do that.
pub fn worker(device: &str, settings: &[(&str, &str)]) -> Worker {
    let policy = policy(&[&[("workers.confine", "false")], settings].concat());
    Worker::isolated([cli_path()], device, policy).expect("the worker starts")
}

/// Values in [0, 1) that differ from cell to cell, the same on every run.
pub fn noise(count: usize) -> Vec<f32> {
    let hash = |index: usize| (index as u32 + 1).wrapping_mul(2_654_435_761).rotate_left(13);
    (0..count)
        .map(|index| (hash(index).wrapping_mul(2_246_822_519) >> 8) as f32 / 16_777_216.0)
        .collect()
}

#[cfg(doctest)]
#[doc = include_str!(concat!(env!("OUT_DIR"), "/manual.md"))]
struct Manual;
