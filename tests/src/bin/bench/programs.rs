//! A CUDA C++ program, through the command, beside the same program built natively. Each times its own work.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use warpcell_tests::{cli_path, plugin_path, programs_folder};

use crate::Result;
use crate::table::Table;

struct Line {
    work: String,
    time: Duration,
    checksum: String,
}

fn lines_of(command: &mut Command) -> Result<Vec<Line>> {
    let output = command.output()?;
    if !output.status.success() {
        return Err(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    let read = |line: &str| {
        let [seconds, checksum, work] = Vec::from_iter(line.splitn(3, ' '))[..] else {
            return Err(format!("`{line}` is no measurement").into());
        };
        let time = Duration::try_from_secs_f64(seconds.parse()?)?;
        Ok(Line { work: work.into(), time, checksum: checksum.into() })
    };
    String::from_utf8(output.stdout)?.lines().map(read).collect()
}

/// Gives the ratios of the work that host code does.
fn compare(
    table: &mut Table,
    plugin: &str,
    native: &Path,
    arguments: &[&str],
    remark: &str,
) -> Result<Vec<f64>> {
    let mut run = Command::new(cli_path());
    run.args(["run", "--device", "cuda"]).arg(plugin_path(plugin));
    let (ours, theirs) =
        (lines_of(run.arg("--").args(arguments))?, lines_of(Command::new(native).args(arguments))?);
    let mut ratios = Vec::new();
    for (ours, theirs) in ours.iter().zip(&theirs) {
        if ours.checksum != theirs.checksum {
            return Err(format!(
                "{} gives {}, and natively {}",
                ours.work, ours.checksum, theirs.checksum
            )
            .into());
        }
        let ratio = table.compare(&format!("{}{remark}", ours.work), [ours.time, theirs.time]);
        ratios.extend(ours.work.starts_with("host code").then_some(ratio));
    }
    Ok(ratios)
}

pub fn measure(table: &mut Table) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let build = |level: &str| {
        let (source, native) = (programs_folder().join("speed.cu"), folder.path().join(level));
        let mut nvcc = Command::new("nvcc");
        let built = nvcc.args([level, "-arch=native", "-o"]).args([&native, &source]).status();
        built.is_ok_and(|status| status.success()).then_some(native)
    };
    // Unless it is told to, nvcc does not optimize host code.
    let Some((native, unoptimized)) = build("-O2").zip(build("-O0")) else {
        table.skip("a CUDA C++ program", "nvcc cannot build it");
        return Ok(());
    };
    let ratios = compare(table, "program-speed", &native, &[], "")?;
    table.summarize("host loops", &ratios);
    let ratios =
        compare(table, "program-speed_pinned", &native, &["host"], ", beside pinned memory")?;
    table.summarize("host loops beside pinned memory", &ratios);
    let ratios = compare(table, "program-speed", &unoptimized, &["host"], ", natively at -O0")?;
    table.summarize("host loops, natively at -O0", &ratios);
    Ok(())
}
