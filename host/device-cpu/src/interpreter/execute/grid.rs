//! Shares a grid's [teams](super::formation) among host threads.
//!
//! The calling thread always works, and asks for helpers only once the launch has proved long. It
//! waits for the helpers that joined and for no others, so a pool that a runaway kernel occupies
//! slows another launch but cannot hold it up.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, LazyLock};

use parking_lot::{Mutex, RwLock};
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::block::Interruption;
use super::formation::Formation;
use super::observer::{Observer, PageMarker, Unobserved};
use super::team::Team;
use crate::interpreter::count::Counter;
use crate::interpreter::memory::Table;
use crate::interpreter::{Code, Fault, FaultKind, Run};

/// About the work that waking a thread costs.
const FUEL_BEFORE_HELP: u64 = 4096;
/// Teams are claimed in order and a few at a time, so a block that waits for a lower one ends.
const LARGEST_CLAIM: u64 = 16;
/// Requests for help that may wait in the pool's queue.
const QUEUED_REQUESTS: usize = 1024;

/// Not rayon's global pool, which the application and the Wasm compiler also need.
static HELPERS: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().ok()?.get() - 1;
    let builder = ThreadPoolBuilder::new()
        .num_threads(threads)
        .thread_name(|index| format!("warpcell-cpu-{index}"));
    (threads > 0).then(|| builder.build().ok())?
});
static QUEUED: AtomicUsize = AtomicUsize::new(0);

pub(super) struct Launch {
    pub code: Arc<Code>,
    /// Its grants have moved to `buffers`.
    pub run: Run,
    pub buffers: Table,
    pub formation: Formation,
    next_team: AtomicU64,
    /// Teams from here on need not run, because one below them has failed.
    horizon: AtomicU64,
    /// The lowest team's fault. Any fault comes before having been stopped.
    fault: Mutex<Option<((bool, u64), Fault)>>,
    /// A helper holds this for reading while it works; it turns false when the launch is over.
    open: RwLock<bool>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

pub(crate) fn launch(code: &Arc<Code>, run: Run) -> Result<(), Fault> {
    let Some(launch) = prepare(code, run)?.map(Arc::new) else { return Ok(()) };
    launch.work_catching_panics(true);
    *launch.open.write() = false;
    if let Some(panic) = launch.panic.lock().take() {
        resume_unwind(panic);
    }
    let fault = launch.fault.lock().take();
    fault.map_or(Ok(()), |(_, fault)| Err(fault))
}

/// Runs the teams in order on the calling thread, so `observer` sees the same on every run.
pub(crate) fn launch_observed(
    code: &Arc<Code>,
    run: Run,
    observer: &mut impl Observer,
) -> Result<(), Fault> {
    let Some(launch) = prepare(code, run)? else { return Ok(()) };
    let mut team = Team::new(&launch, observer);
    for index in 0..launch.formation.teams {
        if let Err(Interruption::Fault(fault)) = team.run(index, &mut |_| true) {
            return Err(fault);
        }
    }
    Ok(())
}

fn prepare(code: &Arc<Code>, mut run: Run) -> Result<Option<Launch>, Fault> {
    let Some(formation) = Formation::of(code, &run)? else { return Ok(None) };
    Ok(Some(Launch {
        code: code.clone(),
        buffers: Table::of_launch(std::mem::take(&mut run.grants), run.by_address.clone()),
        run,
        formation,
        next_team: AtomicU64::new(0),
        horizon: AtomicU64::new(formation.teams),
        fault: Mutex::new(None),
        open: RwLock::new(true),
        panic: Mutex::new(None),
    }))
}

impl Launch {
    /// A panic, in the log's callback for one, must reach the caller and not end the process.
    fn work_catching_panics(self: &Arc<Self>, is_caller: bool) {
        let work = || match Counter::of(&self.code, &self.run) {
            Some(mut counter) => self.work(is_caller, &mut counter),
            None if self.buffers.tracks_pages() => self.work(is_caller, &mut PageMarker),
            None => self.work(is_caller, &mut Unobserved),
        };
        if let Err(panic) = catch_unwind(AssertUnwindSafe(work)) {
            self.horizon.store(0, Relaxed);
            *self.panic.lock() = Some(panic);
        }
    }

    fn work(self: &Arc<Self>, is_caller: bool, observer: &mut impl Observer) {
        let mut team = Team::new(self, observer);
        let mut fuel_before_help = is_caller.then_some(FUEL_BEFORE_HELP);
        let claim = (self.formation.teams / 1024).clamp(1, LARGEST_CLAIM);
        loop {
            let first = self.next_team.fetch_add(claim, Relaxed);
            for index in first..first.saturating_add(claim) {
                let mut goes_on = |spent: u64| {
                    if let Some(fuel) = fuel_before_help {
                        fuel_before_help = fuel.checked_sub(spent);
                        if fuel_before_help.is_none() {
                            self.ask_for_help();
                        }
                    }
                    index < self.horizon.load(Relaxed)
                };
                if !goes_on(0) {
                    return;
                }
                match team.run(index, &mut goes_on) {
                    Ok(()) => {}
                    Err(Interruption::Abandoned) => return,
                    Err(Interruption::Fault(fault)) => return self.fail(index, fault),
                }
            }
        }
    }

    fn fail(&self, team: u64, fault: Fault) {
        self.horizon.fetch_min(team, Relaxed);
        let rank = (fault.kind == FaultKind::Stopped, team);
        let mut lowest = self.fault.lock();
        if lowest.as_ref().is_none_or(|(lowest, _)| rank < *lowest) {
            *lowest = Some((rank, fault));
        }
    }

    fn ask_for_help(self: &Arc<Self>) {
        let unclaimed = self.formation.teams.saturating_sub(self.next_team.load(Relaxed));
        let Some(pool) = (unclaimed > 0).then(|| HELPERS.as_ref()).flatten() else { return };
        for _ in 0..unclaimed.min(pool.current_num_threads() as u64) {
            if QUEUED
                .try_update(Relaxed, Relaxed, |queued| {
                    (queued < QUEUED_REQUESTS).then_some(queued + 1)
                })
                .is_err()
            {
                return;
            }
            // Weak, so that a request that waits in the queue keeps no buffer alive.
            let launch = Arc::downgrade(self);
            pool.spawn(move || {
                QUEUED.fetch_sub(1, Relaxed);
                let Some(launch) = launch.upgrade() else { return };
                if let Some(_working) = launch.open.try_read().filter(|open| **open) {
                    launch.work_catching_panics(false);
                }
            });
        }
    }
}
