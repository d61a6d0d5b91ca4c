//! What users stored with a release still opens. The files in `tests/releases` are never built again.

use std::fs;

use serde_json::Value as Json;
use warpcell::Policy;
use warpcell_tests::{releases_folder, runtime};
use wit_bindgen_core::wit_parser::{LiftLowerAbi, ManglingAndAbi, Resolve};
use wit_component::StringEncoding;

use crate::support::Folder;
use crate::{EVERY_DEVICE, Suite, cases};

const RELEASES: [&str; 2] = ["1.0.0", "1.1.0"];

pub fn add(suite: &mut Suite) {
    cases!(suite, EVERY_DEVICE, [its_jobs_give_their_verdicts]);
    cases!(
        suite,
        &["cpu"],
        [
            all_of_its_wit_links,
            its_policy_is_read_whole,
            its_results_are_resumed_from,
            its_results_are_reported
        ]
    );
}

fn copy_of(release: &str, device: &'static str) -> Folder {
    let folder = Folder::new(device);
    for file in fs::read_dir(releases_folder().join(release))
        .unwrap()
        .flatten()
        .filter(|it| it.path().is_file())
    {
        fs::copy(file.path(), folder.path(file.file_name().to_str().unwrap())).unwrap();
    }
    folder
}

/// Jobs on different devices end in any order.
fn verdicts(lines: &[u8]) -> Vec<Json> {
    let mut verdicts = crate::batch::parse(lines);
    verdicts.sort_by_key(|verdict| (verdict["line"].as_u64(), verdict["matrix"].to_string()));
    verdicts
}

/// Every field is still there, and of its type.
fn has_the_form(now: &Json, then: &Json) -> bool {
    match then.as_object() {
        Some(fields) => {
            fields.iter().all(|(key, then)| now.get(key).is_some_and(|now| has_the_form(now, then)))
        }
        None => std::mem::discriminant(now) == std::mem::discriminant(then),
    }
}

fn its_jobs_give_their_verdicts(device: &'static str) {
    for release in RELEASES {
        let folder = copy_of(release, device);
        let output =
            folder.command("batch jobs.jsonl --policy policy.toml --workers 1").output().unwrap();
        let (now, then) = (verdicts(&output.stdout), verdicts(&folder.read("results.jsonl")));
        assert_eq!(now.len(), then.len());
        for (now, then) in now.iter().zip(&then) {
            let is_the_same = [
                "id",
                "matrix",
                "status",
                "code",
                "outputs",
                "mismatch",
                "stdout",
                "exit_code",
                "line",
            ]
            .iter()
            .all(|key| now[key] == then[key]);
            assert!(is_the_same && has_the_form(now, then), "{now}\n{then}");
        }
    }
}

fn its_results_are_resumed_from(device: &'static str) {
    for release in RELEASES {
        let output = copy_of(release, device)
            .command("batch jobs.jsonl --policy policy.toml --resume results.jsonl")
            .output()
            .unwrap();
        assert_eq!((output.stdout, output.status.code()), (Vec::new(), Some(1)));
    }
}

fn its_results_are_reported(device: &'static str) {
    for release in RELEASES {
        let folder = copy_of(release, device);
        let json = folder.run("report results.jsonl -o report.html").assert_ok().json;
        assert_eq!(json["verdicts"], verdicts(&folder.read("results.jsonl")).len());
    }
}

fn its_policy_is_read_whole(_: &'static str) {
    for release in RELEASES {
        let path = releases_folder().join(release).join("policy.toml");
        let settings = Policy::from_file(&path).unwrap().settings();
        for (key, value) in
            fs::read_to_string(path).unwrap().lines().filter_map(|line| line.split_once(" = "))
        {
            assert!(
                settings.contains(&(key, value.trim_matches('"').into())),
                "{key} = {value}: {settings:?}"
            );
        }
    }
}

/// A module that imports every function, with its type.
fn all_of_its_wit_links(device: &'static str) {
    for release in RELEASES {
        let mut resolve = Resolve::new();
        let (package, _) = resolve.push_dir(releases_folder().join(release).join("wit")).unwrap();
        for &world in resolve.packages[package].worlds.values() {
            let mut module = wit_component::dummy_module(
                &resolve,
                world,
                ManglingAndAbi::Legacy(LiftLowerAbi::Sync),
            );
            wit_component::embed_component_metadata(
                &mut module,
                &resolve,
                world,
                StringEncoding::UTF8,
            )
            .unwrap();
            runtime(device, &[]).load(&module).unwrap();
        }
    }
}
