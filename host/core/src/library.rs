//! What the instances of one plugin need not each do again: parse its PTX, verify its kernels, compile them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use warpcell_device::{Result, Vetted, error};
use warpcell_ptx::{self as ptx, Verified};

/// Past this, it starts anew. Instances keep what they use.
const MAX_BYTES: u64 = 256 << 20;
/// What a module holds, for each byte of its text.
const BYTES_PER_SOURCE_BYTE: u64 = 4;
const ENTRY_BYTES: u64 = 4 << 10;

#[derive(Default)]
pub struct Library {
    shelves: Mutex<Shelves>,
    is_prepared: AtomicBool,
}

#[derive(Default)]
struct Shelves {
    modules: HashMap<Vec<u8>, Arc<Parsed>>,
    bytes: u64,
}

pub(crate) struct Parsed {
    pub ptx: Arc<ptx::Module>,
    kernels: Mutex<HashMap<usize, Arc<Vetted>>>,
}

impl Library {
    /// From now on only a call that [prepares](crate::Scope::prepares) compiles a faster variant.
    pub fn set_prepared(&self) {
        self.is_prepared.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_prepared(&self) -> bool {
        self.is_prepared.load(Ordering::Relaxed)
    }

    pub(crate) fn find(&self, source: &[u8]) -> Option<Arc<Parsed>> {
        self.shelves.lock().modules.get(source).cloned()
    }

    pub(crate) fn parse(&self, source: Vec<u8>) -> Result<Arc<Parsed>> {
        if let Some(known) = self.find(&source) {
            return Ok(known);
        }
        let parsed = Arc::new(Parsed::new(&source)?);
        self.grow(
            BYTES_PER_SOURCE_BYTE * source.len() as u64
                + parsed.ptx.variables().iter().map(|it| it.initial.len() as u64).sum::<u64>(),
        );

        Ok(self.shelves.lock().modules.entry(source).or_insert(parsed).clone())
    }

    pub(crate) fn grow(&self, bytes: u64) {
        let mut shelves = self.shelves.lock();
        if shelves.bytes + bytes > MAX_BYTES {
            *shelves = Shelves::default();
        }
        shelves.bytes += bytes + ENTRY_BYTES;
    }
}

pub fn parse_ptx(source: &[u8]) -> Result<Arc<ptx::Module>> {
    ptx::Module::parse(source).map(Arc::new).map_err(|cause| error!(BadPtx, "{cause}"))
}

impl Parsed {
    pub fn new(source: &[u8]) -> Result<Self> {
        Ok(Self { ptx: parse_ptx(source)?, kernels: Mutex::default() })
    }

    pub fn find(&self, index: usize) -> Option<Arc<Vetted>> {
        self.kernels.lock().get(&index).cloned()
    }

    pub fn verify(&self, index: usize) -> Result<Arc<Vetted>> {
        let kernel =
            Verified::new(&self.ptx, index).map_err(|cause| error!(KernelRefused, "{cause}"))?;
        Ok(Arc::new(Vetted::new(kernel)))
    }

    pub fn keep(&self, index: usize, kernel: Arc<Vetted>) {
        self.kernels.lock().entry(index).or_insert(kernel);
    }
}
