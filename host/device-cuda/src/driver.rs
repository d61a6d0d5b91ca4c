//! Raw driver calls as `Result`s. cudarc panics on a missing library or symbol, so both are looked
//! for first.

use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUresult};
use warpcell_device::{Code, Error, Result, ensure, error};

const OLDEST_VERSION: u32 = 12000;

/// After some errors, every context of the process fails for good.
static LOST: OnceLock<Error> = OnceLock::new();

/// Calls a function of `cudarc::driver::sys` and gives its raw result.
macro_rules! attempt {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        static EXISTS: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
        match EXISTS.get_or_init(|| $crate::driver::symbol(stringify!($name)).is_some()) {
            true => cudarc::driver::sys::$name($($argument),*),
            false => cudarc::driver::sys::CUresult::CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER,
        }
    }};
}

/// Calls a function of `cudarc::driver::sys` and checks its result.
macro_rules! call {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::driver::check(stringify!($name), $crate::driver::attempt!($name($($argument),*)))
    };
}

/// The same for a function whose first parameter takes its result.
macro_rules! get {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        let mut result = std::mem::MaybeUninit::zeroed();
        $crate::driver::call!($name(result.as_mut_ptr(), $($argument),*))
            .map(|()| result.assume_init())
    }};
}

pub(crate) use {attempt, call, get};

/// A driver handle, which any thread may use.
#[derive(Clone, Copy)]
pub(crate) struct Raw<T>(pub T);

// SAFETY: the driver's handles are opaque and its calls are thread-safe. The exception, graphs, are
// changed only by the one thread that runs their instance.
unsafe impl<T> Send for Raw<*mut T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Raw<*mut T> {}

/// Whether the driver's library is installed, whatever state it is in.
pub fn is_present() -> bool {
    static PRESENT: OnceLock<bool> = OnceLock::new();
    // SAFETY: loading the driver runs only its own initialisers.
    *PRESENT.get_or_init(|| unsafe { sys::is_culib_present() })
}

/// Loads the driver's library, which starts no thread, and says where it lies. Only Linux tells.
pub fn driver_folder() -> Option<PathBuf> {
    let maps = is_present().then(|| std::fs::read_to_string("/proc/self/maps"))?.ok()?;
    let line = maps.lines().find(|line| line.contains("/libcuda.so"))?;
    Some(Path::new(&line[line.find('/')?..]).parent()?.into())
}

pub(crate) type Symbol = unsafe extern "C" fn();

pub(crate) fn symbol(name: &str) -> Option<Symbol> {
    if !is_present() {
        return None;
    }
    // SAFETY: the library is present and stays loaded. The caller casts to the real signature.
    unsafe { sys::culib().get::<Symbol>(name).ok().map(|found| *found) }
}

/// Starts the driver and gives its version.
pub(crate) fn start() -> Result<u32> {
    ensure!(
        is_present(),
        NoDevice,
        "the NVIDIA driver (libcuda) is not installed; it comes from your distribution or nvidia.com/drivers, and a container needs `--gpus all`"
    );
    let unusable = |cause| error!(NoDevice, "the NVIDIA driver is unusable: {cause}");
    // SAFETY: the flags must be 0, and the version is written to a local.
    let version = unsafe { call!(cuInit(0)).and_then(|()| get!(cuDriverGetVersion())) };
    let version = version.map_err(unusable)? as u32;
    ensure!(
        version >= OLDEST_VERSION,
        NoDevice,
        "the NVIDIA driver is for CUDA {}, and {} or later is needed",
        version_name(version),
        version_name(OLDEST_VERSION)
    );
    Ok(version)
}

pub(crate) fn version_name(version: u32) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}

pub(crate) fn lost() -> Option<Error> {
    LOST.get().cloned()
}

#[inline]
pub(crate) fn check(call: &str, result: CUresult) -> Result<()> {
    if result == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(failure(call, result)) }
}

/// Reads the result of a query on a stream or an event.
pub(crate) fn is_done(call: &str, result: CUresult) -> Result<bool> {
    if result == CUresult::CUDA_ERROR_NOT_READY {
        return Ok(false);
    }
    check(call, result).map(|()| true)
}

#[cold]
fn failure(call: &str, result: CUresult) -> Error {
    let (code, cause) = (code_of(result), describe(result));
    if code == Code::DeviceLost {
        let first = || error!(DeviceLost, "the GPU is lost to this process: {cause}");
        return LOST.get_or_init(first).clone();
    }
    Error::new(code, format!("{call}: {cause}"))
}

fn code_of(result: CUresult) -> Code {
    use CUresult::*;
    match result {
        CUDA_ERROR_OUT_OF_MEMORY => Code::OutOfMemory,
        CUDA_ERROR_NOT_SUPPORTED | CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER => Code::Unsupported,
        CUDA_ERROR_INVALID_PTX | CUDA_ERROR_UNSUPPORTED_PTX_VERSION => Code::BadPtx,
        CUDA_ERROR_CONTAINED
        | CUDA_ERROR_ECC_UNCORRECTABLE
        | CUDA_ERROR_ILLEGAL_ADDRESS
        | CUDA_ERROR_LAUNCH_TIMEOUT
        | CUDA_ERROR_ASSERT
        | CUDA_ERROR_HARDWARE_STACK_ERROR
        | CUDA_ERROR_ILLEGAL_INSTRUCTION
        | CUDA_ERROR_MISALIGNED_ADDRESS
        | CUDA_ERROR_INVALID_ADDRESS_SPACE
        | CUDA_ERROR_INVALID_PC
        | CUDA_ERROR_LAUNCH_FAILED
        | CUDA_ERROR_TENSOR_MEMORY_LEAK
        | CUDA_ERROR_MPS_CLIENT_TERMINATED
        | CUDA_ERROR_EXTERNAL_DEVICE => Code::DeviceLost,
        _ => Code::DeviceError,
    }
}

fn describe(result: CUresult) -> String {
    let mut text = std::ptr::null();
    // SAFETY: the driver writes a pointer to a static string, or leaves it null.
    let text = unsafe {
        let _ = attempt!(cuGetErrorString(result, &mut text));
        (!text.is_null()).then(|| CStr::from_ptr(text))
    };
    let text = text.map_or("unknown error".into(), CStr::to_string_lossy);
    format!("{text} (CUDA error {})", result as u32)
}
