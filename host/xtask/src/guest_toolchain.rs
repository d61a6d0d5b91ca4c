//! Finds or installs a Rust toolchain that can build for WebAssembly.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::cargo;
use crate::process::{Run, path_with};

pub const WASM_TARGET: &str = "wasm32-unknown-unknown";

/// conda-forge has no WebAssembly library for the oldest Rust that the host supports.
const CONDA_RUST: &str = "1.96.0";
const RUSTUP_LIMIT: Duration = Duration::from_secs(120);

pub enum GuestToolchain {
    /// The toolchain that builds the host.
    Host,
    /// A conda-forge toolchain, by the folder of its programs.
    Conda(PathBuf),
}

impl GuestToolchain {
    pub fn obtain() -> Result<GuestToolchain> {
        if host_has_wasm_target() {
            return Ok(GuestToolchain::Host);
        }
        // An earlier fallback comes before rustup, which would only fail slowly again.
        if let Some(prefix) = conda_prefix().ok().filter(|prefix| is_complete(prefix)) {
            return Ok(GuestToolchain::Conda(prefix.join("bin")));
        }
        eprintln!("Adding the {WASM_TARGET} target with rustup");
        let added =
            Command::new("rustup").args(["target", "add", WASM_TARGET]).run_within(RUSTUP_LIMIT);
        match added {
            Ok(()) if host_has_wasm_target() => return Ok(GuestToolchain::Host),
            Ok(()) => eprintln!("The rustc in use is not the one that rustup manages"),
            Err(error) => eprintln!("{error:#}"),
        }
        let prefix = install_from_conda().with_context(|| {
            format!(
                "plugins need Rust's {WASM_TARGET} target. Add it with `rustup target add \
                 {WASM_TARGET}` or your system's package manager, or put micromamba on PATH \
                 so that a toolchain can come from conda-forge"
            )
        })?;
        Ok(GuestToolchain::Conda(prefix.join("bin")))
    }

    /// That of its programs, unless they are the usual ones.
    pub fn folder(&self) -> Option<&Path> {
        if let GuestToolchain::Conda(bin) = self { Some(bin) } else { None }
    }

    pub fn cargo(&self) -> Result<Command> {
        match self {
            GuestToolchain::Host => Ok(cargo::command()),
            GuestToolchain::Conda(bin) => conda_command(bin, "cargo"),
        }
    }

    pub fn clippy(&self) -> Result<Command> {
        let mut command = match self {
            GuestToolchain::Host => cargo::command(),
            // By its path, because Cargo may prefer rustup's clippy to the one on PATH.
            GuestToolchain::Conda(bin) => conda_command(bin, "cargo-clippy")?,
        };
        command.arg("clippy");
        Ok(command)
    }
}

fn rustc() -> Command {
    Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()))
}

fn host_has_wasm_target() -> bool {
    rustc()
        .args(["--print", "target-libdir", "--target", WASM_TARGET])
        .probe()
        .and_then(|folder| fs::read_dir(folder.trim()).ok())
        .is_some_and(|mut libraries| libraries.next().is_some())
}

fn conda_command(bin: &Path, program: &str) -> Result<Command> {
    let mut command = Command::new(bin.join(program));
    command
        .env("PATH", path_with(bin)?)
        .env("CARGO", bin.join("cargo"))
        .env("RUSTC", bin.join("rustc"))
        .env_remove("RUSTUP_TOOLCHAIN");
    Ok(command)
}

fn conda_prefix() -> Result<PathBuf> {
    let home_cache = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(home_cache)))
        .context("neither XDG_CACHE_HOME nor HOME is set")?;
    Ok(cache.join("warpcell").join(format!("rust-{CONDA_RUST}")))
}

/// Written last, so that an interrupted installation is not taken for a toolchain.
fn completion_mark(prefix: &Path) -> PathBuf {
    prefix.join(".complete")
}

fn is_complete(prefix: &Path) -> bool {
    completion_mark(prefix).exists()
}

fn install_from_conda() -> Result<PathBuf> {
    let prefix = conda_prefix()?;
    fs::create_dir_all(prefix.parent().unwrap_or(&prefix))?;
    // Several checkouts share the cache.
    let lock = File::create(prefix.with_added_extension("lock"))?;
    lock.lock()?;
    if is_complete(&prefix) {
        return Ok(prefix);
    }
    if prefix.exists() {
        fs::remove_dir_all(&prefix)?;
    }
    eprintln!(
        "Installing Rust {CONDA_RUST} from conda-forge in {} (about 900 MB)",
        prefix.display()
    );
    let host = rustc().args(["--print", "host-tuple"]).read()?;
    Command::new("micromamba")
        .args(["create", "--yes", "--quiet", "--no-deps", "--prefix"])
        .arg(&prefix)
        .args(["--override-channels", "--channel", "conda-forge"])
        .arg(format!("rust={CONDA_RUST}"))
        .args([host.trim(), WASM_TARGET].map(|target| format!("rust-std-{target}={CONDA_RUST}")))
        .run()?;
    File::create(completion_mark(&prefix))?;
    Ok(prefix)
}
