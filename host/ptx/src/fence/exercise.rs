//! What must hold for any input at all. The property tests and the fuzz target both call this.

use std::sync::Arc;

use super::{Fenced, Grant, Target, Variant};
use crate::prove::Prover;
use crate::typed::basic_blocks;
use crate::{Error, Module, Verified};

/// Larger kernels may pass a limit once they are fenced.
const REREAD_BYTES: usize = 1 << 20;

/// For a launch whose first parameter is a view, and whose other bytes come from the text.
fn proved(kernel: &Arc<Verified>) -> Variant {
    let view = Grant { address: 1 << 40, len: 4096, writable: true, param: Some(0) };
    let bytes =
        view.address.to_le_bytes().into_iter().chain(kernel.module().text().bytes().rev().cycle());
    let params: Vec<u8> = bytes.take(kernel.signature().param_bytes as usize).collect();
    let proved = Prover::new(kernel.clone()).and_then(|prover| {
        prover.prove(&prover.premises([[7, 2, 1], [32, 3, 1]], 64, &params, &[view])?)
    });
    proved.map(Variant::from).unwrap_or_default()
}

/// Parses, verifies, proves and fences, and panics if anything is amiss.
pub fn exercise(source: &[u8]) {
    let lines = source.split(|byte| *byte == b'\n').count();
    let check =
        |error: Error| assert!(error.line as usize <= lines && error.message.is_ascii(), "{error}");
    crate::embedded_modules(source);
    let Ok(module) = Module::parse(source).map_err(check) else { return };
    module.statics().initial_values(module.variables(), 1 << 40).for_each(drop);
    let modules = [Arc::new(module)];
    for kernel in Verified::each(&modules).filter_map(|verdict| verdict.map_err(check).ok()) {
        assert_eq!(basic_blocks(kernel.function())[0].instructions.start, 0);
        let kernel = Arc::new(kernel);
        let variant =
            if source.len().is_multiple_of(2) { Variant::default() } else { proved(&kernel) };
        let fenced = Fenced::new(kernel, &variant);
        let text = fenced.ptx(Target::like(&modules));
        if text.len() < REREAD_BYTES
            && u64::from(fenced.param_bytes()) <= crate::limits::PARAM_BYTES
        {
            let reread = Module::parse(text.as_bytes()).and_then(|module| module.typed_kernel(0));
            assert!(reread.is_ok(), "{:?} in:\n{text}", reread.err());
        }
    }
}
