mod doubts;
#[expect(dead_code, reason = "the interpreter's tests use the rest")]
#[path = "../interpreter/harness.rs"]
mod harness;
mod hazards;
mod hopper;
mod idioms;
mod limits;
mod pages;
mod touches;

use harness::Launch;
use warpcell_device_cpu::interpreter::{Fault, Touch};

fn examine(launch: Launch) -> Result<Vec<Touch>, Fault> {
    launch.code.examine(launch.run).map(|examination| examination.touches)
}
