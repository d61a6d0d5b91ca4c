//! What every command shares: the policy, the device, stderr and cancellation.

use std::ffi::OsString;

use warpcell::{Cancel, Device, Policy, Runtime, Worker};
use warpcell_jobs::data::{self, Destination, Fill};
use warpcell_jobs::{Failure, Result};

use crate::console::Console;
use crate::options::{Isolation, Options};
use crate::reporter::Reporter;

const BEST_DEVICE: &str = "auto";

pub struct Invocation {
    pub console: Console,
    pub cancel: Cancel,
    pub options: Options,
    pub reporter: Reporter,
    pub worker_command: Vec<OsString>,
}

impl Invocation {
    pub fn new(
        options: Options,
        console: Console,
        reporter: Reporter,
        worker_command: Vec<OsString>,
    ) -> Invocation {
        Invocation { console, cancel: Cancel::new(), options, reporter, worker_command }
    }

    /// The file, then each `--set`, then `--timeout`: later ones win.
    pub fn policy(&self) -> Result<Policy> {
        let mut policy = match &self.options.policy {
            Some(path) => Policy::from_file(path)?,
            None => Policy::default(),
        };
        for setting in &self.options.set {
            policy.set(setting.name.trim(), setting.value.trim())?;
        }
        if let Some(timeout) = &self.options.timeout {
            policy.set("timeout", timeout)?;
        }
        if let Some((_, timeout)) = policy.settings().into_iter().find(|(key, _)| *key == "timeout")
        {
            self.reporter.set_patience(warpcell::parse_duration(&timeout)?);
        }
        Ok(policy)
    }

    /// The device that was asked for, unless the choice is left open.
    pub fn named_device(&self) -> Option<&str> {
        self.options.device.as_deref().filter(|name| !name.trim().eq_ignore_ascii_case(BEST_DEVICE))
    }

    /// The sanitizer and counters need the CPU device, so that is then the best one.
    fn wanted_device(&self, needs_the_cpu: bool) -> &str {
        self.named_device().unwrap_or(if needs_the_cpu { "cpu" } else { BEST_DEVICE })
    }

    pub fn open_device(&self) -> Result<Device> {
        self.stage("opening the device")?;
        let device = Device::open(self.wanted_device(self.options.needs_the_cpu()))?;
        self.announce(device.name(), device.description());
        self.explain_fallback(device.name(), self.options.needs_the_cpu());
        Ok(device)
    }

    /// Opens the worker of a command that is not isolated unless that is asked for.
    pub fn open_worker(&self, needs_the_cpu: bool, policy: Policy) -> Result<Worker> {
        self.stage("opening the device")?;
        let worker = self.start_worker(
            self.wanted_device(needs_the_cpu),
            self.options.isolate.unwrap_or(Isolation::None),
            policy,
        )?;
        self.introduce(&worker);
        self.explain_fallback(worker.device_name(), needs_the_cpu);
        Ok(worker)
    }

    pub fn start_worker(
        &self,
        device: &str,
        isolation: Isolation,
        policy: Policy,
    ) -> Result<Worker> {
        Ok(match isolation {
            Isolation::None => Worker::in_process(Runtime::new(Device::open(device)?, policy)?),
            Isolation::Process => Worker::isolated(&self.worker_command, device, policy)?,
        })
    }

    pub fn introduce(&self, worker: &Worker) {
        self.announce(worker.device_name(), worker.device_description());
        if let Some(gap) = worker.confinement_gap() {
            self.console.warn(&format!("the worker is not confined: {gap}"));
        }
    }

    fn announce(&self, name: &str, description: &str) {
        self.reporter.set_device(name);
        if self.named_device().is_none() {
            self.console.note(&format!("using {name} ({description})"));
        }
    }

    /// Says why a command that would have taken a GPU has the CPU device, on a machine that seems to have a GPU.
    pub fn explain_fallback(&self, device: &str, needs_the_cpu: bool) {
        let fell_back =
            self.wanted_device(needs_the_cpu) == BEST_DEVICE && device.starts_with("cpu");
        if let Some(problem) = fell_back.then(Device::gpu_problem).flatten() {
            self.console.warn(&format!("no GPU can be used: {problem}"));
        }
    }

    /// Starts the next piece of work, unless a signal has come.
    pub fn stage(&self, activity: &str) -> Result<()> {
        self.console.stage(activity);
        self.check_signal()
    }

    /// Writes one file, whole or not at all.
    pub fn save(&self, destination: &Destination, fill: Fill<'_>) -> Result<()> {
        self.stage(&format!("writing {}", destination.path().display()))?;
        data::save(&[(destination, fill)], &self.cancel)
    }

    pub fn check_signal(&self) -> Result<()> {
        if self.cancel.is_cancelled() {
            return Err(Failure::cancelled());
        }
        Ok(())
    }
}
