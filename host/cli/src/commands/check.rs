//! `warpcell check`: gives the verdict on each kernel of a file.

use serde_json::{Value as Json, json};
use warpcell::Runtime;

use crate::data::{self, Destination};
use crate::failure::{Failure, Result};
use crate::invocation::Invocation;
use crate::options::{CheckArguments, Isolation};
use crate::report::Report;

pub fn execute(arguments: &CheckArguments, invocation: &Invocation) -> Result<Report> {
    let (policy, path) = (invocation.policy()?, &arguments.source);
    if arguments.ptx.is_some() && !data::has_extension(path, "cu") {
        return Err(Failure::usage("--ptx needs a .cu file to compile"));
    }
    let destinations =
        Destination::check_all(arguments.emit.iter().chain(&arguments.ptx).map(AsRef::as_ref))?;
    let mut code = data::read_code(path)?;

    invocation.console.begin_progress();
    let device = invocation.open_device()?;
    if data::has_extension(path, "cu") {
        invocation.stage(&format!("compiling {}", path.display()))?;
        let isolation = invocation.options.isolate.unwrap_or(Isolation::None);
        let mut compiler = invocation.start_worker(device.name(), isolation, policy.clone())?;
        code = compiler.compile_cuda(&path.to_string_lossy(), &code)?.into_bytes();
    }
    invocation.stage(&format!("checking {}", path.display()))?;
    let checked = Runtime::new(device, policy)?
        .check(&code)
        .map_err(|error| Failure::from(error).in_file(path))?;

    let describe = |(name, reason): (&str, Option<&str>)| json!({"name": name, "accepted": reason.is_none(), "reason": reason});
    let line = |(name, reason): (&str, Option<&str>)| {
        reason.map_or_else(
            || format!("accepted {name}"),
            |reason| format!("refused  {name}: {reason}"),
        )
    };
    let mut report = Report {
        fields: vec![("kernels", checked.kernels().map(describe).collect::<Json>())],
        lines: checked.kernels().map(line).collect(),
        summary: Vec::new(),
    };
    let (count, mut refused) =
        (report.lines.len(), checked.kernels().filter_map(|(name, reason)| Some((name, reason?))));
    if let Some((name, reason)) = refused.next() {
        let message = format!(
            "{} of {count} kernels are refused; the first is `{name}`: {reason}",
            refused.count() + 1
        );
        return Err(Failure::kernel_refused(message, report).in_file(path));
    }
    let fenced = arguments.emit.iter().map(|_| checked.fenced_ptx());
    let plain = arguments.ptx.iter().map(|_| String::from_utf8_lossy(&code).into_owned());
    for (destination, text) in destinations.iter().zip(fenced.chain(plain)) {
        invocation.save_text(destination, text)?;
        report.summary.push(format!("wrote {}", destination.path().display()));
    }
    report.summary.push(match count {
        0 => "ok: no kernels were found".into(),
        _ => format!("ok: {count} of {count} kernels are accepted"),
    });
    Ok(report)
}
