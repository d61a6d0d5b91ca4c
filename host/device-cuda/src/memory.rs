//! Allocations of every kind, each with the way to free it.

use std::alloc::{self, Layout};
use std::any::Any;
use std::ptr;

use cudarc::driver::sys;
use warpcell_device::{
    Advice, Kind, Location, Memory, Pages, Placement, Result, View, Watch, downcast, error,
};

use crate::driver::get;
use crate::gpu::Gpu;
use crate::janitor::Chore;
use crate::managed::Range;
use crate::spare_blocks::SpareBlocks;

/// Pinning more than this takes long enough to matter to a deadline.
const MAX_QUICK_PIN: u64 = 8 << 20;

/// After each block, so that a kernel that runs off its end does not land in another of its own.
const GAP: u64 = 512;

pub(crate) struct Allocation {
    gpu: &'static Gpu,
    address: u64,
    origin: Origin,
}

enum Origin {
    Device {
        size: u64,
    },
    HostPool,

    Managed {
        base: u64,
        size: u64,
        asked: Pages,
    },
    Pinned {
        size: u64,
    },
    Pageable(Layout),
    /// Someone else frees it.
    Elsewhere,
}

impl Allocation {
    /// Not zeroed yet. The context is current.
    pub fn new(
        gpu: &'static Gpu,
        stream: sys::CUstream,
        kind: Kind,
        size: u64,
        watch: &Watch,
    ) -> Result<Self> {
        let (address, origin) = match kind {
            Kind::Device => {
                let size = SpareBlocks::size_for(size.saturating_add(GAP));
                (gpu.heap.allocate_on_device(size, stream)?, Origin::Device { size })
            }
            Kind::Managed => {
                gpu.janitor.wait_for_backlog(watch)?;
                // The driver packs small allocations into shared pages. This one gets its own.
                let size = size.saturating_add(kind.granularity());
                let base = gpu.heap.allocate_managed(size)?;
                (
                    base.next_multiple_of(kind.granularity()),
                    Origin::Managed { base, size, asked: Pages::new(size, &gpu.info) },
                )
            }
            Kind::Pinned(node) => {
                gpu.janitor.wait_for_backlog(watch)?;
                let pin = move || Self::pinned(gpu, node, size);
                return if size <= MAX_QUICK_PIN { pin() } else { watch.offload(pin) };
            }
            Kind::Pageable => {
                let no_room = || error!(OutOfMemory, "the host has no room for {size} bytes");
                let layout = Layout::from_size_align(size as usize, kind.granularity() as usize);
                let layout = layout.map_err(|_| no_room())?;
                // SAFETY: core never asks for no bytes.
                let start =
                    ptr::NonNull::new(unsafe { alloc::alloc(layout) }).ok_or_else(no_room)?;
                (start.as_ptr() as u64, Origin::Pageable(layout))
            }
        };
        Ok(Self { gpu, address, origin })
    }

    pub fn lent(gpu: &'static Gpu, address: u64) -> Self {
        Self { gpu, address, origin: Origin::Elsewhere }
    }

    /// Our own record of what was asked of the pages, kept where the host has one NUMA node. There the
    /// driver takes that node as a location, and then answers with none.
    fn asked(&self) -> Option<&Pages> {
        let Origin::Managed { asked, .. } = &self.origin else { return None };
        (self.gpu.info.numa_nodes.len() == 1).then_some(asked)
    }

    pub fn note_prefetch(view: &View, to: Location) -> Result<()> {
        let this = downcast::<Self>(view.block.memory.as_ref() as &dyn Any)?;
        this.asked().inspect(|pages| pages.prefetch(view.offset, view.size, to));
        Ok(())
    }

    pub fn pinned(gpu: &'static Gpu, node: Option<u32>, size: u64) -> Result<Self> {
        let _current = gpu.context.enter()?;
        let Some(node) = node else {
            // SAFETY: the address is written to a local.
            let start =
                unsafe { get!(cuMemHostAlloc(size as usize, sys::CU_MEMHOSTALLOC_DEVICEMAP)) }?;
            return Ok(Self { gpu, address: start as u64, origin: Origin::Pinned { size } });
        };
        Ok(Self { gpu, address: gpu.heap.allocate_on_node(size, node)?, origin: Origin::HostPool })
    }
}

impl Memory for Allocation {
    fn address(&self) -> u64 {
        self.address
    }

    fn release(mut self: Box<Self>) -> Result<u64, Box<dyn Memory>> {
        let Origin::Device { .. } = self.origin else { return Err(self) };
        self.origin = Origin::Elsewhere;
        Ok(self.address)
    }

    fn read(&self, offset: u64, out: &mut [u8]) {
        // SAFETY: core checked the range, that the host can reach it, and that it has been zeroed.
        // A kernel that writes it meanwhile changes only which bytes are read.
        unsafe {
            ptr::copy_nonoverlapping(
                (self.address + offset) as *const u8,
                out.as_mut_ptr(),
                out.len(),
            )
        }
    }

    fn write(&self, offset: u64, bytes: &[u8]) {
        // SAFETY: as for a read. No reference to this memory exists.
        unsafe {
            ptr::copy_nonoverlapping(
                bytes.as_ptr(),
                (self.address + offset) as *mut u8,
                bytes.len(),
            )
        }
    }

    fn advise(&self, offset: u64, size: u64, advice: Advice, location: Location) -> Result<()> {
        let _current = self.gpu.context.enter()?;
        self.gpu.managed.advise(
            Range { address: self.address + offset, size },
            advice,
            location,
        )?;
        self.asked().inspect(|pages| pages.advise(offset, size, advice, location));
        Ok(())
    }

    fn placement(&self, offset: u64, size: u64) -> Result<Placement> {
        let _current = self.gpu.context.enter()?;
        let told = self.gpu.managed.placement(Range { address: self.address + offset, size })?;
        let asked = self.asked().map(|pages| pages.placement(offset, size)).unwrap_or_default();
        let node =
            |location: Option<Location>| location.filter(|it| matches!(it, Location::HostNuma(_)));
        Ok(Placement {
            preferred: node(asked.preferred).or(told.preferred),
            last_prefetch: node(asked.last_prefetch).or(told.last_prefetch),
            ..told
        })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let Self { gpu, address, .. } = *self;
        match self.origin {
            Origin::Device { size } => drop(
                gpu.context.enter().and_then(|_current| gpu.heap.free_on_device(address, size)),
            ),
            Origin::HostPool => {
                drop(gpu.context.enter().and_then(|_current| gpu.heap.free_to_pool(address)))
            }
            Origin::Managed { base, size, .. } => {
                gpu.janitor.add(Chore::FreeManaged { base, size })
            }
            Origin::Elsewhere => {}
            Origin::Pinned { size } => gpu.janitor.add(Chore::FreeHost { address, size }),
            // SAFETY: it was allocated with this layout, and all work that used it is done.
            Origin::Pageable(layout) => unsafe { alloc::dealloc(address as *mut u8, layout) },
        }
    }
}
