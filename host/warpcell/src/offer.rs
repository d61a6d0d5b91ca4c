//! Kernels that an application offers to its plugins.

use std::fmt;
use std::sync::Arc;

use crate::{Device, Kernel, Parameter, Request, Result};

/// A kernel that plugins can ask for by name, once it is given to [`Runtime::offer`](crate::Runtime::offer).
#[derive(Clone)]
pub struct Offer {
    pub(crate) offer: Arc<warpcell_core::Offer>,
    /// That of a trusted kernel.
    pub(crate) device: Option<Device>,
}

impl Offer {
    /// A kernel of some PTX, which is fenced like a plugin's own. So no argument can make it do harm.
    pub fn fenced(name: &str, ptx: impl AsRef<[u8]>, kernel: &str) -> Result<Self> {
        Ok(Self {
            offer: Arc::new(warpcell_core::Offer::fenced(name, ptx.as_ref(), kernel)?),
            device: None,
        })
    }

    /// A kernel that runs as it is, which may use all that the GPU has. `guard` sees each launch, and gives the
    /// reason for refusing it.
    ///
    /// # Safety
    ///
    /// `parameters` are the kernel's. Every launch that `guard` lets pass ends, and stays inside its views, whatever those
    /// hold, however they overlap, and while other kernels write them.
    #[expect(unsafe_code, reason = "the application vouches for its kernel")]
    pub unsafe fn trusted(
        name: &str,
        kernel: &Kernel,
        parameters: &[Parameter],
        guard: impl Fn(&Request<'_>) -> Result<(), String> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (device, on_device) = kernel.parts();
        let offer = warpcell_core::Offer::trusted(
            name,
            on_device,
            kernel.signature(),
            parameters,
            Box::new(guard),
        )?;
        Ok(Self { offer: Arc::new(offer), device: Some(device.clone()) })
    }
}

impl fmt::Debug for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Offer({:?})", self.offer.name)
    }
}
