//! The result of a call whose work is still queued.

use std::sync::mpsc::{self, Receiver, TryRecvError};

use warpcell_device::error;

use crate::{Output, Result};

/// A call that was [started](crate::Instance::start). Dropping it does not stop the call.
#[derive(Debug)]
#[must_use = "a kernel's fault is read from here"]
pub struct Pending {
    receiver: Receiver<Result<Output>>,
    received: Option<Result<Output>>,
}

impl Pending {
    pub(crate) fn new(receiver: Receiver<Result<Output>>) -> Self {
        Self { receiver, received: None }
    }

    pub(crate) fn done(output: Output) -> Self {
        Self { receiver: mpsc::channel().1, received: Some(Ok(output)) }
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&mut self) -> bool {
        match self.receiver.try_recv() {
            Ok(result) => self.received = Some(result),
            Err(TryRecvError::Empty) => return self.received.is_some(),
            Err(TryRecvError::Disconnected) => {}
        }
        true
    }

    /// Waits for the call's end, and gives its outputs or its fault.
    pub fn wait(self) -> Result<Output> {
        let result = self.received.or_else(|| self.receiver.recv().ok());
        result.ok_or_else(|| error!(DeviceError, "a sink of the call panicked"))?
    }
}
