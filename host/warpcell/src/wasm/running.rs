//! A plugin's running code, in a store of its own.

use std::{panic, thread};

use warpcell_core::{Scope, choices, quoted};
use warpcell_device::{Result, ensure};
use wasmtime::{Store, UpdateDeadline};

use super::bindings::{self, Host};
use super::engine::Engine;
use super::guest::Guest;
use super::limiter::Limiter;
use super::wasi::Wasi;
use super::{Linked, trap};
use crate::Device;
use crate::call::{Call, Controls, Exchange};

const MAX_ENTRIES: usize = 1024;
const MAX_TESTS: usize = 4096;
const MAX_NAME_BYTES: usize = 256;
/// The engine counts our handles, WASI's and each borrow of a call together. The policy's limits come first.
const SPARE_HANDLES: usize = 1 << 16;

pub(crate) struct Running {
    engine: &'static Engine,
    device: Device,
    store: Store<Guest>,
    component: wasmtime::component::Instance,
    exports: bindings::Plugin,
}

fn check_names(names: Vec<String>, limit: usize, what: &str) -> Result<Vec<String>> {
    let fit = names.len() <= limit && names.iter().all(|name| name.len() <= MAX_NAME_BYTES);
    ensure!(
        fit,
        BadPlugin,
        "a plugin has at most {limit} {what}, named in at most {MAX_NAME_BYTES} bytes"
    );
    Ok(names)
}

impl Running {
    /// Starts the clock, runs the start-up code, and gives the names of the entries too.
    pub fn boot(
        plugin: &Linked,
        device: Device,
        scope: Scope,
        controls: &Controls,
    ) -> Result<(Self, Vec<String>)> {
        let (engine, handles) = (plugin.engine, scope.policy.handles as usize);
        let (wasi, limiter) = (Wasi::new(&scope), Limiter::new(scope.policy.wasm_bytes)?);
        let mut store = Store::new(&engine.wasm, Guest { host: Host::new(scope), wasi, limiter });
        store.limiter(|guest| &mut guest.limiter);
        store.set_max_component_handles(2 * handles + SPARE_HANDLES);
        store.epoch_deadline_callback(|mut store| {
            store.data_mut().host.scope.check()?;
            Ok(UpdateDeadline::Continue(1))
        });
        controls.begin(&mut store.data_mut().host.scope)?;
        if controls.is_timed {
            // Work that is done here would not be timed.
            store.data_mut().host.scope.close();
        }
        let (component, exports, entries) = run_guest(engine, &mut store, |store| {
            let component = plugin.component.instance_pre().instantiate(&mut *store)?;
            let exports = bindings::Plugin::new(&mut *store, &component)?;
            let entries = exports.warpcell_gpu_entries().call_names(store)?;
            Ok((component, exports, entries))
        })?;
        let mut running = Self { engine, device, store, component, exports };
        running.host().scope.reopen();
        running.host().scope.drain()?;
        running.host().exchange = Exchange::default();
        Ok((running, check_names(entries, MAX_ENTRIES, "entries")?))
    }

    pub fn host(&mut self) -> &mut Host {
        &mut self.store.data_mut().host
    }

    pub fn tests(&mut self) -> Result<Vec<String>> {
        let component = self.component;
        let tests = run_guest(self.engine, &mut self.store, |store| {
            bindings::tests::names(store, component)
        })?;
        check_names(tests, MAX_TESTS, "tests")
    }

    /// Runs an entry or a test until it returns. Its work may still be queued.
    pub fn enter(&mut self, entry: &str, call: Call) -> Result<()> {
        let is_test = call.is_test;
        if is_test {
            let tests = self.tests()?;
            let hint = || choices(entry, tests.iter().map(String::as_str));
            ensure!(
                tests.iter().any(|known| known == entry),
                NotFound,
                "the plugin has no test {}; {}",
                quoted(entry),
                hint()
            );
        }
        let host = &mut self.store.data_mut().host;
        host.exchange = Exchange::new(&mut host.scope, &self.device, call)?;
        let (entries, component) = (self.exports.warpcell_gpu_entries(), self.component);
        let verdict = run_guest(self.engine, &mut self.store, |store| match is_test {
            true => bindings::tests::run(store, component, entry),
            false => match entries.call_run(store, entry) {
                Err(trap) if trap.is::<bindings::Exited>() => Ok(Ok(())),
                returned => returned,
            },
        })?;
        verdict.or_else(|error| Err(self.host().handles.remove(error)?))
    }
}

/// Runs the plugin's own code. A trap ends the instance.
fn run_guest<T: Send>(
    engine: &Engine,
    store: &mut Store<Guest>,
    run: impl FnOnce(&mut Store<Guest>) -> wasmtime::Result<T> + Send,
) -> Result<T> {
    let _ticking = engine.keep_ticking();
    store.set_epoch_deadline(1);
    store.data().wasi.follow(store.data().host.scope.watch());
    let run = |store: &mut Store<Guest>| {
        let _attending = store.data().host.scope.attend();
        run(store)
    };
    // WASI blocks on Tokio, which panics on a thread that is already running its tasks.
    let result = if tokio::runtime::Handle::try_current().is_ok() {
        let joined = thread::scope(|threads| threads.spawn(|| run(store)).join());
        joined.unwrap_or_else(|payload| panic::resume_unwind(payload))
    } else {
        run(store)
    };
    let scope = &mut *store.data_mut().host.scope;
    // A kernel's fault or the deadline comes first: the trap may be only its consequence.
    scope.check()?;
    result.map_err(|cause| scope.end(trap::explain(&cause, &scope.policy)))
}
