//! Modules, with their kernels and their variables.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use warpcell_device::{
    self as device, Admitted, Block, Geometry, Info, Kind, Result, ensure, error,
};
use warpcell_ptx::fence::Target;
use warpcell_ptx::flat::PointerUse;
use warpcell_ptx::{Signature, Verified};

use crate::buffer::{Allocation, Life};
use crate::library::Parsed;
use crate::queue::{Keeper, Point};
use crate::{Buffer, Charge, Offer, Policy, Scope, Size, choices, find_kernel, quoted};

/// Work on this much takes less time than starting a thread is worth.
const QUICK_BYTES: u64 = 1 << 20;

/// Makes PTX of CUDA C++.
pub type Compiler = Arc<dyn Fn(&[u8]) -> Result<String> + Send + Sync>;

#[derive(Clone)]
pub struct Module(Arc<Loaded>);

struct Loaded {
    id: u64,
    parsed: Arc<Parsed>,
    on_device: Arc<dyn device::Module>,
    /// By position in the PTX, so that a kernel is prepared once and keeps its id.
    prepared: Mutex<HashMap<usize, Prepared>>,
    /// By position in the PTX, so that all views of a variable are of one allocation. That keeps the module.
    variables: Mutex<HashMap<u32, Weak<Allocation>>>,
    /// The application's is the plugin's only for this one kernel.
    offer: Option<Arc<Offer>>,
    _charges: Vec<Charge>,
}

#[derive(Clone)]
struct Prepared {
    id: u64,
    on_device: Arc<dyn device::Kernel>,
    pointer_use: Arc<PointerUse>,
    _code: Arc<Charge>,
}

/// Clones are cheap, since every launch takes one.
#[derive(Clone)]
pub struct Kernel(Arc<Placed>);

/// A prepared kernel, at its place in its module.
#[derive(Clone)]
struct Placed {
    module: Module,
    index: usize,
    prepared: Prepared,
    options: LaunchOptions,
}

/// What every launch through one handle of a kernel has. The WIT's record of a launch's size cannot grow.
#[derive(Clone, Copy, Default)]
pub(crate) struct LaunchOptions {
    pub cluster: Option<[u32; 3]>,
    pub is_cooperative: bool,
}

impl Module {
    pub fn id(&self) -> u64 {
        self.0.id
    }

    pub fn has_variables(&self) -> bool {
        self.0.parsed.ptx.variable_bytes() > 0
    }

    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.0.parsed.ptx.kernels().iter().map(|kernel| kernel.name.as_str())
    }
}

impl Kernel {
    fn new(module: Module, index: usize, prepared: Prepared) -> Self {
        Self(Arc::new(Placed { module, index, prepared, options: LaunchOptions::default() }))
    }

    pub(crate) fn options(&self) -> LaunchOptions {
        self.0.options
    }

    pub(crate) fn with_options(&self, options: LaunchOptions) -> Result<Self> {
        ensure!(
            self.offer().is_none_or(|offer| offer.trusted.is_none()),
            InvalidArgument,
            "the application guards this kernel, so its launches have no options"
        );
        Ok(Self(Arc::new(Placed { options, ..Placed::clone(&self.0) })))
    }

    /// Adds to a launch what this handle and the PTX say of all launches.
    #[inline]
    pub(crate) fn complete(&self, geometry: Geometry) -> Geometry {
        Geometry {
            cluster: geometry.cluster.or_else(|| self.cluster()),
            is_cooperative: geometry.is_cooperative || self.options().is_cooperative,
            ..geometry
        }
    }

    pub fn id(&self) -> u64 {
        self.0.prepared.id
    }

    pub fn name(&self) -> &str {
        self.offer().map_or(&self.signature().name, |offer| &offer.name)
    }

    pub(crate) fn offer(&self) -> Option<&Offer> {
        self.0.module.0.offer.as_deref()
    }

    pub fn module(&self) -> Result<Module> {
        ensure!(
            self.offer().is_none(),
            InvalidArgument,
            "the module of an offered kernel is the application's"
        );
        Ok(self.0.module.clone())
    }

    pub(crate) fn module_id(&self) -> u64 {
        self.0.module.id()
    }

    pub fn signature(&self) -> &Signature {
        &self.0.module.0.parsed.ptx.kernels()[self.0.index]
    }

    pub(crate) fn pointer_use(&self) -> &PointerUse {
        &self.0.prepared.pointer_use
    }

    pub fn max_threads_per_block(&self) -> u32 {
        let declared = self.signature().max_threads.unwrap_or(u32::MAX);
        self.on_device().max_threads_per_block().min(declared)
    }

    /// Refuses a block that the kernel or the device has no room for.
    pub(crate) fn check_block(&self, info: &Info, threads: u128, shared_bytes: u32) -> Result<()> {
        let max_shared_per_block = info.max_shared_per_block;
        let limit = self.max_threads_per_block();
        ensure!(threads > 0, InvalidArgument, "a block has at least one thread");
        ensure!(
            threads <= limit.into(),
            InvalidArgument,
            "a block of {threads} threads passes its limit of {limit}"
        );

        let fixed = self.on_device().static_shared_bytes();
        ensure!(
            fixed.saturating_add(shared_bytes.into()) <= max_shared_per_block.into(),
            InvalidArgument,
            "{shared_bytes} bytes of dynamic and {fixed} of static shared memory pass the device's \
         limit of {max_shared_per_block}"
        );
        Ok(())
    }

    /// The object that a queue holds for each launch of this kernel.
    pub(crate) fn as_keeper(&self) -> &(dyn Send + Sync) {
        &*self.0
    }

    pub(crate) fn into_keeper(self) -> Keeper {
        self.0
    }

    pub(crate) fn on_device(&self) -> &Arc<dyn device::Kernel> {
        &self.0.prepared.on_device
    }
}

impl Scope {
    pub fn compile_module(&mut self, source: Vec<u8>) -> Result<Module> {
        self.allow_own_kernels()?;
        ensure!(
            self.policy.compile_kernels,
            KernelRefused,
            "the policy does not let a plugin compile (`kernels.compile`)"
        );
        let compiler = self.compiler.clone().ok_or_else(|| {
            error!(Unsupported, "a plugin can compile only in a worker (`--isolate process`)")
        })?;
        let text = self.charge(|quotas| &quotas.ptx, source.len() as u64)?;
        let ptx = self.watch().offload(move || compiler(&source))?;
        drop(text);
        self.load_module(ptx.into_bytes())
    }

    fn allow_own_kernels(&self) -> Result<()> {
        ensure!(
            self.policy.own_kernels,
            KernelRefused,
            "the policy allows only the kernels that the application offers (`kernels.own`)"
        );
        Ok(())
    }

    pub fn load_module(&mut self, source: Vec<u8>) -> Result<Module> {
        self.allow_own_kernels()?;
        let slot = self.charge(|quotas| &quotas.modules, 1)?;
        let text = self.charge(|quotas| &quotas.ptx, source.len() as u64)?;
        let known =
            (source.len() as u64 <= QUICK_BYTES).then(|| self.library.find(&source)).flatten();
        let library = self.library.clone();
        let parsed =
            known.map_or_else(|| self.watch().offload(move || library.parse(source)), Ok)?;
        self.place_module(parsed, None, vec![slot, text])
    }

    pub fn offered(&mut self, name: &str) -> Result<Kernel> {
        let position =
            self.offers.iter().position(|offer| offer.name == name).ok_or_else(|| {
                let hint = choices(name, self.offers.iter().map(|offer| offer.name.as_str()));
                error!(NotFound, "the application offers no kernel {}; {hint}", quoted(name))
            })?;
        if let Some(known) = self.offered.get(&position) {
            return Ok(known.clone());
        }
        let kernel = self.take_offer(self.offers[position].clone())?;
        Ok(self.offered.entry(position).or_insert(kernel).clone())
    }

    fn take_offer(&mut self, offer: Arc<Offer>) -> Result<Kernel> {
        let (module, index) = (
            self.place_module(offer.parsed.clone(), Some(offer.clone()), Vec::new())?,
            offer.index,
        );
        let prepared = match &offer.trusted {
            Some(trusted) => Prepared {
                id: self.new_id(),
                on_device: trusted.on_device.clone(),
                pointer_use: Arc::new(PointerUse::UNKNOWN),
                _code: Arc::new(self.quotas.code.charge(0)?),
            },
            None => self.prepare(&module, index)?,
        };
        Ok(Kernel::new(module, index, prepared))
    }

    fn place_module(
        &mut self,
        parsed: Arc<Parsed>,
        offer: Option<Arc<Offer>>,
        mut charges: Vec<Charge>,
    ) -> Result<Module> {
        let (tenant, ptx) = (self.tenant.clone(), parsed.ptx.clone());
        charges.push(self.charge(|quotas| &quotas.device.reserved, ptx.variable_bytes())?);
        let is_quick = ptx.variable_bytes() + ptx.text().len() as u64 <= QUICK_BYTES;
        let on_device = if is_quick {
            tenant.load(ptx)
        } else {
            self.watch().offload(move || tenant.load(ptx))
        }?;
        Ok(Module(Arc::new(Loaded {
            id: self.new_id(),
            parsed,
            on_device,
            prepared: Mutex::default(),
            variables: Mutex::default(),
            offer,
            _charges: charges,
        })))
    }

    pub fn kernel(&mut self, module: &Module, name: &str) -> Result<Kernel> {
        let index = find_kernel(&module.0.parsed.ptx, name)?;
        let known = module.0.prepared.lock().get(&index).cloned();
        let prepared = match known {
            Some(prepared) => prepared,
            None => self
                .prepare(module, index)
                .map_err(|error| error.context(format_args!("kernel {}", quoted(name))))?,
        };
        Ok(Kernel::new(module.clone(), index, prepared))
    }

    /// A writable view of a `.global` or `.const` variable.
    pub fn variable(&mut self, module: &Module, name: &str) -> Result<Buffer> {
        let ptx = &module.0.parsed.ptx;
        let all = (0..).zip(ptx.variables());
        let stored = all.filter(|(index, _)| ptx.statics().offset(*index).is_some());
        let (index, variable) =
            stored.clone().find(|(_, it)| it.name == name).ok_or_else(|| {
                let hint = choices(name, stored.map(|(_, it)| it.name.as_str()));
                error!(NotFound, "the module has no variable {}; {hint}", quoted(name))
            })?;
        if let Some(known) = module.0.variables.lock().get(&index).and_then(Weak::upgrade) {
            return Ok(Buffer::whole(known, variable.size));
        }
        let (on_device, is_trusted) = (module.0.on_device.clone(), self.policy.trust_kernels);
        let memory = self.watch().offload(move || on_device.variable(index, is_trusted))?;
        // The memory is the module's and is charged with it, so whatever uses the block must keep the module.
        let in_use =
            self.uncharged(Block::new(memory, Kind::Device, variable.size, module.clone()))?;
        let life = Life::Plain { block: Mutex::new(Some(in_use)), ready: Point::REACHED };
        let buffer = Buffer::of_variable(self.new_id(), variable.size, life);
        buffer.set_label(name);
        module.0.variables.lock().insert(index, Arc::downgrade(&buffer.allocation));
        Ok(buffer)
    }

    pub fn kernel_attribute(&self, kernel: &Kernel, name: &str) -> Option<u64> {
        let on_device = kernel.on_device();
        let shared = on_device.static_shared_bytes();
        let footprint = || on_device.footprint(self.watch()).ok();
        match name {
            "max-threads-per-block" => Some(kernel.max_threads_per_block().into()),
            "registers" => footprint()?.registers.map(u64::from),
            "static-shared" => Some(shared),
            "max-dynamic-shared" => {
                Some(u64::from(self.info().max_shared_per_block).saturating_sub(shared))
            }
            "local" => Some(footprint()?.local_bytes),
            "cluster-x" => Some(kernel.cluster()?[0].into()),
            "cluster-y" => Some(kernel.cluster()?[1].into()),
            "cluster-z" => Some(kernel.cluster()?[2].into()),
            "max-cluster-blocks" => Some(kernel.max_cluster_blocks().into()),
            "needs-cluster" => Some(kernel.signature().cluster.is_explicit.into()),
            "cooperative" => Some(kernel.options().is_cooperative.into()),
            _ => None,
        }
    }

    pub fn occupancy(&self, kernel: &Kernel, threads: u32, shared_bytes: u32) -> Result<u32> {
        kernel.check_block(self.info(), threads.into(), shared_bytes)?;
        kernel.on_device().occupancy(threads, shared_bytes, self.watch())
    }

    fn prepare(&mut self, module: &Module, index: usize) -> Result<Prepared> {
        check_limits(&module.0.parsed.ptx.kernels()[index], self.info(), &self.policy)?;
        let (parsed, loaded, policy) =
            (module.0.parsed.clone(), module.0.on_device.clone(), self.policy.clone());
        let target = self.info().target();
        let (on_device, pointer_use) = match parsed.find(index) {
            Some(known) if loaded.is_ready(&known) => {
                check_target(&known.kernel, target)?;
                let pointer_use = known.pointer_use.clone();
                (loaded.kernel(Admitted::Verified(known), policy.local_bytes)?, pointer_use)
            }
            known => {
                let library = self.library.clone();
                self.watch().offload(move || {
                    if policy.trust_kernels {
                        let kernel = loaded.kernel(Admitted::Trusted(index), policy.local_bytes)?;
                        return Ok((kernel, Arc::new(PointerUse::UNKNOWN)));
                    }
                    let vetted = known.clone().map_or_else(|| parsed.verify(index), Ok)?;
                    check_target(&vetted.kernel, target)?;
                    let kernel =
                        loaded.kernel(Admitted::Verified(vetted.clone()), policy.local_bytes)?;
                    if known.is_none() {
                        library.grow(vetted.kernel.bytes() + kernel.code_bytes());
                        parsed.keep(index, vetted.clone());
                    }
                    Ok((kernel, vetted.pointer_use.clone()))
                })?
            }
        };
        // A compiler adds spills to what the PTX declares. A GPU puts off compiling a fenced kernel until its
        // launch, and checks them then; but a call that prepares leaves the code with every check.
        if self.policy.trust_kernels || self.prepares {
            check_local_memory(on_device.footprint(self.watch())?.local_bytes, &self.policy)?;
        }
        // The device keeps the code with the module, so only ending the instance takes it back.
        let code = self
            .charge(|quotas| &quotas.code, on_device.code_bytes())
            .map_err(|error| self.end(error))?;
        // A GPU compiles this kernel when it next finishes a launch that might wait for it, so no earlier launch may
        // be repeated in that one's place.
        self.queues.close_batches()?;
        let prepared =
            Prepared { id: self.new_id(), on_device, pointer_use, _code: Arc::new(code) };
        module.0.prepared.lock().insert(index, prepared.clone());
        Ok(prepared)
    }
}

/// What the device and the policy ask of a kernel, whatever its code.
pub fn check_limits(signature: &Signature, info: &Info, policy: &Policy) -> Result<()> {
    let (bytes, limit) = (signature.param_bytes, info.max_parameter_bytes);
    ensure!(
        bytes <= limit,
        KernelRefused,
        "its {bytes} bytes of parameters pass the device's limit of {limit}"
    );
    check_local_memory(signature.local_bytes, policy)
}

fn check_target(kernel: &Verified, target: Target) -> Result<()> {
    kernel.check_target(target).map_err(|cause| error!(KernelRefused, "{cause}"))
}

fn check_local_memory(bytes: u64, policy: &Policy) -> Result<()> {
    let limit = policy.local_bytes;
    ensure!(
        bytes <= limit,
        QuotaExceeded,
        "{} of local memory a thread passes the limit of {} (`kernels.local`)",
        Size(bytes),
        Size(limit)
    );
    Ok(())
}
