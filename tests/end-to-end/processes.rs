//! Looks at the command's workers from outside, through Linux's `/proc`.

use std::fs;
use std::process::Command;

pub const CAN_LOOK: bool = cfg!(target_os = "linux");

/// A field of its status, such as `VmRSS`, without a unit.
pub fn status(process: u32, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    Some(line.split_whitespace().next()?.into())
}

pub fn is_alive(process: u32) -> bool {
    status(process, "State").is_some_and(|state| state != "Z")
}

pub fn children(parent: u32) -> Vec<u32> {
    let all = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    all.filter(|process| status(*process, "PPid") == Some(parent.to_string()) && is_alive(*process))
        .collect()
}

pub fn signal(process: u32, name: &str) {
    Command::new("sh").args(["-c", &format!("kill -{name} {process} 2>&-")]).status().unwrap();
}

/// The most memory that it has had at once, in MiB.
pub fn peak_memory(process: u32) -> u64 {
    status(process, "VmHWM").unwrap().parse::<u64>().unwrap() >> 10
}

/// Whether one of its threads has this name.
pub fn has_thread(process: u32, name: &str) -> bool {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("comm")).ok())
        .any(|own| own.trim_end() == name)
}
