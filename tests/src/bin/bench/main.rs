//! Times Warpcell beside its baselines, in one run on one machine.
//!
//! `bench [--json] [SECTION]...` runs the sections named, or all. Those but `cpu` and `jobs` need a GPU.

mod calls;
mod cpu;
mod from_python;
mod heat;
mod hopper;
mod instances;
mod jobs;
mod kernels;
mod launches;
mod native;
mod programs;
mod python;
mod stop;
mod table;
mod weights;

use std::env;
use std::time::{Duration, Instant};

use crate::table::Table;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Section = fn(&mut Table) -> Result<()>;

const ROUNDS: usize = 11;
const SECTIONS: [(&str, Section); 16] = [
    ("launch", calls::launches),
    ("calls", calls::measure),
    ("programs", programs::measure),
    ("instances", instances::measure),
    ("scaling", instances::scaling),
    ("kernels", kernels::measure_ordinary),
    ("irregular", kernels::measure_irregular),
    ("launches", launches::measure),
    ("hopper", hopper::measure),
    ("heat", heat::measure),
    ("stop", stop::measure),
    ("weights", weights::measure),
    ("jobs", jobs::measure),
    ("python", from_python::measure),
    ("peers", calls::peers),
    ("cpu", cpu::measure),
];

/// The median time of each contender. They take turns, so that drift in clocks hits both alike.
fn race<const N: usize>(
    mut contenders: [&mut dyn FnMut() -> Result<()>; N],
) -> Result<[Duration; N]> {
    let mut times = [(); N].map(|()| Vec::new());
    for _ in 0..=ROUNDS {
        for (contender, times) in contenders.iter_mut().zip(&mut times) {
            let start = Instant::now();
            contender()?;
            times.push(start.elapsed());
        }
    }
    Ok(times.map(|mut times| {
        let warm = &mut times[1..];
        warm.sort();
        warm[ROUNDS / 2]
    }))
}

fn main() -> Result<()> {
    let (flags, names): (Vec<String>, Vec<String>) =
        env::args().skip(1).partition(|word| word == "--json");
    if let Some(unknown) = names.iter().find(|name| SECTIONS.iter().all(|(known, _)| known != name))
    {
        return Err(format!(
            "there is no section `{unknown}`; there are {:?}",
            SECTIONS.map(|(name, _)| name)
        )
        .into());
    }
    let mut table = Table::new();
    for (name, measure) in SECTIONS {
        if names.is_empty() || names.iter().any(|wanted| wanted == name) {
            measure(&mut table).map_err(|error| format!("{name}: {error}"))?;
        }
    }
    if !flags.is_empty() {
        println!("{}", table.to_json());
    }
    Ok(())
}
