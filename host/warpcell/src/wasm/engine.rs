//! The process's one Wasm engine, and the clock that interrupts running plugins.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use warpcell_device::{Result, error};
use wasmtime::component::Linker;
use wasmtime::{Config, WasmBacktraceDetails};

use super::guest::Guest;

/// How often a running plugin is made to look at its deadline.
const TICK: Duration = Duration::from_millis(5);

static RUNNING_CALLS: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct Engine {
    pub wasm: wasmtime::Engine,
    pub linker: Linker<Guest>,
    ticker: Thread,
}

impl Engine {
    pub fn get() -> Result<&'static Self> {
        static ENGINE: OnceLock<Result<Engine>> = OnceLock::new();
        let failed = |cause| error!(DeviceError, "cannot start the Wasm engine: {cause:#}");
        ENGINE.get_or_init(|| Self::new().map_err(failed)).as_ref().map_err(Clone::clone)
    }

    fn new() -> wasmtime::Result<Self> {
        let mut config = Config::new();
        config.epoch_interruption(true).wasm_backtrace_details(WasmBacktraceDetails::Disable);
        // C++ throws Wasm's exceptions. They live in a heap that the limiter counts, and no other object may.
        config.wasm_exceptions(true).wasm_gc(false).wasm_function_references(false);
        let wasm = wasmtime::Engine::new(&config)?;
        let mut linker = Linker::new(&wasm);
        Guest::add_to_linker(&mut linker)?;
        let ticking = wasm.clone();
        let ticker = thread::Builder::new().name("warpcell-tick".into()).spawn(move || {
            loop {
                while RUNNING_CALLS.load(Ordering::SeqCst) == 0 {
                    thread::park();
                }
                thread::sleep(TICK);
                ticking.increment_epoch();
            }
        })?;
        Ok(Self { wasm, linker, ticker: ticker.thread().clone() })
    }

    /// The clock ticks while any of these lives.
    pub fn keep_ticking(&self) -> Ticking {
        RUNNING_CALLS.fetch_add(1, Ordering::SeqCst);
        self.ticker.unpark();
        Ticking(())
    }
}

pub(crate) struct Ticking(());

impl Drop for Ticking {
    fn drop(&mut self) {
        RUNNING_CALLS.fetch_sub(1, Ordering::SeqCst);
    }
}
