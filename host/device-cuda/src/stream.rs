//! Streams. Those of instances are reused, and never destroyed.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use cudarc::driver::sys::{self, CUstream};
use parking_lot::Mutex;
use warpcell_device::{
    Event, Executable, Geometry, Kind, Memory, Op, Pattern, Result, Rows, Stream, View, Watch,
    downcast,
};

use crate::command::{Area, Command, Place, copy_params, with_node_params};
use crate::driver::{self, Raw, attempt, call, get};
use crate::event::CudaEvent;
use crate::gpu::{Current, Gpu};
use crate::graph::CudaExecutable;
use crate::launch::CudaLaunch;
use crate::launch_options::{has_options, with_config};
use crate::managed::{BATCH_VERSION, Range};
use crate::memory::Allocation;
use crate::staging::Staging;

/// The context is current.
pub(crate) fn create(priority: i32) -> Result<Raw<CUstream>> {
    let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
    // SAFETY: the handle is written to a local.
    unsafe { get!(cuStreamCreateWithPriority(flags, priority)) }.map(Raw)
}

#[derive(Default)]
pub(crate) struct Streams {
    all: Mutex<Vec<Raw<CUstream>>>,
    /// By priority.
    spare: Mutex<BTreeMap<i32, Vec<Raw<CUstream>>>>,
}

impl Streams {
    pub fn are_idle(&self, gpu: &Gpu) -> bool {
        let _current = gpu.context.enter();
        let streams = self.all.lock().clone();
        streams.iter().all(|stream| {
            // SAFETY: streams are never destroyed.
            driver::is_done("cuStreamQuery", unsafe { attempt!(cuStreamQuery(stream.0)) })
                != Ok(false)
        })
    }
}

/// A stream as the driver knows it. The context is current for all of its methods.
#[derive(Clone, Copy)]
pub(crate) struct Lane {
    pub gpu: &'static Gpu,
    raw: Raw<CUstream>,
}

impl Lane {
    pub fn mark(self) -> Result<CudaEvent> {
        CudaEvent::mark(self.gpu, self.raw.0)
    }

    fn launch(self, k: &sys::CUDA_KERNEL_NODE_PARAMS, geometry: Geometry) -> Result<()> {
        if has_options(geometry) {
            // SAFETY: as below. The driver copies the attributes.
            return with_config(geometry, self.raw.0, |config| unsafe {
                call!(cuLaunchKernelEx(config, k.func, k.kernelParams, k.extra))
            });
        }
        // SAFETY: core checked the arguments, and holds all that they name until the kernel is done.
        unsafe {
            call!(cuLaunchKernel(
                k.func,
                k.gridDimX,
                k.gridDimY,
                k.gridDimZ,
                k.blockDimX,
                k.blockDimY,
                k.blockDimZ,
                k.sharedMemBytes,
                self.raw.0,
                k.kernelParams,
                k.extra
            ))
        }
    }

    /// The driver's batch call takes those that it would copy by itself, if it has that call.
    fn copy_batch(self, copies: &[[Rows; 2]]) -> Result<()> {
        let has_batches = self.gpu.info.driver_version >= BATCH_VERSION;
        let (mut targets, mut sources, mut sizes) = (Vec::new(), Vec::new(), Vec::new());
        for [target, source] in copies {
            match Command::copy(self.gpu, target.into(), source.into(), Place::Stream)? {
                Command::Copy { target, source } if has_batches => {
                    targets.push(target.address);
                    sources.push(source.address);
                    sizes.push(target.width as usize);
                }
                alone => self.issue(&alone)?,
            }
        }
        if sizes.is_empty() {
            return Ok(());
        }
        let no_hint = sys::CUmemLocation {
            type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_INVALID,
            id: 0,
        };
        let mut attributes = sys::CUmemcpyAttributes {
            srcAccessOrder: sys::CUmemcpySrcAccessOrder::CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
            srcLocHint: no_hint,
            dstLocHint: no_hint,
            flags: 0,
        };
        let mut first_with_attributes = 0;
        // SAFETY: the three lists are equally long, and the driver copies them. Core checked every range, and holds it
        // until the copies are done.
        unsafe {
            call!(cuMemcpyBatchAsync_v2(
                targets.as_mut_ptr(),
                sources.as_mut_ptr(),
                sizes.as_mut_ptr(),
                sizes.len(),
                &mut attributes,
                &mut first_with_attributes,
                1,
                self.raw.0
            ))
        }
    }

    pub fn issue(self, command: &Command) -> Result<()> {
        let stream = self.raw.0;
        // SAFETY: core checked every range, and holds all that a command names until it is done.
        unsafe {
            match command {
                Command::Empty => Ok(()),
                Command::Kernel(kernel) => {
                    kernel.with_params(|params| self.launch(params, kernel.geometry))
                }
                Command::Copy { target, source } if target.height == 1 => {
                    call!(cuMemcpyAsync(
                        target.address,
                        source.address,
                        target.width as usize,
                        stream
                    ))
                }
                Command::Copy { target, source } => {
                    call!(cuMemcpy3DAsync_v2(&copy_params(target, source), stream))
                }
                Command::Fill { target, pattern } => {
                    let (to, value, unit) =
                        (target.address, pattern.value(), pattern.bytes().len());
                    let (count, pitch) = (target.width as usize / unit, target.pitch as usize);
                    match (unit, target.height as usize) {
                        (1, 1) => call!(cuMemsetD8Async(to, value as u8, count, stream)),
                        (2, 1) => call!(cuMemsetD16Async(to, value as u16, count, stream)),
                        (_, 1) => call!(cuMemsetD32Async(to, value as u32, count, stream)),
                        (1, rows) => {
                            call!(cuMemsetD2D8Async(to, pitch, value as u8, count, rows, stream))
                        }
                        (2, rows) => {
                            call!(cuMemsetD2D16Async(to, pitch, value as u16, count, rows, stream))
                        }
                        (_, rows) => {
                            call!(cuMemsetD2D32Async(to, pitch, value as u32, count, rows, stream))
                        }
                    }
                }
                Command::Record(event) => call!(cuEventRecord(*event, stream)),
                Command::Wait(event) => call!(cuStreamWaitEvent(stream, *event, 0)),
            }
        }
    }
}

/// What becomes of the handle when the stream is dropped.
enum Fate {
    Spare { priority: i32 },
    Destroyed,
    LeftAlone,
}

pub(crate) struct CudaStream {
    lane: Lane,
    fate: Fate,
    staging: Staging,
}

impl CudaStream {
    /// For the host's own work.
    pub fn new(gpu: &'static Gpu) -> Result<Self> {
        Self::open(gpu, 0)
    }

    pub fn open(gpu: &'static Gpu, priority: i32) -> Result<Self> {
        let spare = gpu.streams.spare.lock().entry(priority).or_default().pop();
        let raw = match spare {
            Some(raw) => raw,
            None => {
                let _current = gpu.context.enter()?;
                create(priority).inspect(|raw| gpu.streams.all.lock().push(*raw))?
            }
        };
        Ok(Self::with(Lane { gpu, raw }, Fate::Spare { priority }))
    }

    /// For the application.
    pub fn own(gpu: &'static Gpu, priority: i32) -> Result<Self> {
        let _current = gpu.context.enter()?;
        Ok(Self::with(Lane { gpu, raw: create(priority)? }, Fate::Destroyed))
    }

    pub fn foreign(gpu: &'static Gpu, handle: u64) -> Self {
        Self::with(Lane { gpu, raw: Raw(handle as CUstream) }, Fate::LeftAlone)
    }

    fn with(lane: Lane, fate: Fate) -> Self {
        Self { lane, fate, staging: Staging::default() }
    }

    fn enter(&self) -> Result<Current> {
        self.lane.gpu.context.enter()
    }
}

fn range(view: &View) -> Range {
    Range { address: view.address(), size: view.size }
}

impl Stream for CudaStream {
    fn handle(&self) -> u64 {
        self.lane.raw.0 as u64
    }

    fn is_capturing(&self) -> Result<bool> {
        let _current = self.lane.gpu.context.enter()?;
        let mut status = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the stream is live, and the status is written to a local.
        match unsafe { attempt!(cuStreamIsCapturing(self.lane.raw.0, &mut status)) } {
            // The default stream, while one that it waits for is captured.
            sys::CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT => Ok(true),
            result => driver::check("cuStreamIsCapturing", result).map(|()| status as u32 != 0),
        }
    }

    fn is_idle(&self) -> Result<bool> {
        let _current = self.enter()?;
        // SAFETY: the stream is live.
        driver::is_done("cuStreamQuery", unsafe { attempt!(cuStreamQuery(self.lane.raw.0)) })
    }

    fn allocate(&mut self, kind: Kind, size: u64, watch: &Watch) -> Result<Box<dyn Memory>> {
        let Lane { gpu, raw } = self.lane;
        let _current = self.enter()?;
        let memory = Allocation::new(gpu, raw.0, kind, size, watch)?;
        let area = Area::line(memory.address(), size, kind);
        let zeroing = Command::fill(gpu, area, Pattern::ZERO, Place::Stream);
        match zeroing.and_then(|command| self.lane.issue(&command)) {
            Ok(()) => Ok(Box::new(memory)),
            Err(error) => {
                // Its allocation may still be queued, and a free must not overtake that.
                std::mem::forget(memory);
                Err(error)
            }
        }
    }

    fn submit(&mut self, op: &Op, watch: &Watch) -> Result<()> {
        let Lane { gpu, raw } = self.lane;
        if let Op::Launch(launch) = op {
            // A launch on a stream of ours spoils no capture, so it is spared the calls that relax the mode.
            let _current = gpu.context.make_current()?;
            let launch = downcast::<CudaLaunch>(launch.as_ref() as &dyn Any)?;
            let geometry = launch.geometry();
            return with_node_params(
                launch.function(),
                geometry,
                launch.params(),
                launch.param_starts(),
                |params| self.lane.launch(params, geometry),
            );
        }
        let _current = self.enter()?;
        match op {
            Op::Migrate(migration) => {
                let discard: Vec<_> = migration.discard.iter().map(range).collect();
                let prefetch: Vec<_> =
                    migration.prefetch.iter().map(|(view, to)| (range(view), *to)).collect();
                gpu.managed
                    .migrate(&discard, &prefetch, raw.0, || self.lane.mark()?.wait(watch))?;
                migration
                    .prefetch
                    .iter()
                    .try_for_each(|(view, to)| Allocation::note_prefetch(view, *to))
            }
            Op::CopyBatch(copies) => self.lane.copy_batch(copies),
            _ => self.lane.issue(&Command::new(gpu, op, Place::Stream)?),
        }
    }

    fn replay(&mut self, executable: &Arc<dyn Executable>) -> Result<()> {
        let _current = self.enter()?;
        downcast::<CudaExecutable>(executable.as_ref() as &dyn Any)?.launch(self.lane.raw.0)
    }

    fn upload(&mut self, target: &View, bytes: &[u8], watch: &Watch) -> Result<()> {
        let _current = self.enter()?;
        self.staging.upload(self.lane, target, bytes, watch)
    }

    fn download(&mut self, source: &View, out: &mut Vec<u8>, watch: &Watch) -> Result<()> {
        let _current = self.enter()?;
        self.staging.download(self.lane, source, out, watch)
    }

    fn peek(&mut self, source: &View, watch: &Watch) -> Result<Bytes> {
        let _current = self.enter()?;
        self.staging.peek(self.lane, source, watch)
    }

    fn mark(&mut self) -> Result<Arc<dyn Event>> {
        let _current = self.lane.gpu.context.enter()?;
        Ok(Arc::new(self.lane.mark()?))
    }

    fn rest(&mut self) {
        self.staging = Staging::default();
    }
}

impl Drop for CudaStream {
    fn drop(&mut self) {
        let Lane { gpu, raw } = self.lane;
        match self.fate {
            Fate::Spare { priority } => {
                gpu.streams.spare.lock().entry(priority).or_default().push(raw)
            }
            Fate::Destroyed => {
                let _current = gpu.context.enter();
                // SAFETY: this is the stream's one owner. Its queued work still runs.
                drop(unsafe { call!(cuStreamDestroy_v2(raw.0)) });
            }
            Fate::LeftAlone => {}
        }
    }
}
