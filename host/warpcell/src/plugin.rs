//! A compiled plugin.

use std::fmt;

use warpcell_core::Scope;

use crate::call::Controls;
use crate::wasm::{Linked, Running};
use crate::{Call, Instance, Output, Result, Runtime};

/// A compiled plugin. Clones are cheap, and can go to other threads. Each call and instance keeps what it needs,
/// so a plugin is replaced by putting a new one in its place.
#[derive(Clone)]
pub struct Plugin {
    pub(crate) runtime: Runtime,
    pub(crate) linked: Linked,
    pub(crate) sha256: std::sync::Arc<str>,
}

impl Plugin {
    /// The SHA-256 of its bytes, in hex.
    pub fn sha256(&self) -> &str {
        &self.sha256
    }

    /// Makes an instance. Its start-up code runs under the policy's deadline.
    pub fn instantiate(&self) -> Result<Instance> {
        let (mut running, entries) = self.boot(self.runtime.scope()?, &Controls::default())?;
        running.host().scope.end_call();
        Ok(Instance::new(self.sha256.clone(), running, entries))
    }

    /// Runs one call in an instance of its own. The start-up code shares the call's deadline, cancel
    /// handle and log.
    pub fn call(&self, call: Call) -> Result<Output> {
        self.call_in(self.runtime.scope()?, call)
    }

    /// As [`call`](Self::call), and compiles the kernels that the call uses, with the faster variants that its
    /// launches can be proved to allow. From then on only `prepare` compiles a variant, which stalls the process;
    /// a launch for which none is ready runs with its checks. Only a view of more than 2 GiB, or a larger block
    /// than that code has registers for, still needs compiling.
    pub fn prepare(&self, call: Call) -> Result<Output> {
        let mut scope = self.runtime.scope()?;
        scope.prepares = true;
        self.call_in(scope, call).inspect(|_| self.runtime.library.set_prepared())
    }

    /// The names of its tests. This makes an instance to ask.
    pub fn tests(&self) -> Result<Vec<String>> {
        Ok(self.boot(self.runtime.scope()?, &Controls::default())?.0.tests()?)
    }

    pub(crate) fn call_in(&self, scope: Scope, call: Call) -> Result<Output> {
        let (running, entries) = self.boot(scope, &call.controls)?;
        Instance::new(self.sha256.clone(), running, entries).call(call)
    }

    fn boot(&self, scope: Scope, controls: &Controls) -> Result<(Running, Vec<String>)> {
        let _span = tracing::info_span!("instantiate", plugin = self.sha256()).entered();
        Ok(Running::boot(&self.linked, self.runtime.device.clone(), scope, controls)?)
    }
}

impl fmt::Debug for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Plugin({})", self.sha256)
    }
}
