//! Events. Waits poll, because the driver's own cannot be interrupted.

use std::any::Any;
use std::mem::transmute;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUevent, CUevent_flags, CUresult};
use parking_lot::Mutex;
use warpcell_device::{Event, EventFlags, Result, Watch, downcast, error};

use crate::driver::{self, Raw, attempt, call, get};
use crate::gpu::Gpu;

/// A wait first asks for this long without yielding, which is a system call that can outlast a small kernel.
const TIGHT_SPIN: Duration = Duration::from_micros(50);

/// Untimed events that no stream needs now.
#[derive(Default)]
pub(crate) struct Spares(Mutex<Vec<Raw<CUevent>>>);

/// What becomes of the handle when the event is dropped.
enum Fate {
    Destroyed,
    Spare,
    LeftAlone,
}

pub(crate) struct CudaEvent {
    gpu: &'static Gpu,
    raw: Raw<CUevent>,
    fate: Fate,
    is_blocking: bool,
}

impl CudaEvent {
    pub fn new(gpu: &'static Gpu, flags: EventFlags) -> Result<Self> {
        let _current = gpu.context.enter()?;
        let bits = [
            (!flags.timing, CUevent_flags::CU_EVENT_DISABLE_TIMING),
            (flags.blocking, CUevent_flags::CU_EVENT_BLOCKING_SYNC),
            (flags.ipc, CUevent_flags::CU_EVENT_INTERPROCESS),
        ];
        let bits = bits.into_iter().filter(|(is_on, _)| *is_on).map(|(_, bit)| bit as u32).sum();
        // SAFETY: the handle is written to a local.
        let raw = Raw(unsafe { get!(cuEventCreate(bits)) }?);
        Ok(Self { gpu, raw, fate: Fate::Destroyed, is_blocking: flags.blocking })
    }

    pub fn foreign(gpu: &'static Gpu, handle: u64) -> Self {
        Self { gpu, raw: Raw(handle as CUevent), fate: Fate::LeftAlone, is_blocking: false }
    }

    /// An event for the work on `stream` so far. The context is current.
    pub fn mark(gpu: &'static Gpu, stream: sys::CUstream) -> Result<Self> {
        let spare = gpu.marks.0.lock().pop();
        let mut event = match spare {
            Some(raw) => Self { gpu, raw, fate: Fate::Spare, is_blocking: false },
            None => Self::new(gpu, EventFlags::default())?,
        };
        event.fate = Fate::Spare;
        // SAFETY: both handles are live.
        unsafe { call!(cuEventRecord(event.raw.0, stream)) }?;
        Ok(event)
    }

    pub fn raw_of(event: &dyn Event) -> Result<CUevent> {
        Ok(downcast::<Self>(event as &dyn Any)?.raw.0)
    }

    fn query(&self) -> Result<bool> {
        // SAFETY: the event is live.
        driver::is_done("cuEventQuery", unsafe { attempt!(cuEventQuery(self.raw.0)) })
    }
}

impl Event for CudaEvent {
    fn handle(&self) -> u64 {
        self.raw.0 as u64
    }

    fn is_done(&self) -> Result<bool> {
        let _current = self.gpu.context.enter()?;
        self.query()
    }

    fn wait(&self, watch: &Watch) -> Result<()> {
        let _current = self.gpu.context.enter()?;
        match self.is_blocking {
            true => watch.poll_spinning(Duration::ZERO, || self.query()),
            false => {
                let since = Instant::now();
                while since.elapsed() < TIGHT_SPIN {
                    if self.query()? {
                        return Ok(());
                    }
                }
                watch.poll(|| self.query())
            }
        }
    }

    fn nanoseconds_since(&self, start: &dyn Event) -> Result<i64> {
        type Elapsed = unsafe extern "C" fn(*mut f32, CUevent, CUevent) -> CUresult;
        // The second name is new in CUDA 12.8, and cudarc binds only one of them.
        static ELAPSED: LazyLock<Option<driver::Symbol>> = LazyLock::new(|| {
            driver::symbol("cuEventElapsedTime_v2").or_else(|| driver::symbol("cuEventElapsedTime"))
        });
        let elapsed =
            ELAPSED.ok_or_else(|| error!(Unsupported, "the driver cannot time events"))?;
        let _current = self.gpu.context.enter()?;
        let (start, mut milliseconds) = (Self::raw_of(start)?, 0.0);
        // SAFETY: both names have this signature, and both events are live.
        let result = unsafe {
            transmute::<driver::Symbol, Elapsed>(elapsed)(&mut milliseconds, start, self.raw.0)
        };
        driver::check("cuEventElapsedTime", result)?;
        Ok((f64::from(milliseconds) * 1e6).round() as i64)
    }
}

impl Drop for CudaEvent {
    fn drop(&mut self) {
        match self.fate {
            Fate::Spare => return self.gpu.marks.0.lock().push(self.raw),
            Fate::LeftAlone => return,
            Fate::Destroyed => {}
        }
        let _current = self.gpu.context.enter();
        // SAFETY: this is the event's one owner. Destroying it does not wait.
        drop(unsafe { call!(cuEventDestroy_v2(self.raw.0)) });
    }
}
