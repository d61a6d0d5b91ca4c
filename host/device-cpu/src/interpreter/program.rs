use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use warpcell_ptx::{Error, Module, Verified};

use super::decode::Traces;
use super::memory::{VariableSpace, Variables};
use super::{Code, RamGrant, decode, limits};

/// One instance's copy of a module, with variables of its own.
pub struct Program {
    module: Arc<Module>,
    variables: Arc<Variables>,
    decoded: Mutex<Decoded>,
}

#[derive(Default)]
struct Decoded {
    kernels: HashMap<usize, Result<Arc<Code>, Error>>,
    bytes: u64,
}

impl Program {
    pub fn new(module: Arc<Module>) -> Result<Program, Error> {
        Self::beside_others(module, &VariableSpace::default())
    }

    /// A program whose variables have addresses apart from those of all others in the space.
    pub(crate) fn beside_others(
        module: Arc<Module>,
        space: &VariableSpace,
    ) -> Result<Program, Error> {
        let variables = Arc::new(Variables::new(&module, space)?);
        Ok(Program { module, variables, decoded: Mutex::default() })
    }

    /// The memory of `module.variables()[index]`, if it has any, with its generic address.
    pub(crate) fn variable(&self, index: u32) -> Option<&RamGrant> {
        self.variables.table.of_param(index as usize)
    }

    /// The code of `module.kernels()[index]`, or the line and reason of its refusal.
    pub fn kernel(&self, index: usize) -> Result<Arc<Code>, Error> {
        self.decode(index, Traces::new())
    }

    /// The same, where an access that the fence traces to some views may touch only those, as on a GPU.
    pub fn verified_kernel(&self, kernel: &Verified) -> Result<Arc<Code>, Error> {
        self.decode(kernel.index(), kernel.traced_accesses())
    }

    fn decode(&self, index: usize, traces: Traces) -> Result<Arc<Code>, Error> {
        let mut decoded = self.decoded.lock();
        if let Some(verdict) = decoded.kernels.get(&index) {
            return verdict.clone();
        }
        let verdict =
            decode::kernel(&self.module, &self.variables, index, traces).and_then(|code| {
                let bytes = decoded.bytes + code.bytes();
                Error::check_limit(
                    0,
                    "the size of the module's decoded kernels in bytes",
                    bytes,
                    limits::CODE_BYTES,
                )?;
                decoded.bytes = bytes;
                Ok(Arc::new(code))
            });
        if index < self.module.kernels().len() {
            decoded.kernels.insert(index, verdict.clone());
        }
        verdict
    }
}
