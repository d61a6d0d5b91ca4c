//! Hands a launch to the interpreter, and what it touched to the page model or the sanitizer.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use warpcell_device::{
    Access, Capability, CheckedLaunch, Code, Error, GrantedView, Kind, Launch, QueueTime, Result,
    Touch, downcast,
};

use crate::interpreter::{self, Fault, FaultKind, RamGrant, Run, TouchKind};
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

pub(crate) fn examine(launch: &CheckedLaunch, shared: &Shared) -> Result<Vec<Touch>> {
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
        Ok(kernel.code.examine(run)?.into_iter().map(describe).collect())
    })
}

/// A launch that was stopped gives the default.
fn carry_out<T: Default>(
    launch: &CheckedLaunch,
    shared: &Shared,
    how: impl FnOnce(&CpuKernel, Run) -> Result<T, Fault>,
) -> Result<T> {
    let mut grants = Vec::with_capacity(launch.views.len());
    for GrantedView { view, param } in &launch.views {
        let memory = CpuMemory::of(view)?;
        if view.block.kind == Kind::Managed && !shared.info.has(Capability::ConcurrentManagedAccess)
        {
            memory.bring(0, view.block.size, Side::Device);
        }
        grants.push(RamGrant {
            ram: memory.ram.clone(),
            offset: view.offset,
            len: view.size,
            address: view.address(),
            writable: view.writable,
            param: *param,
            name: view.label.to_string().into(),
        });
    }
    let run = Run {
        grid: launch.geometry.grid,
        block: launch.geometry.block,
        shared_bytes: launch.geometry.shared_bytes,
        params: launch.params.to_vec(),
        grants,
        stop: shared.stop.clone(),
        log: shared.log.clone(),
        residue: 0,
    };
    let outcome = how(downcast(launch.kernel.as_ref() as &dyn Any)?, run);
    for grant in &launch.views {
        CpuMemory::of(&grant.view)?.count_kernel_touches();
    }
    outcome.or_else(|fault| {
        let code = match fault.kind {
            FaultKind::Stopped => return Ok(T::default()),
            FaultKind::OutOfBounds => Code::OutOfBounds,
            FaultKind::Misaligned => Code::Misaligned,
            FaultKind::ReadOnly => Code::ReadOnly,
            FaultKind::Trap => Code::Trap,
            FaultKind::BarrierDivergence => Code::BarrierDivergence,
            FaultKind::DataRace => Code::DataRace,
            FaultKind::UninitializedRead => Code::UninitializedRead,
            FaultKind::TooLarge => Code::QuotaExceeded,
        };
        Err(Error::new(code, fault.message))
    })
}
