//! A `list<u8>` that several threads copy into the plugin's memory. The engine's own lists are copied by one, which is
//! slower than a GPU's bus.
//!
//! The engine offers no public way to do that, so this implements its traits as its own macros do.

#![expect(unsafe_code, reason = "this is the boundary to the engine")]

use std::mem::MaybeUninit;

use bytes::Bytes;
use warpcell_device::copy_together;
use wasmtime::component::__internal::{
    CanonicalAbiInfo, InstanceType, InterfaceType, LowerContext,
};
use wasmtime::component::{ComponentType, Lower};
use wasmtime::format_err;

pub(super) struct Downloaded(pub Bytes);

// SAFETY: all of this is that of `[u8]`.
unsafe impl ComponentType for Downloaded {
    type Lower = <[u8] as ComponentType>::Lower;

    const ABI: CanonicalAbiInfo = <[u8]>::ABI;

    fn typecheck(ty: &InterfaceType, types: &InstanceType<'_>) -> wasmtime::Result<()> {
        <[u8]>::typecheck(ty, types)
    }
}

// SAFETY: the flat form is that of `[u8]`. The other touches the plugin's memory only through checked slices.
unsafe impl Lower for Downloaded {
    fn linear_lower_to_flat<T>(
        &self,
        context: &mut LowerContext<'_, T>,
        ty: InterfaceType,
        words: &mut MaybeUninit<Self::Lower>,
    ) -> wasmtime::Result<()> {
        self.0[..].linear_lower_to_flat(context, ty, words)
    }

    fn linear_lower_to_memory<T>(
        &self,
        context: &mut LowerContext<'_, T>,
        _: InterfaceType,
        offset: usize,
    ) -> wasmtime::Result<()> {
        let (size, start) = (self.0.len(), context.realloc(0, 0, 1, self.0.len())?);
        let pair = [u32::try_from(start)?, u32::try_from(size)?].map(u32::to_le_bytes);
        for (at, bytes) in [(start, &self.0[..]), (offset, pair.as_flattened())] {
            let target =
                context.as_slice_mut().get_mut(at..).and_then(|it| it.get_mut(..bytes.len()));
            let target =
                target.ok_or_else(|| format_err!("a list lies outside the plugin's memory"))?;
            copy_together(bytes, target, |from, to| to.copy_from_slice(from));
        }
        Ok(())
    }
}
