//! Writes stderr on a thread of its own, so that a reader who has stopped cannot hold a call past its deadline.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{mem, thread};

use indicatif::ProgressBar;
use parking_lot::{Condvar, Mutex};

/// How far a plugin's log may run ahead of the reader.
const MAX_WAITING_BYTES: usize = 64 << 10;
/// A pipe takes this much whole, so each such write shows that the reader is still there.
const PIECE_BYTES: usize = 4096;
const PATROL: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct Stderr {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: Vec<u8>,
    /// When the write that is under way began.
    writing_since: Option<Instant>,
}

impl Stderr {
    /// The bar is kept out of the way of each line.
    pub fn start(bar: ProgressBar) -> Arc<Stderr> {
        let stderr = Arc::<Stderr>::default();
        let bar = io::stderr().is_terminal().then_some(bar);
        let writer = stderr.clone();
        thread::spawn(move || {
            loop {
                let text = writer.take_waiting();
                match &bar {
                    Some(bar) => bar.suspend(|| writer.write_out(&text)),
                    None => writer.write_out(&text),
                }
            }
        });
        stderr
    }

    fn take_waiting(&self) -> Vec<u8> {
        let mut state = self.state.lock();
        state.writing_since = None;
        self.changed.notify_all();
        self.changed.wait_while(&mut state, |state| state.waiting.is_empty());
        state.writing_since = Some(Instant::now());
        mem::take(&mut state.waiting)
    }

    fn write_out(&self, mut text: &[u8]) {
        while !text.is_empty() {
            // Whole lines, where they fit, stay whole beside those of other processes.
            let most = &text[..text.len().min(PIECE_BYTES)];
            let (piece, rest) = text.split_at(
                most.iter().rposition(|byte| *byte == b'\n').map_or(most.len(), |end| end + 1),
            );
            // If stderr is closed, there is nowhere to say so.
            _ = io::stderr().write_all(piece);
            self.state.lock().writing_since = Some(Instant::now());
            text = rest;
        }
    }

    /// Queues text that is already escaped. This never waits.
    pub fn write_line(&self, line: &str) {
        self.state.lock().waiting.extend(line.bytes().chain([b'\n']));
        self.changed.notify_all();
    }

    /// Waits until the reader has nearly caught up, and is false if the call is over first.
    pub fn wait_for_room(&self, is_over: &dyn Fn() -> bool) -> bool {
        let mut state = self.state.lock();
        while state.waiting.len() > MAX_WAITING_BYTES {
            if is_over() {
                return false;
            }
            self.changed.wait_for(&mut state, PATROL);
        }
        true
    }

    /// Waits until all is written, or until the reader has taken nothing for this long.
    pub fn flush(&self, patience: Duration) {
        let mut state = self.state.lock();
        while state
            .writing_since
            .map_or(!state.waiting.is_empty(), |since| since.elapsed() < patience)
        {
            self.changed.wait_for(&mut state, PATROL);
        }
    }
}
