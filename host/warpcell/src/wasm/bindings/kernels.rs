use smallvec::SmallVec;
use warpcell_core::{Argument, Fields, Kernel, Module, ScalarKind};
use warpcell_device::{Geometry, Result};

use super::{Handle, Handles, Host, Plain, Reply, wit};

impl From<wit::kernels::Geometry> for Geometry {
    fn from(wit::kernels::Geometry { grid, block, shared_bytes }: wit::kernels::Geometry) -> Self {
        Self::new([grid.x, grid.y, grid.z], [block.x, block.y, block.z], shared_bytes)
    }
}

impl From<Geometry> for wit::kernels::Geometry {
    fn from(Geometry { grid, block, shared_bytes, .. }: Geometry) -> Self {
        let dim3 = |[x, y, z]: [u32; 3]| wit::kernels::Dim3 { x, y, z };
        Self { grid: dim3(grid), block: dim3(block), shared_bytes }
    }
}

pub(super) fn fields<'a>(
    handles: &'a Handles,
    given: &'a wit::kernels::Fields,
) -> Result<Fields<'a>> {
    let pointers =
        given.pointers.iter().map(|(offset, buffer)| Ok((*offset, handles.get(buffer)?)));
    Ok(Fields { bytes: &given.bytes, pointers: pointers.collect::<Result<_>>()? })
}

/// Calls `then` with the arguments as core takes them. They stay on the stack, since every launch comes this way.
pub(super) fn with_arguments<T>(
    handles: &Handles,
    given: &[wit::kernels::Argument],
    then: impl FnOnce(&[Argument<'_>]) -> Result<T>,
) -> Result<T> {
    let mut arguments: SmallVec<[Argument<'_>; 8]> = SmallVec::new();
    for argument in given {
        arguments.push(match argument {
            wit::kernels::Argument::Bytes(bytes) => Argument::Bytes(bytes),
            wit::kernels::Argument::View(buffer) => Argument::View(handles.get(buffer)?),
            wit::kernels::Argument::Fields(given) => Argument::Fields(fields(handles, given)?),
        });
    }
    then(&arguments)
}

impl wit::kernels::Host for Host {
    fn offered_names(&mut self) -> Plain<Vec<String>> {
        Ok(self.scope.offers.iter().map(|offer| offer.name.clone()).collect())
    }

    fn offered(&mut self, name: String) -> Reply<Handle<Kernel>> {
        self.create("offered", |scope, _| scope.offered(&name))
    }
}

impl wit::kernels::HostKernel for Host {
    fn id(&mut self, this: Handle<Kernel>) -> Plain<u64> {
        Ok(self.handles.get(&this)?.id())
    }

    fn name(&mut self, this: Handle<Kernel>) -> Plain<String> {
        Ok(self.handles.get(&this)?.name().into())
    }

    fn parameter_sizes(&mut self, this: Handle<Kernel>) -> Plain<Vec<u32>> {
        Ok(self.handles.get(&this)?.signature().params.iter().map(|param| param.size).collect())
    }

    fn parameter_offsets(&mut self, this: Handle<Kernel>) -> Plain<Vec<u32>> {
        Ok(self.handles.get(&this)?.signature().params.iter().map(|param| param.offset).collect())
    }

    fn check_scalars(&mut self, this: Handle<Kernel>, floats: u32, integers: u32) -> Plain<()> {
        let kernel = self.handles.get(&this)?;
        for (mask, kind) in [(floats, ScalarKind::Float), (integers, ScalarKind::Integer)] {
            for position in (0..u32::BITS as usize).filter(|position| mask >> position & 1 == 1) {
                self.scope.check_scalar(kernel, position, kind);
            }
        }
        Ok(())
    }

    fn module(&mut self, this: Handle<Kernel>) -> Reply<Handle<Module>> {
        self.create("kernel.module", |_, handles| handles.get(&this).and_then(Kernel::module))
    }

    fn attribute(&mut self, this: Handle<Kernel>, name: String) -> Plain<Option<u64>> {
        Ok(self.scope.kernel_attribute(self.handles.get(&this)?, &name))
    }

    fn occupancy(&mut self, this: Handle<Kernel>, threads: u32, shared_bytes: u32) -> Reply<u32> {
        self.reply("kernel.occupancy", |scope, handles| {
            scope.occupancy(handles.get(&this)?, threads, shared_bytes)
        })
    }

    fn with_cluster(
        &mut self,
        this: Handle<Kernel>,
        size: wit::kernels::Dim3,
    ) -> Reply<Handle<Kernel>> {
        self.create("kernel.with-cluster", |scope, handles| {
            scope.with_cluster(handles.get(&this)?, [size.x, size.y, size.z])
        })
    }

    fn cooperative(&mut self, this: Handle<Kernel>) -> Reply<Handle<Kernel>> {
        self.create("kernel.cooperative", |scope, handles| scope.cooperative(handles.get(&this)?))
    }

    fn cluster_occupancy(
        &mut self,
        this: Handle<Kernel>,
        threads: u32,
        shared_bytes: u32,
    ) -> Reply<u32> {
        self.reply("kernel.cluster-occupancy", |scope, handles| {
            scope.cluster_occupancy(handles.get(&this)?, threads, shared_bytes)
        })
    }

    fn drop(&mut self, this: Handle<Kernel>) -> Plain<()> {
        self.release(this)
    }
}

impl wit::kernels::HostModule for Host {
    fn load(&mut self, ptx: Vec<u8>) -> Reply<Handle<Module>> {
        self.create("module.load", |scope, _| scope.load_module(ptx))
    }

    fn compile(&mut self, source: String) -> Reply<Handle<Module>> {
        self.create("module.compile", |scope, _| scope.compile_module(source.into_bytes()))
    }

    fn id(&mut self, this: Handle<Module>) -> Plain<u64> {
        Ok(self.handles.get(&this)?.id())
    }

    fn kernel_names(&mut self, this: Handle<Module>) -> Plain<Vec<String>> {
        Ok(self.handles.get(&this)?.kernel_names().map(Into::into).collect())
    }

    fn kernel(&mut self, this: Handle<Module>, name: String) -> Reply<Handle<Kernel>> {
        self.create("module.kernel", |scope, handles| scope.kernel(handles.get(&this)?, &name))
    }

    fn drop(&mut self, this: Handle<Module>) -> Plain<()> {
        self.release(this)
    }
}
