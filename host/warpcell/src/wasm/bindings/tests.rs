//! The `tests` interface, which a plugin need not export.

use warpcell_device::Error;
use wasmtime::Store;
use wasmtime::component::{ComponentNamedList, Instance, Lift, Lower, TypedFunc};

use super::Handle;

const INTERFACE: &str = env!("WIT_TESTS");

fn find<P: ComponentNamedList + Lower, R: ComponentNamedList + Lift>(
    store: &mut Store<impl Sized>,
    instance: Instance,
    name: &str,
) -> wasmtime::Result<Option<TypedFunc<P, R>>> {
    let interface = instance.get_export_index(&mut *store, None, INTERFACE);
    let function = interface.and_then(|it| instance.get_export_index(&mut *store, Some(&it), name));
    function.map(|function| instance.get_typed_func(store, function)).transpose()
}

pub(crate) fn names(
    store: &mut Store<impl Sized>,
    instance: Instance,
) -> wasmtime::Result<Vec<String>> {
    find::<(), (Vec<String>,)>(store, instance, "names")?
        .map_or(Ok(Vec::new()), |names| Ok(names.call(store, ())?.0))
}

pub(crate) fn run(
    store: &mut Store<impl Sized>,
    instance: Instance,
    name: &str,
) -> wasmtime::Result<Result<(), Handle<Error>>> {
    let run = find::<(&str,), (Result<(), Handle<Error>>,)>(store, instance, "run")?;
    Ok(run.ok_or_else(|| wasmtime::Error::msg("its tests have no `run`"))?.call(store, (name,))?.0)
}
