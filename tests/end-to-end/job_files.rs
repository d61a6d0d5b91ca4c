//! Files of jobs and of results, as people and crashes leave them.

use std::fs;
use std::path::Path;

use serde_json::json;
use warpcell_tests::plugin_path;

use crate::batch::{self, batch, code, parse, plugin_job, prepared, write_jobs};
use crate::{Suite, cases};

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        &["cpu"],
        [
            numbers_arrive_as_written,
            another_form_of_file_gets_one_refusal,
            a_tail_of_nuls_is_trimmed
        ]
    );
    cases!(suite, &["cpu"], if Path::new("/dev/full").exists(), [jobs_that_met_a_full_disk_can_be_run_again]);
}

fn numbers_arrive_as_written(device: &'static str) {
    let folder = prepared(device);
    fs::copy(plugin_path("conformance"), folder.path("echo.wasm")).unwrap();
    let numbers =
        ["0.39335362306983956", "12345678901234567890123", "12345678901234567890124", "1e400"];
    let job = |number| {
        format!(
            r#"{{"id": {number}, "plugin": "echo.wasm", "entry": "echo", "params": {{"text": {number}}}}}"#
        )
    };
    folder.write("jobs.jsonl", numbers.map(job).join("\n"));
    let run = || batch(&folder, "jobs.jsonl --workers 1 --resume results.jsonl").output().unwrap();
    let stdout = String::from_utf8(run().stdout).unwrap();
    assert_eq!(stdout.lines().count(), numbers.len());
    for (line, number) in stdout.lines().zip(numbers) {
        assert!(
            line.starts_with(&format!(r#"{{"id":{number},"status":"ok""#))
                && line.contains(&format!(r#""text":"{number}""#)),
            "{line}"
        );
    }
    assert!(run().stdout.is_empty());
}

fn another_form_of_file_gets_one_refusal(device: &'static str) {
    let folder = prepared(device);
    let jobs = [0, 1].map(|id| plugin_job(json!({"id": id})));
    let in_utf16 = format!("\u{feff}{}\r\n{}\r\n", jobs[0], jobs[1])
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for (contents, words) in
        [(in_utf16, "UTF-16"), (format!("{:#}", json!(jobs)).into_bytes(), "one JSON array")]
    {
        folder.write("jobs.jsonl", contents);
        folder.run("batch jobs.jsonl").assert_ends("refused bad-input", &["jobs.jsonl", words]);
    }
}

fn a_tail_of_nuls_is_trimmed(device: &'static str) {
    let folder = prepared(device);
    let resume = || batch(&folder, "jobs.jsonl --resume results.jsonl").output().unwrap();
    write_jobs(&folder, &[plugin_job(json!({}))]);
    resume();
    folder.write_sparse("results.jsonl", &folder.read("results.jsonl"), 4096);
    write_jobs(&folder, &[plugin_job(json!({})), plugin_job(json!({}))]);
    assert_eq!(parse(&resume().stdout).len(), 1);
    assert_eq!(Vec::from_iter(parse(&folder.read("results.jsonl")).iter().map(code)), ["ok"; 2]);
}

fn jobs_that_met_a_full_disk_can_be_run_again(device: &'static str) {
    let folder = prepared(device);
    std::os::unix::fs::symlink("/dev/full", folder.path("out.npy")).unwrap();
    let failing = batch::kernel_job(json!({"args": ["inout=0.npy", "u32=5"]}));
    write_jobs(&folder, &[plugin_job(json!({"outputs": {"x": "out.npy"}})), failing]);
    let codes = |flag: &str| {
        let output =
            batch(&folder, &format!("jobs.jsonl --resume results.jsonl {flag}")).output().unwrap();
        Vec::from_iter(parse(&output.stdout).iter().map(|verdict| code(verdict).to_owned()))
    };
    assert_eq!(codes(""), ["io", "out-of-bounds"]);
    fs::remove_file(folder.path("out.npy")).unwrap();
    assert!(codes("").is_empty());
    assert_eq!(codes("--retry-errors"), ["ok"]);
    assert!(codes("--retry-errors").is_empty() && folder.path("out.npy").is_file());
}
