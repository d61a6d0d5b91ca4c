//! Says which kernels would be accepted, without running anything.

use std::sync::Arc;

use warpcell_core::{check_limits, parse_ptx};
use warpcell_ptx::fence::{Assembly, Fenced, Target, Variant};
use warpcell_ptx::{Module, Verified, embedded_modules};

use crate::{Result, Runtime};

const WASM_MAGIC: &[u8] = b"\0asm";

/// The verdict on each kernel of a file.
#[derive(Clone, Debug)]
pub struct Checked {
    modules: Vec<Arc<Module>>,
    /// For each kernel of each module, why it is refused.
    reasons: Vec<Option<String>>,
    architecture: u32,
}

impl Runtime {
    /// Checks PTX text, or a plugin and the PTX that lies in it as text. Kernels that a plugin makes or
    /// unpacks as it runs are checked then. A kernel is judged as if the policy did not trust it.
    pub fn check(&self, file: &[u8]) -> Result<Checked> {
        if file.starts_with(WASM_MAGIC) {
            self.load(file)?;
        }
        self.check_kernels(file)
    }

    /// As `check`, but a plugin's own code is not compiled.
    #[doc(hidden)]
    pub fn check_kernels(&self, file: &[u8]) -> Result<Checked> {
        let modules: Vec<Arc<Module>> = if file.starts_with(WASM_MAGIC) {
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
        let (mut reasons, mut architecture) = (Vec::new(), Target::OLDEST_ARCHITECTURE);
        for kernel in Verified::each(&modules) {
            match kernel.and_then(|kernel| self.check_fit(&kernel).map(|()| kernel)) {
                Ok(kernel) => {
                    architecture = architecture.max(kernel.oldest_architecture());
                    reasons.push(None);
                }
                Err(cause) => reasons.push(Some(cause.to_string())),
            }
        }
        Ok(Checked { modules, reasons, architecture })
    }

    /// Refuses a kernel that the device or the policy has no room for.
    fn check_fit(&self, kernel: &Verified) -> Result<(), warpcell_ptx::Error> {
        let (info, function) = (self.device.0.info(), kernel.function());
        kernel.check_target(info.target())?;
        check_limits(kernel.signature(), info, &self.policy).map_err(|error| {
            warpcell_ptx::Error::new(function.line, error.message)
                .at(kernel.module(), kernel.module().definition(function.id))
        })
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

    /// The oldest compute capability that runs all of the accepted kernels, such as 80 for 8.0.
    pub fn oldest_architecture(&self) -> u32 {
        self.architecture
    }

    /// The accepted kernels as a GPU would get them, in one module. This is for reading: their names and
    /// parameters are the fence's, and may change in any release.
    pub fn fenced_ptx(&self) -> String {
        let (mut assembly, mut target) = (Assembly::default(), Target::like(&self.modules));
        for (kernel, reason) in Verified::each(&self.modules).zip(&self.reasons) {
            if let (Ok(kernel), None) = (kernel, reason) {
                target = target.raised_for(&kernel);
                assembly.add(&Fenced::new(Arc::new(kernel), &Variant::default()), true);
            }
        }
        assembly.finish(target)
    }
}
