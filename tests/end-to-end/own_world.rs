//! Warpcell's interfaces in a WIT world of the application's own.

use std::fs;

use warpcell::Call;
use warpcell::wasmtime_48::{self, WarpcellCtx, WarpcellView};
use warpcell_tests::{plugin_path, runtime};
use wasmtime::component::{Component, Linker};
use wasmtime::{Engine, Store, StoreContextMut};

use crate::support::{cells, zeros};
use crate::{EVERY_DEVICE, Suite, cases};

pub fn add(suite: &mut Suite) {
    cases!(suite, EVERY_DEVICE, [a_guest_uses_both_sets_of_imports]);
}

struct Application {
    warpcell: WarpcellCtx,
    gain: f32,
}

impl WarpcellView for Application {
    fn warpcell(&mut self) -> &mut WarpcellCtx {
        &mut self.warpcell
    }
}

fn a_guest_uses_both_sets_of_imports(device: &'static str) {
    let (runtime, engine) = (runtime(device, &[]), Engine::default());
    let module = fs::read(plugin_path("own-world")).unwrap();
    let component =
        wit_component::ComponentEncoder::default().module(&module).unwrap().encode().unwrap();
    let mut linker = Linker::new(&engine);
    wasmtime_48::add_to_linker(&mut linker).unwrap();
    linker
        .root()
        .func_wrap("gain", |store: StoreContextMut<'_, Application>, ()| Ok((store.data().gain,)))
        .unwrap();
    let mut store = Store::new(
        &engine,
        Application { warpcell: WarpcellCtx::new(&runtime).unwrap(), gain: 2.5 },
    );
    let instance =
        linker.instantiate(&mut store, &Component::new(&engine, component).unwrap()).unwrap();
    let paint = instance.get_typed_func::<(), (Result<u64, String>,)>(&mut store, "paint").unwrap();

    let x = zeros(&runtime, 3);
    let mut call =
        |call| wasmtime_48::call(&mut store, call, |store| paint.call(store, ())).unwrap().0.0;
    assert_eq!((call(Call::new().lend_mut("x", &x)), cells(&x)), (Ok(3), vec![2.5; 3]));
    assert_eq!(call(Call::new().lend("x", &x)), Err("read-only".into()));
    assert!(paint.call(&mut store, ()).is_err(), "the device was used outside a call");
}
