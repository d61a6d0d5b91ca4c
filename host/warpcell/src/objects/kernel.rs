use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use warpcell_core::{find_kernel, parse_ptx, quoted};
use warpcell_device::{self as inner, Admitted, ForeignKernel};
use warpcell_ptx::{self as ptx, Signature};

use super::registry::{Registration, Registry, by_identity};
use super::{KernelHandle, ModuleHandle};
use crate::{Device, Result};

static KERNELS: Registry<KernelState> = Registry::new();

/// PTX of the application's own, loaded as it is. Clones are the same module, and equal.
#[derive(Clone)]
pub struct Module(Arc<ModuleState>);

by_identity!(Module);

struct ModuleState {
    device: Device,
    ptx: Arc<ptx::Module>,
    on_device: Arc<dyn inner::Module>,
    handle: ModuleHandle,
    kernels: Mutex<HashMap<usize, Weak<KernelState>>>,
}

impl Module {
    /// Nothing of it is fenced, and nothing runs until a kernel is [offered](crate::Offer::trusted).
    pub fn load(device: &Device, ptx: impl AsRef<[u8]>) -> Result<Self> {
        let ptx = parse_ptx(ptx.as_ref())?;
        let on_device = device.0.admit(Arc::new(|_| {}))?.load(ptx.clone())?;
        let handle = ModuleHandle(on_device.handle()?);
        Ok(Self(Arc::new(ModuleState {
            device: device.clone(),
            ptx,
            on_device,
            handle,
            kernels: Mutex::default(),
        })))
    }

    /// Its raw handle.
    pub fn handle(&self) -> ModuleHandle {
        self.0.handle
    }

    /// Finds a kernel by name. It keeps the module alive.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let ModuleState { device, ptx, on_device, kernels, .. } = &*self.0;
        let (index, mut kernels) = (find_kernel(ptx, name)?, kernels.lock());
        if let Some(known) = kernels.get(&index).and_then(Weak::upgrade) {
            return Ok(Kernel(known));
        }
        let kernel = on_device.clone().kernel(Admitted::Trusted(index), u64::MAX)?;
        let (handle, name) = (kernel.handle(), Some(ptx.kernels()[index].name.clone()));
        let kernel = Kernel::register(device, handle, Some((self.clone(), index)), || {
            Ok(ForeignKernel { kernel, name })
        })?;
        kernels.insert(index, Arc::downgrade(&kernel.0));
        Ok(kernel)
    }
}

/// A kernel of the application's own. Clones are the same kernel, and equal.
#[derive(Clone)]
pub struct Kernel(Arc<KernelState>);

by_identity!(Kernel);

struct KernelState {
    device: Device,
    on_device: Arc<dyn inner::Kernel>,
    name: Option<String>,
    /// With its position there.
    module: Option<(Module, usize)>,
    registration: Registration<KernelState>,
}

impl Kernel {
    /// The kernel that has this handle, or else a foreign one, whose module Warpcell never unloads.
    ///
    /// A known kernel keeps its own module. If `module` names another, there is a warning: beside the kernel, and
    /// through `tracing`.
    ///
    /// # Safety
    ///
    /// It is a function of the device's context, and lives as long as this, its clones and its offers.
    pub unsafe fn import(
        device: &Device,
        handle: KernelHandle,
        module: Option<ModuleHandle>,
    ) -> Result<(Self, Option<String>)> {
        let kernel = Self::register(device, handle.0, None, || device.0.foreign_kernel(handle.0))?;
        let handles = kernel.module().map(Module::handle).zip(module);
        let warning = handles.filter(|(own, named)| own != named).map(|(own, named)| {
            let name = quoted(kernel.name().unwrap_or_default());
            format!("kernel {name} is of the module {:#x}, not of {:#x}", own.0, named.0)
        });
        warning.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok((kernel, warning))
    }

    fn register(
        device: &Device,
        handle: u64,
        module: Option<(Module, usize)>,
        open: impl FnOnce() -> inner::Result<ForeignKernel>,
    ) -> Result<Self> {
        let make = |ForeignKernel { kernel, name }, registration| KernelState {
            device: device.clone(),
            on_device: kernel,
            name,
            module,
            registration,
        };
        Ok(Self(KERNELS.find_or_add(device, handle, open, make)?))
    }

    /// Its raw handle.
    pub fn handle(&self) -> KernelHandle {
        KernelHandle(self.0.registration.handle())
    }

    /// For a foreign kernel, known only if the driver tells.
    pub fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }

    /// Unknown for a foreign kernel.
    pub fn module(&self) -> Option<&Module> {
        self.0.module.as_ref().map(|(module, _)| module)
    }

    /// In bytes. Unknown for a foreign kernel.
    pub fn parameter_sizes(&self) -> Option<Vec<u32>> {
        Some(self.signature()?.params.iter().map(|param| param.size).collect())
    }

    pub(crate) fn signature(&self) -> Option<&Signature> {
        self.0.module.as_ref().map(|(module, index)| &module.0.ptx.kernels()[*index])
    }

    pub(crate) fn parts(&self) -> (&Device, Arc<dyn inner::Kernel>) {
        (&self.0.device, self.0.on_device.clone())
    }
}
