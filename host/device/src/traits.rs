//! The traits that a device implements. No method waits for the device without a [`Watch`],
//! except those that say so, which core calls on a thread that it can abandon.

use std::any::Any;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use warpcell_ptx::tensor_map::{self, TensorMap};

use crate::{
    Advice, CheckedLaunch, Error, Examination, Info, KernelCounters, Kind, Latitude, Launch, Lent,
    Location, Node, Op, PageLog, Placement, Result, Tally, Vetted, View, Watch, error,
};

/// Takes what kernels print.
pub type KernelLog = Arc<dyn Fn(&str) + Send + Sync>;

/// A tensor map as a kernel gets it.
pub type EncodedMap = [u8; tensor_map::BYTES];

pub trait Device: Send + Sync {
    fn info(&self) -> &Info;

    fn can_examine(&self) -> bool {
        false
    }

    /// Makes room for one more instance.
    fn admit(&self, log: KernelLog) -> Result<Arc<dyn Tenant>>;

    /// Equal for two devices whose memory and objects can be mixed.
    fn context(&self) -> u64;

    /// A stream of the application's own, which no instance ever gets.
    fn stream(&self, priority: i32) -> Result<Box<dyn Stream>>;

    /// These take a live handle of this context, and never destroy it.
    fn foreign_stream(&self, handle: u64) -> Result<Box<dyn Stream>> {
        Err(no_foreign_objects(handle))
    }

    fn foreign_event(&self, handle: u64) -> Result<Arc<dyn Event>> {
        Err(no_foreign_objects(handle))
    }

    fn foreign_kernel(&self, handle: u64) -> Result<ForeignKernel> {
        Err(no_foreign_objects(handle))
    }
}

fn no_foreign_objects(handle: u64) -> Error {
    error!(NotFound, "this device has no object with the handle {handle:#x}")
}

pub struct ForeignKernel {
    pub kernel: Arc<dyn Kernel>,
    /// The kernel's name, if the driver tells.
    pub name: Option<String>,
}

/// One instance's share of a device.
pub trait Tenant: Send + Sync {
    /// Abandons running and queued work, as far as the device can, for good. Never blocks.
    fn stop(&self);

    /// Readies this thread for many calls in a row, until the guard is dropped. They work without it, only more slowly.
    fn attend(&self) -> Option<Box<dyn Any>> {
        None
    }

    /// The first rule that one of its kernels broke.
    fn fault(&self) -> Option<Error>;

    fn stream(&self, priority: i32) -> Result<Box<dyn Stream>>;

    /// Nothing if the device cannot reach it in place. The driver is never asked about the address, which may be
    /// that of a graph that has not run.
    fn borrow(&self, lent: Lent) -> Result<Option<Box<dyn Memory>>>;

    /// Asks for spare memory to be given back. Does not wait for that.
    fn trim(&self);

    fn event(&self, flags: EventFlags) -> Result<Arc<dyn Event>>;

    /// Takes time in proportion to the module's variables.
    fn load(&self, ptx: Arc<warpcell_ptx::Module>) -> Result<Arc<dyn Module>>;

    /// Every node's operation [fits in a graph](Op::fits_in_graph).
    fn instantiate(&self, nodes: &[Node]) -> Result<Arc<dyn Executable>>;

    /// The sum of the [tallies](crate::Conditional::tallies) of all the passes that the device has made so far.
    fn tally(&self) -> Tally;

    /// The hardware's own form of a checked tensor map, which trusted kernels need. Nothing if they too take tokens.
    fn real_tensor_map(&self, _map: &TensorMap) -> Result<Option<EncodedMap>> {
        Ok(None)
    }

    /// One of [those](Self::real_tensor_map) with another address, which is aligned.
    fn move_real_tensor_map(&self, _map: &EncodedMap, _address: u64) -> Result<Option<EncodedMap>> {
        Ok(None)
    }

    /// Runs a launch at once, and looks for races and unwritten reads inside it. Only for a device that
    /// [can](Device::can_examine).
    fn examine(&self, _launch: &dyn Launch) -> Result<Examination> {
        Err(error!(Unsupported, "this device cannot look inside a kernel"))
    }

    /// Counts the work of every later launch. Only for a device that [can](Device::can_examine).
    fn start_counters(&self) {}

    /// What has been counted, in the order of each kernel's first launch.
    fn counters(&self) -> Vec<KernelCounters> {
        Vec::new()
    }
}

/// Core keeps a stream, and all that its work uses, until that work is done.
pub trait Stream: Send {
    fn handle(&self) -> u64;

    /// Whether the application is having the driver capture it.
    fn is_capturing(&self) -> Result<bool> {
        Ok(false)
    }

    /// Whether all of its work is known to be done, so that nothing need wait for it. It is not being captured.
    fn is_idle(&self) -> Result<bool> {
        Ok(false)
    }

    /// `size` bytes, a multiple of the kind's granularity, that are zero once the stream gets here.
    fn allocate(&mut self, kind: Kind, size: u64, watch: &Watch) -> Result<Box<dyn Memory>>;

    fn submit(&mut self, op: &Op, watch: &Watch) -> Result<()>;

    fn replay(&mut self, executable: &Arc<dyn Executable>) -> Result<()>;

    /// Writes `bytes` at the start of `target`, in stream order.
    fn upload(&mut self, target: &View, bytes: &[u8], watch: &Watch) -> Result<()>;

    /// Appends the bytes of `source`, as they are after the stream's work so far.
    fn download(&mut self, source: &View, out: &mut Vec<u8>, watch: &Watch) -> Result<()>;

    /// The same bytes, left where they arrive, for a caller that copies them on at once.
    fn peek(&mut self, source: &View, watch: &Watch) -> Result<Bytes> {
        let mut bytes = source.room_on_host()?;
        self.download(source, &mut bytes, watch).map(|()| bytes.into())
    }

    /// An event that stands for the work so far.
    fn mark(&mut self) -> Result<Arc<dyn Event>>;

    /// All of its work is done: it can give back what it borrowed to do it.
    fn rest(&mut self) {}
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EventFlags {
    pub timing: bool,
    pub blocking: bool,
    pub ipc: bool,
}

pub trait Event: Any + Send + Sync {
    fn handle(&self) -> u64;

    fn is_done(&self) -> Result<bool>;

    fn wait(&self, watch: &Watch) -> Result<()>;

    /// Both events are timed, recorded and done.
    fn nanoseconds_since(&self, start: &dyn Event) -> Result<i64>;
}

pub trait Memory: Any + Send + Sync {
    /// Its address as kernels see it.
    fn address(&self) -> u64;

    /// Where the application finds it, and whether that is plain host memory whatever its kind.
    fn exposed(&self) -> (u64, bool) {
        (self.address(), false)
    }

    /// Gives device memory to an owner who frees it with the driver's own call; or else itself back.
    fn release(self: Box<Self>) -> Result<u64, Box<dyn Memory>>;

    /// Reads in place. The memory is of a kind that the host can touch now.
    fn read(&self, offset: u64, out: &mut [u8]);

    fn write(&self, offset: u64, bytes: &[u8]);

    /// The range is managed and not empty. Advice that needs no location is given the host.
    /// May take long.
    fn advise(&self, offset: u64, size: u64, advice: Advice, location: Location) -> Result<()>;

    /// The range is managed and not empty.
    fn placement(&self, offset: u64, size: u64) -> Result<Placement>;

    /// From a device that models its pages. The counts outlive the memory.
    fn page_log(&self) -> Option<Arc<Mutex<PageLog>>> {
        None
    }
}

/// The two ways in which a kernel reaches a device.
pub enum Admitted {
    /// The device confines it.
    Verified(Arc<Vetted>),
    /// The policy trusts the kernel at this position of the PTX, which a GPU then runs as it is.
    Trusted(usize),
}

pub trait Module: Send + Sync {
    /// The handle of the module as it was given, with no fence. May block as a load does.
    fn handle(&self) -> Result<u64>;

    /// Prepares a kernel of this module. May block for as long as any kernel of the process runs.
    /// No room is set aside for one
    /// that needs more than `max_local_bytes` a thread.
    fn kernel(self: Arc<Self>, kernel: Admitted, max_local_bytes: u64) -> Result<Arc<dyn Kernel>>;

    /// The memory of the `.global` or `.const` variable at this position of the PTX, with its initial value in place.
    /// It is good while the module lives. Trusted kernels may have variables apart from those of verified ones.
    /// May block as a load does.
    fn variable(&self, index: u32, is_trusted: bool) -> Result<Box<dyn Memory>>;

    /// Whether preparing this kernel is sure to be quick.
    fn is_ready(&self, _kernel: &Vetted) -> bool {
        false
    }
}

/// What one thread of a compiled kernel takes.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// Its local memory, with what the compiler spills.
    pub local_bytes: u64,
    pub registers: Option<u32>,
}

pub trait Kernel: Any + Send + Sync {
    fn handle(&self) -> u64;

    /// Does once what a launch of this kernel needs, however often it then runs.
    fn finish(
        &self,
        launch: CheckedLaunch,
        latitude: Latitude,
        watch: &Watch,
    ) -> Result<Arc<dyn Launch>>;

    /// The largest block that its registers allow.
    fn max_threads_per_block(&self) -> u32;

    fn static_shared_bytes(&self) -> u64;

    /// The footprint of the code that can run any launch. Asking compiles that code, if the device has put it off.
    fn footprint(&self, watch: &Watch) -> Result<Footprint>;

    /// The host memory that preparing it took, beyond its module's.
    fn code_bytes(&self) -> u64;

    /// Blocks for each multiprocessor. The kernel can be launched at this size.
    fn occupancy(&self, threads: u32, shared_bytes: u32, watch: &Watch) -> Result<u32>;

    /// Clusters of this size on the whole device, which has clusters. The kernel can be launched at these sizes.
    fn cluster_occupancy(
        &self,
        cluster: [u32; 3],
        threads: u32,
        shared_bytes: u32,
        watch: &Watch,
    ) -> Result<u32>;
}

pub trait Executable: Any + Send + Sync {
    /// Changes one node for later runs. `false` if it cannot be done in place.
    fn update(&self, position: usize, op: &Op) -> bool;
}

/// Gives a device its own type back.
pub fn downcast<T: Any>(object: &dyn Any) -> Result<&T> {
    let foreign = || error!(InvalidArgument, "the object belongs to another device");
    object.downcast_ref().ok_or_else(foreign)
}
