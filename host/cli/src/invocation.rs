//! What every command shares: the policy, the device, stderr and cancellation.

use std::ffi::OsString;
use std::sync::{Arc, Mutex, PoisonError};

use warpcell::{Array, Cancel, DType, Device, Policy, Runtime, Worker};

use crate::console::Console;
use crate::data::{Destination, Staging};
use crate::failure::{Failure, Result};
use crate::options::{Isolation, Options};
use crate::report::Reporter;

const BEST_DEVICE: &str = "auto";

#[derive(Clone)]
pub struct Invocation {
    pub console: Console,
    pub cancel: Cancel,
    pub options: Options,
    pub reporter: Reporter,
    worker_command: Vec<OsString>,
    staging: Staging,
    /// That of every thread.
    stagings: Arc<Mutex<Vec<Staging>>>,
}

impl Invocation {
    pub fn new(options: Options, reporter: Reporter, worker_command: Vec<OsString>) -> Invocation {
        let (console, cancel, staging) = (Console::new(), Cancel::new(), Staging::default());
        let stagings = Arc::new(Mutex::new(vec![staging.clone()]));
        Invocation { console, cancel, options, reporter, worker_command, staging, stagings }
    }

    /// For a thread that saves files beside others, and shows no progress of its own.
    pub fn for_thread(&self) -> Invocation {
        let staging = Staging::default();
        self.stagings.lock().unwrap_or_else(PoisonError::into_inner).push(staging.clone());
        Invocation { console: Console::new(), staging, ..self.clone() }
    }

    /// The first signal cancels the work; the second ends the process.
    pub fn handle_signals(&self) -> Result<()> {
        let Invocation { cancel, stagings, reporter, .. } = self.clone();
        ctrlc::set_handler(move || {
            if cancel.is_cancelled() {
                stagings
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .iter()
                    .for_each(Staging::discard);
                reporter.exit_at_once();
            }
            cancel.cancel();
        })
        .map_err(|error| Failure::io(format!("cannot handle signals: {error}")))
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
        Ok(policy)
    }

    /// Nothing if the choice is left open.
    pub fn named_device(&self) -> Option<&str> {
        self.options.device.as_deref().filter(|name| !name.trim().eq_ignore_ascii_case(BEST_DEVICE))
    }

    /// The sanitizer needs the CPU device, so that is then the best one.
    fn wanted_device(&self, sanitizes: bool) -> &str {
        self.named_device().unwrap_or(if sanitizes { "cpu" } else { BEST_DEVICE })
    }

    pub fn open_device(&self) -> Result<Device> {
        self.stage("opening the device")?;
        let device = Device::open(self.wanted_device(self.options.sanitize))?;
        self.announce(device.name(), device.description());
        Ok(device)
    }

    /// For a command that is not isolated unless that is asked for.
    pub fn open_worker(&self, sanitizes: bool, policy: Policy) -> Result<Worker> {
        self.stage("opening the device")?;
        let worker = self.start_worker(
            self.wanted_device(sanitizes),
            self.options.isolate.unwrap_or(Isolation::None),
            policy,
        )?;
        self.introduce(&worker);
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

    /// Starts the next piece of work, unless a signal has come.
    pub fn stage(&self, activity: &str) -> Result<()> {
        self.console.stage(activity);
        self.check_signal()
    }

    /// Writes all of the files or, short of a failed rename, none.
    pub fn save(&self, outputs: &[(&Destination, &Array)]) -> Result<()> {
        self.stage("writing the outputs")?;
        self.staging.save(outputs, || self.check_signal())
    }

    pub fn save_text(&self, destination: &Destination, text: String) -> Result<()> {
        let array = Array::from_bytes(DType::U8, &[text.len() as u64], text.into_bytes())?;
        self.save(&[(destination, &array)])
    }

    pub fn check_signal(&self) -> Result<()> {
        if self.cancel.is_cancelled() {
            return Err(Failure::cancelled());
        }
        Ok(())
    }
}
