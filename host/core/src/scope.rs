//! One instance's share of a device, and the life of each call into it.

use std::any::Any;
use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use warpcell_device::{
    Alarm, Capability, Code, Device, Error, Info, Result, Tally, Tenant, Watch, ensure, error,
};

use crate::address::AddressMap;
use crate::loan::Loan;
use crate::observe::Observer;
use crate::queue::{QueueKey, Queues};
use crate::watchdog::Leash;
use crate::{
    Channel, Charge, Compiler, Kernel, Library, Log, LogSink, Meter, Offer, Policy, ProgressSink,
    Quotas, Stream, Usage, WarningSink,
};

pub struct Scope {
    device: Arc<dyn Device>,
    pub(crate) tenant: Arc<dyn Tenant>,
    pub policy: Arc<Policy>,
    pub quotas: Quotas,
    pub log: Arc<Log>,
    pub(crate) library: Arc<Library>,
    /// Its calls may compile faster variants, even once the plugin is prepared.
    pub prepares: bool,
    pub offers: Arc<Vec<Arc<Offer>>>,
    /// What compiles a plugin's CUDA C++. Only a worker has that.
    pub compiler: Option<Compiler>,
    /// Takes the warnings of a scope that has no observer.
    pub on_warning: Option<WarningSink>,
    /// The offered kernels that the plugin has taken, by their positions, so that each keeps its id.
    pub(crate) offered: HashMap<usize, Kernel>,
    pub(crate) loans: Vec<Loan>,
    pub(crate) addresses: AddressMap,
    /// The host's own queue for memory that it adds to launches, once one has needed that.
    host_queue: Option<QueueKey>,
    pub(crate) usage: Usage,
    pub(crate) tally_before_call: Tally,
    pub(crate) queues: Queues,
    pub(crate) observer: Option<Box<Observer>>,
    main_stream: Stream,
    last_id: u64,
    alarm: Alarm,
    leash: Option<Leash>,
    is_closed: bool,
    /// The first fault, timeout or cancel. Nothing that the plugin does clears it.
    ended: Option<Error>,
}

impl Scope {
    /// `total` also counts the device memory of this scope.
    pub fn new(
        device: Arc<dyn Device>,
        policy: Arc<Policy>,
        total: Arc<Meter>,
        library: Arc<Library>,
    ) -> Result<Self> {
        let quotas = Quotas::new(&policy, total);
        let log = Arc::new(Log::new(policy.log_bytes, policy.stdout_bytes));
        let kernel_log = log.clone();
        let tenant = device
            .admit(Arc::new(move |text| kernel_log.write(Channel::Kernels, text.as_bytes())))?;
        let kernel_time_limit = device.info().kernel_time_limit.filter(|_| policy.heed_watchdog);
        let mut queues = Queues::new(tenant.clone(), policy.queue as u32, kernel_time_limit);
        let (watched, watched_log) = (tenant.clone(), log.clone());
        let alarm = Arc::new(move || watched.fault().map_or_else(|| watched_log.check(), Err));
        let last_id = 1;
        let main_stream = Stream::live(queues.add(last_id, 0, quotas.streams.charge(1)?)?);
        Ok(Self {
            device,
            tenant,
            policy,
            quotas,
            log,
            library,
            prepares: false,
            offers: Arc::default(),
            compiler: None,
            on_warning: None,
            offered: HashMap::new(),
            loans: Vec::new(),
            addresses: AddressMap::default(),
            host_queue: None,
            usage: Usage::default(),
            tally_before_call: Tally::default(),
            queues,
            observer: None,
            main_stream,
            last_id,
            alarm,
            leash: None,
            is_closed: false,
            ended: None,
        })
    }

    pub fn info(&self) -> &Info {
        self.device.info()
    }

    pub fn context(&self) -> u64 {
        self.device.context()
    }

    /// Readies this thread for many operations in a row, until the guard is dropped.
    pub fn attend(&self) -> Option<Box<dyn Any>> {
        self.tenant.attend()
    }

    pub fn main_stream(&self) -> Stream {
        self.main_stream.clone()
    }

    pub fn watch(&self) -> &Watch {
        &self.queues.watch
    }

    pub fn begin_call(
        &mut self,
        watch: Watch,
        log: Option<LogSink>,
        progress: Option<ProgressSink>,
    ) -> Result<()> {
        self.release_leash();
        self.leash = Some(Leash::new(watch.clone(), self.tenant.clone())?);
        self.is_closed = false;
        self.log.open(log, &watch);
        self.queues.watch = watch.with_alarm(self.alarm.clone());
        self.queues.progress = progress;
        self.usage = Usage::default();
        self.tally_before_call = self.tenant.tally();
        self.quotas.accounted.reset_peak();
        self.check()
    }

    /// Lets go of the work that is done, waits for none, and says whether that was all.
    pub fn collect_finished(&mut self) -> Result<bool> {
        self.queues.collect_finished().map_err(|error| self.end(error))
    }

    pub fn is_in_call(&self) -> bool {
        self.leash.is_some()
    }

    /// Waits for all streams.
    pub fn drain(&mut self) -> Result<()> {
        let drained = self.queues.drain();
        self.check().and(drained)?;
        self.note_wait(None)
    }

    /// Lets go of the caller's sinks.
    pub fn end_call(&mut self) {
        self.usage = self.usage();
        self.note_end_of_call();
        self.log.close();
        self.queues.progress = None;
        self.release_leash();
    }

    /// Until the next call begins, a guest's use of the scope ends it. No deadline would stop its work.
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    pub fn reopen(&mut self) {
        self.is_closed = false;
    }

    /// Comes before all that a guest asks for.
    pub fn check_open(&mut self) -> Result<()> {
        if self.is_closed {
            Err(self.end(error!(
                Trap,
                "the guest used the device outside a call, or in the start-up code of a timed job"
            )))
        } else {
            Ok(())
        }
    }

    /// A stopped device skips work, so the instance must never be called again.
    fn release_leash(&mut self) {
        if let Some(error) = self.leash.take().and_then(|leash| leash.release()) {
            self.end(error);
        }
    }

    /// Fails for good once a kernel has faulted, the log is full or the watch has tripped.
    pub fn check(&mut self) -> Result<()> {
        if let Some(error) = &self.ended {
            return Err(error.clone());
        }
        let overrun = self.queues.overrun.clone().map_or(Ok(()), Err);
        overrun.and_then(|()| self.watch().check()).map_err(|error| self.end(error))
    }

    /// Whether it can be called no more. Unlike [`check`](Self::check), this does not look at the last call's clock.
    pub fn has_ended(&self) -> bool {
        self.ended.is_some()
    }

    /// Stops the instance's work, and gives the first reason that there was to.
    pub fn end(&mut self, error: Error) -> Error {
        self.tenant.stop();
        self.ended.get_or_insert(error).clone()
    }

    pub(crate) fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Directories and workspaces are made on a queue of their own. On a plugin's, one would hold up other streams until
    /// the kernels before it had ended; and a recording stream has none.
    pub(crate) fn host_queue(&mut self) -> Result<u64> {
        if let Some(key) = &self.host_queue {
            return Ok(*key.id);
        }
        let id = self.new_id();
        self.host_queue = Some(self.queues.add(id, 0, self.quotas.streams.charge(0)?)?);
        Ok(id)
    }

    pub(crate) fn require(&self, capability: Capability, what: impl Display) -> Result<()> {
        let Info { name, .. } = self.info();
        let needed = capability.as_str();
        ensure!(
            self.info().has(capability),
            Unsupported,
            "{what} needs `{needed}`, which {name} lacks"
        );
        Ok(())
    }

    /// Finished work may still hold what the plugin has dropped. Trying again after a wait makes
    /// the verdict the same however fast the device is.
    pub(crate) fn with_room<T>(&mut self, attempt: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        match attempt(self) {
            Err(error) if matches!(error.code, Code::QuotaExceeded | Code::OutOfMemory) => {
                self.queues.drain()?;
                attempt(self)
            }
            result => result,
        }
    }

    pub(crate) fn charge(
        &mut self,
        meter: fn(&Quotas) -> &Arc<Meter>,
        amount: u64,
    ) -> Result<Charge> {
        self.with_room(|scope| meter(&scope.quotas).charge(amount))
    }
}
