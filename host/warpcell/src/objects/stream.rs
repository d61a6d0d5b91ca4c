use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;
use warpcell_core::Scope;
use warpcell_device::{self as inner, Op, Watch, ensure};

use super::StreamHandle;
use super::registry::{Registration, Registry, by_identity};
use crate::{Device, Event, Result};

static STREAMS: Registry<State> = Registry::new();

/// A stream of the application's, in whose order a call can run. Clones are the same stream, and equal.
#[derive(Clone)]
pub struct Stream(Arc<State>);

by_identity!(Stream);

struct State {
    device: Device,
    on_device: Mutex<Box<dyn inner::Stream>>,
    priority: Option<i32>,
    registration: Registration<State>,
    /// Whoever destroys a foreign stream.
    owner: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Stream {
    /// 0 is the usual priority, and lower numbers go first. It is clamped to what the device has.
    pub fn new(device: &Device, priority: i32) -> Result<Self> {
        let priority = priority.clamp(1 - device.0.info().stream_priorities as i32, 0);
        let stream = device.0.stream(priority)?;
        Self::register(device, stream.handle(), Some(priority), || Ok(stream))
    }

    /// The stream that has this handle, or else a foreign one, which Warpcell never destroys. 0 and 1 are the default
    /// stream, and 2 is that of the thread that uses it.
    ///
    /// # Safety
    ///
    /// It is a stream of the device's context, and lives as long as this and its clones.
    pub unsafe fn import(device: &Device, handle: StreamHandle) -> Result<Self> {
        Self::register(device, handle.0, None, || device.0.foreign_stream(handle.0))
    }

    fn register(
        device: &Device,
        handle: u64,
        priority: Option<i32>,
        open: impl FnOnce() -> inner::Result<Box<dyn inner::Stream>>,
    ) -> Result<Self> {
        let make = |on_device, registration| State {
            device: device.clone(),
            on_device: Mutex::new(on_device),
            priority,
            registration,
            owner: Mutex::default(),
        };
        Ok(Self(STREAMS.find_or_add(device, handle, open, make)?))
    }

    #[cfg_attr(
        not(feature = "cudarc-019"),
        expect(dead_code, reason = "only cudarc's streams have owners")
    )]
    pub(crate) fn keep(&self, owner: impl Any + Send) {
        self.0.owner.lock().get_or_insert_with(|| Box::new(owner));
    }

    /// Its raw handle.
    pub fn handle(&self) -> StreamHandle {
        StreamHandle(self.0.registration.handle())
    }

    /// Unknown for a foreign stream.
    pub fn priority(&self) -> Option<i32> {
        self.0.priority
    }

    /// Makes the event stand for the stream's work so far.
    pub fn record(&self, event: &Event) -> Result<()> {
        self.submit(event, Op::Record)
    }

    /// Holds later work until that of the event has finished.
    pub fn wait(&self, event: &Event) -> Result<()> {
        self.submit(event, Op::Wait)
    }

    /// Waits for its work so far.
    pub fn synchronize(&self) -> Result<()> {
        Ok(self.with(|stream| stream.mark())?.wait(&Watch::unlimited())?)
    }

    fn submit(&self, event: &Event, op: fn(Arc<dyn inner::Event>) -> Op) -> Result<()> {
        let op = op(event.in_context(self.0.device.0.context())?);
        Ok(self.with(|stream| stream.submit(&op, &Watch::unlimited()))?)
    }

    /// Holds the scope's work until the stream's so far is done.
    pub(crate) fn fork(&self, scope: &mut Scope) -> inner::Result<()> {
        self.0.device.check_own(scope.context(), "stream")?;
        self.end_of_work()?.map_or(Ok(()), |end| scope.follow(end))
    }

    /// An event for its work so far, unless that is done.
    fn end_of_work(&self) -> inner::Result<Option<Arc<dyn inner::Event>>> {
        self.with(|stream| (!stream.is_idle()?).then(|| stream.mark()).transpose())
    }

    /// Holds later work until the other stream's so far is done.
    #[doc(hidden)]
    pub fn follow(&self, other: &Self) -> Result<()> {
        let wait = |end| self.with(|stream| stream.submit(&Op::Wait(end), &Watch::unlimited()));
        Ok(other.end_of_work()?.map_or(Ok(()), wait)?)
    }

    pub(crate) fn check_not_capturing(&self) -> inner::Result<()> {
        self.with(|_| Ok(()))
    }

    /// Holds the stream's later work until the scope's so far is done.
    pub(crate) fn join(&self, scope: &mut Scope) -> inner::Result<()> {
        self.0.device.check_own(scope.context(), "stream")?;
        self.with(|stream| scope.join(stream))
    }

    fn with<T>(
        &self,
        work: impl FnOnce(&mut dyn inner::Stream) -> inner::Result<T>,
    ) -> inner::Result<T> {
        let mut stream = self.0.on_device.lock();
        ensure!(
            !stream.is_capturing()?,
            InvalidArgument,
            "the stream is being captured, and a call cannot be part of a capture"
        );
        work(stream.as_mut())
    }
}
