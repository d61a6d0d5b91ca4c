//! A program's stdout. It is the command's own, or is kept for the JSON.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{mem, thread};

use warpcell::Cancel;
use warpcell_jobs::job::StdoutSink;
use warpcell_jobs::{Failure, Result};

use crate::console::{Console, SHORT_PATIENCE};
use crate::escape;

/// What the program has printed and no reader has taken yet. `limits.stdout` bounds it, so the program never waits for
/// a reader, and one that takes nothing cannot hold it past its deadline.
#[derive(Clone, Default)]
pub struct ProgramOutput(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    waiting: Vec<u8>,
    is_writing: bool,
    error: Option<io::Error>,
}

impl ProgramOutput {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn sink(&self) -> StdoutSink {
        let output = self.clone();
        Arc::new(move |bytes| {
            output.state().waiting.extend(bytes);
            output.0.1.notify_all();
        })
    }

    pub fn take_text(&self) -> String {
        String::from_utf8_lossy(&mem::take(&mut self.state().waiting)).into_owned()
    }

    /// Starts a thread that passes it all on. A file or a pipe gets the very bytes. A terminal gets them as text, so that
    /// they cannot steer it.
    pub fn pass_to_stdout(&self, console: Console) {
        let (output, is_terminal) = (self.clone(), io::stdout().is_terminal());
        thread::spawn(move || {
            loop {
                let mut bytes = output.next_bytes();
                if is_terminal {
                    console.end_progress();
                    bytes = as_text(&bytes).into_bytes();
                }
                let written = io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush());
                let mut state = output.state();
                state.is_writing = false;
                state.error = state.error.take().or(written.err());
                output.0.1.notify_all();
            }
        });
    }

    fn next_bytes(&self) -> Vec<u8> {
        let waited = self.0.1.wait_while(self.state(), |state| state.waiting.is_empty());
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        state.is_writing = true;
        mem::take(&mut state.waiting)
    }

    /// Waits until the reader has it all, as long as a pager likes. After a deadline or a signal it waits only briefly.
    pub fn finish(&self, is_late: bool, cancel: &Cancel) -> Result<()> {
        let (began, mut state) = (Instant::now(), self.state());
        while state.is_writing || !state.waiting.is_empty() {
            if (is_late || cancel.is_cancelled()) && began.elapsed() > SHORT_PATIENCE {
                return Err(Failure::cancelled());
            }
            let waited = self.0.1.wait_timeout(state, Duration::from_millis(50));
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        // A reader that has left, like `head`, has all that it wanted.
        let error = state.error.take().filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
        error.map_or(Ok(()), |error| Err(Failure::io(format!("cannot write to stdout: {error}"))))
    }
}

fn as_text(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let lines = text.split('\n').map(|line| escape::line(line.trim_end_matches('\r')));
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_lines_and_no_controls() {
        assert_eq!(as_text(b"a\x1b[2J\r\nb\tc\xff"), "a\\u{1b}[2J\nb\tc\u{fffd}");
    }
}
