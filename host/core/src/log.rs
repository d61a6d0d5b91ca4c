//! The bounded log of a call, which gathers what a plugin and its kernels print into lines.

use std::sync::Arc;

use parking_lot::Mutex;
use warpcell_device::{Result, Watch, ensure};

use crate::Size;

/// Takes a line, and the watch of its call. A sink that may block gives up when that trips.
pub type LogSink = Arc<dyn Fn(&str, &Watch) + Send + Sync>;

/// Takes what a program and its kernels print.
pub type StdoutSink = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// Where text comes from. Each channel has its own unfinished line.
#[derive(Clone, Copy)]
pub enum Channel {
    Plugin,
    Stdout,
    Stderr,
    Kernels,
    /// The stdout of the interface `process`. `Stdout` is WASI's.
    Program,
}

pub struct Log {
    limit: u64,
    stdout_limit: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    sink: Option<(LogSink, Watch)>,
    written: u64,
    unfinished: [Vec<u8>; 5],
    stdout: Option<StdoutSink>,
    stdout_written: u64,
}

impl State {
    fn end_line(&mut self, channel: usize) {
        let line = std::mem::take(&mut self.unfinished[channel]);
        if let Some((sink, watch)) = &self.sink {
            sink(&String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(&line)), watch);
        }
    }
}

impl Log {
    pub(crate) fn new(limit: u64, stdout_limit: u64) -> Self {
        Self { limit, stdout_limit, state: Mutex::default() }
    }

    /// `watch` has no alarm, since that would look at this log.
    pub(crate) fn open(&self, sink: Option<LogSink>, watch: &Watch) {
        let sink = sink.map(|sink| (sink, watch.clone()));
        *self.state.lock() = State { sink, ..State::default() };
    }

    /// Until the call ends, what a program and its kernels print goes here, and is not logged.
    pub fn send_stdout_to(&self, sink: Option<StdoutSink>) {
        self.state.lock().stdout = sink;
    }

    /// Keeps what fits. [`check`](Self::check) fails from then on if that was not all.
    pub fn write(&self, channel: Channel, bytes: &[u8]) {
        let mut state = self.state.lock();
        if let (Channel::Program | Channel::Kernels, Some(sink)) = (channel, state.stdout.clone()) {
            let room =
                self.stdout_limit.saturating_sub(state.stdout_written).min(bytes.len() as u64);
            state.stdout_written = state.stdout_written.saturating_add(bytes.len() as u64);
            drop(state);
            return if room > 0 {
                sink(&bytes[..room as usize])
            };
        }
        let room = self.limit.saturating_sub(state.written).min(bytes.len() as u64) as usize;
        state.written = state.written.saturating_add(bytes.len() as u64);
        for piece in bytes[..room].split_inclusive(|byte| *byte == b'\n') {
            let text = piece.strip_suffix(b"\n");
            state.unfinished[channel as usize].extend_from_slice(text.unwrap_or(piece));
            if text.is_some() {
                state.end_line(channel as usize);
            }
        }
    }

    pub fn check(&self) -> Result<()> {
        let State { written, stdout_written, .. } = *self.state.lock();
        ensure!(
            stdout_written <= self.stdout_limit,
            QuotaExceeded,
            "the program printed {}, past the limit of {} (`limits.stdout`)",
            Size(stdout_written),
            Size(self.stdout_limit)
        );
        ensure!(
            written <= self.limit,
            QuotaExceeded,
            "the plugin logged {}, past the limit of {} (`limits.log`)",
            Size(written),
            Size(self.limit)
        );
        Ok(())
    }

    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        for channel in 0..state.unfinished.len() {
            if !state.unfinished[channel].is_empty() {
                state.end_line(channel);
            }
        }
        (state.sink, state.stdout) = (None, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_become_lines_up_to_the_limit() {
        let lines = Arc::new(Mutex::new(Vec::new()));
        let log = Log::new(16, 0);
        let seen = lines.clone();
        log.open(
            Some(Arc::new(move |line, _| seen.lock().push(line.to_owned()))),
            &Watch::unlimited(),
        );
        log.write(Channel::Stdout, b"one ");
        log.write(Channel::Stderr, b"two\r\n");
        log.write(Channel::Stdout, b"\xff\n");
        assert!(log.check().is_ok());
        log.write(Channel::Stdout, b"three and more");
        assert!(log.check().unwrap_err().message.contains("16 B (`limits.log`)"));
        log.close();
        assert_eq!(*lines.lock(), ["two", "one \u{fffd}", "three"]);
    }
}
