//! Runs the `heat` plugin on a small plate and draws the result.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use crate::guests;
use crate::process::Run;
use crate::project::Project;

const ROWS: usize = 32;
const COLUMNS: usize = 64;
const STEPS: u32 = 1000;
const SHADES: &[u8] = b" .:-=+*#%@";

pub fn run(project: &Project) -> Result<()> {
    guests::build(project)?;
    let cli = project.build_cli()?;

    let folder = project.target.join("demo");
    fs::create_dir_all(&folder)?;
    let (input, output) = (folder.join("in.npy"), folder.join("out.npy"));
    fs::write(&input, cold_plate_npy()?)?;

    let grid = |file| format!("grid={}", project.relative(file).display());
    let mut heat = Command::new(&cli);
    heat.current_dir(&project.root)
        .arg("run")
        .arg(project.relative(&project.target.join("plugins/heat.wasm")))
        .args(["--input", &grid(&input), "--output", &grid(&output)])
        .args(["--param", &format!("steps={STEPS}")]);
    let root = project.root.join("").display().to_string();
    println!("\n$ {}", heat.line().trim_start_matches(&root));
    heat.run()?;

    let saved = fs::read(&output)?;
    let header_length = saved.len().checked_sub(ROWS * COLUMNS * size_of::<f32>());
    let cells = &saved[header_length.context("the result is smaller than the plate")?..];
    println!("\nA plate heated at two edges, after {STEPS} steps:\n");
    println!("{}", picture(cells));
    Ok(())
}

/// Zero everywhere but the left edge and a stretch of the bottom edge.
fn cold_plate_npy() -> Result<Vec<u8>> {
    let fields =
        format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({ROWS}, {COLUMNS})}}");
    // Padded so that the data starts at byte 128.
    let header = format!("{fields:117}\n");
    let mut file = b"\x93NUMPY\x01\x00".to_vec();
    file.extend(u16::try_from(header.len())?.to_le_bytes());
    file.extend(header.bytes());
    for row in 0..ROWS {
        for column in 0..COLUMNS {
            let on_burner = row == ROWS - 1 && (COLUMNS / 2..COLUMNS * 7 / 8).contains(&column);
            file.extend(f32::from(column == 0 || on_burner).to_le_bytes());
        }
    }
    Ok(file)
}

/// Draws every second row, since a character is about twice as tall as it is wide.
fn picture(cells: &[u8]) -> String {
    let shade = |cell: &[u8; 4]| {
        let level = (f32::from_le_bytes(*cell) * SHADES.len() as f32) as usize;
        char::from(SHADES[level.min(SHADES.len() - 1)])
    };
    let rows = cells.as_chunks().0.chunks(COLUMNS).skip(1).step_by(2);
    let lines: Vec<_> =
        rows.map(|row| format!("  |{}|", row.iter().map(shade).collect::<String>())).collect();
    lines.join("\n")
}
