//! Stderr: notes, the plugin's log, and progress.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use warpcell_jobs::job::LogSink;

use crate::escape;
use crate::stderr::Stderr;

/// Work that ends sooner than this shows no progress at all.
const QUIET_PERIOD: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);
/// A reader of stderr that takes nothing for this long is not waited for before stdout is written.
pub const SHORT_PATIENCE: Duration = Duration::from_millis(250);
/// What sets a plugin's line apart from the host's.
const LOG_MARK: &str = "| ";
const SPINNER: &str = "{spinner} {elapsed} {wide_msg}";
const BAR: &str = "{spinner} {elapsed} {wide_bar} {human_pos}/{human_len}";
const COUNTER: &str = "{spinner} {elapsed} {human_pos} jobs";

#[derive(Clone)]
pub struct Console {
    pub stderr: Arc<Stderr>,
    bar: ProgressBar,
    /// Held while the bar is revealed, so that it cannot appear after the end.
    ended: Arc<Mutex<bool>>,
}

impl Console {
    pub fn new() -> Console {
        let bar = ProgressBar::hidden().with_style(style(SPINNER));
        Console { stderr: Stderr::start(bar.clone()), bar, ended: Arc::default() }
    }

    pub fn begin_progress(&self) {
        if !io::stderr().is_terminal() {
            return;
        }
        let Console { bar, ended, .. } = self.clone();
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

    /// Shows the jobs that are done, as a bar if their total is known.
    pub fn count_jobs(&self, done: u64, total: Option<u64>) {
        if done == 0 {
            self.bar.set_style(style(if total.is_some() { BAR } else { COUNTER }));
            total.into_iter().for_each(|total| self.bar.set_length(total));
        }
        self.bar.set_position(done);
    }

    pub fn note(&self, text: &str) {
        self.stderr.write_line(&format!("warpcell: {}", escape::Line(text)));
    }

    /// Prints on stdout, after what stderr has been given and with the spinner out of the way.
    pub fn aside<T>(&self, print: impl FnOnce() -> T) -> T {
        self.stderr.flush(SHORT_PATIENCE);
        self.bar.suspend(print)
    }

    pub fn warn(&self, text: &str) {
        self.note(&format!("warning: {text}"));
    }

    /// A person can be fooled by letters that only look alike, so on a terminal every line is marked. A program gets the
    /// log as it is, but for lines that it could take for the host's.
    pub fn log_sink(&self) -> LogSink {
        let (stderr, marks_all) = (self.stderr.clone(), io::stderr().is_terminal());
        Arc::new(move |line, is_over| {
            if stderr.wait_for_room(is_over) {
                let mark = if marks_all || poses_as_the_host(line) { LOG_MARK } else { "" };
                stderr.write_line(&format!("{mark}{}", escape::Line(line)));
            }
        })
    }

    pub fn progress_sink(&self) -> impl Fn(u64, u64) + Send + Sync + 'static {
        let (bar, shown_total) = (self.bar.clone(), AtomicU64::new(0));
        move |done, total| {
            if total == 0 {
                return;
            }
            if shown_total.swap(total, Ordering::Relaxed) != total {
                bar.set_length(total);
                bar.set_style(style(BAR));
            }
            bar.set_position(done.min(total));
        }
    }
}

fn poses_as_the_host(line: &str) -> bool {
    const HOST: &str = "warpcell";
    let letters: String =
        line.chars().filter(char::is_ascii_alphanumeric).take(HOST.len()).collect();
    letters.eq_ignore_ascii_case(HOST)
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}
