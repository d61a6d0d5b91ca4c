//! The deadline and the cancel flag, which every wait watches.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::{Result, error};

static OFFLOADED: AtomicUsize = AtomicUsize::new(0);

/// Cancels work from another thread. Clones share one flag, which stays set.
#[derive(Clone, Debug, Default)]
pub struct Cancel {
    is_set: Arc<AtomicBool>,
    question: Option<fn() -> bool>,
}

impl Cancel {
    /// A handle that has not been cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// One that is also cancelled once `question` says so. Each thread that looks at the handle asks it, very often.
    #[doc(hidden)]
    pub fn asking(question: fn() -> bool) -> Self {
        Self { question: Some(question), ..Self::new() }
    }

    /// Ends the calls that were given this handle, running or yet to start. Does not block.
    pub fn cancel(&self) {
        self.is_set.store(true, Ordering::Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        if self.question.is_some_and(|question| question()) {
            self.cancel();
        }
        self.is_set.load(Ordering::Relaxed)
    }
}

/// Says whether an instance has already failed, so that no wait goes on after that.
pub type Alarm = Arc<dyn Fn() -> Result<()> + Send + Sync>;

#[derive(Clone)]
pub struct Watch {
    started: Instant,
    timeout: Duration,
    /// If the deadline moves on with the work: the microseconds from the start to the last progress. Clones share it.
    last_progress: Option<Arc<AtomicU64>>,
    cancel: Option<Cancel>,
    alarm: Option<Alarm>,
}

impl Watch {
    /// The longest that a wait sleeps before it looks at the watch again.
    pub const INTERVAL: Duration = Duration::from_millis(2);

    /// Starts the clock.
    pub fn new(timeout: Duration, cancel: Option<Cancel>) -> Self {
        Self { started: Instant::now(), timeout, last_progress: None, cancel, alarm: None }
    }

    pub fn with_alarm(self, alarm: Alarm) -> Self {
        Self { alarm: Some(alarm), ..self }
    }

    pub fn unlimited() -> Self {
        Self::new(Duration::MAX, None)
    }

    /// One whose time counts from the last [progress](Self::note_progress).
    pub fn renewed_by_progress(self) -> Self {
        Self { last_progress: Some(Arc::default()), ..self }
    }

    pub fn note_progress(&self) {
        if let Some(last) = &self.last_progress {
            last.store(self.elapsed().as_micros() as u64, Ordering::Relaxed);
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn check(&self) -> Result<()> {
        self.alarm.as_ref().map_or(Ok(()), |alarm| alarm())?;
        if self.cancel.as_ref().is_some_and(Cancel::is_cancelled) {
            return Err(error!(Cancelled, "the call was cancelled"));
        }
        let excused = self.last_progress.as_ref().map_or(0, |it| it.load(Ordering::Relaxed));
        if self.elapsed().saturating_sub(Duration::from_micros(excused)) >= self.timeout {
            let timeout = self.timeout;
            return Err(error!(Timeout, "the call passed its limit of {timeout:?} (`timeout`)"));
        }
        Ok(())
    }

    /// Waits for something that can only be asked. Short waits spin, since waking a thread costs
    /// more than a small kernel; longer ones sleep for a small share of the time waited so far.
    pub fn poll(&self, is_done: impl FnMut() -> Result<bool>) -> Result<()> {
        self.poll_spinning(Duration::from_millis(2), is_done)
    }

    pub fn poll_spinning(
        &self,
        spin: Duration,
        mut is_done: impl FnMut() -> Result<bool>,
    ) -> Result<()> {
        let since = Instant::now();
        while !is_done()? {
            self.check()?;
            match since.elapsed() {
                waited if waited < spin => thread::yield_now(),
                waited => thread::sleep((waited / 256).min(Self::INTERVAL)),
            }
        }
        Ok(())
    }

    /// Whether any of the process's offloaded work is still running.
    pub fn has_offloaded_work() -> bool {
        OFFLOADED.load(Ordering::SeqCst) > 0
    }

    /// Runs work that cannot be interrupted on a thread of its own, and leaves it behind if the
    /// watch trips first.
    pub fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.check()?;
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new()
            .name("warpcell-load".into())
            .spawn(move || {
                OFFLOADED.fetch_add(1, Ordering::SeqCst);
                let result = work();
                OFFLOADED.fetch_sub(1, Ordering::SeqCst);
                drop(sender.send(result));
            })
            .map_err(|cause| error!(OutOfMemory, "cannot start a thread: {cause}"))?;
        loop {
            match receiver.recv_timeout(Self::INTERVAL) {
                Ok(result) => return result,
                Err(mpsc::RecvTimeoutError::Timeout) => self.check()?,
                Err(mpsc::RecvTimeoutError::Disconnected) => {
                    return Err(error!(DeviceError, "the loading thread ended without a result"));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Code;

    #[test]
    fn a_poll_that_never_succeeds_ends_at_the_deadline() {
        let watch = Watch::new(Duration::from_millis(5), None);
        assert_eq!(watch.poll(|| Ok(false)).unwrap_err().code, Code::Timeout);
    }

    #[test]
    fn progress_moves_only_a_deadline_that_it_renews() {
        let mut fixed = Watch::new(Duration::from_millis(500), None);
        fixed.started -= Duration::from_secs(1);
        let renewed = fixed.clone().renewed_by_progress();
        assert!(renewed.check().is_err());
        fixed.note_progress();
        renewed.clone().note_progress();
        assert!(fixed.check().is_err() && renewed.check().is_ok());
    }

    #[test]
    fn offloaded_work_is_left_behind_on_a_cancel() {
        let cancel = Cancel::new();
        let watch = Watch::new(Duration::MAX, Some(cancel.clone()));
        let (_release, blocked) = mpsc::channel::<()>();
        let result = watch.offload(move || {
            cancel.cancel();
            Ok(blocked.recv())
        });
        assert_eq!(result.unwrap_err().code, Code::Cancelled);
    }
}
