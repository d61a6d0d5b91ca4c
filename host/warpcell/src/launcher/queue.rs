//! Launches on the application's own streams, with no wait.
//!
//! The application may never wait here, or may wait in the driver. So a *keeper* thread sees which launches have ended, which
//! renews the deadline, and stops the rest after a fault.

#![expect(unsafe_code, reason = "the application's memory and streams come in here")]

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warpcell_core::{self as core, Argument, Buffer, Fields, Kernel, Scope, Work};
use warpcell_device::{self as inner, Cancel, Code, EncodedMap, Geometry, Watch, error};

use super::KernelCode;
use crate::call::Controls;
use crate::data::DeviceArray;
use crate::{DType, Launch, Result, Runtime, Stream, StreamHandle, TensorMap};

const KEEPERS_ROUND: Duration = Duration::from_millis(10);
/// A keeper that has had no work for this long ends.
const KEEPERS_PATIENCE: Duration = Duration::from_secs(1);

/// Some of the application's device memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct DeviceSpan {
    /// Its first byte.
    pub address: u64,
    /// It may be 0.
    pub bytes: u64,
    /// Whether the kernel may write it.
    pub is_writable: bool,
}

/// One argument of a queued launch. A name appears in fault reports.
pub enum QueuedArgument<'a> {
    /// A scalar or a struct.
    Bytes(&'a [u8]),
    /// A pointer.
    Memory(&'a str, DeviceSpan),
    /// A tensor map, which has its own shape and type.
    Map(&'a str, DeviceSpan, &'a TensorMap),
}

/// Its kernels share one instance. A fault or the deadline ends that, is reported by the next launch or wait, and a new one follows.
pub struct LaunchQueue(Arc<Mutex<State>>);

struct State {
    runtime: Runtime,
    /// Those of each instance, but for its cancel handle.
    controls: Controls,
    new_cancel: fn() -> Cancel,
    instance: Option<QueueInstance>,
    /// What ended the last instance, until that has been reported.
    failure: Option<inner::Error>,
    has_keeper: bool,
}

struct QueueInstance {
    scope: Scope,
    controls: Controls,
    /// By the address of their PTX.
    kernels: HashMap<usize, Loaded>,
    streams: Vec<(Stream, core::Stream)>,
}

struct Loaded {
    /// Keeps another kernel from taking its address.
    _code: KernelCode,
    kernel: Kernel,
    /// By parameter, the memory that it had last. A loop usually gives the same again, and a buffer here owns nothing.
    buffers: Vec<Option<(DeviceSpan, Buffer)>>,
}

impl LaunchQueue {
    /// `log` takes the lines that kernels print, on any thread.
    pub fn new(
        runtime: Runtime,
        new_cancel: fn() -> Cancel,
        log: impl Fn(&str) + Send + Sync + 'static,
    ) -> Self {
        let controls = Launch::new([], "").on_log(log).controls;
        let (instance, failure) = (None, None);
        let state = State { runtime, controls, new_cancel, instance, failure, has_keeper: false };
        Self(Arc::new(Mutex::new(state)))
    }

    /// Queues a launch. It waits only for room in the queue, or to compile.
    ///
    /// # Safety
    ///
    /// The stream is of the runtime's context, is not a thread's own default stream, and outlives this queue. Each span is device
    /// memory of that context, and stays so for this launch, in the stream's order.
    pub unsafe fn launch(
        &self,
        code: &KernelCode,
        geometry: Geometry,
        stream: StreamHandle,
        arguments: &[QueuedArgument<'_>],
    ) -> Result<()> {
        let mut state = self.0.lock();
        state.failure.take().map_or(Ok(()), Err)?;
        if !state.has_keeper {
            let shared = self.0.clone();
            let keeper = thread::Builder::new().name("warpcell-keep".into());
            keeper
                .spawn(move || keep(&shared))
                .map_err(|cause| error!(OutOfMemory, "cannot start a thread: {cause}"))?;
            state.has_keeper = true;
        }
        let queued = state.instance_with(code).and_then(|(instance, runtime)| {
            // SAFETY: the caller vouches for the stream.
            let stream = unsafe { instance.queue_on(runtime, stream) }?;
            instance.launch(code, geometry, &stream, arguments)
        });
        Ok(state.unless_ended(queued)?)
    }

    /// Waits for all launches, and gives the first fault among them.
    pub fn wait(&self) -> Result<()> {
        let mut state = self.0.lock();
        state.failure.take().map_or(Ok(()), Err)?;
        let finished = state.instance.as_mut().map_or(Ok(()), QueueInstance::finish);
        Ok(state.unless_ended(finished)?)
    }
}

fn keep(shared: &Mutex<State>) {
    let mut last_busy = Instant::now();
    loop {
        thread::sleep(KEEPERS_ROUND);
        let mut state = shared.lock();
        match state.instance.as_mut().filter(|instance| instance.scope.is_in_call()) {
            Some(instance) => {
                last_busy = Instant::now();
                if let Err(failure) = instance.look_after() {
                    (state.instance, state.failure) = (None, Some(failure));
                }
            }
            None if last_busy.elapsed() > KEEPERS_PATIENCE => return state.has_keeper = false,
            None => {}
        }
    }
}

impl State {
    /// Lets go of an instance that has ended, and then gives the reason for that in place of any other result.
    fn unless_ended(&mut self, result: inner::Result<()>) -> inner::Result<()> {
        let Some(instance) = &mut self.instance else { return result };
        let scope = &mut instance.scope;
        let health = if scope.is_in_call() || scope.has_ended() { scope.check() } else { Ok(()) };
        if health.is_err() {
            self.instance = None;
        }
        health.and(result)
    }

    /// An instance whose call has begun, and which has loaded this kernel.
    fn instance_with(
        &mut self,
        code: &KernelCode,
    ) -> inner::Result<(&mut QueueInstance, &Runtime)> {
        if let Some(instance) = &mut self.instance
            && !instance.kernels.contains_key(&code.identity())
        {
            // A kernel that passes a quota ends its instance, which must not stop the work of others.
            instance.finish()?;
            match instance.begin().and_then(|()| instance.load(code)) {
                Err(error) if error.code == Code::QuotaExceeded => self.instance = None,
                loaded => loaded?,
            }
        }
        let instance = match &mut self.instance {
            Some(instance) => instance,
            vacant => {
                let cancel = Some((self.new_cancel)());
                let instance = vacant.insert(QueueInstance {
                    scope: self.runtime.scope()?,
                    controls: Controls { cancel, ..self.controls.clone() },
                    kernels: HashMap::new(),
                    streams: Vec::new(),
                });
                instance.begin()?;
                instance.load(code)?;
                instance
            }
        };
        if !instance.scope.is_in_call() {
            instance.begin()?;
        }
        Ok((instance, &self.runtime))
    }
}

impl KernelCode {
    fn identity(&self) -> usize {
        self.ptx.as_ptr().addr()
    }
}

impl QueueInstance {
    /// Starts the deadline, which moves on with each batch of launches that ends.
    fn begin(&mut self) -> inner::Result<()> {
        let watch = Watch::new(self.scope.policy.timeout, self.controls.cancel.clone());
        self.scope.begin_call(watch.renewed_by_progress(), self.controls.log.clone(), None)
    }

    /// Waits for all work. Until the next launch there is then no deadline.
    fn finish(&mut self) -> inner::Result<()> {
        if self.scope.is_in_call() {
            self.scope.drain()?;
            self.scope.end_call();
        }
        Ok(())
    }

    /// The keeper's round. It leaves a stream alone while that is captured.
    fn look_after(&mut self) -> inner::Result<()> {
        self.scope.check()?;
        if self.streams.iter().any(|(stream, _)| stream.check_not_capturing().is_err()) {
            return Ok(());
        }
        if self.scope.collect_finished()? { self.finish() } else { Ok(()) }
    }

    fn load(&mut self, code: &KernelCode) -> inner::Result<()> {
        let module = self.scope.load_module(code.ptx.to_vec())?;
        let kernel = self.scope.kernel(&module, &code.name)?;
        let loaded = Loaded { _code: code.clone(), kernel, buffers: Vec::new() };
        self.kernels.insert(code.identity(), loaded);
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`Stream::import`].
    unsafe fn queue_on(
        &mut self,
        runtime: &Runtime,
        handle: StreamHandle,
    ) -> inner::Result<core::Stream> {
        if let Some((stream, queue)) = self.streams.iter().find(|(it, _)| it.handle() == handle) {
            return stream.check_not_capturing().map(|()| queue.clone());
        }
        // SAFETY: the caller vouches for it.
        let stream = unsafe { Stream::import(runtime.device(), handle) }.map_err(|it| it.0)?;
        stream.check_not_capturing()?;
        let queue = self.scope.adopt_stream(runtime.device().0.foreign_stream(handle.0)?)?;
        self.streams.push((stream, queue.clone()));
        Ok(queue)
    }

    fn launch(
        &mut self,
        code: &KernelCode,
        geometry: Geometry,
        stream: &core::Stream,
        given: &[QueuedArgument<'_>],
    ) -> inner::Result<()> {
        let Self { scope, kernels, .. } = self;
        let Loaded { kernel, buffers, .. } = (kernels.get_mut(&code.identity()))
            .ok_or_else(|| error!(DeviceError, "the kernel has not been loaded"))?;
        buffers.resize(given.len(), None);
        let mut maps: Vec<EncodedMap> = Vec::new();
        for (argument, last) in given.iter().zip(&mut *buffers) {
            let (QueuedArgument::Memory(name, span) | QueuedArgument::Map(name, span, _)) =
                *argument
            else {
                continue;
            };
            let buffer = match last {
                Some((known, buffer)) if *known == span => buffer,
                _ => {
                    let DeviceSpan { address, bytes, is_writable } = span;
                    let buffer = scope.borrow_unowned(name, address, bytes, is_writable)?;
                    &mut last.insert((span, buffer)).1
                }
            };
            if let QueuedArgument::Map(_, _, TensorMap(map)) = argument {
                let (buffer, shape) = (buffer.clone(), vec![span.bytes]);
                maps.push(map.encode(scope, &DeviceArray { buffer, dtype: DType::U8, shape })?);
            }
        }
        let mut maps = maps.iter();
        let arguments = given.iter().zip(&*buffers).filter_map(|(argument, last)| {
            let buffer = || last.as_ref().map(|(_, buffer)| buffer);
            Some(match argument {
                QueuedArgument::Bytes(bytes) => Argument::Bytes(bytes),
                QueuedArgument::Memory(..) => Argument::View(buffer()?),
                // A map starts with its tensor's address.
                QueuedArgument::Map(..) => {
                    Argument::Fields(Fields { bytes: maps.next()?, pointers: vec![(0, buffer()?)] })
                }
            })
        });
        let work = Work::launch(scope, kernel, geometry, &Vec::from_iter(arguments))?;
        scope.enqueue(stream, work)
    }
}
