//! Launches of bare kernels that cost little more than the driver's own, for the Python package.
//!
//! [`Runtime::launch`] makes an instance for each launch, and loads its kernel there. Both ways here keep theirs.

mod queue;

use std::sync::Arc;

use parking_lot::Mutex;
use warpcell_core::{Scope, find_kernel, parse_ptx};
use warpcell_device::error;
use warpcell_ptx::Verified;

pub use self::queue::{DeviceSpan, LaunchQueue, QueuedArgument};
use crate::launch::Kept;
use crate::{Launch, Launched, Result, Runtime};

/// Each holds a stream of the driver's.
const MAX_IDLE_INSTANCES: usize = 16;

/// A kernel of some PTX, by name. Clones are the same kernel to a [`Launcher`] or a [`LaunchQueue`].
#[derive(Clone)]
pub struct KernelCode {
    ptx: Arc<[u8]>,
    name: Arc<str>,
}

impl KernelCode {
    /// Nothing is checked before its first launch.
    pub fn new(ptx: &[u8], name: &str) -> Self {
        Self { ptx: ptx.into(), name: name.into() }
    }

    /// One launch of one thread.
    pub fn launch(&self) -> Launch {
        Launch::of_shared(self.ptx.clone(), self.name.to_string())
    }

    /// For each parameter, whether the kernel may write through a pointer or a tensor map there. Only a loan's right stops a write,
    /// so this serves to ask for no more than is needed.
    pub fn written_parameters(&self) -> Result<Vec<bool>> {
        let module = parse_ptx(&self.ptx)?;
        let kernel = Verified::new(&module, find_kernel(&module, &self.name)?)
            .map_err(|cause| error!(KernelRefused, "{cause}"))?;
        let params = kernel.signature().params.iter();
        Ok(params.map(|param| kernel.may_write_through(param.offset)).collect())
    }
}

/// Launches a kernel and waits for it. Each kernel has instances of its own, so two are strangers as they are to [`Runtime::launch`].
pub struct Launcher {
    runtime: Runtime,
    /// The one that was used last comes last.
    #[expect(clippy::vec_box, reason = "an instance is large, and moves twice in each launch")]
    idle: Mutex<Vec<Box<KernelInstance>>>,
}

struct KernelInstance {
    ptx: Arc<[u8]>,
    scope: Scope,
    kept: Kept,
}

impl Launcher {
    /// It holds nothing yet.
    pub fn new(runtime: Runtime) -> Self {
        Self { runtime, idle: Mutex::default() }
    }

    /// The runtime that it launches on.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// As [`Runtime::launch`], for a launch that a [`KernelCode`] has made.
    pub fn launch(&self, launch: Launch) -> Result<Launched> {
        let mut instance = match self.take_idle(&launch.ptx) {
            Some(instance) => instance,
            None => Box::new(KernelInstance {
                ptx: launch.ptx.clone(),
                scope: self.runtime.scope()?,
                kept: Kept::default(),
            }),
        };
        let launched = launch.run_with(&mut instance.scope, &mut instance.kept)?;
        // A deadline may pass just after the work is done. The sanitizer would remember every launch.
        let is_sound = !instance.scope.has_ended() && !instance.scope.is_sanitized();
        if is_sound && instance.kept.is_as_new() {
            let mut idle = self.idle.lock();
            let oldest = (idle.len() == MAX_IDLE_INSTANCES).then(|| idle.remove(0));
            idle.push(instance);
            drop(idle);
            drop(oldest);
        }
        Ok(launched)
    }

    fn take_idle(&self, ptx: &Arc<[u8]>) -> Option<Box<KernelInstance>> {
        let mut idle = self.idle.lock();
        let position = idle.iter().rposition(|instance| Arc::ptr_eq(&instance.ptx, ptx))?;
        Some(idle.remove(position))
    }
}
