//! Hands a long run of launches to the driver from a second thread. Checking a launch takes nearly as long as
//! the driver takes to queue it, and this way the two overlap.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, mpsc};
use std::thread;

use warpcell_device::Result;

use crate::command::KernelCall;
use crate::mailbox::Mailbox;
use crate::stream::Lane;

/// A shorter run would not pay for the thread.
const RUN: u32 = 48;

static HAS_SPARE_CORES: LazyLock<bool> =
    LazyLock::new(|| thread::available_parallelism().is_ok_and(|cores| cores.get() > 2));

/// A stream [settles](Self::settle) it before anything but a launch, so all else sees the launches in order.
/// That includes each mark, until which core holds what a launch names.
pub(crate) struct Courier {
    /// Of the instance that a late failure ends. Without one, every launch is made at once.
    mailbox: Option<Arc<Mailbox>>,
    run: u32,
    sent: u64,
    route: Option<(mpsc::Sender<KernelCall>, Arc<AtomicU64>)>,
}

impl Courier {
    pub fn new(mailbox: Option<Arc<Mailbox>>) -> Self {
        Self { mailbox, run: 0, sent: 0, route: None }
    }

    pub fn launch(&mut self, lane: Lane, kernel: KernelCall) -> Result<()> {
        let at_once = |kernel| lane.gpu.context.enter().and_then(|_current| lane.launch(&kernel));
        self.run = self.run.saturating_add(1);
        if self.run == RUN && self.route.is_none() && *HAS_SPARE_CORES {
            self.route = self.mailbox.clone().and_then(|mailbox| start(lane, mailbox));
        }
        let Some((sender, _)) = self.route.as_ref().filter(|_| self.run >= RUN) else {
            return at_once(kernel);
        };
        match sender.send(kernel) {
            Ok(()) => self.sent += 1,
            Err(mpsc::SendError(kernel)) => at_once(kernel)?,
        }
        Ok(())
    }

    /// Waits until the driver has every launch.
    pub fn settle(&self) {
        while self.route.as_ref().is_some_and(|(_, made)| made.load(Ordering::Acquire) < self.sent)
        {
            thread::yield_now();
        }
    }

    pub fn end_run(&mut self) {
        self.settle();
        self.run = 0;
    }

    /// Lets the thread go.
    pub fn rest(&mut self) {
        self.end_run();
        (self.route, self.sent) = (None, 0);
    }
}

/// Gives the way to the thread, and its count of launches made.
fn start(lane: Lane, mailbox: Arc<Mailbox>) -> Option<(mpsc::Sender<KernelCall>, Arc<AtomicU64>)> {
    let ((sender, receiver), receipts) = (mpsc::channel(), Arc::new(AtomicU64::new(0)));
    let theirs = receipts.clone();
    let serve = move || {
        let current = lane.gpu.context.enter();
        for kernel in receiver {
            if let Err(error) =
                current.as_ref().map_err(Clone::clone).and_then(|_| lane.launch(&kernel))
            {
                mailbox.fail(error);
            }
            theirs.fetch_add(1, Ordering::Release);
        }
    };
    thread::Builder::new()
        .name("warpcell-launch".into())
        .spawn(serve)
        .ok()
        .map(|_| (sender, receipts))
}
