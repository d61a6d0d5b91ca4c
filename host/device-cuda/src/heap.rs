//! The driver's memory pools, and the ledger that keeps the card from being oversubscribed.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUmemLocation, CUmemLocationType, CUmemoryPool};
use parking_lot::Mutex;
use warpcell_device::{Code, Result, ensure};

use crate::driver::{Raw, call, get};
use crate::spare_blocks::SpareBlocks;

/// What a pool keeps for later calls when nothing uses it.
pub(crate) const DEVICE_RESERVE: u64 = 1 << 30;
const HOST_RESERVE: u64 = 64 << 20;
/// Left free for the driver's own needs while managed memory is about.
const HEADROOM: u64 = 256 << 20;

/// The context is current for all of its methods. Its pools and its stream are never destroyed.
pub(crate) struct Heap {
    device: CUmemLocation,
    device_pool: Raw<CUmemoryPool>,
    numa_pools: Mutex<BTreeMap<u32, Raw<CUmemoryPool>>>,
    /// Runs no kernels. A block is dropped only after its last use, so frees here wait for nothing.
    quiet_stream: Raw<sys::CUstream>,
    /// One for each card, whatever the context.
    ledger: Arc<Mutex<Ledger>>,
    spare: Mutex<SpareBlocks>,
}

/// What the driver's own count of free memory leaves out.
#[derive(Default)]
struct Ledger {
    /// Not yet freed. The driver reserves nothing for pages that have not moved in.
    managed: u64,
    /// Being allocated on other threads.
    pending: u64,
}

fn create_pool(location: CUmemLocation, mut reserve: u64) -> Result<Raw<CUmemoryPool>> {
    let pinned = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
    let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
    // SAFETY: zero is valid for every field, and the threshold attribute takes a u64.
    unsafe {
        let pool = get!(cuMemPoolCreate(&sys::CUmemPoolProps {
            allocType: pinned,
            location,
            ..mem::zeroed()
        }))?;
        call!(cuMemPoolSetAttribute(pool, threshold, (&raw mut reserve).cast()))?;
        Ok(Raw(pool))
    }
}

impl Heap {
    pub fn new(device: sys::CUdevice) -> Result<Self> {
        static LEDGERS: Mutex<BTreeMap<i32, Arc<Mutex<Ledger>>>> = Mutex::new(BTreeMap::new());
        let device =
            CUmemLocation { type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE, id: device };
        Ok(Self {
            device,
            device_pool: create_pool(device, DEVICE_RESERVE)?,
            numa_pools: Mutex::default(),
            quiet_stream: crate::stream::create(0)?,
            ledger: LEDGERS.lock().entry(device.id).or_default().clone(),
            spare: Mutex::default(),
        })
    }

    /// Usable once `stream` gets here. The size is one that [`SpareBlocks::size_for`] gives.
    pub fn allocate_on_device(&self, size: u64, stream: sys::CUstream) -> Result<u64> {
        if let Some(address) = self.spare.lock().take(size) {
            return Ok(address);
        }
        let allocate = || {
            // SAFETY: the pool and the stream are live.
            self.reserve(size, || unsafe {
                get!(cuMemAllocFromPoolAsync(size as usize, self.device_pool.0, stream))
            })
        };
        match allocate() {
            Err(error) if error.code == Code::OutOfMemory => self.trim(0).and_then(|()| allocate()),
            result => result,
        }
    }

    pub fn free_on_device(&self, address: u64, size: u64) -> Result<()> {
        let freed = self.spare.lock().put(address, size);
        freed.into_iter().try_for_each(|address| self.free_to_pool(address))
    }

    /// Usable at once.
    pub fn allocate_on_node(&self, size: u64, node: u32) -> Result<u64> {
        let (pool, stream) = (self.numa_pool(node)?.0, self.quiet_stream.0);
        // SAFETY: the pool and the stream are live.
        unsafe {
            let address = get!(cuMemAllocFromPoolAsync(size as usize, pool, stream))?;
            call!(cuStreamSynchronize(stream)).map(|()| address)
        }
    }

    fn numa_pool(&self, node: u32) -> Result<Raw<CUmemoryPool>> {
        let mut pools = self.numa_pools.lock();
        if let Some(pool) = pools.get(&node) {
            return Ok(*pool);
        }
        let type_ = CUmemLocationType::CU_MEM_LOCATION_TYPE_HOST_NUMA;
        let pool = create_pool(CUmemLocation { type_, id: node as i32 }, HOST_RESERVE)?;
        // A host pool starts closed to the GPU.
        let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        // SAFETY: the pool is live, and there is one description.
        unsafe {
            call!(cuMemPoolSetAccess(
                pool.0,
                &sys::CUmemAccessDesc { location: self.device, flags },
                1
            ))
        }?;
        Ok(*pools.entry(node).or_insert(pool))
    }

    pub fn free_to_pool(&self, address: u64) -> Result<()> {
        // SAFETY: core holds a block until all work that uses it is done.
        unsafe { call!(cuMemFreeAsync(address, self.quiet_stream.0)) }
    }

    pub fn allocate_managed(&self, size: u64) -> Result<u64> {
        let mut ledger = self.ledger.lock();
        self.check_room(size, &ledger)?;
        let flags = sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32;
        // SAFETY: the address is written to a local.
        let address = unsafe { get!(cuMemAllocManaged(size as usize, flags)) }?;
        ledger.managed += size;
        Ok(address)
    }

    /// Blocks while any kernel runs.
    pub fn free_managed(&self, address: u64, size: u64) -> Result<()> {
        // SAFETY: the address came from `cuMemAllocManaged`, and its one owner is gone.
        unsafe { call!(cuMemFree_v2(address)) }?;
        self.ledger.lock().managed -= size;
        Ok(())
    }

    /// Runs something that takes `bytes` of the card, unless managed memory may need them.
    pub fn reserve<T>(&self, bytes: u64, take: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut ledger = self.ledger.lock();
        if ledger.managed > 0 {
            self.check_room(bytes, &ledger)?;
        }
        ledger.pending = ledger.pending.wrapping_add(bytes);
        drop(ledger);
        let taken = take();
        let mut ledger = self.ledger.lock();
        ledger.pending = ledger.pending.wrapping_sub(bytes);
        taken
    }

    fn check_room(&self, bytes: u64, ledger: &Ledger) -> Result<()> {
        let room = || -> Result<u64> {
            let mut total = 0;
            // SAFETY: both figures are written to locals.
            let free = unsafe { get!(cuMemGetInfo_v2(&mut total)) }? as u64;
            Ok([ledger.managed, ledger.pending, HEADROOM]
                .into_iter()
                .fold(free, u64::saturating_sub))
        };
        if bytes > room()? {
            self.trim(0)?;
            let room = room()?;
            ensure!(
                bytes <= room,
                OutOfMemory,
                "{bytes} bytes do not fit in the {room} that the GPU has free beside its managed memory"
            );
        }
        Ok(())
    }

    /// Gives back what each pool holds beyond `keep` bytes and its live blocks.
    pub fn trim(&self, keep: u64) -> Result<()> {
        if keep == 0 {
            let spare = self.spare.lock().clear();
            spare.into_iter().try_for_each(|address| self.free_to_pool(address))?;
        }
        let mut pools: Vec<_> = self.numa_pools.lock().values().copied().collect();
        pools.push(self.device_pool);
        // SAFETY: the stream and the pools are live. The stream waits for no kernel.
        unsafe {
            call!(cuStreamSynchronize(self.quiet_stream.0))?;
            pools.iter().try_for_each(|pool| call!(cuMemPoolTrimTo(pool.0, keep as usize)))
        }
    }
}
