//! The worker's own side: it confines itself, opens its device, and runs what its parent sends.

use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{process, thread};

use parking_lot::Mutex;
use warpcell_device::{Code, Result, Watch, ensure, error};
use warpcell_device_cuda::nvrtc::{self, Includes};

use super::confine;
use super::wire::{self, Failure, News, Ready, Request, Setup, Verdict, Welcome};
use crate::call::Controls;
use crate::job::{Compile, Executor};
use crate::{Device, Observed, Output, Policy, Runtime};

/// How long the work of a failed job gets to end before the worker is given up.
const SETTLING: Duration = Duration::from_millis(250);
/// The compiler recurses deeply.
const COMPILER_STACK_BYTES: usize = 256 << 20;

pub(super) fn serve() -> ! {
    confine::leave_parent_behind();
    process::exit(if converse().is_ok() { 0 } else { 4 })
}

fn converse() -> io::Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (mut from, to) = (BufReader::new(socket.try_clone()?), Arc::new(Mutex::new(socket)));
    let opened = open(wire::receive(&mut from, u64::MAX)?);
    let (mut executor, ready) = match opened {
        Ok(opened) => opened,
        Err(error) => return wire::send(&mut *to.lock(), &Welcome::Err(Failure::of(&error)), &[]),
    };
    wire::send(&mut *to.lock(), &Welcome::Ok(ready), &[])?;

    let tell = move |news: News, blobs: &[&[u8]]| wire::send(&mut *to.lock(), &news, blobs);
    let mut codes = vec![Arc::default(); wire::SLOTS];
    loop {
        let request: Request = wire::receive(&mut from, u64::MAX)?;
        let (log, progress) = (tell.clone(), tell.clone());
        let controls = Controls {
            log: request
                .wants_log
                .then(|| Arc::new(move |line: &str| drop(log(News::Log, &[line.as_bytes()]))) as _),
            progress: request.wants_progress.then(|| {
                Arc::new(move |done, total| drop(progress(News::Progress(done, total), &[]))) as _
            }),
            ..Controls::default()
        };
        let order = request.receive(&mut from, &mut codes, controls)?;
        let observed = executor.run(&order, || drop(tell(News::Started, &[])));
        let (verdict, blobs) = Verdict::of(&observed, is_reusable(&executor.runtime, &observed));
        tell(News::Verdict(Box::new(verdict)), &blobs)?;
    }
}

/// Whether nothing of the job is left, and the device still works.
fn is_reusable(runtime: &Runtime, observed: &Observed<Output>) -> bool {
    let Err(error) = &observed.result else { return true };
    let is_idle = || !Watch::has_offloaded_work() && !warpcell_core::has_unsettled_work();
    !matches!(error.0.code, Code::DeviceLost | Code::DeviceError)
        && Watch::new(SETTLING, None).poll(|| Ok(is_idle())).is_ok()
        && runtime.scope().is_ok()
}

fn open(setup: Setup) -> Result<(Executor, Ready)> {
    let Setup { version, parent, device, settings, toolkit } = setup;
    ensure!(
        version == wire::VERSION,
        Usage,
        "the worker is of Warpcell {}, not {version}",
        wire::VERSION
    );
    ensure!(
        std::os::unix::process::parent_id() == parent,
        WorkerLost,
        "the worker's parent is not the process that it serves"
    );
    let mut policy = Policy::default();
    settings.iter().try_for_each(|(key, value)| policy.0.set(key, value))?;
    nvrtc::set_roots(toolkit.into_iter().map(Into::into).collect());

    let must_confine = policy.0.confine_workers;
    let tolerate = |outcome: Result<(), String>| match outcome {
        Err(gap) if must_confine => Err(error!(
            NoConfinement,
            "this system cannot confine a worker: {gap}. `workers.confine = false` runs it all the same"
        )),
        outcome => Ok(outcome.err()),
    };
    // Files come first, since their rules reach only later threads, and the driver starts some.
    let files =
        tolerate(confine::keep_to_driver_files(!device.trim().to_lowercase().starts_with("cpu")))?;
    let device = Device::open(&device).map_err(|error| error.0)?;
    let calls = tolerate(confine::keep_to_needed_calls())?;

    let ready = Ready {
        device: [device.name().into(), device.description().into()],
        gap: files.clone().or(calls),
    };
    let compile = compiler(device.clone(), policy.0.trust_kernels, files.is_none());
    let (mut runtime, for_plugins) =
        (Runtime::new(device, policy).map_err(|error| error.0)?, compile.clone());
    runtime.compiler = Some(Arc::new(move |source| for_plugins(source, Path::new("source.cu"))));
    Ok((Executor::new(runtime, compile), ready))
}

/// Each source gets a thread that can open nothing but the headers.
fn compiler(device: Device, is_trusted: bool, confines: bool) -> Compile {
    Arc::new(move |source, path| {
        nvrtc::version()?;
        let compile = || {
            if confines {
                confine::keep_thread_to(nvrtc::header_folders())
                    .map_err(|gap| error!(NoConfinement, "cannot confine the compiler: {gap}"))?;
            }
            device.compile(source, path, Includes::Nowhere, is_trusted)
        };
        thread::scope(|threads| {
            let thread = thread::Builder::new()
                .stack_size(COMPILER_STACK_BYTES)
                .spawn_scoped(threads, compile);
            let thread =
                thread.map_err(|cause| error!(OutOfMemory, "cannot start a thread: {cause}"))?;
            thread.join().unwrap_or_else(|_| Err(error!(CompileError, "the compiler failed")))
        })
    })
}
