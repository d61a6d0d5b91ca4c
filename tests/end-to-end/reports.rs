//! `warpcell report` as text. `tests/python/test_report.py` opens its page in a browser.

use serde_json::{Value as Json, json};

use crate::batch::{batch, kernel_job, prepared, with, write_jobs};
use crate::support::Folder;
use crate::{Suite, cases};

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        &["cpu"],
        [
            a_table_has_the_last_verdict_of_each_combination_in_order,
            a_failure_comes_once_with_its_source_line,
            submissions_rank_by_cases_passed_and_then_by_cost,
            text_stays_text_and_other_files_are_refused
        ]
    );
}

fn with_results(device: &'static str, verdicts: &[Json]) -> Folder {
    let folder = Folder::new(device);
    let usual = json!({"id": "a", "status": "ok", "device": "cuda:0", "line": 1});
    let lines = verdicts.iter().map(|it| format!("{}\n", with(usual.clone(), it.clone())));
    folder.write("r.jsonl", String::from_iter(lines));
    folder
}

/// Its lines, with single spaces between their cells.
fn table(folder: &Folder) -> Vec<String> {
    let output = folder.bare_command("report r.jsonl").output().unwrap();
    assert!(output.status.success());
    let lines = String::from_utf8(output.stdout).unwrap();
    lines.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
}

fn a_table_has_the_last_verdict_of_each_combination_in_order(device: &'static str) {
    let of = |size: &str, more| with(json!({"matrix": {"size": size}}), more);
    let folder = with_results(
        device,
        &[
            json!({"status": "refused", "code": "bad-input", "message": "a matrix that was then mended"}),
            of("1GiB", json!({"status": "error", "code": "io", "message": "tried again"})),
            of(
                "64MiB",
                json!({"wall_ms": 9, "timing": {"device_us": {"median": 2500}}, "values": {"rate": 1.5, "note": "x"}}),
            ),
            of("1GiB", json!({"kernel_us": 7})),
        ],
    );
    assert_eq!(
        table(&folder),
        ["id size status time values.rate", "a 64MiB ok 2.5ms 1.500", "a 1GiB ok 7.0µs -"]
    );
}

fn a_failure_comes_once_with_its_source_line(device: &'static str) {
    let folder = prepared(device);
    write_jobs(
        &folder,
        &[kernel_job(json!({"args": ["inout=0.npy", "u32=5"], "matrix": {"repeat": [1, 2]}}))],
    );
    batch(&folder, "jobs.jsonl --resume r.jsonl").output().unwrap();
    let table = table(&folder);
    assert_eq!((table.len(), &*table[4]), (7, "0 repeat=1, and 1 more: fault (out-of-bounds)"));
    assert!(table[6].starts_with("k.ptx:") && table[6].contains("| ld.global"), "{table:?}");
}

fn submissions_rank_by_cases_passed_and_then_by_cost(device: &'static str) {
    let case = |name: &str, case: u32, time: Option<u32>| {
        let outcome = time.map_or(json!({"status": "failed"}), |time| json!({"kernel_us": time}));
        with(json!({"submission": name, "matrix": {"source": name, "case": case}}), outcome)
    };
    let folder = with_results(
        device,
        &[
            case("hasty", 1, Some(1)),
            case("hasty", 2, None),
            case("slow", 1, Some(4)),
            case("slow", 2, Some(100)),
            case("quick", 1, Some(5)),
            case("quick", 2, Some(20)),
            case("wrong", 1, None),
            case("broken", 1, None),
        ],
    );
    let table = table(&folder);
    assert_eq!(
        table[table.len() - 5..],
        [
            "1 quick 2 of 2 10.0µs 1.00",
            "2 slow 2 of 2 20.0µs 2.00",
            "3 hasty 1 of 2 1.0µs -",
            "4 broken 0 of 1 - -",
            "4 wrong 0 of 1 - -"
        ]
    );
    let json = folder.run("report r.jsonl").assert_ok().json;
    assert_eq!(
        (&json["verdicts"], &json["rankings"][0]["places"][0]["submission"]),
        (&json!(8), &json!("quick"))
    );
}

fn text_stays_text_and_other_files_are_refused(device: &'static str) {
    const HOSTILE: &str = "\x1b[2J\r\t\u{202e}";
    let line = json!({"file": HOSTILE, "line": 1, "text": HOSTILE});
    let verdict = json!({
        "id": HOSTILE, "matrix": {HOSTILE: HOSTILE}, "status": "failed", "code": HOSTILE, "message": HOSTILE,
        "device": HOSTILE, "submission": HOSTILE, "values": {HOSTILE: 1}, "source_lines": [line],
    });
    let folder = with_results(
        device,
        &[verdict.clone(), with(verdict, json!({"id": 2, "submission": "b"}))],
    );
    let printed = folder.bare_command("report r.jsonl").output().unwrap().stdout;
    let shown = String::from_utf8(printed).unwrap();
    assert!(shown.contains(r"\u{1b}[2J\r\t\u{202e}"), "{shown}");
    assert!(shown.chars().all(|it| it.is_ascii_graphic() || " \n\t".contains(it)), "{shown:?}");

    let whole = folder.read("r.jsonl");
    folder.run("report r.jsonl -o ./r.jsonl").assert_ends("refused usage", &["would replace"]);
    assert_eq!(folder.read("r.jsonl"), whole);
    folder.write("torn.jsonl", &whole[..whole.len() - 20]);
    assert_eq!(folder.run("report torn.jsonl").assert_ok().json["verdicts"], 1);
    folder.write("jobs.jsonl", r#"{"id": 1, "plugin": "p.wasm"}"#);
    folder.run("report jobs.jsonl").assert_ends("refused bad-input", &["line 1 is not a verdict"]);
    folder.run("report none.jsonl").assert_ends("refused not-found", &["none.jsonl"]);
}
