//! `warpcell check`: gives the verdict on each kernel of a file.

use serde_json::{Value as Json, json};
use warpcell::{Checked, CudaOptions, Runtime};
use warpcell_jobs::data::{self, Destination};
use warpcell_jobs::job::cuda_options;
use warpcell_jobs::{Failure, Limits, Result};

use crate::invocation::Invocation;
use crate::options::{CheckArguments, Isolation};
use crate::report::Report;

/// The oldest GPU that Warpcell runs on.
const OLDEST_ARCHITECTURE: u32 = 75;

pub fn execute(arguments: &CheckArguments, invocation: &Invocation) -> Result<Report> {
    let CheckArguments { source: path, compiler, instance, .. } = arguments;
    let policy = invocation.policy()?;
    let is_cuda = data::has_extension(path, "cu");
    compiler.check_suits(path)?;
    if !is_cuda && (arguments.ptx.is_some() || !instance.is_empty()) {
        return Err(Failure::usage("--ptx and --instance need a .cu file to compile"));
    }
    let options = cuda_options(&compiler.include, &compiler.define, compiler.arch.as_deref())?;
    let options = instance.iter().fold(options, CudaOptions::instantiate);
    let fenced_file = arguments.emit.as_deref().map(Destination::check).transpose()?;
    let plain_file = arguments.ptx.as_deref().map(Destination::check).transpose()?;
    Destination::check_distinct(fenced_file.iter().chain(&plain_file))?;
    let file = Limits::of(&policy)?.read_any_code(path)?.array;

    invocation.console.begin_progress();
    let device = invocation.open_device()?;
    let (name, isolation) =
        (path.to_string_lossy(), invocation.options.isolate.unwrap_or(Isolation::None));
    let start_compiler = || {
        invocation.stage(&format!("compiling {name}"))?;
        invocation.start_worker(device.name(), isolation, policy.clone())
    };
    let compiled;
    let mut code = file.bytes();
    if is_cuda {
        compiled = start_compiler()?.compile_cuda_with(&name, code, &options)?;
        code = compiled.as_bytes();
    } else if code.starts_with(b"\0asm") {
        start_compiler()?.load(&name, code)?;
    }
    // This is saved whatever the verdict, since a refusal cites its lines.
    if let Some(destination) = &plain_file {
        invocation.save(destination, &|out| out.write_all(code))?;
        invocation.console.note(&format!("wrote {}", destination.path().display()));
    }
    invocation.stage(&format!("checking {name}"))?;
    let checked = Runtime::new(device, policy)?
        .check_kernels(code)
        .map_err(|error| Failure::from(error).in_file(path))?;
    invocation.check_signal()?;

    let mut report = list_kernels(&checked);
    if let Some(refusal) = refusal(&checked) {
        return Ok(report.failing(Some(refusal.in_file(path))));
    }
    if let Some(destination) = &fenced_file {
        invocation.save(destination, &|out| out.write_all(checked.fenced_ptx().as_bytes()))?;
        report.summary.push(format!("wrote {}", destination.path().display()));
    }
    let needed = checked.oldest_architecture();
    if needed > OLDEST_ARCHITECTURE {
        let advice = if is_cuda && compiler.arch.is_none() {
            "; `--arch sm_75` compiles for older ones too"
        } else {
            ""
        };
        invocation
            .console
            .warn(&format!("these kernels need a GPU of sm_{needed} or later{advice}"));
    }
    Ok(report.summary([match checked.kernels().count() {
        0 if is_cuda => "ok: no kernels were found; a template needs --instance".into(),
        0 => "ok: no kernels were found".into(),
        count => format!("ok: {count} of {count} kernels are accepted"),
    }]))
}

fn list_kernels(checked: &Checked) -> Report {
    let describe = |(name, reason): (&str, Option<&str>)| json!({"name": name, "accepted": reason.is_none(), "reason": reason});
    let line = |(name, reason): (&str, Option<&str>)| match reason {
        Some(reason) => format!("refused  {name}: {reason}"),
        None => format!("accepted {name}"),
    };
    Report::default()
        .field("kernels", checked.kernels().map(describe).collect::<Json>())
        .field("oldest_architecture", checked.oldest_architecture())
        .lines(checked.kernels().map(line).collect())
}

fn refusal(checked: &Checked) -> Option<Failure> {
    let mut refused = checked.kernels().filter_map(|(name, reason)| Some((name, reason?)));
    let (name, reason) = refused.next()?;
    let (count, total) = (refused.count() + 1, checked.kernels().count());
    Some(Failure::kernel_refused(format!(
        "{count} of {total} kernels are refused; the first is `{name}`: {reason}"
    )))
}
