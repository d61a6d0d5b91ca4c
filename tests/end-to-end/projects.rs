//! `warpcell new`, the ports of `heat` that are built in its projects, and completions.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};
use std::{env, fs};

use warpcell::{Array, Call, Device};
use warpcell_tests::{built_plugin, noise, plugin_path, runtime};

use crate::support::{Folder, parse_npy};
use crate::{EVERY_DEVICE, Suite, cases};

pub fn add(suite: &mut Suite) {
    // Set by `cargo xtask test`, and empty if the usual Rust builds plugins.
    let guest_tools = env::var_os("WARPCELL_GUEST_TOOLS").map(PathBuf::from);
    for language in ["rust", "c", "python"] {
        let has_port = built_plugin(&format!("heat-{language}")).is_some();
        let (tools, can_build) = (
            guest_tools.clone().unwrap_or_default(),
            guest_tools.is_some() && (has_port || language == "rust"),
        );
        suite.add_if(
            can_build,
            &format!("projects::a_new_plugin_builds_and_passes::{language}"),
            move || a_new_plugin_builds_and_passes(language, &tools),
        );
        if language != "rust" {
            suite.add_on_if(
                has_port,
                EVERY_DEVICE,
                &format!("projects::a_port_agrees_with_heat::{language}"),
                move |device| a_port_agrees_with_heat(device, language),
            );
        }
    }
    cases!(suite, &["cpu"], if guest_tools.is_some() && built_plugin("heat-c").is_some(), [the_text_of_c_arrives_whole]);
    cases!(
        suite,
        &["cpu"],
        [new_overwrites_nothing, completions_name_the_commands, info_says_what_is_missing]
    );
}

fn a_new_plugin_builds_and_passes(language: &str, guest_tools: &Path) {
    let folder = Folder::new("cpu");
    let json = folder.run(&format!("new made/here --lang {language}")).assert_ok().json;
    let [build, plugin] = ["build", "plugin"].map(|key| json[key].as_str().unwrap());
    let path = env::var_os("PATH").unwrap();
    let path =
        env::join_paths([guest_tools.into()].into_iter().chain(env::split_paths(&path))).unwrap();
    let mut command = Command::new("sh");
    for variable in ["CARGO", "CARGO_TARGET_DIR", "RUSTC"] {
        command.env_remove(variable);
    }
    command.args(["-c", build]).current_dir(folder.path("made/here")).env("PATH", path);
    let built = command.output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));

    let readme = fs::read_to_string(folder.path("made/here/README.md")).unwrap();
    assert!(readme.contains(&format!("{build}\nwarpcell test {plugin}\n")), "{readme}");
    assert!(plugin.ends_with(if language == "rust" { "/here.wasm" } else { "plugin.wasm" }));
    assert_eq!(
        folder.run(&format!("test made/here/{plugin}")).assert_ok().json["tests"][0]["status"],
        "ok"
    );
    let run = |words: &str| folder.run(&format!("run made/here/{plugin} {words}"));
    assert_eq!(
        run("--param count=3 --output squares=out.npy").assert_ok().json["values"]["sum"],
        5.0
    );
    assert_eq!(parse_npy::<f32>(&folder.read("out.npy")).1, [0.0, 1.0, 4.0]);
    run("--param count=few").assert_ends("refused bad-input", &["`count` is `few`"]);
    run("--param count=1000 --set memory.device=1KiB")
        .assert_ends("limit quota-exceeded", &["memory.device"]);

    // A changed kernel is never passed over.
    let kernel = folder.path(if language == "rust" {
        "made/here/src/kernel.cu"
    } else {
        "made/here/kernel.cu"
    });
    fs::write(&kernel, fs::read_to_string(&kernel).unwrap().replace("i < count", "i <= count"))
        .unwrap();
    // After a clone, the PTX may well be the newer file.
    let ptx = fs::File::options().write(true).open(kernel.with_extension("ptx")).unwrap();
    ptx.set_modified(SystemTime::now() + Duration::from_millis(10)).unwrap();
    // Make then finds no nvcc, and the command's own compiler serves.
    command.env("NVCC", "absent");
    if command.output().unwrap().status.success() {
        run("").assert_ends("fault out-of-bounds", &["kernel.cu:3"]);
    } else {
        assert!(Device::compiler_version().is_err(), "it has a compiler");
    }
}

fn a_port_agrees_with_heat(device: &'static str, language: &str) {
    let runtime = runtime(device, &[("limits.handles", "20")]);
    let [original, port] = ["heat".into(), format!("heat-{language}")]
        .map(|name| runtime.load_file(plugin_path(&name)).unwrap());
    // One instance takes every call, so a handle that is never released would pass the limit.
    let mut instance = port.instantiate().unwrap();
    for (shape, steps, memory) in [
        ([37, 21], 107, "managed"),
        ([5, 300], 50, "device"),
        ([2, 9], 3, "managed"),
        ([0, 4], 1, "device"),
        ([9, 9], 0, "device"),
    ] {
        let grid = Array::from_slice(&shape, &noise((shape[0] * shape[1]) as usize)).unwrap();
        let call = Call::new().input("grid", grid).param("steps", steps).param("memory", memory);
        assert_eq!(
            instance.call(call.clone()).unwrap().array("grid"),
            original.call(call.clone()).unwrap().array("grid")
        );
        assert_eq!(instance.call(call.param("memory", "tape")).unwrap_err().code(), "bad-input");
    }
    assert_eq!(instance.call(Call::new()).unwrap_err().code(), "not-found");
    port.call(Call::new().test(&port.tests().unwrap()[0])).unwrap();
}

fn the_text_of_c_arrives_whole(device: &'static str) {
    let folder = Folder::new(device);
    folder.run("new . --lang c").assert_ok();
    let source = r#"
        #include <stdio.h>
        #include <stdlib.h>
        #include "warpcell.h"
        WC_ENTRY(prints) { printf("größe \xe9 \xed\xa0\x80\n%4095s温", ""); }
        WC_ENTRY(fails) { wc_fail("%.3s", "größe"); }
        WC_ENTRY(exits) { puts("one"), fputs("two\n", stderr), puts("three"), exit(3); }
    "#;
    folder.write("plugin.c", source);
    assert!(
        Command::new("make")
            .arg("--silent")
            .current_dir(folder.path(""))
            .status()
            .unwrap()
            .success()
    );
    let run = |entry: &str| folder.run(&format!("run plugin.wasm --entry {entry}"));
    let log = run("prints").assert_ok().stderr;
    assert!(log.starts_with("größe ? ???\n") && log.contains("温\n"), "{log}");
    run("fails").assert_ends("failed plugin-failed", &["gr?"]);
    assert!(
        run("exits")
            .assert_ends("fault trap", &["exit(3)"])
            .stderr
            .starts_with("one\ntwo\nthree\n")
    );
}

fn new_overwrites_nothing(device: &'static str) {
    let folder = Folder::new(device);
    folder.write("README.md", "mine");
    folder.run("new .").assert_ends("refused bad-input", &["not empty"]);
    folder.run("new README.md").assert_ends("refused bad-input", &["README.md"]);
    assert_eq!((folder.file_count(), folder.read("README.md")), (1, b"mine".to_vec()));
}

fn completions_name_the_commands(device: &'static str) {
    let folder = Folder::new(device);
    let script = |shell| {
        String::from_utf8(
            folder.bare_command(&format!("completions {shell}")).output().unwrap().stdout,
        )
        .unwrap()
    };
    assert!(["zsh", "fish"].into_iter().all(|shell| script(shell).contains("resume")));
    let ask = script("bash")
        + "COMP_WORDS=(warpcell ba) COMP_CWORD=1; _warpcell warpcell ba warpcell; echo $COMPREPLY";
    assert_eq!(Command::new("bash").args(["-c", &ask]).output().unwrap().stdout, b"batch\n");
}

fn info_says_what_is_missing(device: &'static str) {
    let output = Folder::new(device).command("info").env("PATH", "").output().unwrap();
    let missing = crate::support::Verdict::new(output).assert_ok().json["missing"].to_string();
    assert!(
        missing.contains("rustup target add") && missing.contains("pip install 'componentize-py"),
        "{missing}"
    );
}
