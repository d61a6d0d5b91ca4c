//! Puts Warpcell's interfaces into a WIT world of the application's own, under wasmtime 48.
//!
//! The application owns the store, so bounding the guest's own memory and time is its job. Warpcell bounds, and stops, what
//! the guest does on the device.

use wasmtime::component::Linker;
use wasmtime::{AsContextMut, StoreContextMut};

use crate::call::Exchange;
use crate::wasm::bindings::{self, Host};
use crate::wasm::trap;
use crate::{Call, Output, Result, Runtime};

/// One guest's buffers, streams and quotas. It lives in the store's data, and dropping it frees them.
pub struct WarpcellCtx {
    host: Host,
    runtime: Runtime,
}

impl WarpcellCtx {
    /// On the runtime's device, under its policy and budget, and with its offers.
    pub fn new(runtime: &Runtime) -> Result<Self> {
        let runtime = runtime.with_own_library();
        let mut host = Host::new(runtime.scope()?);
        host.scope.close();
        Ok(Self { host, runtime })
    }
}

/// Store data that holds a [`WarpcellCtx`].
pub trait WarpcellView: 'static {
    /// Always the same one.
    fn warpcell(&mut self) -> &mut WarpcellCtx;
}

/// Adds every interface that `warpcell:gpu/plugin` imports. A guest may use them only inside [`call`].
pub fn add_to_linker<T: WarpcellView>(linker: &mut Linker<T>) -> wasmtime::Result<()> {
    bindings::add_to_linker(linker, |data| &mut data.warpcell().host)
}

/// Runs the guest's exports as one call, with the parameters, loans, stream and deadline of `call`; its entry is not used.
/// It returns when the work that they queued is done. An error of `run` is taken for a trap, and ends the context.
pub fn call<T: WarpcellView, R>(
    mut store: impl AsContextMut<Data = T>,
    call: Call,
    run: impl FnOnce(StoreContextMut<'_, T>) -> wasmtime::Result<R>,
) -> Result<(R, Output)> {
    let (mut store, stream) = (store.as_context_mut(), call.controls.stream.clone());
    let WarpcellCtx { host, runtime } = store.data_mut().warpcell();
    warpcell_device::ensure!(
        !host.scope.is_in_call(),
        Usage,
        "the last call of this context has not ended"
    );
    let opened = call
        .controls
        .begin(&mut host.scope)
        .and_then(|()| Exchange::new(&mut host.scope, &runtime.device, call));
    let ran = opened.map(|exchange| host.exchange = exchange).map(|()| run(store.as_context_mut()));

    let host = &mut store.data_mut().warpcell().host;
    let result = ran.and_then(|returned| {
        let scope = &mut *host.scope;
        scope.check()?;
        let value = returned.map_err(|cause| scope.end(trap::explain(&cause, &scope.policy)))?;
        Ok((value, host.take_output()?))
    });
    let (result, _) = host.end_call(stream.as_ref(), result);
    host.scope.close();
    Ok(result?)
}
