//! `warpcell run` and `warpcell launch`: one task, and all that is seen of it.

use std::sync::Arc;

use crate::failure::Result;
use crate::invocation::Invocation;
use crate::observation::Observation;
use crate::report::Report;
use crate::task::{Controls, Task};

pub fn execute(task: &dyn Task, invocation: &Invocation) -> Result<Report> {
    let (files, console) = (task.written_files()?, &invocation.console);
    let policy = invocation.policy()?;
    let (observation, destinations) = Observation::prepare(invocation, files)?;

    console.begin_progress();
    let controls = Controls {
        log: Arc::new(console.log_sink()),
        progress: Some(Arc::new(console.progress_sink())),
        timeout: None,
    };
    let job = task.job(controls, invocation)?.observed_by(observation.harness.clone());
    let mut worker = invocation.open_worker(invocation.options.sanitize, policy)?;
    invocation.stage(&format!("running {}", task.title()))?;
    let (output, seen) = observation.conclude(&task.title(), worker.run(&job), invocation)?;

    task.warnings(&output).iter().for_each(|warning| console.warn(warning));
    let saved: Vec<_> = destinations.iter().zip(task.written_arrays(&output)?).collect();
    invocation.save(&saved)?;
    let written = saved.iter().map(|(destination, array)| {
        format!("wrote {} ({} {:?})", destination.path().display(), array.dtype(), array.shape())
    });
    Ok(task
        .report(&output, true)
        .with(Report { summary: written.collect(), ..Report::default() })
        .with(seen))
}
