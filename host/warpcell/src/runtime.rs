//! A device and a policy, under which plugins are loaded.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use warpcell_core::{Compiler, Journal, Library, Meter, Scope, Scrutiny, Size, WarningSink};
use warpcell_device::{self as inner, Code, ensure};

use crate::file::read_file;
use crate::wasm::Linked;
use crate::{Device, Error, Launch, Launched, Offer, Plugin, Policy, Result};

const SANITIZING: Scrutiny = Scrutiny {
    sanitizes: true,
    times: false,
    counts_kernels: false,
    is_brief: true,
    failed_allocation: None,
    failed_launch: None,
};

/// Loads plugins for one device under one policy. Clones are cheap, and can go to other threads.
#[derive(Clone)]
pub struct Runtime {
    pub(crate) device: Device,
    pub(crate) policy: Arc<warpcell_core::Policy>,
    device_memory: Arc<Meter>,
    /// Each plugin's copy of the runtime has its own.
    pub(crate) library: Arc<Library>,
    offers: Arc<Vec<Arc<warpcell_core::Offer>>>,
    pub(crate) compiler: Option<Compiler>,
    /// Whether every instance runs under the sanitizer.
    sanitizes: bool,
    /// Takes the warnings of work that no harness watches.
    on_warning: Option<WarningSink>,
}

impl Runtime {
    /// The policy applies to each instance by itself.
    pub fn new(device: Device, policy: Policy) -> Result<Self> {
        Ok(Self {
            device,
            policy: Arc::new(policy.0),
            device_memory: Meter::total(),
            library: Arc::default(),
            offers: Arc::default(),
            compiler: None,
            sanitizes: false,
            on_warning: None,
        })
    }

    /// Limits the device and managed memory of all its instances together, for plugins that are loaded from here on.
    #[must_use]
    pub fn with_budget(self, bytes: u64) -> Self {
        Self { device_memory: Meter::bytes("Runtime::with_budget", bytes), ..self }
    }

    /// Has all its instances run under the [sanitizer](crate::Harness::sanitize).
    #[doc(hidden)]
    pub fn sanitized(self) -> Result<Self> {
        SANITIZING.check(&*self.device.0)?;
        Ok(Self { sanitizes: true, ..self })
    }

    /// Takes the warnings that a [harness](crate::Observed::warnings) would have, of work that has none.
    #[doc(hidden)]
    pub fn on_warning(self, sink: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_warning: Some(Arc::new(sink)), ..self }
    }

    /// Offers a kernel to plugins that are loaded from here on, in place of any other of that name.
    pub fn offer(mut self, offer: Offer) -> Result<Self> {
        offer
            .device
            .iter()
            .try_for_each(|device| device.check_own(self.device.0.context(), "kernel"))?;
        let offers = Arc::make_mut(&mut self.offers);
        offers.retain(|known| known.name != offer.offer.name);
        offers.push(offer.offer);
        Ok(self)
    }

    /// Its device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Compiles a plugin: a component, or a core module built with `wit-bindgen`.
    pub fn load(&self, wasm: &[u8]) -> Result<Plugin> {
        self.load_if(wasm, None)
    }

    /// Compiles a plugin only if its bytes have this SHA-256, in hex.
    pub fn load_pinned(&self, wasm: &[u8], sha256: &str) -> Result<Plugin> {
        self.load_if(wasm, Some(sha256.trim()))
    }

    fn load_if(&self, wasm: &[u8], pin: Option<&str>) -> Result<Plugin> {
        let (size, limit) = (wasm.len() as u64, self.policy.plugin_bytes);
        ensure!(
            size <= limit,
            BadPlugin,
            "its {} pass the limit of {} (`limits.plugin`)",
            Size(size),
            Size(limit)
        );
        let sha256 = hex::encode(Sha256::digest(wasm));
        ensure!(
            pin.is_none_or(|pin| pin.eq_ignore_ascii_case(&sha256)),
            BadPlugin,
            "its SHA-256 is {sha256}, not the pinned {}",
            pin.unwrap_or_default()
        );
        let _span = tracing::info_span!("load", plugin = sha256, bytes = size).entered();
        let linked = Linked::compile(wasm, &self.policy)?;
        Ok(Plugin { runtime: self.with_own_library(), sha256: sha256.into(), linked })
    }

    /// Reads and compiles a plugin.
    pub fn load_file(&self, path: impl AsRef<Path>) -> Result<Plugin> {
        let path = path.as_ref();
        let wasm = read_file(path, self.policy.plugin_bytes, Code::BadPlugin).map_err(Error);
        wasm.and_then(|wasm| self.load(&wasm))
            .map_err(|error| Error(error.0.context(path.display())))
    }

    /// Runs one kernel with no plugin, under the same checks and policy.
    pub fn launch(&self, launch: Launch) -> Result<Launched> {
        Ok(launch.run(self.scope()?)?)
    }

    /// The bytes of device and managed memory that this runtime's instances hold now.
    pub fn device_memory_in_use(&self) -> u64 {
        self.device_memory.used()
    }

    /// The same under another policy, for plugins that are loaded from here on.
    pub(crate) fn under(&self, Policy(policy): Policy) -> Self {
        Self { policy: Arc::new(policy), ..self.clone() }
    }

    pub(crate) fn with_own_library(&self) -> Self {
        Self { library: Arc::default(), ..self.clone() }
    }

    pub(crate) fn scope(&self) -> inner::Result<Scope> {
        let mut scope = Scope::new(
            self.device.0.clone(),
            self.policy.clone(),
            self.device_memory.clone(),
            self.library.clone(),
        )?;
        (scope.offers, scope.compiler) = (self.offers.clone(), self.compiler.clone());
        scope.on_warning = self.on_warning.clone();
        if self.sanitizes {
            let journal = Journal::warning_to(self.on_warning.clone());
            scope.observe(SANITIZING, Arc::new(journal.into()))?;
        }
        Ok(scope)
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").field("device", &self.device).finish_non_exhaustive()
    }
}
