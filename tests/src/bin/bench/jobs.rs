//! What a worker process adds to a job.

use std::fs;
use std::sync::Arc;
use std::time::Instant;

use warpcell::{Array, Call, Device, Job, Worker};
use warpcell_tests::{noise, plugin_path, runtime, worker};

use crate::table::Table;
use crate::{Result, race};

const JOBS: u32 = 200;

pub fn measure(table: &mut Table) -> Result<()> {
    let (wasm, cells): (Arc<[u8]>, _) =
        (fs::read(plugin_path("saxpy"))?.into(), Array::from_slice(&[1024], &noise(1024))?);
    let job = Job::call("saxpy", wasm, Call::new().input("x", cells.clone()).input("y", cells));
    let device = Device::names().swap_remove(0);
    let started = Instant::now();
    let mut there = worker(&device, &[]);
    there.run(&job).result?;
    table.time("a new worker and its first job", started.elapsed());

    let mut here = Worker::in_process(runtime(&device, &[]));
    let run =
        |worker: &mut Worker| Ok((0..JOBS).try_for_each(|_| worker.run(&job).result.map(drop))?);
    let times = race([&mut || run(&mut there), &mut || run(&mut here)])?;
    table.compare("a job in a warm worker, beside one in process", times.map(|time| time / JOBS));
    Ok(())
}
