//! The device, and one instance's share of it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use warpcell_device::{
    Device, Error, Event, EventFlags, Examination, Executable, Info, KernelCounters, KernelLog,
    Launch, Lent, Memory, Module, Node, Result, Stream, Tally, Tenant,
};

use crate::counted::Counted;
use crate::event::CpuEvent;
use crate::execute::CpuExecutable;
use crate::memory::Heap;
use crate::module::CpuModule;
use crate::profile;
use crate::stream::CpuStream;

/// `None` if there is no such profile. `capacity` stands in for the memory of its GPU, and has its text for the device's name.
pub fn open(profile: &str, capacity: Option<(u64, &str)>) -> Option<Arc<dyn Device>> {
    let mut info = profile::info(profile)?;
    if let Some((bytes, text)) = capacity {
        info.total_memory = bytes;
        info.name = format!("{}:{text}", info.name);
    }
    Some(Arc::new(CpuDevice { info: Arc::new(info) }))
}

struct CpuDevice {
    info: Arc<Info>,
}

impl Device for CpuDevice {
    fn info(&self) -> &Info {
        &self.info
    }

    fn can_examine(&self) -> bool {
        true
    }

    fn admit(&self, log: KernelLog) -> Result<Arc<dyn Tenant>> {
        Ok(Arc::new(CpuTenant(Arc::new(Shared {
            info: self.info.clone(),
            heap: Heap::new(self.info.clone()),
            log,
            stop: Arc::default(),
            tally: Mutex::default(),
            counted: OnceLock::new(),
            fault: OnceLock::new(),
        }))))
    }

    fn context(&self) -> u64 {
        0
    }

    fn stream(&self, priority: i32) -> Result<Box<dyn Stream>> {
        self.admit(Arc::new(|_| {}))?.stream(priority)
    }
}

/// An object's handle is its place, which no other has while it lives.
pub(crate) fn handle_of<T>(object: &T) -> u64 {
    std::ptr::from_ref(object).addr() as u64
}

/// What an instance's streams have in common.
pub(crate) struct Shared {
    pub info: Arc<Info>,
    pub heap: Heap,
    pub log: KernelLog,
    pub stop: Arc<AtomicBool>,
    pub tally: Mutex<Tally>,
    /// Set once its kernels are counted.
    pub counted: OnceLock<Mutex<Counted>>,
    fault: OnceLock<Error>,
}

impl Shared {
    pub fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Keeps the first fault, and stops all other work.
    pub fn fail(&self, fault: Error) {
        self.fault.get_or_init(|| fault);
        self.stop.store(true, Ordering::Relaxed);
    }
}

struct CpuTenant(Arc<Shared>);

impl Tenant for CpuTenant {
    fn stop(&self) {
        self.0.stop.store(true, Ordering::Relaxed);
    }

    fn fault(&self) -> Option<Error> {
        self.0.fault.get().cloned()
    }

    fn borrow(&self, lent: Lent) -> Result<Option<Box<dyn Memory>>> {
        Ok(self.0.heap.borrow(lent, &self.0.info)?.map(|memory| Box::new(memory) as _))
    }

    /// Nothing is kept for later.
    fn trim(&self) {}

    /// A priority is a hint, and every stream has a thread of its own.
    fn stream(&self, _priority: i32) -> Result<Box<dyn Stream>> {
        Ok(Box::new(CpuStream::new(self.0.clone())))
    }

    fn event(&self, _flags: EventFlags) -> Result<Arc<dyn Event>> {
        Ok(Arc::new(CpuEvent::default()))
    }

    fn load(&self, ptx: Arc<warpcell_ptx::Module>) -> Result<Arc<dyn Module>> {
        Ok(Arc::new(CpuModule::new(ptx, self.0.clone())?))
    }

    fn instantiate(&self, nodes: &[Node]) -> Result<Arc<dyn Executable>> {
        Ok(Arc::new(CpuExecutable::new(nodes)))
    }

    fn tally(&self) -> Tally {
        *self.0.tally.lock()
    }

    fn start_counters(&self) {
        self.0.counted.get_or_init(Mutex::default);
    }

    fn counters(&self) -> Vec<KernelCounters> {
        self.0.counted.get().map_or_else(Vec::new, |counted| counted.lock().with_worst_lines())
    }

    fn examine(&self, launch: &dyn Launch) -> Result<Examination> {
        crate::launch::examine(launch.checked(), &self.0)
    }
}
