//! Exposed views, variables, and launches whose parameters are one block of bytes.

use smallvec::SmallVec;
use warpcell_core::{Buffer, Module};
use warpcell_device::ensure;
use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, WasmList};

use super::{Handle, Host, Reply, wit};

/// Parameters of up to this many bytes are copied with no allocation.
const USUAL_BYTES: usize = 256;
/// No kernel has more parameters than this many bytes.
const MAX_BYTES: usize = 32 << 10;

impl wit::addresses::Host for Host {
    fn expose(&mut self, view: Handle<Buffer>) -> Reply<u64> {
        self.reply("addresses.expose", |scope, handles| scope.expose(handles.get(&view)?))
    }

    fn variable(&mut self, of: Handle<Module>, name: String) -> Reply<Handle<Buffer>> {
        self.create("addresses.variable", |scope, handles| scope.variable(handles.get(&of)?, &name))
    }
}

type Launch = (u32, u32, wit::kernels::Geometry, WasmList<u8>);

/// Binds `launch` by hand, since a generated binding would copy the parameters to the heap.
pub(super) fn add_to_linker<T: 'static>(
    linker: &mut Linker<T>,
    host: fn(&mut T) -> &mut Host,
) -> wasmtime::Result<()> {
    let launch = move |mut store: StoreContextMut<'_, T>,
                       (stream, kernel, geometry, parameters): Launch| {
        let parameters = parameters.as_le_slice(&store);
        let size = parameters.len();
        let copied = SmallVec::<[u8; USUAL_BYTES]>::from_slice(&parameters[..size.min(MAX_BYTES)]);
        let reply = host(store.data_mut()).reply("addresses.launch", |scope, handles| {
            ensure!(
                size <= MAX_BYTES,
                InvalidArgument,
                "{size} bytes of parameters pass the limit of {MAX_BYTES}"
            );
            let stream = handles.get(&Handle::new_borrow(stream))?;
            let kernel = handles.get(&Handle::new_borrow(kernel))?;
            scope.launch_by_address(stream, kernel, geometry.into(), &copied)
        });
        Ok((reply?,))
    };
    linker.instance(env!("WIT_ADDRESSES"))?.func_wrap("launch", launch)
}
