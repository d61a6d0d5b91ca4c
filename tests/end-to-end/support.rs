//! Runs the command line in a folder of its own, and reads and writes `.npy` without its help.

use std::path::PathBuf;
use std::process::{Command, Output};
use std::time::{Duration, Instant};
use std::{env, fs};

use serde_json::Value as Json;
use tempfile::TempDir;
use warpcell::{Array, Instance, Runtime, Tensor};
use warpcell_tests::{cli_path, plugin_path};

pub fn instantiate(runtime: &Runtime, plugin: &str) -> Instance {
    runtime.load_file(plugin_path(plugin)).unwrap().instantiate().unwrap()
}

pub const BORROWER_PTX: &str = include_str!("../../guests/testing/borrower/src/kernels.ptx");

pub fn floats(cells: &[f32]) -> Array {
    Array::from_slice(&[cells.len() as u64], cells).unwrap()
}

pub fn zeros(runtime: &Runtime, len: usize) -> Tensor {
    Tensor::upload(runtime.device(), &floats(&vec![0.0; len])).unwrap()
}

pub fn cells(tensor: &Tensor) -> Vec<f32> {
    tensor.to_array().unwrap().to_vec().unwrap()
}

/// Runs the case of this name in a process of its own.
pub fn run_alone(name: &str, case: fn()) {
    const MARK: &str = "WARPCELL_CASE_IS_ALONE";
    if env::var_os(MARK).is_some() {
        return case();
    }
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", name])
        .env(MARK, "1")
        .output()
        .unwrap();
    let shown = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && shown.contains("1 passed"), "{shown}");
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let since = Instant::now();
    while !holds() {
        assert!(since.elapsed() < Duration::from_secs(60), "it never came to hold that {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub struct Folder {
    folder: TempDir,
    device: &'static str,
}

impl Folder {
    pub fn new(device: &'static str) -> Self {
        Self { folder: TempDir::new().unwrap(), device }
    }

    pub fn with_plugin(device: &'static str, name: &str) -> Self {
        let folder = Self::new(device);
        fs::copy(plugin_path(name), folder.path(&format!("{name}.wasm"))).unwrap();
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    /// A file of zeros after `start`, which takes no room on the disk.
    pub fn write_sparse(&self, name: &str, start: &[u8], zeros: u64) {
        self.write(name, start);
        let file = fs::File::options().write(true).open(self.path(name)).unwrap();
        file.set_len(start.len() as u64 + zeros).unwrap();
    }

    pub fn make_pipe(&self, name: &str) {
        assert!(Command::new("mkfifo").arg(self.path(name)).status().unwrap().success());
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn file_count(&self) -> usize {
        fs::read_dir(self.folder.path()).unwrap().count()
    }

    /// With exactly these words.
    pub fn bare_command(&self, words: &str) -> Command {
        let mut command = Command::new(cli_path());
        command.current_dir(self.folder.path()).args(words.split_whitespace());
        command
    }

    pub fn command(&self, words: &str) -> Command {
        self.bare_command(&format!("{words} --device {}  --json", self.device))
    }

    pub fn run(&self, words: &str) -> Verdict {
        Verdict::new(self.command(words).output().unwrap())
    }
}

#[derive(Debug)]
pub struct Verdict {
    pub json: Json,
    pub stderr: String,
    exit_code: Option<i32>,
}

impl Verdict {
    pub fn new(output: Output) -> Self {
        let stderr = String::from_utf8(output.stderr).unwrap();
        let json = serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|cause| panic!("{cause}: {stderr}"));
        Self { json, stderr, exit_code: output.status.code() }
    }

    #[track_caller]
    pub fn assert_ok(self) -> Self {
        assert_eq!(
            (self.json["status"].as_str(), self.exit_code),
            (Some("ok"), Some(0)),
            "{}",
            self.json
        );
        self
    }

    /// `expected` is the status and the code, as in `limit timeout`.
    #[track_caller]
    pub fn assert_ends(self, expected: &str, words: &[&str]) -> Self {
        let [status, code, message] =
            ["status", "code", "message"].map(|key| self.json[key].as_str().unwrap_or(""));
        assert_eq!(format!("{status} {code}"), expected, "{}", self.json);
        let exit_codes = [
            ("failed", 1),
            ("refused", 2),
            ("fault", 3),
            ("limit", 3),
            ("error", 4),
            ("waived", 77),
        ];
        assert!(exit_codes.contains(&(status, self.exit_code.unwrap())), "{self:?}");
        for word in words {
            assert!(message.contains(word), "no `{word}` in: {message}");
        }
        self
    }
}

pub fn npy(version: u8, descr: &str, fortran_order: bool, shape: &[usize], data: &[u8]) -> Vec<u8> {
    let order = if fortran_order { "True" } else { "False" };
    let shape: String = shape.iter().map(|extent| format!("{extent}, ")).collect();
    let mut header =
        format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}");
    let length_bytes = if version == 1 { 2 } else { 4 };
    while (8 + length_bytes + header.len() + 1) % 64 != 0 {
        header.push(' ');
    }
    header.push('\n');
    let length = (header.len() as u32).to_le_bytes();
    [b"\x93NUMPY", &[version, 0][..], &length[..length_bytes], header.as_bytes(), data].concat()
}

pub fn f32_npy(shape: &[usize], cells: &[f32]) -> Vec<u8> {
    npy(1, "<f4", false, shape, bytemuck::cast_slice(cells))
}

/// The header's text without its spaces, and the elements.
pub fn parse_npy<T: bytemuck::Pod>(file: &[u8]) -> (String, Vec<T>) {
    assert_eq!(&file[..8], b"\x93NUMPY\x01\x00");
    let (header, data) = file[10..].split_at(u16::from_le_bytes([file[8], file[9]]).into());
    let elements = data.chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect();
    (String::from_utf8_lossy(header).replace(' ', ""), elements)
}
