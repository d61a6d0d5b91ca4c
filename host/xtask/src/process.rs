//! Runs other programs, and says which one failed.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;
use std::{env, iter};

use anyhow::{Context, Result, bail, ensure};
use wait_timeout::ChildExt;

pub trait Run {
    /// Runs to the end, with the output shown.
    fn run(&mut self) -> Result<()>;
    /// As `run`, but kills the program when `limit` has passed.
    fn run_within(&mut self, limit: Duration) -> Result<()>;
    /// Runs to the end and returns stdout; stderr is shown.
    fn read(&mut self) -> Result<String>;
    /// Returns stdout if the program exists and succeeds; nothing is shown.
    fn probe(&mut self) -> Option<String>;
    /// The command line, for people to read.
    fn line(&self) -> String;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| cannot_start(self))?;
        check(self, status)
    }

    fn run_within(&mut self, limit: Duration) -> Result<()> {
        let mut child = self.spawn().with_context(|| cannot_start(self))?;
        let Some(status) = child.wait_timeout(limit)? else {
            child.kill()?;
            child.wait()?;
            bail!("`{}` did not finish in {limit:?}", self.line());
        };
        check(self, status)
    }

    fn read(&mut self) -> Result<String> {
        self.stderr(Stdio::inherit());
        let output = self.output().with_context(|| cannot_start(self))?;
        check(self, output.status)?;
        Ok(String::from_utf8(output.stdout)?)
    }

    fn probe(&mut self) -> Option<String> {
        let output = self.output().ok().filter(|done| done.status.success())?;
        String::from_utf8(output.stdout).ok()
    }

    fn line(&self) -> String {
        let words = std::iter::once(self.get_program()).chain(self.get_args());
        let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
        words.join(" ")
    }
}

/// This process's `PATH`, after one more folder.
pub fn path_with(first: &Path) -> Result<OsString> {
    let inherited = env::var_os("PATH").unwrap_or_default();
    Ok(env::join_paths(iter::once(first.to_owned()).chain(env::split_paths(&inherited)))?)
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start `{}`", command.get_program().display())
}

fn check(command: &Command, status: ExitStatus) -> Result<()> {
    ensure!(status.success(), "`{}` failed ({status})", command.line());
    Ok(())
}
