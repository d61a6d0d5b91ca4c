//! One context of a GPU, and what all instances in it share. It is opened once and never closed.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use cudarc::driver::sys;
use parking_lot::Mutex;
use warpcell_device::{
    Device, Event, ForeignKernel, Info, KernelLog, Result, Stream, Tenant, ensure, error,
};

use crate::code::{Cache, Function};
use crate::command::Helpers;
use crate::driver::{self, Raw, call, get};
use crate::event::{CudaEvent, Spares};
use crate::heap::Heap;
use crate::janitor::Janitor;
use crate::kernel::{CudaKernel, KernelCode};
use crate::mailbox::Mailboxes;
use crate::managed::ManagedCalls;
use crate::staging::Chunks;
use crate::stream::{CudaStream, Streams};
use crate::tenant::CudaTenant;

pub(crate) struct Gpu {
    pub context: Context,
    pub info: Info,
    pub heap: Heap,
    pub managed: ManagedCalls,
    pub streams: Streams,
    pub marks: Spares,
    pub chunks: Chunks,
    pub mailboxes: Mailboxes,
    pub code: Cache,
    pub janitor: Janitor,
    pub helpers: OnceLock<Helpers>,
}

pub fn count() -> Result<u32> {
    driver::start()?;
    // SAFETY: the count is written to a local.
    Ok(unsafe { get!(cuDeviceGetCount()) }? as u32)
}

/// In its primary context.
pub fn open(ordinal: u32) -> Result<Arc<dyn Device>> {
    static PRIMARY: Mutex<BTreeMap<u32, Context>> = Mutex::new(BTreeMap::new());
    let count = count()?;
    ensure!(ordinal < count, NoDevice, "there is no cuda:{ordinal}; the driver has {count} GPUs");
    let unusable = |cause| error!(NoDevice, "cannot use cuda:{ordinal}: {cause}");
    // SAFETY: the ordinal exists. The context is retained for the life of the process.
    let retain = || unsafe { get!(cuDevicePrimaryCtxRetain(get!(cuDeviceGet(ordinal as i32))?)) };
    let context = match PRIMARY.lock().entry(ordinal) {
        Entry::Occupied(known) => *known.get(),
        Entry::Vacant(place) => *place.insert(Context(Raw(retain().map_err(unusable)?))),
    };
    open_in(context).map_err(unusable)
}

/// # Safety
///
/// The handle is a `CUcontext` that lives as long as the process.
pub unsafe fn open_context(handle: u64) -> Result<Arc<dyn Device>> {
    ensure!(handle != 0, InvalidArgument, "the context is null");
    open_in(Context(Raw(handle as sys::CUcontext)))
}

fn open_in(context: Context) -> Result<Arc<dyn Device>> {
    static OPENED: Mutex<BTreeMap<u64, &'static Gpu>> = Mutex::new(BTreeMap::new());
    let gpu = match OPENED.lock().entry(context.id()) {
        Entry::Occupied(known) => *known.get(),
        Entry::Vacant(place) => *place.insert(Gpu::open(context)?),
    };
    Ok(Arc::new(CudaDevice(gpu)))
}

impl Gpu {
    fn open(context: Context) -> Result<&'static Self> {
        let version = driver::start()?;
        let _current = context.enter()?;
        // SAFETY: the context is current, and its device is written to a local.
        let device = unsafe { get!(cuCtxGetDevice()) }?;
        let gpu: &'static Self = Box::leak(Box::new(Self {
            context,
            info: crate::info::query(device as u32, device, version)?,
            heap: Heap::new(device)?,
            managed: ManagedCalls::new(device, version, driver::symbol),
            streams: Streams::default(),
            marks: Spares::default(),
            chunks: Chunks::default(),
            mailboxes: Mailboxes::default(),
            code: Cache::default(),
            janitor: Janitor::default(),
            helpers: OnceLock::new(),
        }));
        let helpers = Helpers::load(gpu)?;
        gpu.helpers.get_or_init(|| helpers);
        gpu.mailboxes.add_slab(gpu)?;
        Janitor::start(gpu)?;
        Ok(gpu)
    }
}

struct CudaDevice(&'static Gpu);

impl Device for CudaDevice {
    fn info(&self) -> &Info {
        &self.0.info
    }

    fn admit(&self, log: KernelLog) -> Result<Arc<dyn Tenant>> {
        driver::lost().map_or(Ok(()), Err)?;
        Ok(Arc::new(CudaTenant::new(self.0, log)?))
    }

    fn context(&self) -> u64 {
        self.0.context.id()
    }

    fn stream(&self, priority: i32) -> Result<Box<dyn Stream>> {
        Ok(Box::new(CudaStream::own(self.0, priority)?))
    }

    fn foreign_stream(&self, handle: u64) -> Result<Box<dyn Stream>> {
        Ok(Box::new(CudaStream::foreign(self.0, handle)))
    }

    fn foreign_event(&self, handle: u64) -> Result<Arc<dyn Event>> {
        ensure!(handle != 0, InvalidArgument, "the event is null");
        Ok(Arc::new(CudaEvent::foreign(self.0, handle)))
    }

    fn foreign_kernel(&self, handle: u64) -> Result<ForeignKernel> {
        ensure!(handle != 0, InvalidArgument, "the kernel is null");
        let (function, name) = Function::foreign(self.0, handle)?;
        Ok(ForeignKernel {
            kernel: Arc::new(CudaKernel { gpu: self.0, code: KernelCode::Trusted(function) }),
            name,
        })
    }
}

const RELAXED: sys::CUstreamCaptureMode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;

#[derive(Clone, Copy)]
pub(crate) struct Context(Raw<sys::CUcontext>);

impl Context {
    pub fn raw(self) -> sys::CUcontext {
        self.0.0
    }

    /// Its handle as a number, which tells it from other contexts.
    pub fn id(self) -> u64 {
        self.raw() as u64
    }

    /// Makes the context current for a while, and leaves the application's own as it was.
    pub fn make_current(self) -> Result<Current> {
        // SAFETY: the context is never released, and the guard pops what is pushed.
        unsafe {
            let was_pushed = get!(cuCtxGetCurrent())? != self.raw();
            if was_pushed {
                call!(cuCtxPushCurrent_v2(self.raw()))?;
            }
            Ok(Current { was_pushed, capture_mode: RELAXED, _this_thread: PhantomData })
        }
    }

    /// Makes the context current on a thread that has none, which spares each launch a push and a pop. Another context
    /// stays, since the application's callbacks may rely on it.
    pub fn occupy_idle_thread(self) -> Option<Current> {
        // SAFETY: the context is written to a local.
        let current = unsafe { get!(cuCtxGetCurrent()) }.ok()?;
        current.is_null().then(|| self.make_current().ok())?
    }

    /// Makes the context current, and relaxes the thread's capture mode meanwhile. Otherwise a query or an
    /// allocation of ours would spoil the application's captures.
    pub fn enter(self) -> Result<Current> {
        let mut current = self.make_current()?;
        // SAFETY: the mode is exchanged with a local, and the guard puts it back.
        unsafe { call!(cuThreadExchangeStreamCaptureMode(&mut current.capture_mode)) }?;
        Ok(current)
    }
}

pub(crate) struct Current {
    was_pushed: bool,
    capture_mode: sys::CUstreamCaptureMode,
    _this_thread: PhantomData<*const ()>,
}

impl Drop for Current {
    fn drop(&mut self) {
        if self.capture_mode != RELAXED {
            // SAFETY: the mode is one that this thread had.
            drop(unsafe { call!(cuThreadExchangeStreamCaptureMode(&mut self.capture_mode)) });
        }
        if self.was_pushed {
            // SAFETY: this thread pushed the context.
            drop(unsafe { get!(cuCtxPopCurrent_v2()) });
        }
    }
}
