//! Hands a launch to the interpreter, and what it touched to the page model or the sanitizer.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use warpcell_device::{
    Access, ByAddress, Capability, CheckedLaunch, Code, Error, Examination, ExposedViews, Kind,
    Launch, QueueTime, Result, Touch, View, downcast,
};

use crate::interpreter::{
    self, Fault, FaultKind, OpCounters, RamGrant, Run, RunByAddress, SharedGrants, TouchKind,
};
use crate::memory::CpuMemory;
use crate::module::CpuKernel;
use crate::paging::Side;
use crate::tenant::Shared;

/// The interpreter needs nothing beyond what core has checked.
pub(crate) struct CpuLaunch(pub CheckedLaunch);

impl Launch for CpuLaunch {
    fn checked(&self) -> &CheckedLaunch {
        &self.0
    }

    fn time_without_polls(&self) -> QueueTime {
        0
    }

    fn has_checks(&self) -> bool {
        true
    }
}

pub(crate) fn run(launch: &CheckedLaunch, shared: &Shared) -> Result<()> {
    carry_out(launch, shared, |kernel, run| kernel.code.run(run))
}

pub(crate) fn examine(launch: &CheckedLaunch, shared: &Shared) -> Result<Examination> {
    carry_out(launch, shared, |kernel, run| {
        let mut lines: HashMap<u32, Arc<str>> = HashMap::new();
        let describe = |interpreter::Touch { grant, range, kind, line, location }| {
            let line = lines.entry(line).or_insert_with(|| {
                warpcell_ptx::report::line(&kernel.code.module, line, location).to_string().into()
            });
            let access = Access {
                writes: matches!(kind, TouchKind::Write | TouchKind::SyncWrite),
                synchronizes: matches!(kind, TouchKind::SyncRead | TouchKind::SyncWrite),
            };
            Touch { grant, range, access, line: line.clone() }
        };
        let interpreter::Examination { touches, doubts } = kernel.code.examine(run)?;
        Ok(Examination { touches: touches.into_iter().map(describe).collect(), doubts })
    })
}

fn grant(view: &View, param: Option<u32>) -> Result<RamGrant> {
    Ok(RamGrant {
        ram: CpuMemory::of(view)?.ram.clone(),
        offset: view.offset,
        len: view.size,
        address: view.address(),
        writable: view.writable,
        param,
        name: view.label.to_string().into(),
    })
}

fn by_address(launch: &ByAddress) -> Result<RunByAddress> {
    let grants_of = |exposed: &ExposedViews| {
        let make = || -> Result<SharedGrants> {
            let grants = exposed.views().iter().map(|view| grant(view, None));
            grants.collect::<Result<_>>().map(SharedGrants::new)
        };
        exposed.device_form(make).cloned()
    };
    let (former, version) = (launch.former.clone(), launch.version);
    Ok(RunByAddress {
        exposed: launch.exposed.as_deref().and_then(grants_of).transpose()?,
        find_freed: Some(Arc::new(move |address| former.place(address, version))),
    })
}

/// A launch that was stopped gives the default.
fn carry_out<T: Default>(
    launch: &CheckedLaunch,
    shared: &Shared,
    how: impl FnOnce(&CpuKernel, Run) -> Result<T, Fault>,
) -> Result<T> {
    // Device memory never moves, so the page model need not hear of the exposed views in it.
    let exposed_far = || launch.exposed().into_iter().flat_map(ExposedViews::far_views);
    let paged = || launch.views.iter().map(|granted| &granted.view).chain(exposed_far());
    if !shared.info.has(Capability::ConcurrentManagedAccess) {
        for view in paged().filter(|view| view.block.kind == Kind::Managed) {
            CpuMemory::of(view)?.bring(0, view.block.size, Side::Device);
        }
    }
    let grants = launch.views.iter().map(|granted| grant(&granted.view, granted.param));
    let counted = shared.counted.get().map(|counted| (counted, OpCounters::default()));
    let run = Run {
        grid: launch.geometry.grid,
        block: launch.geometry.block,
        shared_bytes: launch.geometry.shared_bytes,
        params: launch.params.to_vec(),
        grants: grants.collect::<Result<_>>()?,
        by_address: launch.by_address.as_ref().map(by_address).transpose()?.unwrap_or_default(),
        stop: shared.stop.clone(),
        log: shared.log.clone(),
        residue: 0,
        cluster: launch.geometry.cluster,
        is_cooperative: launch.geometry.is_cooperative,
        grid_workspace: launch.grid_workspace.as_ref().map_or(0, View::address),
        counters: counted.as_ref().map(|(_, ops)| ops.clone()),
    };
    let kernel = downcast(launch.kernel.as_ref() as &dyn Any)?;
    let outcome = how(kernel, run);
    if let Some((counted, ops)) = counted {
        counted.lock().add(kernel, launch.geometry, &ops.lock(), &shared.info);
    }
    for view in paged() {
        CpuMemory::of(view)?.count_kernel_touches();
    }
    outcome.or_else(|fault| {
        let code = match fault.kind {
            FaultKind::Stopped => return Ok(T::default()),
            FaultKind::OutOfBounds => Code::OutOfBounds,
            FaultKind::Misaligned => Code::Misaligned,
            FaultKind::ReadOnly => Code::ReadOnly,
            FaultKind::Freed => Code::StaleHandle,
            FaultKind::Trap => Code::Trap,
            FaultKind::BarrierDivergence => Code::BarrierDivergence,
            FaultKind::DataRace => Code::DataRace,
            FaultKind::UninitializedRead => Code::UninitializedRead,
            FaultKind::TooLarge => Code::QuotaExceeded,
        };
        Err(Error::new(code, fault.message))
    })
}
