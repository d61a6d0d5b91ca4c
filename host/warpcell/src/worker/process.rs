//! The parent's side of an isolated worker: it keeps one alive, gives it orders, and believes nothing.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use warpcell_device::{Result, Watch, ensure, error};
use warpcell_device_cuda::nvrtc;

use super::DeviceLabel;
use super::child::{Child, Role};
use super::wire::{self, News, Setup};
use crate::call::Controls;
use crate::job::Order;
use crate::{Built, Observed, Output, Policy, Sources};

/// The time past a job's deadline that the worker gets to stop it and say so.
const GRACE: Duration = Duration::from_secs(1);
/// The slowest that an honest worker's outputs arrive.
const SLOWEST_BYTES_A_SECOND: u64 = 16 << 20;

struct Session {
    child: Child,
    /// The code that the worker has, by its slot.
    codes: Vec<Arc<[u8]>>,
    codes_sent: usize,
    jobs: u64,
    /// The folders that it can read for an `#include`. They are fixed when it confines itself.
    include_folders: Vec<PathBuf>,
}

pub(super) struct Supervisor {
    command: Vec<OsString>,
    device: String,
    policy: Policy,
    session: Option<Session>,
    pub gap: Option<String>,
}

impl Supervisor {
    pub fn start(
        command: Vec<OsString>,
        device: &str,
        policy: Policy,
    ) -> Result<(Self, DeviceLabel)> {
        let mut this = Self { command, device: device.into(), policy, session: None, gap: None };
        let (session, device) = this.open(None, &[])?;
        // Its successors must not choose another.
        (this.session, this.device) = (Some(session), device.name.clone());
        Ok((this, device))
    }

    fn open(
        &mut self,
        cancel: Option<crate::Cancel>,
        include_folders: &[PathBuf],
    ) -> Result<(Session, DeviceLabel)> {
        let policy = &self.policy.0;
        let mut child = Child::start(&self.command, Role::Worker, &[], policy.worker_bytes)?;
        child.cancel = cancel;
        child.allow(
            policy.worker_setup,
            error!(
                WorkerLost,
                "the worker did not start within {:?} (`workers.setup`)", policy.worker_setup
            ),
        );
        let setup = Setup {
            version: wire::VERSION.into(),
            parent: std::process::id(),
            device: self.device.clone(),
            settings: wire::settings_of(&self.policy),
            toolkit: nvrtc::roots().iter().map(|root| root.as_os_str().into()).collect(),
            include_folders: include_folders.iter().map(Into::into).collect(),
        };
        let answer = wire::send(&mut child, &setup, &[])
            .and_then(|()| wire::receive::<wire::Welcome>(&mut child, wire::SMALL_FRAME));
        let wire::Ready { device, gap } =
            answer.map_err(|cause| child.explain(cause))?.map_err(wire::Failure::into_error)?;
        ensure!(gap.is_none() || !policy.confine_workers, WorkerLost, "the worker is not confined");
        self.gap = gap;
        let include_folders = include_folders.to_vec();
        Ok((Session { child, codes: Vec::new(), codes_sent: 0, jobs: 0, include_folders }, device))
    }

    pub fn build(&self, sources: &Sources, cancel: Option<crate::Cancel>) -> Result<Built> {
        super::builder::build(sources, &self.command, &self.policy, cancel)
    }

    pub fn run(&mut self, order: Order) -> Observed<Output> {
        self.try_run(order).unwrap_or_else(|error| Observed::unobserved(Err(error.into())))
    }

    fn try_run(&mut self, order: Order) -> Result<Observed<Output>> {
        let (task, blobs) = wire::Task::of(&order)?;
        let controls = order.controls().cloned().unwrap_or_default();
        let folders = &order.cuda.0.folders;
        self.session.take_if(|session| {
            session.child.exit().is_some() || session.include_folders != *folders
        });
        let mut session = match self.session.take() {
            Some(session) => session,
            None => self.open(controls.cancel.clone(), folders)?.0,
        };
        session.child.cancel = controls.cancel.clone();
        let Policy(policy) = order.policy.clone().unwrap_or_else(|| self.policy.clone());
        let sent = session.send(&order, task, blobs, &policy);
        let frame = if order.harness.is_some() { wire::LARGE_FRAME } else { wire::SMALL_FRAME };
        // The inputs make room for the outputs.
        drop(order);
        let (observed, is_reusable) = sent
            .and_then(|()| session.listen(&controls, frame, &policy))
            .map_err(|cause| session.child.explain(cause))?;
        self.session = is_reusable.then_some(session);
        Ok(observed)
    }

    /// A trusted kernel may have done anything to its process.
    pub fn end_job(&mut self) {
        let policy = &self.policy.0;
        self.session.take_if(|session| {
            session.jobs += 1;
            policy.trust_kernels || session.jobs >= policy.worker_jobs
        });
    }
}

impl Session {
    /// The code's slot, and whether the worker has yet to get it.
    fn slot_for(&mut self, code: &Arc<[u8]>) -> (usize, bool) {
        if let Some(slot) =
            self.codes.iter().position(|known| Arc::ptr_eq(known, code) || known == code)
        {
            return (slot, false);
        }
        let slot = self.codes_sent % wire::SLOTS;
        self.codes_sent += 1;
        match self.codes.get_mut(slot) {
            Some(old) => *old = code.clone(),
            None => self.codes.push(code.clone()),
        }
        (slot, true)
    }

    fn send<'a>(
        &mut self,
        order: &'a Order,
        task: wire::Task,
        mut blobs: Vec<&'a [u8]>,
        policy: &warpcell_core::Policy,
    ) -> io::Result<()> {
        let (slot, has_code) = self.slot_for(&order.code);
        blobs.splice(..0, has_code.then_some(&*order.code));
        let setup = policy.worker_setup;
        self.child.allow(setup, error!(Timeout, "compiling passed its limit of {setup:?} (`workers.setup`), and the worker was killed"));
        wire::send(&mut self.child, &wire::SentOrder::new(order, task, slot, has_code), &blobs)
    }

    /// Follows an order to its end, in messages of at most `frame` bytes. Also says whether the worker can take another.
    fn listen(
        &mut self,
        controls: &Controls,
        frame: u64,
        policy: &warpcell_core::Policy,
    ) -> io::Result<(Observed<Output>, bool)> {
        let child = &mut self.child;
        let timeout = controls.timeout.unwrap_or(policy.timeout);
        let overrun = || {
            error!(
                Timeout,
                "the call passed its limit of {timeout:?} (`timeout`), and the worker was killed"
            )
        };
        let (mut has_started, mut log_room) = (false, wire::log_room(policy));
        let mut stdout_room = policy.stdout_bytes;
        let mut watch = Watch::new(timeout, controls.cancel.clone());
        loop {
            match wire::receive(child, frame)? {
                News::Started if !has_started => {
                    has_started = true;
                    watch = Watch::new(timeout, controls.cancel.clone());
                    child.allow(timeout.saturating_add(GRACE), overrun());
                }
                News::Started => return Err(wire::nonsense("a second start")),
                News::Log => {
                    let line = wire::receive_blob(child, &mut log_room)?;
                    log_room =
                        log_room.checked_sub(1).ok_or_else(|| wire::nonsense("too long a log"))?;
                    controls
                        .log
                        .iter()
                        .for_each(|sink| sink(&String::from_utf8_lossy(&line), &watch));
                }
                News::Stdout => {
                    let bytes = wire::receive_blob(child, &mut stdout_room)?;
                    controls.stdout.iter().for_each(|sink| sink(&bytes));
                }
                News::Progress { done, total } => {
                    controls.progress.iter().for_each(|sink| sink(done.min(total), total))
                }
                News::Ended(ending) => {
                    let time = Duration::from_secs(
                        ending.array_bytes().min(policy.output_bytes) / SLOWEST_BYTES_A_SECOND,
                    );
                    child.allow(
                        time + 10 * GRACE,
                        error!(WorkerLost, "the worker did not send its outputs"),
                    );
                    let is_reusable = ending.is_reusable;
                    return Ok((ending.receive(child, policy)?, is_reusable));
                }
            }
        }
    }
}
