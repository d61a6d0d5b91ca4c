//! What one call from Python costs, on PyTorch tensors, beside CuPy and Triton. `from_python.py` times them.

use std::time::Duration;

use serde::Deserialize;
use warpcell_tests::plugin_path;

use crate::table::Table;
use crate::{Result, python};

/// What `from_python.py` prints a list of. Times are in seconds.
#[derive(Deserialize)]
struct Timing {
    work: String,
    ours: f64,
    baseline: f64,
}

pub fn measure(table: &mut Table) -> Result<()> {
    let plugins = ["saxpy", "extension"].map(|name| plugin_path(name).display().to_string());
    match python::output_of(include_str!("from_python.py"), &[&plugins[0], &plugins[1]]) {
        Err(reason) => table.skip("calls from Python", &reason),
        Ok(printed) => {
            for Timing { work, ours, baseline } in serde_json::from_str::<Vec<_>>(&printed)? {
                table.compare(&work, [ours, baseline].map(Duration::from_secs_f64));
            }
        }
    }
    Ok(())
}
