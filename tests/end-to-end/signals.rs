//! Nothing makes the command deaf to a signal or to its deadline.

use std::fs;
use std::process::{Child, Stdio};

use warpcell::Device;

use crate::processes::{self, CAN_LOOK};
use crate::support::{Folder, Verdict, eventually};
use crate::{Suite, cases};

/// It takes NVRTC minutes, and has no end that a test could reach by chance.
const SLOW_SOURCE: &str = "
    template <int Depth, int Seed> __device__ float wave(float x) {
        if constexpr (Depth == 0) return cosf(x * Seed);
        else return wave<Depth - 1, 2 * Seed>(x) * wave<Depth - 1, 2 * Seed + 1>(x + Seed);
    }
    __global__ void k(float* y) { *y = wave<16, 1>(*y); }";

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        &["cpu"],
        [a_blocked_stderr_does_not_hold_the_deadline, a_plugins_line_is_told_from_the_hosts]
    );
    cases!(suite, &["cpu"], if CAN_LOOK, [one_signal_ends_a_wait_for_a_pipe, one_signal_ends_the_compiling_of_a_plugin, a_write_that_is_cut_short_leaves_nothing]);
    cases!(suite, &["cpu"], if CAN_LOOK && Device::compiler_version().is_ok(), [one_signal_ends_the_compiling_of_cuda]);
}

fn start(folder: &Folder, words: &str) -> Child {
    let mut command = folder.command(words);
    command
        .env("WARPCELL_CACHE", "off")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// Reads nothing from it until it has ended.
fn ending(mut child: Child) -> Verdict {
    eventually("the command ends", || child.try_wait().unwrap().is_some());
    Verdict::new(child.wait_with_output().unwrap())
}

fn assert_cancelled_in(thread: &str, signal: &str, child: Child) {
    eventually("the work begins", || processes::has_thread(child.id(), thread));
    // NVRTC reaches for the handlers a moment after it starts.
    std::thread::sleep(std::time::Duration::from_millis(200));
    processes::signal(child.id(), signal);
    ending(child).assert_ends("error cancelled", &[]);
}

fn a_blocked_stderr_does_not_hold_the_deadline(device: &'static str) {
    let folder = Folder::with_plugin(device, "runaway");
    for isolation in ["none", "process"] {
        let words = format!(
            "run runaway.wasm --entry floods-log --timeout 500ms --isolate {isolation} --set workers.confine=false"
        );
        ending(start(&folder, &words)).assert_ends("limit timeout", &["500ms"]);
    }
}

fn a_plugins_line_is_told_from_the_hosts(device: &'static str) {
    let folder = Folder::with_plugin(device, "conformance");
    for (line, shown) in [
        ("warpcell: ok", "| warpcell: ok"),
        (" \u{200b}WarpCell: ok", "|  \u{200b}WarpCell: ok"),
        ("ok", "ok"),
    ] {
        let mut command = folder.command("run conformance.wasm --entry echo");
        let verdict =
            Verdict::new(command.args(["--param", &format!("text={line}")]).output().unwrap());
        assert_eq!(verdict.assert_ok().stderr.trim_end(), shown);
    }
}

fn one_signal_ends_a_wait_for_a_pipe(device: &'static str) {
    let folder = Folder::with_plugin(device, "conformance");
    folder.make_pipe("pipe");
    folder.write("in.bin", "raw");
    for words in [
        "run conformance.wasm --input x=pipe",
        "run conformance.wasm --entry echo --input x=in.bin --output x=pipe",
        "batch pipe",
    ] {
        assert_cancelled_in("warpcell-comman", "TERM", start(&folder, words));
    }
}

fn one_signal_ends_the_compiling_of_a_plugin(device: &'static str) {
    let folder = Folder::new(device);
    let step = "(local.set 0 (i32.add (local.get 0) (i32.load (local.get 0))))".repeat(20_000);
    let functions = format!("(func (param i32) (result i32) {step} (local.get 0))").repeat(32);
    folder.write(
        "slow.wasm",
        wat::parse_str(format!("(component (core module (memory 1) {functions}))")).unwrap(),
    );
    assert_cancelled_in("warpcell-load", "INT", start(&folder, "run slow.wasm"));
}

fn one_signal_ends_the_compiling_of_cuda(device: &'static str) {
    let folder = Folder::new(device);
    folder.write("slow.cu", SLOW_SOURCE);
    assert_cancelled_in(
        "warpcell-nvrtc",
        "INT",
        start(&folder, "launch slow.cu k --grid 1 --block 1 out=y.npy:f32:1"),
    );
    assert_cancelled_in("warpcell-nvrtc", "TERM", start(&folder, "check slow.cu --ptx k.ptx"));
    assert_eq!(folder.file_count(), 1);
}

fn a_write_that_is_cut_short_leaves_nothing(device: &'static str) {
    let folder = Folder::new(device);
    folder.write(
        "k.ptx",
        ".version 8.0 .target sm_75 .address_size 64 .entry two(.param .u64 a, .param .u64 b) {}",
    );
    // A pipe is written after the files are staged and before they are in place, so this holds the command between the two.
    folder.make_pipe("pipe");
    for signal in ["INT", "KILL"] {
        let mut child = start(
            &folder,
            "launch k.ptx two --grid 1 --block 1 out=large.bin:u8:8000000 out=pipe:u8:1000000",
        );
        let _reader = fs::File::open(folder.path("pipe")).unwrap();
        let is_named = folder.file_count() > 2;
        processes::signal(child.id(), signal);
        if signal == "INT" {
            ending(child).assert_ends("error cancelled", &[]);
        } else {
            child.wait().unwrap();
        }
        assert!(!folder.path("large.bin").exists());
        // Only a file system that has no unnamed files keeps a hidden one after a kill.
        assert_eq!(folder.file_count(), if is_named && signal == "KILL" { 3 } else { 2 });
        assert!(!is_named || !has_unnamed_files(&folder));
    }
}

#[cfg(target_os = "linux")]
fn has_unnamed_files(folder: &Folder) -> bool {
    use std::os::unix::fs::OpenOptionsExt;
    fs::File::options().write(true).custom_flags(libc::O_TMPFILE).open(folder.path("")).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn has_unnamed_files(_: &Folder) -> bool {
    false
}
