//! `warpcell new`: writes a project. A plugin's has a copy of the SDK, so that it needs no registry of ours.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use warpcell_jobs::{Failure, Result};
use warpcell_toolchain::Toolchain;
use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::{Resolve, SourceMap};

use crate::options::{Language, NewArguments};
use crate::report::Report;
use crate::toolchains;

static RUST: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates/rust");
static C: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates/c");
static PYTHON: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates/python");
static CUDA: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates/cuda");
static WIT: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/carried/wit");
static SDK: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/carried/sdk");
static SDK_MACROS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/carried/sdk-macros");

const KERNEL_RULE: &str = include_str!("../../templates/kernel.mk");

/// How a language's project is built, and where its parts lie.
struct Layout {
    build: &'static str,
    wasm: String,
    source: &'static str,
    /// The folder of the kernel, with its slash.
    kernels: &'static str,
}

impl Layout {
    fn for_make(source: &'static str) -> Layout {
        Layout { build: "make", wasm: "plugin.wasm".into(), source, kernels: "" }
    }
}

/// Files in the order in which they are written.
#[derive(Default)]
struct Project(Vec<(PathBuf, Vec<u8>)>);

impl Project {
    fn add(&mut self, path: impl Into<PathBuf>, contents: impl AsRef<[u8]>) {
        self.0.push((path.into(), contents.as_ref().to_vec()));
    }

    /// Templates disguise the names that Cargo and Git would act on.
    fn add_all(&mut self, under: &str, folder: &Dir<'_>) {
        for file in folder.files() {
            let name = file.path().to_string_lossy().replace("dot.", ".");
            self.add(
                Path::new(under).join(name.strip_suffix(".in").unwrap_or(&name)),
                file.contents(),
            );
        }
        folder.dirs().for_each(|inner| self.add_all(under, inner));
    }

    fn fill_in(&mut self, file: &str, blanks: &[(&str, &str)]) {
        for (_, contents) in self.0.iter_mut().filter(|(path, _)| path == Path::new(file)) {
            let template = String::from_utf8_lossy(contents).into_owned();
            *contents = blanks
                .iter()
                .fold(template, |text, (blank, words)| text.replace(blank, words))
                .into_bytes();
        }
    }

    fn write(&self, root: &Path) -> Result<()> {
        self.try_write(root)
            .map_err(|error| Failure::unusable_path("write a project in", root, &error))
    }

    fn try_write(&self, root: &Path) -> io::Result<()> {
        fs::create_dir_all(root)?;
        if fs::read_dir(root)?.flatten().any(|entry| entry.file_name() != ".git") {
            return Err(io::Error::other("the folder is not empty"));
        }
        self.0.iter().try_for_each(|(path, contents)| {
            let path = root.join(path);
            fs::create_dir_all(path.parent().unwrap_or(root))?;
            File::create_new(path)?.write_all(contents)
        })
    }
}

pub fn execute(NewArguments { folder, lang, .. }: &NewArguments) -> Result<Report> {
    let mut project = Project::default();
    let layout = match lang {
        Language::Cuda => return write_program(folder),
        Language::Rust => {
            let name = crate_name(folder);
            project.add_all("", &RUST);
            project.fill_in("Cargo.toml", &[("{name}", &name)]);
            project.add_all("sdk/src", &SDK);
            project.add_all("sdk/macros/src", &SDK_MACROS);
            let wasm =
                format!("target/wasm32-unknown-unknown/release/{}.wasm", name.replace('-', "_"));
            Layout { build: "cargo build --release", wasm, source: "src/lib.rs", kernels: "src/" }
        }
        Language::C => {
            project.add_all("", &C);
            project.add("sdk/warpcell.h", include_str!("../../carried/warpcell.h"));
            project.add("sdk/warpcell.c", include_str!("../../carried/warpcell.c"));
            let bindings = c_bindings()
                .map_err(|cause| Failure::io(format!("cannot make the bindings: {cause}")))?;
            bindings
                .iter()
                .for_each(|(name, contents)| project.add(Path::new("sdk").join(name), contents));
            project.add("sdk/kernel.mk", KERNEL_RULE);
            Layout::for_make("plugin.c")
        }
        Language::Python => {
            project.add_all("", &PYTHON);
            project.add("sdk/warpcell_sdk.py", include_str!("../../carried/warpcell_sdk.py"));
            project.add("sdk/kernel.mk", KERNEL_RULE);
            Layout::for_make("plugin.py")
        }
    };
    let Layout { build, wasm, source, kernels } = layout;
    project.add_all("sdk/wit", &WIT);
    for name in ["kernel.cu", "kernel.ptx.source"] {
        project.add(format!("{kernels}{name}"), include_str!("../../templates/kernel.cu"));
    }
    project.add(format!("{kernels}kernel.ptx"), include_str!("../../templates/kernel.ptx"));
    let toolchain = toolchains::of(*lang).expect("each language of plugins has a toolchain");
    let needs = format!(
        "Building needs {}: `{}`. A changed kernel needs `nvcc`, or the NVRTC that `warpcell info` looks for.",
        toolchain.name, toolchain.remedy
    );
    let blanks = [
        ("{build}", build),
        ("{wasm}", &wasm),
        ("{source}", source),
        ("{folder}", kernels),
        ("{needs}", &needs),
    ];
    project.add("README.md", include_str!("../../templates/README.md"));
    project.fill_in("README.md", &blanks);
    project.write(folder)?;

    let missing = (!toolchain.is_present())
        .then(|| format!("warning: building needs {}: {}", toolchain.name, toolchain.remedy));
    let commands =
        vec![format!("cd {}", folder.display()), build.into(), format!("warpcell test {wasm}")];
    Ok(Report::default()
        .field("build", build)
        .field("plugin", wasm)
        .lines(commands)
        .summary(missing))
}

fn write_program(folder: &Path) -> Result<Report> {
    const BUILD: &str = "warpcell build main.cu squares.cu -o program.wasm";
    let mut project = Project::default();
    project.add_all("", &CUDA);
    project.write(folder)?;
    let is_set_up = Toolchain::locate().is_ok_and(|toolchain| toolchain.is_set_up());
    let missing =
        (!is_set_up).then(|| "warning: building needs the toolchain: warpcell setup".to_owned());
    let commands = vec![
        format!("cd {}", folder.display()),
        "warpcell run main.cu squares.cu --sanitize".into(),
    ];
    Ok(Report::default()
        .field("build", BUILD)
        .field("plugin", "program.wasm")
        .lines(commands)
        .summary(missing))
}

/// The folder's own name, as near as Cargo allows.
fn crate_name(folder: &Path) -> String {
    const TAKEN: [&str; 10] = [
        "alloc",
        "core",
        "crate",
        "proc-macro",
        "self",
        "std",
        "super",
        "test",
        "warpcell-sdk",
        "warpcell-sdk-macros",
    ];
    let named = folder
        .file_name()
        .map(ToOwned::to_owned)
        .or_else(|| Some(folder.canonicalize().ok()?.file_name()?.to_owned()));
    let lowercase = named.unwrap_or_default().to_string_lossy().to_lowercase();
    let words = lowercase
        .split(|it: char| !it.is_ascii_alphanumeric() && it != '_')
        .filter(|word| !word.is_empty());
    let name = Vec::from_iter(words).join("-");
    match name.chars().next() {
        None => "plugin".into(),
        Some(first)
            if !first.is_ascii_alphabetic() || TAKEN.contains(&&*name.replace('_', "-")) =>
        {
            format!("plugin-{name}")
        }
        Some(_) => name,
    }
}

fn c_bindings() -> std::result::Result<Files, Box<dyn std::error::Error>> {
    let (mut sources, mut resolve, mut files) =
        (SourceMap::new(), Resolve::new(), Files::default());
    WIT.files()
        .for_each(|file| sources.push(file.path(), file.contents_utf8().unwrap_or_default()));
    let package = resolve.push_group(sources.parse().map_err(|(_, error)| error)?)?;
    let world = resolve.select_world(&[package], Some("tested-plugin"))?;
    let options =
        wit_bindgen_c::Opts { rename_world: Some("bindings".into()), ..Default::default() };
    options.build().generate(&mut resolve, world, &mut files)?;
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crate_is_named_after_its_folder() {
        for (folder, name) in [
            ("a/blur", "blur"),
            ("My Filter v2.1/", "my-filter-v2-1"),
            ("3d_fft", "plugin-3d_fft"),
            ("std", "plugin-std"),
            ("温度", "plugin"),
            (".", "cli"),
        ] {
            assert_eq!(crate_name(Path::new(folder)), name);
        }
    }
}
