//! `warpcell batch`: warm workers take jobs from a file, and each job gets one verdict.

mod feed;
mod ledger;
mod runner;
mod waiting;

use std::collections::HashSet;
use std::thread;

use warpcell::{Device, Worker};
use warpcell_jobs::{Crew, Failure, Hardware, Judge, Limits, Result, Workers};

use self::feed::Feed;
use self::ledger::Ledger;
use self::runner::Runner;
use self::waiting::Waiting;
use crate::invocation::Invocation;
use crate::options::{BatchArguments, Isolation};
use crate::report::Report;

pub fn execute(arguments: &BatchArguments, invocation: &Invocation) -> Result<Report> {
    let options = &invocation.options;
    if options.trace.is_some() {
        return Err(Failure::usage(
            "a batch has no one trace; give each job that needs one the key `trace`",
        ));
    }
    let (policy, isolation) = (invocation.policy()?, options.isolate.unwrap_or(Isolation::Process));
    let jobs = feed::open(&arguments.jobs)?;
    let ledger = Ledger::open(arguments, &invocation.console)?;
    let runner = Runner {
        judge: Judge {
            cancel: invocation.cancel.clone(),
            sanitizes: options.sanitize,
            counts_kernels: options.counters,
            retries: arguments.retries,
        },
        limits: Limits::of(&policy)?,
        compiler: &arguments.compiler,
        jobs: &arguments.jobs,
        waiting: Waiting::default(),
        ledger: &ledger,
    };

    invocation.console.begin_progress();
    invocation.stage("starting the workers")?;
    let crew = Crew::new(|device| invocation.start_worker(device, isolation, policy.clone()));
    let firsts = start_one_on_each_device(&crew, invocation)?;
    invocation.reporter.leave_stdout();
    ledger.expect(jobs.count);
    let ending = thread::scope(|threads| {
        // A device that the command line does not name gets its threads with its first job, and they take no others.
        let add_threads = |device: String, mut first: Option<Worker>| {
            let hardware = Hardware::of(&device);
            let is_named = first.is_some();
            let needs = if is_named { vec![Some(hardware), None] } else { vec![Some(hardware)] };
            for _ in 0..arguments.workers.map_or_else(|| usual_count(hardware), usize::from) {
                let workers = match first.take() {
                    Some(worker) => Workers::starting_with(worker, crew.clone()),
                    None => Workers::on(device.clone(), crew.clone()),
                };
                let (runner, needs) = (&runner, needs.clone());
                threads.spawn(move || runner.serve(workers, &needs));
            }
        };
        let served = firsts.iter().map(|worker| Hardware::of(worker.device_name())).collect();
        firsts.into_iter().for_each(|first| add_threads(first.device_name().into(), Some(first)));
        let ending = hand_out(&Feed::start(jobs), &runner, served, |new| add_threads(new, None));
        runner.waiting.close();
        ending
    });
    Ok(ledger.conclude(ending.and(invocation.check_signal())))
}

/// Fails if the jobs could not be read to their end. `serve` gives threads to a device whose hardware is not yet `served`.
fn hand_out(
    feed: &Feed,
    runner: &Runner<'_>,
    mut served: HashSet<Hardware>,
    serve: impl Fn(String),
) -> Result<()> {
    let cancel = &runner.judge.cancel;
    while let Some(tickets) = feed.next(cancel)? {
        for ticket in tickets.all().take_while(|_| !cancel.is_cancelled()) {
            if !runner.ledger.count_earlier(&ticket) {
                let needed = ticket.job.as_ref().ok().and_then(Hardware::needed_by);
                if let Some(new) = needed.filter(|hardware| served.insert(*hardware)) {
                    serve(new.device()?);
                }
                runner.waiting.add(needed, ticket);
            }
        }
    }
    Ok(())
}

fn usual_count(hardware: Hardware) -> usize {
    match hardware {
        Hardware::Cpu => thread::available_parallelism().map_or(1, usize::from),
        Hardware::Gpu(_) => 1,
    }
}

fn start_one_on_each_device(crew: &Crew<'_>, invocation: &Invocation) -> Result<Vec<Worker>> {
    let mut workers: Vec<Worker> = Vec::new();
    for device in devices(invocation) {
        let worker = crew.start(&device)?;
        if workers.iter().any(|other| other.device_name() == worker.device_name()) {
            return Err(Failure::usage(format!("--device names {} twice", worker.device_name())));
        }
        invocation.introduce(&worker);
        invocation.explain_fallback(worker.device_name(), invocation.options.needs_the_cpu());
        workers.push(worker);
    }
    Ok(workers)
}

fn devices(invocation: &Invocation) -> Vec<String> {
    if let Some(names) = invocation.named_device() {
        return names.split(',').map(str::to_owned).collect();
    }
    let mut names = if invocation.options.needs_the_cpu() { Vec::new() } else { Device::names() };
    names.retain(|name| name.starts_with("cuda"));
    if names.is_empty() { vec!["cpu".into()] } else { names }
}
