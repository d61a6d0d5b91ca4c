//! Compiles CUDA C++ to PTX with NVRTC, which needs no GPU. It reads any file that the source
//! includes, so a stranger's source is compiled only on a thread that the system keeps to the headers.

mod architecture;
mod headers;
mod locate;
mod program;
mod thread;

use std::ffi::CString;
use std::path::{Path, PathBuf};

use warpcell_device::{Code, Error, Result, error};

pub use self::architecture::Architecture;
pub use self::locate::{header_folders, library_files, roots, set_roots, version};
use self::program::Program;

/// What a user can ask of the compiler, as with nvcc's flags.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Where an `#include` is looked for, before CUDA's own headers.
    pub folders: Vec<PathBuf>,
    /// Macros, each as `NAME` or `NAME=VALUE`.
    pub macros: Vec<String>,
    /// What to compile for, in place of the device's own architecture.
    pub architecture: Option<Architecture>,
    /// Instances of kernel templates, such as `scale<float, 4>`.
    pub instances: Vec<String>,
}

/// The device that the PTX is for, and what the compiler may do for it.
#[derive(Clone, Copy)]
pub struct Setting {
    pub compute_capability: u32,
    /// Whether the kernels will run with no fence.
    pub is_trusted: bool,
    /// Whether an `#include` is looked for in the source's own folder too.
    pub includes_beside: bool,
}

pub struct Compiled {
    pub ptx: String,
    /// The symbol of each of the options' instances.
    pub symbols: Vec<String>,
}

/// `path` names the source in messages.
pub fn compile(
    source: &[u8],
    path: &Path,
    options: &Options,
    setting: Setting,
) -> Result<Compiled> {
    let not_text = |_| {
        error!(CompileError, "{} holds a NUL byte, so it is not CUDA C++ in UTF-8", path.display())
    };
    let source =
        CString::new(source.strip_prefix(b"\xef\xbb\xbf").unwrap_or(source)).map_err(not_text)?;
    let name = path.display().to_string().replace(char::is_control, "?");
    // NVRTC would take a name that starts with a dash for an option.
    let folder = if name.starts_with('-') { "./" } else { "" };
    let name = CString::new(format!("{folder}{name}")).map_err(not_text)?;
    locate::load()?;
    let flags = flags(path, options, setting)?;
    let attempt =
        |flags: &[String]| Program::new(&source, &name)?.compile(flags, &options.instances);
    let compiled = thread::run(|| match attempt(&flags) {
        // nvcc includes C's headers by itself. They come only now, since a source that was written for NVRTC may
        // define their names in its own way.
        Err(error)
            if error.code == Code::CompileError && error.message.contains("is undefined") =>
        {
            attempt(&[&flags[..], &[format!("-include={}", headers::IMPLIED)]].concat())
        }
        result => result,
    });
    let Compiled { ptx, symbols } =
        compiled.map_err(|error| blame_host_code(error, &source.to_string_lossy()))?;
    Ok(Compiled { ptx: with_plain_file_names(&ptx), symbols })
}

fn flags(path: &Path, options: &Options, setting: Setting) -> Result<Vec<String>> {
    let architecture = match options.architecture {
        Some(chosen) => chosen.if_known()?,
        None => Architecture::for_device(setting.compute_capability, setting.is_trusted)?,
    };
    // Without `-default-device`, a header that declares functions of the host, such as `cuda.h`, is an error.
    let mut flags = vec![
        architecture.flag(),
        "-lineinfo".into(),
        "-default-device".into(),
        "-device-int128".into(),
    ];
    let beside = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let beside = setting.includes_beside.then(|| beside.unwrap_or(Path::new(".")).to_owned());
    let folders = beside.into_iter().chain(options.folders.iter().cloned()).chain(header_folders());
    flags.extend(folders.map(|folder| format!("-I{}", folder.display())));
    flags.extend(options.macros.iter().map(|definition| format!("-D{definition}")));
    match flags.iter().find(|flag| flag.contains('\0')) {
        Some(flag) => Err(error!(BadInput, "the compiler's option {flag:?} holds a NUL byte")),
        None => Ok(flags),
    }
}

/// NVRTC's own errors on host code do not say that this is the cause.
fn blame_host_code(error: Error, source: &str) -> Error {
    const SIGNS: [&str; 6] =
        ["<<<", "int main(", "cudaMalloc", "std::cout", "std::vector", "<torch/"];
    match SIGNS.iter().find(|sign| error.code == Code::CompileError && source.contains(*sign)) {
        Some(sign) => error!(
            CompileError,
            "the file seems to have host code (`{sign}`), and only kernels and device functions can be compiled; \
             put the rest under `#ifndef __CUDACC_RTC__`\n{error}"
        ),
        None => error,
    }
}

/// NVRTC writes each path between quotes as it is, so a quote or a backslash in it would spoil the PTX.
fn with_plain_file_names(ptx: &str) -> String {
    let mend = |line: &str| {
        let (before, rest) =
            line.split_once('"').filter(|_| line.trim_start().starts_with(".file"))?;
        let (path, after) = rest.rsplit_once('"')?;
        Some(format!("{before}\"{}\"{after}", path.replace('"', "'").replace('\\', "/")))
    };
    ptx.split_inclusive('\n').map(|line| mend(line).unwrap_or_else(|| line.into())).collect()
}
