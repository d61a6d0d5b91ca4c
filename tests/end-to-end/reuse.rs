//! What is kept from one launch or run for the next: proofs, variants and compiled code.

use std::fs;

use warpcell::Call;
use warpcell_tests::{plugin_path, runtime};

use crate::support::{Folder, Verdict, f32_npy};
use crate::{EVERY_DEVICE, Suite, cases};

pub fn add(suite: &mut Suite) {
    cases!(suite, EVERY_DEVICE, [a_proof_does_not_outlive_its_view, a_damaged_cache_is_made_again]);
    cases!(suite, &["cuda"], [a_variant_is_compiled_when_a_launch_needs_it]);
}

fn a_proof_does_not_outlive_its_view(device: &'static str) {
    let plugin = runtime(device, &[]).load_file(plugin_path("rule-breaker")).unwrap();
    for by in ["launch", "node", "graph"] {
        let call =
            |short: u32| Call::new().entry("shrinks-a-view").param("by", by).param("short", short);
        plugin.prepare(call(0)).unwrap();
        let error = plugin.call(call(1)).unwrap_err();
        assert!(
            error.message().ends_with("at offset 32 of buffer `values` (length 35)"),
            "{by}: {error}"
        );
    }
}

fn a_damaged_cache_is_made_again(device: &'static str) {
    let folder = Folder::with_plugin(device, "heat");
    folder.write("in.npy", f32_npy(&[3, 3], &[0.0, 4.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]));
    let run = |cache: &str| {
        let mut command = folder.command(
            "run heat.wasm --input grid=in.npy --output grid=out.npy --param memory=device",
        );
        Verdict::new(command.env("WARPCELL_CACHE", cache).output().unwrap()).assert_ok();
        folder.read("out.npy")
    };
    let entries = || fs::read_dir(folder.path("cache")).unwrap().map(|entry| entry.unwrap().path());
    let expected = run("off");
    assert!(!folder.path("off").exists());
    assert_eq!([run("cache"), run("cache")], [expected.clone(), expected.clone()]);
    assert!(entries().count() > usize::from(device == "cuda"));

    entries().for_each(|entry| fs::write(entry, [7; 100]).unwrap());
    assert_eq!(run("cache"), expected);
    assert!(entries().any(|entry| fs::read(entry).unwrap().len() > 100));
}

fn a_variant_is_compiled_when_a_launch_needs_it(device: &'static str) {
    let folder = Folder::with_plugin(device, "heat");
    folder.write(
        "k.ptx",
        ".version 8.0 .target sm_75 .address_size 64 .entry k(.param .u64 out) { .reg .b64 at; .reg .b32 t;
        ld.param.u64 at, [out]; mov.u32 t, %tid.x; mad.wide.u32 at, t, 4, at; st.global.u32 [at], t; }",
    );
    // Whether eight threads stay within so many words, and how many files the cache then has.
    let launch = |words: u32, proofs: bool| {
        let mut command = folder.command(&format!(
            "launch k.ptx k --grid 1 --block 8 out=o.npy:u32:{words} --set kernels.proofs={proofs}"
        ));
        let status = command.env("WARPCELL_CACHE", "cache").output().unwrap().status;
        (status.success(), fs::read_dir(folder.path("cache")).unwrap().count())
    };
    let (is_ok, with_the_proved_one) = launch(8, true);
    assert!(is_ok);
    assert_eq!(launch(8, false), (true, with_the_proved_one + 1));
    assert_eq!(launch(7, false), (false, with_the_proved_one + 1));
}
