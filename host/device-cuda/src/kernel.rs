//! A kernel as core sees it, fenced or trusted.

use warpcell_device::{Kernel, Launch, Result, Watch};

use crate::code::Function;
use crate::driver::get;
use crate::fenced::Fence;
use crate::gpu::Gpu;

pub(crate) struct CudaKernel {
    pub gpu: &'static Gpu,
    pub function: Function,
    pub fence: Option<Fence>,
}

impl Kernel for CudaKernel {
    fn handle(&self) -> u64 {
        self.function.raw.0 as u64
    }

    fn bind(&self, launch: &mut Launch, may_compile: bool, watch: &Watch) -> Result<()> {
        launch.is_checked = false;
        self.fence.as_ref().map_or(Ok(()), |fence| fence.bind(launch, may_compile, watch))
    }

    /// A fenced kernel is compiled again for a block that its registers do not allow.
    fn max_threads_per_block(&self) -> u32 {
        if self.fence.is_some() {
            self.gpu.info.max_threads_per_block
        } else {
            self.function.max_threads
        }
    }

    fn static_shared_bytes(&self) -> u64 {
        self.fence.as_ref().map_or(self.function.shared_bytes, |fence| {
            fence.variants.kernel.footprint().dynamic_shared_start.into()
        })
    }

    fn local_bytes(&self) -> u64 {
        self.function.local_bytes
    }

    /// A trusted module is compiled as a whole.
    fn code_bytes(&self) -> u64 {
        self.fence.as_ref().map_or(0, |fence| fence.variants.bytes())
    }

    fn registers(&self) -> Option<u32> {
        Some(self.function.registers)
    }

    fn occupancy(&self, threads: u32, shared_bytes: u32) -> Result<u32> {
        let _current = self.gpu.context.enter()?;
        let dynamic =
            u64::from(shared_bytes) + self.static_shared_bytes() - self.function.shared_bytes;
        let (function, threads) =
            (self.function.raw.0, threads.min(self.function.max_threads) as i32);
        // SAFETY: the function is live, and the count is written to a local.
        let blocks = unsafe {
            get!(cuOccupancyMaxActiveBlocksPerMultiprocessor(function, threads, dynamic as usize))
        }?;
        Ok(blocks as u32)
    }
}
