//! Memory of the application's, as a device gets it for one call.

use std::sync::atomic::AtomicU32;

use crate::Kind;

/// Host memory as the CPU device touches it. It is asked for its words only while the loan lasts.
pub type HostWords = Box<dyn AsRef<[AtomicU32]> + Send + Sync>;

pub struct Lent {
    pub address: u64,
    pub size: u64,
    pub kind: Kind,
    /// The same bytes, if the host can touch them and they are whole words.
    pub words: Option<HostWords>,
}
