//! Choosing a device.

use std::fmt;
use std::sync::Arc;

use warpcell_core::{Meter, Scope, Size, choices, parse_size, quoted};
use warpcell_device::{self as inner, Capability, ensure, error};
use warpcell_device_cpu as cpu;
use warpcell_device_cuda as cuda;

use crate::{ContextHandle, Error, Result, Value};

/// A GPU, or the CPU standing in for one.
#[derive(Clone)]
pub struct Device(pub(crate) Arc<dyn inner::Device>);

impl Device {
    /// Opens `auto`, `cuda`, `cuda:N`, `cpu` or `cpu:PROFILE`. Only `auto` falls back from the
    /// first GPU to the CPU. A profile may be given another capacity, as in `cpu:h100:64MiB`.
    pub fn open(name: &str) -> Result<Self> {
        let lowercase = name.trim().to_lowercase();
        let device = match lowercase
            .split_once(':')
            .map_or((&*lowercase, None), |(a, b)| (a, Some(b)))
        {
            ("auto", None) => return Self::open("cuda").or_else(|_| Self::open("cpu")),
            ("cuda", ordinal) => ordinal.unwrap_or("0").parse().ok().map(cuda::open).transpose()?,
            ("cpu", profile) => open_cpu(profile.unwrap_or(cpu::DEFAULT_PROFILE))?,
            _ => None,
        };
        let unknown = || {
            let profiles: Vec<String> = cpu_names().collect();
            let known = ["auto", "cuda", "cuda:0", "cpu"].into_iter();
            let hint = choices(name, known.chain(profiles.iter().map(String::as_str)));
            error!(Usage, "there is no device {}; {hint}", quoted(name))
        };
        Ok(Self(device.ok_or_else(unknown)?))
    }

    /// Why `auto` takes the CPU on a machine that has NVIDIA's driver, unless its GPUs are hidden on purpose.
    #[doc(hidden)]
    pub fn gpu_problem() -> Option<Error> {
        let visible = std::env::var_os("CUDA_VISIBLE_DEVICES");
        let is_hidden = visible.is_some_and(|list| list.is_empty() || list == "-1");
        (cuda::has_driver() && !is_hidden).then(|| Self::open("cuda").err())?
    }

    /// The GPU of one of the application's contexts. [`open`](Self::open) takes the primary one, which is also what
    /// the CUDA runtime uses.
    ///
    /// # Safety
    ///
    /// The context lives as long as the process.
    #[expect(unsafe_code, reason = "the handle is the application's")]
    pub unsafe fn from_context(context: ContextHandle) -> Result<Self> {
        // SAFETY: the caller vouches for it.
        Ok(Self(unsafe { cuda::open_context(context.0) }?))
    }

    /// Room for the host's own copies, under no limit.
    pub(crate) fn scope(&self) -> inner::Result<Scope> {
        let policy = warpcell_core::Policy { device_bytes: u64::MAX, ..Default::default() };
        Scope::new(self.0.clone(), Arc::new(policy), Meter::total(), Arc::default())
    }

    /// Refuses something of this device's for work in another context.
    pub(crate) fn check_own(&self, context: u64, what: &str) -> inner::Result<()> {
        ensure!(
            self.0.context() == context,
            BadInput,
            "the {what} is of {}, in another context than the work",
            self.name()
        );
        Ok(())
    }

    /// The names of all devices on this machine, GPUs first.
    pub fn names() -> Vec<String> {
        let gpus = (0..cuda::count().unwrap_or(0)).map(|ordinal| format!("cuda:{ordinal}"));
        gpus.chain(cpu_names()).collect()
    }

    /// Its full name, such as `cuda:0` or `cpu:h100`.
    pub fn name(&self) -> &str {
        &self.0.info().name
    }

    /// Its model, for a person.
    pub fn description(&self) -> &str {
        &self.0.info().description
    }

    /// Its figures and capabilities, by the names that plugins ask for.
    pub fn properties(&self) -> Vec<(&'static str, Value)> {
        let info = self.0.info();
        let figures =
            info.attributes().into_iter().map(|(name, n)| (name, Value::Integer(n as i64)));
        let capabilities =
            Capability::ALL.iter().map(|it| (it.as_str(), Value::Bool(info.has(*it))));
        figures.chain(capabilities).collect()
    }
}

fn open_cpu(name: &str) -> inner::Result<Option<Arc<dyn inner::Device>>> {
    let Some((profile, capacity)) = name.split_once(':') else { return Ok(cpu::open(name, None)) };
    let bytes =
        parse_size(capacity).map_err(|cause| error!(Usage, "the device's capacity: {cause}"))?;
    Ok(cpu::open(profile, Some((bytes, &Size(bytes).to_string().replace(' ', "")))))
}

fn cpu_names() -> impl Iterator<Item = String> {
    cpu::PROFILES.iter().map(|profile| format!("cpu:{profile}"))
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({})", self.name())
    }
}
