//! Says why the engine ended a plugin.

use warpcell_core::{Policy, quoted};
use warpcell_device::{Error, error};
use wasmtime::WasmBacktrace;
use wasmtime::component::ResourceTableError;

pub(crate) fn explain(trap: &wasmtime::Error, policy: &Policy) -> Error {
    if let Some(ours) = trap.downcast_ref::<Error>() {
        return ours.clone();
    }
    if let Some(ResourceTableError::Full) = trap.downcast_ref() {
        let limit = policy.handles;
        return error!(
            QuotaExceeded,
            "WASI handles would pass the limit of {limit} (`limits.handles`)"
        );
    }
    // The engine hides the limiter's own error when its heap of exceptions cannot grow.
    if let Some(wasmtime::Trap::AllocationTooLarge) = trap.downcast_ref() {
        return error!(
            QuotaExceeded,
            "the exceptions that the plugin has thrown pass its limit (`memory.wasm`)"
        );
    }
    let frames = trap.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let function = frames.iter().find_map(|frame| frame.func_name());
    let place =
        function.map(|name| format!(" in {}", quoted(&demangled(name)))).unwrap_or_default();
    let cause = trap.root_cause().to_string();
    // The engine checks handles before it calls us, and has no type for this error.
    if cause.contains("handle index") {
        return error!(
            StaleHandle,
            "the plugin used a handle that it does not hold{place}: {cause}"
        );
    }
    error!(Trap, "the plugin trapped{place}: {}", cause.trim_start_matches("wasm trap: "))
}

fn demangled(name: &str) -> String {
    format!("{:#}", rustc_demangle::demangle(name))
}
