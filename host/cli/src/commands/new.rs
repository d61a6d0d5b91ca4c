//! `warpcell new`: writes a plugin's project, with a copy of the SDK so that it needs no registry of ours.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use serde_json::json;
use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::{Resolve, SourceMap};

use crate::failure::{Failure, Result};
use crate::options::{Language, NewArguments};
use crate::report::Report;
use crate::toolchains;

static RUST: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates/rust");
static C: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates/c");
static PYTHON: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates/python");
static WIT: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/carried/wit");
static SDK: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/carried/sdk");
static SDK_MACROS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/carried/sdk-macros");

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

    fn write(&self, root: &Path) -> io::Result<()> {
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
    let (build, wasm, source, kernels) = match lang {
        Language::Rust => {
            project.add_all("", &RUST);
            project.add_all("sdk/src", &SDK);
            project.add_all("sdk/macros/src", &SDK_MACROS);
            (
                "cargo build --release",
                "target/wasm32-unknown-unknown/release/plugin.wasm",
                "src/lib.rs",
                "src/",
            )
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
            ("make", "plugin.wasm", "plugin.c", "")
        }
        Language::Python => {
            project.add_all("", &PYTHON);
            project.add("sdk/warpcell_sdk.py", include_str!("../../carried/warpcell_sdk.py"));
            ("make", "plugin.wasm", "plugin.py", "")
        }
    };
    project.add_all("sdk/wit", &WIT);
    project.add(format!("{kernels}kernel.cu"), include_str!("../../templates/kernel.cu"));
    project.add(format!("{kernels}kernel.ptx"), include_str!("../../templates/kernel.ptx"));
    let toolchain = toolchains::of(*lang);
    let needs = format!(
        "Building needs {}: `{}`. A changed kernel needs `nvcc`, or the NVRTC that `warpcell info` looks for.",
        toolchain.name, toolchain.remedy
    );
    let blanks = [
        ("{build}", build),
        ("{wasm}", wasm),
        ("{source}", source),
        ("{folder}", kernels),
        ("{needs}", &needs),
    ];
    let readme = include_str!("../../templates/README.md").to_owned();
    project.add(
        "README.md",
        blanks.into_iter().fold(readme, |text, (blank, words)| text.replace(blank, words)),
    );
    project
        .write(folder)
        .map_err(|error| Failure::unusable_path("write a project in", folder, &error))?;

    let missing = (!toolchain.is_present())
        .then(|| format!("warning: building needs {}: {}", toolchain.name, toolchain.remedy));
    Ok(Report {
        fields: vec![("build", json!(build)), ("plugin", json!(wasm))],
        lines: vec![
            format!("cd {}", folder.display()),
            build.into(),
            format!("warpcell test {wasm}"),
        ],
        summary: missing.into_iter().collect(),
    })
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
