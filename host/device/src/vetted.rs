//! A verified kernel, with what each device has compiled of it.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;
use warpcell_ptx::Verified;
use warpcell_ptx::flat::PointerUse;

/// All instances of a plugin share this. So do all runtimes that offer the kernel, which may be on several devices.
pub struct Vetted {
    pub kernel: Arc<Verified>,
    pub pointer_use: Arc<PointerUse>,
    /// Code that holds nothing of an instance's, by the [context](crate::Device::context) that it is loaded in.
    compiled: Mutex<Vec<(u64, Arc<dyn Any + Send + Sync>)>>,
}

impl Vetted {
    pub fn new(kernel: Verified) -> Self {
        let pointer_use = Arc::new(kernel.pointer_use());
        Self { kernel: Arc::new(kernel), pointer_use, compiled: Mutex::default() }
    }

    /// What the device of this context has kept.
    pub fn compiled<T: Any + Send + Sync>(&self, context: u64) -> Option<Arc<T>> {
        let compiled = self.compiled.lock();
        compiled.iter().find(|(known, _)| *known == context)?.1.clone().downcast().ok()
    }

    /// Keeps code for a context, unless another instance has been quicker.
    pub fn keep_compiled(&self, context: u64, code: Arc<dyn Any + Send + Sync>) {
        let mut compiled = self.compiled.lock();
        if compiled.iter().all(|(known, _)| *known != context) {
            compiled.push((context, code));
        }
    }
}
