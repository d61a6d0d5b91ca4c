//! Modules and kernels, decoded for the interpreter.

use std::sync::Arc;

use warpcell_device::{
    Admitted, CheckedLaunch, Footprint, Info, Kernel, Latitude, Launch, Memory, Module, Result,
    Watch, error,
};
use warpcell_ptx as ptx;

use crate::interpreter::{Code, Program};
use crate::launch::CpuLaunch;
use crate::occupancy::Block;
use crate::tenant::{Shared, handle_of};

pub(crate) struct CpuModule {
    program: Program,
    shared: Arc<Shared>,
}

impl CpuModule {
    pub fn new(ptx: Arc<ptx::Module>, shared: Arc<Shared>) -> Result<Self> {
        let program = Program::beside_others(ptx, &shared.heap.variables)
            .map_err(|cause| error!(BadPtx, "{cause}"))?;
        Ok(Self { program, shared })
    }
}

impl Module for CpuModule {
    fn handle(&self) -> Result<u64> {
        Ok(handle_of(self))
    }

    fn kernel(self: Arc<Self>, kernel: Admitted, _max_local_bytes: u64) -> Result<Arc<dyn Kernel>> {
        // The interpreter checks every access, trusted or not.
        let code = match kernel {
            Admitted::Verified(vetted) => self.program.verified_kernel(&vetted.kernel),
            Admitted::Trusted(index) => self.program.kernel(index),
        };
        let code = code.map_err(|cause| error!(KernelRefused, "{cause}"))?;
        let (shared_bytes, local_bytes) =
            (code.footprint.dynamic_shared_start.into(), code.footprint.local_bytes.into());
        Ok(Arc::new(CpuKernel { code, info: self.shared.info.clone(), shared_bytes, local_bytes }))
    }

    fn variable(&self, index: u32, _is_trusted: bool) -> Result<Box<dyn Memory>> {
        let missing = || error!(NotFound, "variable {index} has no memory");
        let variable = self.program.variable(index).ok_or_else(missing)?;
        Ok(Box::new(self.shared.heap.of_variable(variable, &self.shared.info)?))
    }
}

pub(crate) struct CpuKernel {
    pub code: Arc<Code>,
    info: Arc<Info>,
    shared_bytes: u64,
    local_bytes: u64,
}

impl Kernel for CpuKernel {
    fn handle(&self) -> u64 {
        handle_of(self)
    }

    fn finish(&self, launch: CheckedLaunch, _: Latitude, _: &Watch) -> Result<Arc<dyn Launch>> {
        Ok(Arc::new(CpuLaunch(launch)))
    }

    fn max_threads_per_block(&self) -> u32 {
        self.info.max_threads_per_block
    }

    fn static_shared_bytes(&self) -> u64 {
        self.shared_bytes
    }

    fn footprint(&self, _watch: &Watch) -> Result<Footprint> {
        Ok(Footprint { local_bytes: self.local_bytes, registers: None })
    }

    fn code_bytes(&self) -> u64 {
        self.code.bytes()
    }

    /// As on the profile's GPU, for a kernel whose registers are no limit.
    fn occupancy(&self, threads: u32, shared_bytes: u32, _watch: &Watch) -> Result<u32> {
        let shared_bytes = self.shared_bytes as u32 + shared_bytes;
        Ok(Block { threads, shared_bytes, registers: None }.fit(&self.info).0)
    }

    /// A cluster lies within one group of multiprocessors. Real groups differ from card to card.
    fn cluster_occupancy(
        &self,
        cluster: [u32; 3],
        threads: u32,
        shared_bytes: u32,
        watch: &Watch,
    ) -> Result<u32> {
        const GROUP: u32 = 16;
        let blocks = self.occupancy(threads, shared_bytes, watch)?;
        let clusters_on =
            |multiprocessors| multiprocessors * blocks / cluster.iter().product::<u32>();
        let all = self.info.multiprocessors;
        Ok(all / GROUP * clusters_on(GROUP) + clusters_on(all % GROUP))
    }
}
