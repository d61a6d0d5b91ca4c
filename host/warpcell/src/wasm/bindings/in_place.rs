//! Transfers that use their bytes where they lie. Generated bindings would copy them once more, so
//! `build.rs` leaves these functions out of what is generated.

use std::ops::{Deref, DerefMut};

use warpcell_core::{Buffer, Scope, Stream};
use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, WasmList};

use super::downloaded::Downloaded;
use super::streams::check_transfer;
use super::{Handle, Host};

/// The scope, which can leave the store while the store is borrowed for the plugin's bytes.
pub(crate) struct Lendable(Option<Box<Scope>>);

impl Lendable {
    pub fn new(scope: Scope) -> Self {
        Self(Some(Box::new(scope)))
    }
}

const LENT: &str = "the scope is out only while nothing else of the host runs";

impl Deref for Lendable {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        self.0.as_ref().expect(LENT)
    }
}

impl DerefMut for Lendable {
    fn deref_mut(&mut self) -> &mut Scope {
        self.0.as_mut().expect(LENT)
    }
}

type Upload = (Handle<Stream>, Handle<Buffer>, u64, WasmList<u8>);

type Download = (Handle<Stream>, Handle<Buffer>, u64, u64);

pub(super) fn add_to_linker<T: 'static>(
    linker: &mut Linker<T>,
    host: fn(&mut T) -> &mut Host,
) -> wasmtime::Result<()> {
    let upload = move |mut store: StoreContextMut<'_, T>,
                       (stream, target, offset, bytes): Upload| {
        let Host { handles, scope, .. } = host(store.data_mut());
        scope.check_open()?;
        let (stream, target) = (handles.get(&stream)?.clone(), handles.get(&target)?.clone());
        let (mut scope, bytes) =
            (std::mem::replace(scope, Lendable(None)), bytes.as_le_slice(&store));
        let result = check_transfer(bytes.len() as u64)
            .and_then(|()| scope.upload(&stream, &target, offset, bytes));
        host(store.data_mut()).scope = scope;
        Ok((host(store.data_mut()).settle("stream.upload", result)?,))
    };
    let download = move |mut store: StoreContextMut<'_, T>,
                         (stream, source, offset, size): Download| {
        let bytes = host(store.data_mut()).reply("stream.download", |scope, handles| {
            let part = handles.get(&source)?.view(offset, size)?;
            check_transfer(size).and_then(|()| scope.peek(handles.get(&stream)?, &part))
        });
        Ok((bytes?.map(Downloaded),))
    };
    let mut streams = linker.instance(env!("WIT_STREAMS"))?;
    streams.func_wrap("[method]stream.upload", upload)?;
    streams.func_wrap("[method]stream.download", download)
}
