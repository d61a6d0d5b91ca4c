//! The worker's own side: it confines itself, opens its device, and runs what its parent sends.

use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{process, thread};

use parking_lot::Mutex;
use warpcell_device::{Code, Result, Watch, ensure, error};
use warpcell_device_cuda::nvrtc;

use super::wire::{self, Ending, Failure, News, Ready, SentOrder, Setup, Welcome};
use super::{DeviceLabel, confine, tolerate_gap};
use crate::call::Controls;
use crate::cuda::Trust;
use crate::job::{Compile, Executor};
use crate::{CudaOptions, Device, Observed, Output, Runtime};

/// How long the work of a failed job gets to end before the worker is given up.
const SETTLING: Duration = Duration::from_millis(250);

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
        let sent: SentOrder = wire::receive(&mut from, u64::MAX)?;
        let mut controls = Controls::default();
        if sent.wants_log {
            let tell = tell.clone();
            controls.log = Some(Arc::new(move |line, _| drop(tell(News::Log, &[line.as_bytes()]))));
        }
        if sent.wants_stdout {
            let tell = tell.clone();
            controls.stdout = Some(Arc::new(move |bytes| drop(tell(News::Stdout, &[bytes]))));
        }
        if sent.wants_progress {
            let tell = tell.clone();
            controls.progress =
                Some(Arc::new(move |done, total| drop(tell(News::Progress { done, total }, &[]))));
        }
        let order = sent.receive(&mut from, &mut codes, controls)?;
        let observed = executor.run(order, || drop(tell(News::Started, &[])));
        let (ending, blobs) = Ending::of(&observed, is_reusable(&executor.runtime, &observed));
        tell(News::Ended(Box::new(ending)), &blobs)?;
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
    let Setup { version, parent, device, settings, toolkit, include_folders } = setup;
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
    let policy = wire::policy_of(&settings)?;
    nvrtc::set_roots(toolkit.into_iter().map(Into::into).collect());

    let must_confine = policy.0.confine_workers;
    let tolerate = |outcome| tolerate_gap(outcome, must_confine);
    // Files come first, since their rules reach only later threads, and the driver starts some.
    let has_gpu = !device.trim().to_lowercase().starts_with("cpu");
    let include_folders = Vec::from_iter(include_folders.into_iter().map(PathBuf::from));
    let files = tolerate(confine::keep_to_driver_files(has_gpu, &include_folders))?;
    let device = Device::open(&device).map_err(|error| error.0)?;
    let calls = tolerate(confine::keep_to_needed_calls())?;

    let ready = Ready { device: DeviceLabel::of(&device), gap: files.clone().or(calls) };
    let trust = Trust { includes_beside: false, runs_unfenced: policy.0.trust_kernels };
    let compile = compiler(device.clone(), trust, files.is_none());
    let mut runtime = Runtime::new(device, policy).map_err(|error| error.0)?;
    let for_plugins = compile.clone();
    runtime.compiler = Some(Arc::new(move |source| {
        Ok(for_plugins(source, Path::new("source.cu"), &CudaOptions::new())?.ptx)
    }));
    Ok((Executor::new(runtime, compile), ready))
}

/// Each source gets a thread that can open nothing but CUDA's headers and the folders that its options name.
fn compiler(device: Device, trust: Trust, confines: bool) -> Compile {
    Arc::new(move |source, path, options| {
        nvrtc::version()?;
        let compile = || {
            if confines {
                confine::keep_thread_to(nvrtc::header_folders().chain(options.0.folders.clone()))
                    .map_err(|gap| error!(NoConfinement, "cannot confine the compiler: {gap}"))?;
            }
            device.compile(source, path, options, trust)
        };
        thread::scope(|threads| {
            let thread = thread::Builder::new()
                .spawn_scoped(threads, compile)
                .map_err(|cause| error!(OutOfMemory, "cannot start a thread: {cause}"))?;
            thread.join().unwrap_or_else(|_| Err(error!(CompileError, "the compiler failed")))
        })
    })
}
