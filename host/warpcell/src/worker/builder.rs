//! Builds a stranger's program in a process of its own, which confines itself and then starts the compilers.
//!
//! A worker cannot do this, since it may start no program. The parent believes a builder no more than a worker: the
//! plugin that comes back is checked as any other is.

use std::ffi::OsString;
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use warpcell_core::Size;
use warpcell_device::{Cancel, Code, Error, Result, ensure, error};
use warpcell_toolchain::{Source, Toolchain};

use super::child::{Child, Role};
use super::wire::{self, Failure, SentCudaOptions};
use super::{confine, tolerate_gap};
use crate::file::read_file;
use crate::{Built, Policy, Sources};

/// How many compilers run at once: a source's two passes. They share `workers.memory`.
const COMPILERS: u64 = 2;
const MAX_SOURCE_BYTES: u64 = 64 << 20;
const MAX_SCRATCH_FILE_BYTES: u64 = 1 << 30;
const MAX_WARNING_BYTES: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
struct Request {
    version: String,
    /// Each source's text is a blob.
    names: Vec<OsString>,
    options: SentCudaOptions,
    is_cxx20: bool,
    must_confine: bool,
    bytes_for_each: u64,
    time: Duration,
    max_plugin_bytes: u64,
}

/// The compilers' warnings, with the plugin as a blob.
type Answer = std::result::Result<String, Failure>;

pub(crate) fn build(
    sources: &Sources,
    command: &[OsString],
    Policy(policy): &Policy,
    cancel: Option<Cancel>,
) -> Result<Built> {
    let toolchain = Toolchain::locate()?;
    // The builder may not write there, so libraries that a new release has changed are compiled now.
    toolchain.require(&|_| {})?;
    let texts = sources.files.iter().map(|Source { name, text }| match text {
        Some(text) => Ok(text.clone()),
        None => read_file(name, MAX_SOURCE_BYTES, Code::BadInput)
            .map(Into::into)
            .map_err(|error| error.context(name.display())),
    });
    let texts: Vec<_> = texts.collect::<Result<_>>()?;
    let scratch = tempfile::Builder::new().prefix("warpcell-").tempdir();
    let scratch =
        scratch.map_err(|cause| error!(NoCompiler, "cannot make a scratch folder: {cause}"))?;

    let variables = [
        ("WARPCELL_TOOLCHAIN", toolchain.folder().into()),
        ("TMPDIR", scratch.path().into()),
        ("RAYON_NUM_THREADS", COMPILERS.to_string().into()),
    ];
    let mut child = Child::start(command, Role::Builder, &variables, policy.worker_bytes)?;
    let time = policy.worker_setup;
    child.cancel = cancel;
    child.allow(
        time,
        error!(
            Timeout,
            "building passed its limit of {time:?} (`workers.setup`), and the compilers were killed"
        ),
    );
    let request = Request {
        version: wire::VERSION.into(),
        names: sources.files.iter().map(|source| source.name.clone().into()).collect(),
        options: SentCudaOptions::of(&sources.options),
        is_cxx20: sources.is_cxx20,
        must_confine: policy.confine_workers,
        bytes_for_each: policy.worker_bytes / COMPILERS,
        time,
        max_plugin_bytes: policy.plugin_bytes,
    };
    let mut converse = || {
        wire::send(&mut child, &request, &Vec::from_iter(texts.iter().map(|text| &**text)))?;
        Ok(match wire::receive::<Answer>(&mut child, wire::SMALL_FRAME)? {
            Err(failure) => Err(failure.into_error()),
            Ok(warnings) => Ok(Built {
                wasm: wire::receive_blob(&mut child, &mut { policy.plugin_bytes })?.into(),
                warnings: Vec::from_iter(Some(warnings).filter(|text| !text.is_empty())),
            }),
        })
    };
    converse().map_err(|cause| child.explain(cause))?
}

/// The builder's own side.
pub(super) fn serve() -> ! {
    confine::leave_parent_behind();
    process::exit(if answer().is_ok() { 0 } else { 4 })
}

fn answer() -> io::Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut from = BufReader::new(socket.try_clone()?);
    let request: Request = wire::receive(&mut from, u64::MAX)?;
    let mut sources = Sources::new().cxx20(request.is_cxx20);
    for name in &request.names {
        sources = sources.text(name, wire::receive_blob(&mut from, &mut { u64::MAX })?);
    }
    match build_confined(sources, request) {
        Err(error) => wire::send(&mut socket, &Answer::Err(Failure::of(&error)), &[]),
        Ok(Built { wasm, warnings }) => {
            let mut warnings = warnings.join("\n");
            warnings.truncate(warnings.floor_char_boundary(MAX_WARNING_BYTES));
            wire::send(&mut socket, &Answer::Ok(warnings), &[&wasm])
        }
    }
}

fn build_confined(sources: Sources, request: Request) -> Result<Built> {
    let Request { version, options, must_confine, bytes_for_each, time, max_plugin_bytes, .. } =
        request;
    ensure!(
        version == wire::VERSION,
        Usage,
        "the builder is of Warpcell {}, not {version}",
        wire::VERSION
    );
    let sources = sources.cuda_options(options.read()?);
    let toolchain = Toolchain::locate()?;
    limit_each_process(bytes_for_each, time)
        .map_err(|cause| error!(NoConfinement, "cannot bound the compilers: {cause}"))?;
    let (folders, scratch) = (&sources.options.0.folders, std::env::temp_dir());
    let confined = [
        confine::keep_to_compiler_files(toolchain.folder(), folders, &scratch),
        confine::keep_to_compiler_calls(),
    ];
    confined.into_iter().try_for_each(|outcome| tolerate_gap(outcome, must_confine).map(drop))?;

    let built = sources.build_here(&|_| {}).map_err(|error| explain(error, bytes_for_each))?;
    let size = built.wasm.len() as u64;
    ensure!(
        size <= max_plugin_bytes,
        BadPlugin,
        "the program's {} pass the limit of {} (`limits.plugin`)",
        Size(size),
        Size(max_plugin_bytes)
    );
    Ok(built)
}

/// The limit on time ends the compilers even if the parent is killed first.
fn limit_each_process(bytes: u64, time: Duration) -> io::Result<()> {
    for (resource, most) in [
        (Resource::As, bytes),
        (Resource::Fsize, MAX_SCRATCH_FILE_BYTES),
        (Resource::Cpu, time.as_secs().saturating_add(1)),
    ] {
        let most = Some(getrlimit(resource).maximum.map_or(most, |already| already.min(most)));
        setrlimit(resource, Rlimit { current: most, maximum: most })?;
    }
    Ok(())
}

/// A compiler cannot know that its failure is the confinement's doing.
fn explain(error: Error, bytes_for_each: u64) -> Error {
    let says = |words: &str| error.message.to_lowercase().contains(words);
    if ["out of memory", "bad_alloc", "cannot allocate memory"].into_iter().any(says) {
        let limit = Size(bytes_for_each);
        return error!(
            QuotaExceeded,
            "a compiler passed its {limit}, which is half of `workers.memory`\n{error}"
        );
    }
    if says("permission denied") {
        let rule = "a confined compiler reads only the program's own files and its include folders";
        return Error::new(error.code, format!("{rule}\n{error}"));
    }
    error
}
