//! Says which kernels would be accepted, without running anything.

use std::sync::Arc;

use warpcell_core::{check_limits, parse_ptx};
use warpcell_ptx::fence::{Assembly, Fenced, Target, Variant};
use warpcell_ptx::{Module, Verified, embedded_modules};

use crate::{Result, Runtime};

/// The verdict on each kernel of a file.
#[derive(Clone, Debug)]
pub struct Checked {
    modules: Vec<Arc<Module>>,
    /// For each kernel of each module, why it is refused.
    reasons: Vec<Option<String>>,
}

impl Runtime {
    /// Checks PTX text, or a plugin and the PTX that lies in it as text. Kernels that a plugin makes or
    /// unpacks as it runs are checked then. A kernel is judged as if the policy did not trust it.
    pub fn check(&self, file: &[u8]) -> Result<Checked> {
        let modules: Vec<Arc<Module>> = if file.starts_with(b"\0asm") {
            self.load(file)?;
            let numbered = embedded_modules(file).into_iter().zip(1..);
            numbered
                .map(|(text, number)| {
                    parse_ptx(text.as_bytes())
                        .map_err(|error| error.context(format_args!("its PTX module {number}")))
                })
                .collect::<Result<_, _>>()?
        } else {
            vec![parse_ptx(file)?]
        };
        let judge = |kernel: Result<Verified, warpcell_ptx::Error>| match kernel {
            Ok(kernel) => check_limits(kernel.signature(), self.device.0.info(), &self.policy)
                .err()
                .map(|error| format!("line {}: {error}", kernel.function().line)),
            Err(cause) => Some(cause.to_string()),
        };
        let reasons = Verified::each(&modules).map(judge).collect();
        Ok(Checked { modules, reasons })
    }
}

impl Checked {
    /// Each kernel's name and, if it is refused, the line and the reason.
    pub fn kernels(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let names = self
            .modules
            .iter()
            .flat_map(|module| module.kernels())
            .map(|kernel| kernel.name.as_str());
        names.zip(self.reasons.iter().map(Option::as_deref))
    }

    /// The accepted kernels as a GPU would get them, in one module. This is for reading: their names and
    /// parameters are the fence's, and may change in any release.
    pub fn fenced_ptx(&self) -> String {
        let mut assembly = Assembly::default();
        for (kernel, reason) in Verified::each(&self.modules).zip(&self.reasons) {
            if let (Ok(kernel), None) = (kernel, reason) {
                assembly.add(&Fenced::new(Arc::new(kernel), &Variant::default()), true);
            }
        }
        assembly.finish(Target::like(&self.modules))
    }
}
