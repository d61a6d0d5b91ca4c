//! Pinned host memory through which the host and an instance's running work talk. Using it needs no
//! driver call, which could be blocked.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use cudarc::driver::sys;
use parking_lot::Mutex;
use warpcell_device::{Error, KernelLog, Kind, Memory, Result, Stream, Tally, Watch, error};
use warpcell_ptx::fence::abi::{MAILBOX_BYTES, MAP_POOL_BYTES, RECORD_BYTES, SINK_BYTES, mailbox};
use warpcell_ptx::fence::{Fenced, Instance};

use crate::driver::{call, get};
use crate::gpu::Gpu;
use crate::launch::CudaLaunch;
use crate::log::Ring;
use crate::stream::CudaStream;
use crate::tensor_map;

const SLOTS_PER_SLAB: u64 = 256;
/// A slot's pinned memory is the fence's mailbox and then the tally of its conditionals.
const PINNED_BYTES: usize = MAILBOX_BYTES + size_of::<Tally>();
/// A slot's device memory is its record and then its sink.
const DEVICE_BYTES: u64 = RECORD_BYTES + SINK_BYTES as u64;

#[derive(Clone, Copy)]
struct Slot {
    mailbox: u64,
    record: u64,
    serial: u32,
}

impl Slot {
    fn sink(self) -> u64 {
        self.record + RECORD_BYTES
    }
}

/// Device memory that any stream may use at once.
fn zeroed(gpu: &'static Gpu, bytes: u64) -> Result<Box<dyn Memory>> {
    let (mut stream, watch) = (CudaStream::new(gpu)?, Watch::unlimited());
    let memory = stream.allocate(Kind::Device, bytes, &watch)?;
    stream.mark()?.wait(&watch).map(|()| memory)
}

/// The slots that no instance has. Their slabs are never freed.
#[derive(Default)]
pub(crate) struct Mailboxes {
    ready: Mutex<Vec<Slot>>,
    /// The slots whose last instance may have written to their sinks.
    soiled: Mutex<Vec<Slot>>,
}

impl Mailboxes {
    /// The first slab is made with the GPU, since zeroing its records waits for room on the card.
    pub fn add_slab(&self, gpu: &'static Gpu) -> Result<()> {
        let records: &dyn Memory = Box::leak(zeroed(gpu, SLOTS_PER_SLAB * DEVICE_BYTES)?);
        let _current = gpu.context.enter()?;
        // SAFETY: the address is written to a local.
        let mailboxes = unsafe {
            get!(cuMemHostAlloc(
                SLOTS_PER_SLAB as usize * PINNED_BYTES,
                sys::CU_MEMHOSTALLOC_DEVICEMAP
            ))
        }? as u64;
        let slot = |index: u64| Slot {
            mailbox: mailboxes + index * PINNED_BYTES as u64,
            record: records.address() + index * DEVICE_BYTES,
            serial: 0,
        };
        self.ready.lock().extend((0..SLOTS_PER_SLAB).map(slot));
        Ok(())
    }

    fn take(&self, gpu: &'static Gpu) -> Result<Slot> {
        loop {
            if let Some(slot) = self.ready.lock().pop() {
                return Ok(Slot { serial: slot.serial.wrapping_add(1).max(1), ..slot });
            }
            let soiled = std::mem::take(&mut *self.soiled.lock());
            if soiled.is_empty() { self.add_slab(gpu) } else { self.clean(gpu, soiled) }?;
        }
    }

    /// Zeroes the sinks of these slots. That waits for room on the card, so it is put off until no slot is ready.
    fn clean(&self, gpu: &'static Gpu, slots: Vec<Slot>) -> Result<()> {
        let mut stream = CudaStream::new(gpu)?;
        for slot in &slots {
            let (_current, raw) = (gpu.context.enter()?, stream.handle() as sys::CUstream);
            // SAFETY: the stream is live, and the sink lies in a slab that is never freed.
            unsafe { call!(cuMemsetD8Async(slot.sink(), 0, SINK_BYTES as usize, raw)) }?;
        }
        stream.mark()?.wait(&Watch::unlimited())?;
        self.ready.lock().extend(slots);
        Ok(())
    }
}

/// The launches that can report a fault, by their tags. Core holds a launch until it has looked for its fault.
#[derive(Default)]
struct Suspects {
    by_tag: foldhash::HashMap<u32, Weak<CudaLaunch>>,
    /// How many were left when those that are gone were last swept out.
    survivors: usize,
}

impl Suspects {
    /// A sweep waits for this many more than twice the survivors, so that its cost for each launch is constant.
    const SLACK: usize = 64;

    fn add(&mut self, tag: u32, launch: &Arc<CudaLaunch>) {
        if self.by_tag.len() >= 2 * self.survivors + Self::SLACK {
            self.by_tag.retain(|_, launch| launch.strong_count() > 0);
            self.survivors = self.by_tag.len();
        }
        self.by_tag.insert(tag, Arc::downgrade(launch));
    }
}

/// One instance's mailbox. Whatever queued work may use it holds it.
pub(crate) struct Mailbox {
    gpu: &'static Gpu,
    slot: Slot,
    is_sink_soiled: AtomicBool,
    log: KernelLog,
    ring: OnceLock<Result<Ring>>,
    map_pool: OnceLock<Result<Box<dyn Memory>>>,
    last_tag: AtomicU32,
    launches: Mutex<Suspects>,
    fault: OnceLock<Error>,
}

impl Mailbox {
    pub fn new(gpu: &'static Gpu, log: KernelLog) -> Result<Self> {
        let mailbox = Self {
            gpu,
            slot: gpu.mailboxes.take(gpu)?,
            is_sink_soiled: AtomicBool::new(false),
            log,
            ring: OnceLock::new(),
            map_pool: OnceLock::new(),
            last_tag: AtomicU32::new(0),
            launches: Mutex::default(),
            fault: OnceLock::new(),
        };
        mailbox.words().iter().for_each(|word| word.store(0, Ordering::Release));
        mailbox.tally_words().iter().for_each(|word| word.store(0, Ordering::Release));
        Ok(mailbox)
    }

    fn words(&self) -> &[AtomicU32; MAILBOX_BYTES / 4] {
        // SAFETY: the memory is aligned, is never freed, and the host touches it only through this.
        unsafe { &*(self.slot.mailbox as *const _) }
    }

    fn tally_words(&self) -> &[AtomicU64; size_of::<Tally>() / 8] {
        // SAFETY: as for `words`.
        unsafe { &*(self.tally_address() as *const _) }
    }

    pub fn tally_address(&self) -> u64 {
        self.slot.mailbox + MAILBOX_BYTES as u64
    }

    pub fn tally(&self) -> Tally {
        self.tally_words().each_ref().map(|word| word.load(Ordering::Acquire))
    }

    fn read(&self, offset: usize) -> u32 {
        self.words()[offset / 4].load(Ordering::Acquire)
    }

    pub fn stop_flag_address(&self) -> u64 {
        self.slot.mailbox + mailbox::STOP as u64
    }

    pub fn stop(&self) {
        self.words()[mailbox::STOP / 4].store(1, Ordering::SeqCst);
    }

    pub fn instance(&self, statics: u64, kernel: &Fenced) -> Result<Instance> {
        let map_pool = kernel.builds_maps().then(|| {
            self.map_pool
                .get_or_init(|| zeroed(self.gpu, MAP_POOL_BYTES))
                .as_ref()
                .map_err(Clone::clone)
        });
        let ring = kernel
            .prints()
            .then(|| self.ring.get_or_init(|| Ring::new(self.gpu)).as_ref().map_err(Clone::clone));
        let Slot { mailbox, record, serial } = self.slot;
        Ok(Instance {
            record,
            mailbox,
            serial,
            statics,
            sink: self.slot.sink(),
            log: ring.transpose()?.map_or(0, Ring::address),
            map_pool: map_pool.transpose()?.map_or(0, |pool| pool.address()),
            encode_map: |map| tensor_map::encode(map).ok(),
        })
    }

    /// Notes that a launch may write to the sink, which the slot's next instance must not see.
    pub fn soil_sink(&self) {
        self.is_sink_soiled.store(true, Ordering::Relaxed);
    }

    pub fn new_tag(&self) -> u32 {
        self.last_tag.fetch_add(1, Ordering::Relaxed)
    }

    /// Lets a fault with this tag be explained, for as long as the launch lives.
    pub fn register(&self, tag: u32, launch: &Arc<CudaLaunch>) {
        self.launches.lock().add(tag, launch);
    }

    /// Passes on what kernels have printed, and gives the first rule that one broke.
    pub fn collect(&self) -> Option<Error> {
        let has_faulted = self.read(mailbox::FAULTED) != 0;
        if let Some(Ok(ring)) = self.ring.get() {
            ring.drain(&*self.log);
        }
        let explain = || {
            let contents = std::array::from_fn(|at| self.read(at).to_le_bytes()[at % 4]);
            let tag = self.read(mailbox::TAG);
            let launch = self.launches.lock().by_tag.get(&tag).and_then(Weak::upgrade);
            let explained = launch.and_then(|launch| launch.explain(&contents));
            explained.unwrap_or_else(|| error!(Trap, "a kernel broke a rule"))
        };
        has_faulted.then(|| self.fault.get_or_init(explain).clone())
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        let Mailboxes { ready, soiled } = &self.gpu.mailboxes;
        if *self.is_sink_soiled.get_mut() { soiled } else { ready }.lock().push(self.slot);
    }
}
