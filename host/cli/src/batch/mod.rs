//! `warpcell batch`: warm workers take jobs from a file, and each job gets one verdict.

mod feed;
mod ledger;
mod runner;

use std::thread;

use parking_lot::RwLock;
use warpcell::{Device, Worker};
use warpcell_jobs::{Failure, Judge, Limits, Result};

use self::feed::Feed;
use self::ledger::Ledger;
use self::runner::Runner;
use crate::invocation::Invocation;
use crate::options::{BatchArguments, Isolation};
use crate::report::Report;

pub fn execute(arguments: &BatchArguments, invocation: &Invocation) -> Result<Report> {
    if invocation.options.trace.is_some() {
        return Err(Failure::usage("a batch has no trace; run one job with `run` or `launch`"));
    }
    let (policy, isolation) =
        (invocation.policy()?, invocation.options.isolate.unwrap_or(Isolation::Process));
    let jobs = feed::open(&arguments.jobs)?;
    let ledger = Ledger::open(arguments, &invocation.console)?;
    let limits = Limits::of(&policy)?;

    invocation.console.begin_progress();
    invocation.stage("starting the workers")?;
    let start = |device: &str| invocation.start_worker(device, isolation, policy.clone());
    let mut firsts: Vec<Worker> = Vec::new();
    for device in devices(invocation) {
        let worker = start(&device)?;
        if firsts.iter().any(|other| other.device_name() == worker.device_name()) {
            return Err(Failure::usage(format!("--device names {} twice", worker.device_name())));
        }
        invocation.introduce(&worker);
        invocation.explain_fallback(worker.device_name(), invocation.options.sanitize);
        firsts.push(worker);
    }

    invocation.reporter.leave_stdout();
    ledger.expect(jobs.count);
    let feed = Feed::start(jobs);
    // Every CPU profile runs on the same cores.
    let (gpus, cpu) = (Vec::from_iter(firsts.iter().map(|_| RwLock::new(()))), RwLock::new(()));
    thread::scope(|threads| {
        for (first, gpu) in firsts.into_iter().zip(&gpus) {
            let (device, mut first) = (first.device_name().to_owned(), Some(first));
            let cores = thread::available_parallelism().map_or(1, usize::from);
            let (turns, usual_count) =
                if device.starts_with("cpu") { (&cpu, cores) } else { (gpu, 1) };
            for _ in 0..arguments.workers.map_or(usual_count, usize::from) {
                let judge = Judge {
                    device: device.clone(),
                    cancel: invocation.cancel.clone(),
                    sanitizes: invocation.options.sanitize,
                    retries: arguments.retries,
                };
                let runner = Runner {
                    judge,
                    limits,
                    compiler: &arguments.compiler,
                    jobs: &arguments.jobs,
                    worker: first.take(),
                    start: &start,
                    turns,
                };
                threads.spawn(|| runner.serve(&feed, &ledger));
            }
        }
    });
    Ok(ledger.conclude(feed.end().and(invocation.check_signal())))
}

fn devices(invocation: &Invocation) -> Vec<String> {
    if let Some(names) = invocation.named_device() {
        return names.split(',').map(str::to_owned).collect();
    }
    let mut names = if invocation.options.sanitize { Vec::new() } else { Device::names() };
    names.retain(|name| name.starts_with("cuda"));
    if names.is_empty() { vec!["cpu".into()] } else { names }
}
