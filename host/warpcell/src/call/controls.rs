//! How the caller follows and ends a call or a launch.

use std::fmt;
use std::time::Duration;

use warpcell_core::{LogSink, ProgressSink, Scope, StdoutSink};
use warpcell_device::{self as inner, Cancel, Watch};

use crate::Stream;

#[derive(Clone, Default)]
pub(crate) struct Controls {
    pub cancel: Option<Cancel>,
    pub log: Option<LogSink>,
    pub stdout: Option<StdoutSink>,
    pub progress: Option<ProgressSink>,
    pub timeout: Option<Duration>,
    pub stream: Option<Stream>,
    /// Whether the work's device time is measured, from a cold cache.
    pub is_timed: bool,
    /// Whether the outputs that the host makes start as poison, and not as zeros.
    pub poisons_outputs: bool,
}

impl Controls {
    /// Begins a call in the scope, and starts the clock of its deadline.
    pub fn begin(&self, scope: &mut Scope) -> inner::Result<()> {
        let watch = Watch::new(self.timeout.unwrap_or(scope.policy.timeout), self.cancel.clone());
        scope.begin_call(watch, self.log.clone(), self.progress.clone())?;
        scope.log.send_stdout_to(self.stdout.clone());
        Ok(())
    }
}

impl fmt::Debug for Controls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// Gives a builder with a `controls` field the methods that set it.
macro_rules! control_methods {
    () => {
        /// Lets another thread end the work, with the code `cancelled`.
        pub fn cancel_with(mut self, cancel: &$crate::Cancel) -> Self {
            self.controls.cancel = Some(cancel.clone());
            self
        }

        /// Sets its deadline, in place of the policy's `timeout`.
        pub fn timeout(mut self, timeout: std::time::Duration) -> Self {
            self.controls.timeout = Some(timeout);
            self
        }

        /// Runs after the stream's work so far. The wait for that counts against the deadline.
        pub fn on_stream(mut self, stream: &$crate::Stream) -> Self {
            self.controls.stream = Some(stream.clone());
            self
        }

        /// Takes each line that is logged or printed, not escaped, on any thread. Without a sink,
        /// lines are dropped.
        pub fn on_log(self, sink: impl Fn(&str) + Send + Sync + 'static) -> Self {
            self.on_log_until_deadline(move |line, _| sink(line))
        }

        /// As `on_log`, for a sink that may have to wait. Its second argument tells when it must give up.
        #[doc(hidden)]
        pub fn on_log_until_deadline(
            mut self,
            sink: impl Fn(&str, &dyn Fn() -> bool) + Send + Sync + 'static,
        ) -> Self {
            self.controls.log = Some(std::sync::Arc::new(move |line, watch| {
                sink(line, &|| watch.check().is_err())
            }));
            self
        }

        /// Takes the number of parts that the device has finished, and their total.
        pub fn on_progress(mut self, sink: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
            self.controls.progress = Some(std::sync::Arc::new(sink));
            self
        }
    };
}
pub(crate) use control_methods;
