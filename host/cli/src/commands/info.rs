//! `warpcell info`: what this machine offers, and the policy in effect.

use clap::ValueEnum;
use serde_json::{Value as Json, json};
use warpcell::{Device, Policy};
use warpcell_jobs::Result;
use warpcell_jobs::verdict::JsonValue;
use warpcell_toolchain::{PACKAGES, Toolchain};

use crate::invocation::Invocation;
use crate::options::{Isolation, Language};
use crate::report::Report;
use crate::toolchains;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn execute(invocation: &Invocation) -> Result<Report> {
    let policy = invocation.policy()?;
    let chosen = invocation.open_device()?;
    let names = Device::names();
    let mut lines = vec![format!("warpcell {VERSION}")];

    let devices: Vec<Json> =
        names.iter().map(|name| describe_device(name, &chosen, &mut lines)).collect();

    let has_gpu = names.iter().any(|name| name.starts_with("cuda"));
    let gpu_error = (!has_gpu).then(|| Device::open("cuda").err()).flatten();
    let nvrtc = Device::compiler_version();
    lines.extend(nvrtc.iter().flat_map(|version| [String::new(), format!("NVRTC: {version}")]));

    let settings = policy.settings();
    lines.extend([String::new(), "Policy".to_owned()]);
    lines.extend(settings.iter().map(|(key, v)| format!("  {key} = {v}")));

    let mut missing = Vec::new();
    missing.extend(
        gpu_error
            .iter()
            .map(|error| ["a GPU", "--device cuda", error.message()].map(str::to_owned)),
    );
    missing.extend(
        nvrtc
            .as_ref()
            .err()
            .map(|error| ["NVRTC", ".cu files", error.message()].map(str::to_owned)),
    );
    if let Err(failure) = invocation.start_worker("cpu", Isolation::Process, Policy::default()) {
        missing.push([
            "a confined worker".into(),
            "batch and --isolate process".into(),
            failure.message,
        ]);
    }
    let toolchain = Toolchain::locate().ok().filter(Toolchain::is_set_up);
    let toolchain = toolchain.map(|it| it.folder().display().to_string());
    match &toolchain {
        Some(folder) => {
            lines.extend([String::new(), format!("CUDA C++ toolchain, in {folder}")]);
            lines.extend(PACKAGES.iter().map(|package| format!("  {package}")));
        }
        None => missing
            .push(["the CUDA C++ toolchain", "programs", "warpcell setup"].map(str::to_owned)),
    }
    let lacking = Language::value_variants()
        .iter()
        .filter_map(|language| toolchains::of(*language))
        .filter(|it| !it.is_present());
    missing.extend(lacking.map(|it| [it.name, it.purpose, it.remedy].map(str::to_owned)));
    lines.extend([
        String::new(),
        if missing.is_empty() { "Nothing is missing" } else { "Missing" }.into(),
    ]);
    for [what, purpose, remedy] in &missing {
        push_paragraph(&mut lines, &format!("  {what}, for {purpose}\n    {remedy}"));
    }

    let describe = |[what, purpose, remedy]: &[String; 3]| json!({"what": what, "needed_for": purpose, "remedy": remedy});
    Ok(Report::default()
        .lines(lines)
        .field("version", VERSION)
        .field("devices", devices)
        .field("gpu_error", gpu_error.map(|error| error.to_string()))
        .field("nvrtc", nvrtc.clone().ok())
        .field("nvrtc_error", nvrtc.err().map(|error| error.to_string()))
        .field("toolchain", toolchain.map(|folder| json!({"folder": folder, "packages": PACKAGES})))
        .field("missing", missing.iter().map(describe).collect::<Json>())
        .field("policy", settings.into_iter().collect::<Json>()))
}

/// Adds the device to `lines`, and returns the same facts as JSON.
fn describe_device(name: &str, chosen: &Device, lines: &mut Vec<String>) -> Json {
    lines.push(String::new());
    let (opened, mark) = if name == chosen.name() {
        (Ok(chosen.clone()), " (selected)")
    } else {
        (Device::open(name), "")
    };
    let device = match opened {
        Ok(device) => device,
        Err(error) => {
            push_paragraph(lines, &format!("{name} cannot be opened: {error}"));
            return json!({ "name": name, "error": error.message() });
        }
    };
    let properties = device.properties();
    lines.push(format!("{name}{mark}: {}", device.description()));
    lines.extend(properties.iter().map(|(key, v)| format!("  {key} = {v}")));
    let properties = properties.iter().map(|(key, v)| (*key, json!(JsonValue(v.clone()))));
    json!({
        "name": name,
        "description": device.description(),
        "properties": properties.collect::<Json>(),
    })
}

fn push_paragraph(lines: &mut Vec<String>, text: &str) {
    lines.extend(text.lines().map(str::to_owned));
}
