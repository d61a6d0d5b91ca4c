//! Finds a worker on the device that a job asks for, and keeps other jobs off that device while one is timed.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use warpcell::{Device, Observed, Output, Worker};

use crate::{Job, Result};

/// The devices on which one thread keeps a worker warm.
const MAX_KEPT: usize = 4;

/// What jobs compete for. Every CPU profile runs on the same cores.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Hardware {
    Cpu,
    Gpu(u8),
}

impl Hardware {
    /// A name that is of no device counts as the CPU's, whose workers refuse it.
    pub fn of(device: &str) -> Hardware {
        match device.trim().to_lowercase().as_str() {
            "cuda" => Hardware::Gpu(0),
            name => name
                .strip_prefix("cuda:")
                .and_then(|it| it.parse().ok())
                .map_or(Hardware::Cpu, Hardware::Gpu),
        }
    }

    /// Nothing if any device of the job's batch will do.
    pub fn needed_by(job: &Job) -> Option<Hardware> {
        named_device(job)
            .map(Hardware::of)
            .or(job.watching.needs_the_cpu().then_some(Hardware::Cpu))
    }

    /// The full name of its usual device.
    pub fn device(self) -> Result<String> {
        Ok(match self {
            Hardware::Cpu => Device::open("cpu")?.name().into(),
            Hardware::Gpu(ordinal) => format!("cuda:{ordinal}"),
        })
    }
}

fn named_device(job: &Job) -> Option<&str> {
    job.device.as_deref().filter(|name| !name.trim().eq_ignore_ascii_case("auto"))
}

type Start<'a> = Box<dyn Fn(&str) -> Result<Worker> + Send + Sync + 'a>;

/// What the threads of one batch or pool have in common.
pub struct Crew<'a> {
    start: Start<'a>,
    /// Jobs share their hardware's lock, and a timed one has it alone.
    turns: Mutex<HashMap<Hardware, Arc<RwLock<()>>>>,
}

impl<'a> Crew<'a> {
    /// `start` starts a worker on the device of a name.
    pub fn new(start: impl Fn(&str) -> Result<Worker> + Send + Sync + 'a) -> Arc<Self> {
        Arc::new(Crew { start: Box::new(start), turns: Mutex::default() })
    }

    pub fn start(&self, device: &str) -> Result<Worker> {
        (self.start)(device)
    }
}

/// One thread's workers. A worker dies with the thread that started it, so no other may use them.
pub struct Workers<'a> {
    crew: Arc<Crew<'a>>,
    /// The full name of the device for jobs that name none.
    pub usual_device: String,
    /// The one that was used last comes first.
    kept: VecDeque<Worker>,
}

impl<'a> Workers<'a> {
    /// The first worker starts with the first job, so that a short batch starts few.
    pub fn on(usual_device: String, crew: Arc<Crew<'a>>) -> Self {
        Workers { crew, usual_device, kept: VecDeque::new() }
    }

    pub fn starting_with(worker: Worker, crew: Arc<Crew<'a>>) -> Self {
        Workers { crew, usual_device: worker.device_name().into(), kept: [worker].into() }
    }

    /// The full name of the device on which a job runs.
    pub(crate) fn device_for(&self, job: &Job) -> Result<String> {
        Ok(match (named_device(job), Hardware::needed_by(job)) {
            (Some(name), Some(Hardware::Cpu)) => Device::open(name)?.name().into(),
            (None, Some(needed)) if needed == Hardware::of(&self.usual_device) => {
                self.usual_device.clone()
            }
            (_, Some(needed)) => needed.device()?,
            (_, None) => self.usual_device.clone(),
        })
    }

    pub(crate) fn run(
        &mut self,
        device: &str,
        is_timed: bool,
        job: warpcell::Job,
    ) -> Result<Observed<Output>> {
        let turns = self.crew.turns.lock().entry(Hardware::of(device)).or_default().clone();
        let _alone = is_timed.then(|| turns.write());
        let _among_others = (!is_timed).then(|| turns.read());
        let known = self.kept.iter().position(|worker| worker.device_name() == device);
        let worker = known
            .and_then(|at| self.kept.remove(at))
            .map_or_else(|| self.crew.start(device), Ok)?;
        self.kept.truncate(MAX_KEPT - 1);
        Ok(self.kept.push_front_mut(worker).run_once(job))
    }
}
