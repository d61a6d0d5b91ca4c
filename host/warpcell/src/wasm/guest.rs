//! All that the host keeps for one instance, as the data of its store.

use wasmtime::component::Linker;
use wasmtime_wasi::{WasiCtxView, WasiView};

use super::bindings::{self, Host};
use super::limiter::Limiter;
use super::wasi::{self, Wasi};

pub(crate) struct Guest {
    pub host: Host,
    pub wasi: Wasi,
    pub limiter: Limiter,
}

impl Guest {
    /// Adds all that a plugin may import.
    pub fn add_to_linker(linker: &mut Linker<Self>) -> wasmtime::Result<()> {
        bindings::add_to_linker(linker, |guest| &mut guest.host)?;
        wasi::add_to_linker(linker, |guest| &mut guest.wasi)
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.wasi.view()
    }
}
