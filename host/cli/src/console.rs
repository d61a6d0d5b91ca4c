//! Stderr: notes, the plugin's log, and progress.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, Once};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::escape;

/// Work that ends sooner than this shows no progress at all.
const QUIET_PERIOD: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);
const SPINNER: &str = "{spinner} {elapsed} {wide_msg}";
const BAR: &str = "{spinner} {elapsed} {wide_bar} {human_pos}/{human_len}";
const COUNTER: &str = "{spinner} {elapsed} {human_pos} jobs";

#[derive(Clone)]
pub struct Console {
    bar: ProgressBar,
    /// Held while the bar is revealed, so that it cannot appear after the end.
    ended: Arc<Mutex<bool>>,
}

impl Console {
    pub fn new() -> Console {
        Console { bar: ProgressBar::hidden().with_style(style(SPINNER)), ended: Arc::default() }
    }

    pub fn begin_progress(&self) {
        if !io::stderr().is_terminal() {
            return;
        }
        let Console { bar, ended } = self.clone();
        thread::spawn(move || {
            thread::sleep(QUIET_PERIOD);
            if let Ok(ended) = ended.lock()
                && !*ended
            {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                bar.enable_steady_tick(TICK);
            }
        });
    }

    pub fn end_progress(&self) {
        if let Ok(mut ended) = self.ended.lock() {
            *ended = true;
        }
        self.bar.finish_and_clear();
    }

    /// Says beside the spinner what is being done.
    pub fn stage(&self, activity: &str) {
        self.bar.set_style(style(SPINNER));
        self.bar.set_message(escape::line(activity));
    }

    /// A bar if the total is known.
    pub fn count_jobs(&self, done: u64, total: Option<u64>) {
        if done == 0 {
            self.bar.set_style(style(if total.is_some() { BAR } else { COUNTER }));
            total.into_iter().for_each(|total| self.bar.set_length(total));
        }
        self.bar.set_position(done);
    }

    pub fn note(&self, text: &str) {
        let line = format!("warpcell: {}", escape::line(text));
        self.bar.suspend(|| write_stderr(&line));
    }

    /// Keeps the spinner out of the way.
    pub fn aside(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }

    pub fn warn(&self, text: &str) {
        self.note(&format!("warning: {text}"));
    }

    pub fn log_sink(&self) -> impl Fn(&str) + Send + Sync + 'static {
        let bar = self.bar.clone();
        move |line| bar.suspend(|| write_stderr(&escape::line(line)))
    }

    pub fn progress_sink(&self) -> impl Fn(u64, u64) + Send + Sync + 'static {
        let bar = self.bar.clone();
        let first_report = Once::new();
        move |done, total| {
            if total == 0 {
                return;
            }
            if bar.length() != Some(total) {
                bar.set_length(total);
            }
            bar.set_position(done.min(total));
            first_report.call_once(|| bar.set_style(style(BAR)));
        }
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}

/// Writes text that is already escaped. If stderr is closed there is nowhere to say so.
pub fn write_stderr(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
