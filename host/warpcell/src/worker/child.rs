//! A worker's process, and its socket as the parent sees it: no read or write outlasts a limit.

use std::ffi::OsString;
use std::io::{self, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process_group};
use warpcell_core::Size;
use warpcell_device::{Cancel, Error, Result, Watch, ensure, error};

/// What a child process is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Worker,
    Builder,
}

impl Role {
    /// The last argument, which gives a program this role.
    pub fn argument(self) -> &'static str {
        match self {
            Self::Worker => "--serve-as-warpcell-worker",
            Self::Builder => "--serve-as-warpcell-builder",
        }
    }
}

/// What the loader and the driver need to find the same GPUs as the parent.
const PASSED_VARIABLES: [&str; 4] =
    ["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CUDA_MPS_PIPE_DIRECTORY", "LD_LIBRARY_PATH"];
const PATROL: Duration = Duration::from_millis(10);
/// How long a killed worker gets to be gone. The driver can hold a process for longer.
const BURIAL: Duration = Duration::from_secs(2);

/// The system kills a worker when the thread that started it ends, so one thread that never ends starts them all.
fn spawn(command: Command) -> io::Result<process::Child> {
    type Wish = (Command, mpsc::Sender<io::Result<process::Child>>);
    static SPAWNER: LazyLock<mpsc::Sender<Wish>> = LazyLock::new(|| {
        let (sender, wishes) = mpsc::channel::<Wish>();
        let serve = move || {
            wishes.into_iter().for_each(|(mut command, reply)| drop(reply.send(command.spawn())))
        };
        drop(thread::Builder::new().name("warpcell-spawn".into()).spawn(serve));
        sender
    });
    let (reply, spawned) = mpsc::channel();
    drop(SPAWNER.send((command, reply)));
    spawned.recv().map_err(|_| io::Error::other("cannot start a thread"))?
}

/// Finds a program on this process's `PATH`, since the worker has none.
fn locate(program: &Path) -> PathBuf {
    let folders =
        env::var_os("PATH").filter(|_| program.components().count() == 1).unwrap_or_default();
    let mut candidates = env::split_paths(&folders)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join(program));
    candidates.find(|file| file.is_file()).unwrap_or_else(|| program.into())
}

pub(super) struct Child {
    process: Option<process::Child>,
    role: Role,
    socket: BufReader<UnixStream>,
    max_resident_bytes: u64,
    last_weighed: Instant,
    allowance: Allowance,
    pub cancel: Option<Cancel>,
}

/// The time that a worker has for its present step.
struct Allowance {
    since: Instant,
    time: Duration,
    /// What to say when it has passed.
    otherwise: Error,
}

impl Child {
    pub fn start(
        command: &[OsString],
        role: Role,
        variables: &[(&str, OsString)],
        max_resident_bytes: u64,
    ) -> Result<Self> {
        let (program, arguments) =
            command.split_first().ok_or_else(|| error!(Usage, "the worker's command is empty"))?;
        let start = || {
            let (ours, theirs) = UnixStream::pair()?;
            ours.set_read_timeout(Some(PATROL)).and(ours.set_write_timeout(Some(PATROL)))?;
            let mut command = Command::new(locate(program.as_ref()));
            command
                .args(arguments)
                .arg(role.argument())
                .stdin(OwnedFd::from(theirs))
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            // In a group of its own, Ctrl-C reaches only the parent.
            command.process_group(0).env_clear();
            command.envs(
                PASSED_VARIABLES.into_iter().filter_map(|name| Some((name, env::var_os(name)?))),
            );
            // A worker must not leave code for other processes to run.
            command.env("WARPCELL_CACHE", "off").env("CUDA_CACHE_DISABLE", "1");
            command.envs(variables.iter().cloned());
            Ok((spawn(command)?, ours))
        };
        let (process, socket) = start().map_err(|cause: io::Error| {
            error!(WorkerLost, "cannot start {}: {cause}", program.display())
        })?;
        let otherwise = error!(WorkerLost, "the worker has no time");
        Ok(Self {
            process: Some(process),
            role,
            socket: BufReader::new(socket),
            max_resident_bytes,
            last_weighed: Instant::now(),
            allowance: Allowance { since: Instant::now(), time: Duration::ZERO, otherwise },
            cancel: None,
        })
    }

    pub fn allow(&mut self, time: Duration, otherwise: Error) {
        self.allowance = Allowance { since: Instant::now(), time, otherwise };
    }

    /// How it ended, if it has.
    pub fn exit(&mut self) -> Option<process::ExitStatus> {
        self.process.as_mut()?.try_wait().ok()?
    }

    /// What a failed read or write means.
    pub fn explain(&mut self, cause: io::Error) -> Error {
        let cause = match cause.downcast::<Error>() {
            Ok(ours) => return ours,
            Err(cause) => cause,
        };
        if cause.kind() == io::ErrorKind::InvalidData {
            return error!(WorkerLost, "the worker sent nonsense: {cause}");
        }
        drop(Watch::new(10 * PATROL, None).poll(|| Ok(self.exit().is_some())));
        let how = self.exit().map_or_else(|| cause.to_string(), |status| status.to_string());
        error!(WorkerLost, "the worker ended before its verdict ({how})")
    }

    fn check(&mut self) -> Result<()> {
        ensure!(
            !self.cancel.as_ref().is_some_and(Cancel::is_cancelled),
            Cancelled,
            "the call was cancelled"
        );
        let Allowance { since, time, otherwise } = &self.allowance;
        if since.elapsed() > *time {
            return Err(otherwise.clone());
        }
        if self.last_weighed.elapsed() > 5 * PATROL {
            self.last_weighed = Instant::now();
            let (used, limit) = (self.resident_bytes().unwrap_or(0), self.max_resident_bytes);
            ensure!(
                used <= limit,
                QuotaExceeded,
                "the worker's {} pass the limit of {} (`workers.memory`)",
                Size(used),
                Size(limit)
            );
        }
        Ok(())
    }

    fn resident_bytes(&self) -> Option<u64> {
        let status = fs::read(format!("/proc/{}/status", self.process.as_ref()?.id())).ok()?;
        let status = String::from_utf8_lossy(&status);
        let kibibytes = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB"))?;
        kibibytes.parse::<u64>().ok()?.checked_mul(1024)
    }

    fn patiently(
        &mut self,
        mut attempt: impl FnMut(&mut BufReader<UnixStream>) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            self.check().map_err(io::Error::other)?;
            match attempt(&mut self.socket) {
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut
                    ) => {}
                result => return result,
            }
        }
    }
}

impl Read for Child {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.patiently(|socket| socket.read(out))
    }
}

impl Write for Child {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.patiently(|socket| socket.get_mut().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let Some(mut process) = self.process.take() else { return };
        if self.role == Role::Builder {
            // Its compilers are in its group, and cannot leave that.
            _ = kill_process_group(Pid::from_child(&process), Signal::KILL);
        }
        drop(process.kill());
        if Watch::new(BURIAL, None).poll(|| Ok(!matches!(process.try_wait(), Ok(None)))).is_err() {
            drop(thread::Builder::new().name("warpcell-reap".into()).spawn(move || process.wait()));
        }
    }
}
