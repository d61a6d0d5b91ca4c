//! Streams. Each has a thread while it has work, so idle instances cost none.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use warpcell_device::{
    Event, Executable, Kind, Memory, Op, Result, Stream, View, Watch, downcast, error,
};

use crate::event::CpuEvent;
use crate::execute::{CpuExecutable, SLICE_BYTES, Step};
use crate::memory::CpuMemory;
use crate::tenant::{Shared, handle_of};

/// How long a thread with nothing to do waits for more.
const LINGER: Duration = Duration::from_millis(50);

pub(crate) struct CpuStream(Arc<Worker>);

struct Worker {
    shared: Arc<Shared>,
    state: Mutex<State>,
    wake: Condvar,
}

#[derive(Default)]
struct State {
    steps: VecDeque<Step>,
    has_thread: bool,
    /// A step has left the list and is not finished.
    is_running: bool,
    is_closed: bool,
}

impl State {
    fn is_idle(&self) -> bool {
        self.steps.is_empty() && !self.is_running
    }
}

impl Worker {
    fn serve(&self) {
        loop {
            let mut state = self.state.lock();
            state.is_running = false;
            self.wake.wait_while_for(&mut state, |it| it.steps.is_empty() && !it.is_closed, LINGER);
            let Some(step) = state.steps.pop_front() else {
                state.has_thread = false;
                return;
            };
            state.is_running = true;
            drop(state);
            // A bug of ours must not strand those who wait for this stream.
            if panic::catch_unwind(AssertUnwindSafe(|| step.run(&self.shared))).is_err() {
                self.shared.fail(error!(DeviceError, "the CPU device failed on an operation"));
            }
        }
    }
}

impl CpuStream {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self(Arc::new(Worker { shared, state: Mutex::default(), wake: Condvar::new() }))
    }

    /// Steps are made once a thread is sure to run them, since making one renews its event.
    fn push<S: IntoIterator<Item = Step>>(&self, steps: impl FnOnce() -> Result<S>) -> Result<()> {
        let mut state = self.0.state.lock();
        if !state.has_thread {
            let worker = self.0.clone();
            thread::Builder::new()
                .name("warpcell-stream".into())
                .spawn(move || worker.serve())
                .map_err(|cause| error!(OutOfMemory, "cannot start a thread: {cause}"))?;
            state.has_thread = true;
        }
        state.steps.extend(steps()?);
        self.0.wake.notify_one();
        Ok(())
    }
}

impl Stream for CpuStream {
    fn handle(&self) -> u64 {
        handle_of(self)
    }

    fn allocate(&mut self, kind: Kind, size: u64, _watch: &Watch) -> Result<Box<dyn Memory>> {
        Ok(Box::new(self.0.shared.heap.allocate(kind, size, &self.0.shared.info)?))
    }

    fn submit(&mut self, op: &Op, _watch: &Watch) -> Result<()> {
        self.push(|| Ok([Step::bind(&Arc::new(op.clone()))?]))
    }

    fn replay(&mut self, executable: &Arc<dyn Executable>) -> Result<()> {
        self.push(|| downcast::<CpuExecutable>(executable.as_ref() as &dyn Any)?.steps())
    }

    fn upload(&mut self, target: &View, bytes: &[u8], watch: &Watch) -> Result<()> {
        self.mark()?.wait(watch)?;
        let ram = &CpuMemory::of(target)?.ram;
        for (index, slice) in (0..).zip(bytes.chunks(SLICE_BYTES as usize)) {
            watch.check()?;
            ram.write(target.offset + index * SLICE_BYTES, slice);
        }
        Ok(())
    }

    fn download(&mut self, source: &View, out: &mut Vec<u8>, watch: &Watch) -> Result<()> {
        self.mark()?.wait(watch)?;
        let ram = &CpuMemory::of(source)?.ram;
        for at in (0..source.size).step_by(SLICE_BYTES as usize) {
            watch.check()?;
            let end = out.len();
            out.resize(end + SLICE_BYTES.min(source.size - at) as usize, 0);
            ram.read(source.offset + at, &mut out[end..]);
        }
        Ok(())
    }

    fn mark(&mut self) -> Result<Arc<dyn Event>> {
        let event = CpuEvent::default();
        if !self.0.state.lock().is_idle() {
            self.push(|| Ok([Step::Raise(event.renew())]))?;
        }
        Ok(Arc::new(event))
    }
}

impl Drop for CpuStream {
    fn drop(&mut self) {
        self.0.state.lock().is_closed = true;
        self.0.wake.notify_one();
    }
}
