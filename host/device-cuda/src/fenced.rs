//! One instance's use of a fenced kernel: launches with the fence's parameters filled in.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use smallvec::SmallVec;
use warpcell_device::{
    Error, Geometry, Kind, Label, Latitude, Launch, Result, Vetted, View, Watch, ensure, error,
};
use warpcell_ptx::fence::abi::MAILBOX_BYTES;
use warpcell_ptx::fence::{Breach, Grant, Instance, Reach, Target};

use crate::code::Function;
use crate::mailbox::Mailbox;
use crate::module::CudaModule;
use crate::variants::{Chosen, Compiled, FAR_MEMORY_FACTOR, Request, Variants};

pub(crate) struct Fence {
    pub variants: Arc<Variants>,
    module: Arc<CudaModule>,
    instance: Instance,
}

/// The kernels that an instance has asked for, as long as they may lack code for some launch.
#[derive(Default)]
pub(crate) struct Uncompiled(Mutex<Vec<Weak<Variants>>>);

impl Uncompiled {
    fn add(&self, variants: &Arc<Variants>) {
        let mut all = self.0.lock();
        all.retain(|known| known.strong_count() > 0 && known.as_ptr() != Arc::as_ptr(variants));
        all.push(Arc::downgrade(variants));
    }

    /// A module load waits for every running kernel. So before one starts that may wait for a later one, each
    /// that could follow gets code for any launch.
    fn compile_all(&self, watch: &Watch) -> Result<()> {
        let all = std::mem::take(&mut *self.0.lock());
        for variants in all.iter().filter_map(Weak::upgrade) {
            // One that does not compile fails at its own launch.
            if variants.fully_checked(watch).is_err() {
                watch.check()?;
            }
        }
        Ok(())
    }
}

pub(crate) fn variants_of(vetted: &Vetted) -> Option<Arc<Variants>> {
    vetted.compiled.get()?.clone().downcast().ok()
}

impl Fence {
    pub fn new(module: Arc<CudaModule>, vetted: &Vetted, max_local_bytes: u64) -> Result<Self> {
        let gpu = module.gpu;
        ensure!(
            gpu.info.compute_capability >= Target::OLDEST_ARCHITECTURE,
            KernelRefused,
            "the fence needs a GPU of compute capability 7.0 or more"
        );
        let compile = || Variants::new(gpu, vetted.kernel.clone(), max_local_bytes).map(Arc::new);
        let variants = variants_of(vetted).map_or_else(compile, Ok)?;
        vetted.compiled.get_or_init(|| variants.clone());
        let instance = module.mailbox.instance(module.statics()?, variants.template.prints())?;
        module.uncompiled.add(&variants);
        Ok(Self { variants, module, instance })
    }

    pub fn bind(&self, launch: &mut Launch, latitude: Latitude, watch: &Watch) -> Result<()> {
        let grant = |view: &View, param| Grant {
            address: view.address(),
            len: view.size,
            writable: view.writable,
            param,
        };
        let grants: SmallVec<_> =
            launch.grants.iter().map(|it| grant(&it.view, it.param)).collect();
        let directories: Vec<_> = launch.directories.iter().map(|view| grant(view, None)).collect();
        let (geometry, has_far_memory) =
            (launch.geometry, launch.grants.iter().any(|it| it.view.block.kind != Kind::Device));
        let request =
            Request { geometry, params: &launch.params, grants: &grants, has_far_memory, latitude };
        let Chosen { compiled, proof, unstoppable_bulk } = self.variants.choose(&request, watch)?;
        launch.is_checked = compiled.is_checked();
        if self.variants.may_wait_for_others(&compiled) {
            self.module.uncompiled.compile_all(watch)?;
        }

        let dynamic_shared_bytes = geometry.shared_bytes;
        // Managed pages move to the GPU and stay there, but host memory is slow at every access.
        let is_on_host = |kind| matches!(kind, Kind::Pinned(_) | Kind::Pageable);
        let crosses_the_bus = launch.grants.iter().any(|it| is_on_host(it.view.block.kind));
        let slowdown = if crosses_the_bus { FAR_MEMORY_FACTOR } else { 1 };
        let reach =
            Reach { grants: &grants, directories: &directories, dynamic_shared_bytes, slowdown };
        let mailbox = &self.module.mailbox;
        let tag = compiled.fenced.can_fault().then(|| mailbox.new_tag());
        let arguments = compiled.fenced.arguments(
            &launch.params,
            &reach,
            &proof,
            &self.instance,
            tag.unwrap_or(0),
        );
        let arguments = arguments.map_err(|cause| error!(InvalidArgument, "{cause}"))?;
        if arguments.may_write_sink {
            mailbox.soil_sink();
        }
        let bound = Arc::new(Bound {
            params: arguments.bytes,
            geometry: Geometry {
                shared_bytes: compiled.fenced.shared_bytes(dynamic_shared_bytes),
                ..geometry
            },
            labels: launch
                .grants
                .iter()
                .filter(|_| tag.is_some())
                .map(|it| it.view.label.clone())
                .collect(),
            statics: self.instance.statics,
            registration: tag.map(|tag| (mailbox.clone(), tag)),
            compiled,
            grants,
            dynamic_shared_bytes,
        });
        tag.into_iter().for_each(|tag| mailbox.register(tag, &bound));
        launch.bound = Some(bound);
        launch.unstoppable_bulk = unstoppable_bulk;
        Ok(())
    }
}

/// A launch as the driver gets it, with what a report of its fault needs.
pub(crate) struct Bound {
    pub params: Vec<u8>,
    pub geometry: Geometry,
    compiled: Arc<Compiled>,
    grants: SmallVec<[Grant; 4]>,
    labels: SmallVec<[Arc<Label>; 4]>,
    dynamic_shared_bytes: u32,
    statics: u64,
    /// With its tag, if it can fault.
    registration: Option<(Arc<Mailbox>, u32)>,
}

impl Bound {
    pub fn function(&self) -> &Function {
        &self.compiled.function
    }

    pub fn explain(&self, contents: &[u8; MAILBOX_BYTES]) -> Error {
        let reach = Reach {
            grants: &self.grants,
            directories: &[],
            dynamic_shared_bytes: self.dynamic_shared_bytes,
            slowdown: 1,
        };
        match self
            .compiled
            .fenced
            .explain(contents, &reach, self.statics, &|index| self.labels[index].to_string())
        {
            Breach::Broke(rule, message) => Error::new(rule.into(), message),
            Breach::FilledTheLog(culprit) => error!(
                QuotaExceeded,
                "{culprit}: kernels printed more at once than their buffer on the GPU holds; see also `limits.log`"
            ),
        }
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        self.registration.iter().for_each(|(mailbox, tag)| mailbox.forget(*tag));
    }
}
