//! One instance's share of a GPU.

use std::any::Any;
use std::sync::Arc;

use warpcell_device::{
    Capability, EncodedMap, Error, Event, EventFlags, Executable, KernelLog, Kind, Lent, Memory,
    Module, Node, Result, Stream, Tally, Tenant,
};
use warpcell_ptx::tensor_map::TensorMap;

use crate::driver;
use crate::event::CudaEvent;
use crate::fenced::Uncompiled;
use crate::gpu::Gpu;
use crate::graph::CudaExecutable;
use crate::heap::DEVICE_RESERVE;
use crate::mailbox::Mailbox;
use crate::memory::Allocation;
use crate::module::CudaModule;
use crate::stream::CudaStream;
use crate::tensor_map;

pub(crate) struct CudaTenant {
    gpu: &'static Gpu,
    mailbox: Arc<Mailbox>,
    uncompiled: Arc<Uncompiled>,
}

impl CudaTenant {
    pub fn new(gpu: &'static Gpu, log: KernelLog) -> Result<Self> {
        Ok(Self { gpu, mailbox: Arc::new(Mailbox::new(gpu, log)?), uncompiled: Arc::default() })
    }
}

impl Tenant for CudaTenant {
    /// This ends fenced kernels, and loops in graphs. Trusted kernels run as they were written, and the driver cannot
    /// stop one: core keeps what they use until they end.
    fn stop(&self) {
        self.mailbox.stop();
    }

    fn attend(&self) -> Option<Box<dyn Any>> {
        Some(Box::new(self.gpu.context.occupy_idle_thread()?))
    }

    fn borrow(&self, lent: Lent) -> Result<Option<Box<dyn Memory>>> {
        let reaches = lent.kind != Kind::Pageable || self.gpu.info.has(Capability::PageableMemory);
        Ok(reaches.then(|| Box::new(Allocation::lent(self.gpu, lent.address)) as _))
    }

    fn trim(&self) {
        self.gpu.janitor.request_trim(0);
    }

    fn fault(&self) -> Option<Error> {
        self.mailbox.collect().or_else(driver::lost)
    }

    fn stream(&self, priority: i32) -> Result<Box<dyn Stream>> {
        Ok(Box::new(CudaStream::open(self.gpu, priority)?))
    }

    fn event(&self, flags: EventFlags) -> Result<Arc<dyn Event>> {
        Ok(Arc::new(CudaEvent::new(self.gpu, flags)?))
    }

    fn load(&self, ptx: Arc<warpcell_ptx::Module>) -> Result<Arc<dyn Module>> {
        Ok(Arc::new(CudaModule::new(self.gpu, self.mailbox.clone(), self.uncompiled.clone(), ptx)))
    }

    fn instantiate(&self, nodes: &[Node]) -> Result<Arc<dyn Executable>> {
        Ok(Arc::new(CudaExecutable::new(self.gpu, self.mailbox.clone(), nodes)?))
    }

    fn tally(&self) -> Tally {
        self.mailbox.tally()
    }

    fn real_tensor_map(&self, map: &TensorMap) -> Result<Option<EncodedMap>> {
        let _current = self.gpu.context.enter()?;
        tensor_map::encode(map).map(Some)
    }

    fn move_real_tensor_map(&self, map: &EncodedMap, address: u64) -> Result<Option<EncodedMap>> {
        let _current = self.gpu.context.enter()?;
        tensor_map::replace_address(map, address).map(Some)
    }
}

impl Drop for CudaTenant {
    fn drop(&mut self) {
        self.gpu.janitor.request_trim(DEVICE_RESERVE);
    }
}
