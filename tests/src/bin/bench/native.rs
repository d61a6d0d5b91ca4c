//! The baselines: the same calls, made straight on the driver.

#![expect(unsafe_code, reason = "the baselines call the driver")]

use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::{CudaContext, CudaStream, result, sys};

use crate::Result;

const PTX: &str = include_str!("../../../../guests/testing/bench/src/axpy.ptx");
const THREADS: u32 = 32;
const MIB: usize = 1 << 20;

/// Its handles and its memory last until the process ends.
pub struct Native {
    context: Arc<CudaContext>,
    stream: Arc<CudaStream>,
    function: sys::CUfunction,
    buffers: [u64; 2],
    graph: sys::CUgraphExec,
    managed: u64,
    device: u64,
    host: Vec<u8>,
}

impl Native {
    pub fn new(transfer_bytes: usize) -> Result<Self> {
        let context = CudaContext::new(0)?;
        let stream = context.new_stream()?;
        // SAFETY: the context is current, the text ends in NUL, and each pointer is to a local.
        unsafe {
            let module = result::module::load_data(CString::new(PTX)?.as_ptr().cast())?;
            let (mut pool, mut keep_all) = (null_mut(), u64::MAX);
            sys::cuDeviceGetDefaultMemPool(&mut pool, context.cu_device()).result()?;
            let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            sys::cuMemPoolSetAttribute(pool, threshold, (&raw mut keep_all).cast()).result()?;
            let mut native = Self {
                function: result::module::get_function(module, c"axpy".into())?,
                buffers: [result::malloc_sync(4096)?, result::malloc_sync(4096)?],
                graph: null_mut(),
                managed: result::malloc_managed(MIB, sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL)?,
                device: result::malloc_sync(transfer_bytes)?,
                host: vec![1; transfer_bytes],
                context,
                stream,
            };
            let (raw, mut graph) = (native.raw(), null_mut());
            sys::cuMemsetD8Async(native.managed, 0, MIB, raw).result()?;
            sys::cuStreamBeginCapture_v2(
                raw,
                sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED,
            )
            .result()?;
            (0..100).try_for_each(|_| native.launch())?;
            sys::cuStreamEndCapture(raw, &mut graph).result()?;
            sys::cuGraphInstantiateWithFlags(&mut native.graph, graph, 0).result()?;
            Ok(native)
        }
    }

    fn raw(&self) -> sys::CUstream {
        self.stream.cu_stream()
    }

    pub fn repeat(&mut self, count: u32, work: fn(&mut Self) -> Result<()>) -> Result<()> {
        (0..count).try_for_each(|_| work(self))?;
        Ok(self.stream.synchronize()?)
    }

    pub fn launch(&mut self) -> Result<()> {
        let ([mut y, mut x], mut a, mut n) = (self.buffers, 2.0_f32, THREADS);
        let mut arguments: [*mut c_void; 4] =
            [(&raw mut y).cast(), (&raw mut x).cast(), (&raw mut a).cast(), (&raw mut n).cast()];
        // SAFETY: these are the kernel's parameters, and both buffers hold `n` floats.
        Ok(unsafe {
            result::launch_kernel(
                self.function,
                (1, 1, 1),
                (THREADS, 1, 1),
                0,
                self.raw(),
                &mut arguments,
            )
        }?)
    }

    pub fn replay(&mut self) -> Result<()> {
        // SAFETY: the graph and its buffers are live.
        Ok(unsafe { sys::cuGraphLaunch(self.graph, self.raw()) }.result()?)
    }

    pub fn allocate(&mut self) -> Result<()> {
        // SAFETY: the block is used and freed in its stream's order.
        unsafe {
            let block = result::malloc_async(self.raw(), MIB)?;
            result::memset_d8_async(block, 0, MIB, self.raw())?;
            Ok(result::free_async(block, self.raw())?)
        }
    }

    pub fn upload(&mut self) -> Result<()> {
        // SAFETY: both sides have this size, and a copy from pageable memory has read it when it returns.
        Ok(unsafe { result::memcpy_htod_async(self.device, &self.host, self.raw()) }?)
    }

    pub fn download(&mut self) -> Result<()> {
        let stream = self.raw();
        // SAFETY: both sides have this size, and a copy to pageable memory is done when it returns.
        Ok(unsafe { result::memcpy_dtoh_async(&mut self.host, self.device, stream) }?)
    }

    pub fn prefetch(&mut self) -> Result<()> {
        let mut addresses: [u64; 16] =
            std::array::from_fn(|index| self.managed + ((index as u64) << 16));
        let mut to = sys::CUmemLocation {
            type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
            id: self.context.cu_device(),
        };
        // SAFETY: each array has the length given for it, and the ranges are managed memory.
        let result = unsafe {
            sys::cuMemPrefetchBatchAsync(
                addresses.as_mut_ptr(),
                [4096; 16].as_mut_ptr(),
                16,
                &mut to,
                &mut 0,
                1,
                0,
                self.raw(),
            )
        };
        Ok(result.result()?)
    }
}

/// The shortest of three.
pub fn new_context() -> Result<Duration> {
    let device = CudaContext::new(0)?.cu_device();
    let create = || {
        let (start, mut context) = (Instant::now(), null_mut());
        // SAFETY: the handle is written to a local, and nothing else uses the context.
        unsafe {
            sys::cuCtxCreate_v4(&mut context, null_mut(), 0, device).result()?;
            let time = start.elapsed();
            sys::cuCtxDestroy_v2(context).result().map(|()| time)
        }
    };
    Ok(create()?.min(create()?).min(create()?))
}
