//! One instance's use of a fenced kernel: launches with the fence's parameters filled in.

use std::sync::Arc;

use smallvec::SmallVec;
use warpcell_device::{
    Error, Geometry, Kind, Label, Launch, Result, Vetted, View, Watch, ensure, error,
};
use warpcell_ptx::fence::abi::MAILBOX_BYTES;
use warpcell_ptx::fence::{Breach, Grant, Instance, Reach, Target};

use crate::code::Function;
use crate::mailbox::Mailbox;
use crate::module::CudaModule;
use crate::variants::{Compiled, Request, Variants};

pub(crate) struct Fence {
    pub variants: Arc<Variants>,
    module: Arc<CudaModule>,
    instance: Instance,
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
        let instance =
            module.mailbox.instance(module.statics()?, variants.first.fenced.prints())?;
        Ok(Self { variants, module, instance })
    }

    pub fn bind(&self, launch: &mut Launch, may_compile: bool, watch: &Watch) -> Result<()> {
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
        let request = Request {
            geometry,
            params: &launch.params,
            grants: &grants,
            has_far_memory,
            may_compile,
        };
        let (compiled, bulk) = self.variants.choose(&request, watch)?;
        launch.is_checked = compiled.is_checked();

        let dynamic_shared_bytes = geometry.shared_bytes;
        let reach = Reach { grants: &grants, directories: &directories, dynamic_shared_bytes };
        let mailbox = &self.module.mailbox;
        let tag = compiled.fenced.can_fault().then(|| mailbox.new_tag());
        let params =
            compiled.fenced.arguments(&launch.params, &reach, &self.instance, tag.unwrap_or(0));
        let bound = Arc::new(Bound {
            params: params.map_err(|cause| error!(InvalidArgument, "{cause}"))?,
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
        launch.unstoppable_bulk = bulk;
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
