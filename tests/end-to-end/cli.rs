//! What all commands have in common: devices, statuses, JSON and the terminal.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::support::{Folder, Verdict};
use crate::{EVERY_DEVICE, Suite, cases};

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        EVERY_DEVICE,
        [values_and_statuses_reach_json, info_describes_the_device, an_interrupt_cancels]
    );
    cases!(
        suite,
        &["cpu"],
        [a_plugins_text_stays_text, bad_usage_is_refused, only_auto_falls_back]
    );
}

fn values_and_statuses_reach_json(device: &'static str) {
    let folder = Folder::with_plugin(device, "conformance");
    folder.write("in.bin", "raw");
    let echo = |words: &str| folder.run(&format!("run conformance.wasm --entry echo {words}"));
    let Verdict { json, .. } =
        echo("--param text=a=b --input x=in.bin --output x=out.bin").assert_ok();
    let values =
        json!({"calls": 1, "text": "a=b", "half": 0.5, "true": true, "device": json["device"]});
    assert_eq!((&json["values"], folder.read("out.bin")), (&values, b"raw".to_vec()));
    echo("--param end=failed").assert_ends("failed plugin-failed", &["as asked"]);
    echo("--param end=waived").assert_ends("waived waived", &["time-travel"]);
}

fn info_describes_the_device(device: &'static str) {
    let json = Folder::new(device).run("info").assert_ok().json;
    assert!(json["device"].as_str().unwrap().starts_with(device));
    assert!(json.to_string().contains(r#""max-threads-per-block":1024"#), "{json}");
}

fn an_interrupt_cancels(device: &'static str) {
    let folder = Folder::with_plugin(device, "runaway");
    let mut command = folder.command("run runaway.wasm --entry sleeps --output loot=out.npy");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("started")));
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
    Verdict::new(child.wait_with_output().unwrap()).assert_ends("error cancelled", &[]);
    assert_eq!(folder.file_count(), 1);
}

fn a_plugins_text_stays_text(device: &'static str) {
    let folder = Folder::with_plugin(device, "conformance");
    let mut command = folder.bare_command("run conformance.wasm --entry echo --device cpu --param");
    let output = command.arg("text=\x1b[2J\u{9b}\u{202e}\rmark").output().unwrap();
    for shown in [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap()) {
        assert!(
            shown.contains("mark") && !shown.contains(['\x1b', '\u{9b}', '\u{202e}', '\r']),
            "{shown:?}"
        );
    }
}

fn bad_usage_is_refused(device: &'static str) {
    let folder = Folder::new(device);
    folder.run("run").assert_ends("refused usage", &["FILE"]);
    folder
        .run("info --set timeuot=1s")
        .assert_ends("refused bad-policy", &["did you mean `timeout`?"]);
    folder.run("info --timeout soon").assert_ends("refused bad-policy", &["`soon`"]);
    Folder::new("cpu:gh2000")
        .run("info")
        .assert_ends("refused usage", &["did you mean `cpu:gh200`?"]);
}

fn only_auto_falls_back(_: &'static str) {
    // Hides a GPU if there is one. If there is none, the driver itself is missing.
    let run = |device| {
        let folder = Folder::with_plugin(device, "conformance");
        let mut command = folder.command("run conformance.wasm --entry echo");
        Verdict::new(command.env("CUDA_VISIBLE_DEVICES", "").output().unwrap())
    };
    run("cuda").assert_ends("error no-device", &["NVIDIA driver"]);
    let verdict = run("auto").assert_ok();
    assert!(verdict.json["device"] == "cpu:h100" && verdict.stderr.contains("using cpu:h100"));
}
