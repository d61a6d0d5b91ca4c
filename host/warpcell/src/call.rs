//! What goes into a call.

use std::fmt;
use std::time::Duration;

use warpcell_core::{LogSink, ProgressSink, Scope, choices, quoted};
use warpcell_device::{self as inner, Cancel, Watch, error};

use crate::{Array, Stream, Tensor};

/// How the caller follows and ends a piece of work.
#[derive(Clone, Default)]
pub(crate) struct Controls {
    pub cancel: Option<Cancel>,
    pub log: Option<LogSink>,
    pub progress: Option<ProgressSink>,
    pub timeout: Option<Duration>,
    pub stream: Option<Stream>,
    /// Measures the device time, from a cold cache.
    pub is_timed: bool,
}

impl Controls {
    /// Starts the clock.
    pub fn begin(&self, scope: &mut Scope) -> inner::Result<()> {
        let watch = Watch::new(self.timeout.unwrap_or(scope.policy.timeout), self.cancel.clone());
        scope.begin_call(watch, self.log.clone(), self.progress.clone())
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
        pub fn on_log(mut self, sink: impl Fn(&str) + Send + Sync + 'static) -> Self {
            self.controls.log = Some(std::sync::Arc::new(sink));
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

/// Sets a name's value, and keeps its place if it had one.
fn put<T>(named: &mut Vec<(String, T)>, name: String, value: T) {
    match named.iter_mut().find(|(known, _)| *known == name) {
        Some((_, old)) => *old = value,
        None => named.push((name, value)),
    }
}

/// Finds a name, or says what `things` there are.
pub(crate) fn find<'a, T>(
    named: &'a [(String, T)],
    name: &str,
    thing: &str,
) -> inner::Result<&'a T> {
    named.iter().find(|(known, _)| known == name).map(|(_, value)| value).ok_or_else(|| {
        let hint = choices(name, named.iter().map(|(known, _)| known.as_str()));
        error!(NotFound, "there is no {thing} {}; {hint}", quoted(name))
    })
}

#[derive(Clone, Debug)]
pub(crate) enum Input {
    Copied(Array),
    Lent { tensor: Tensor, writable: bool },
}

/// One call of an entry, with its parameters and arrays.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Call {
    pub(crate) entry: Option<String>,
    pub(crate) is_test: bool,
    pub(crate) params: Vec<(String, String)>,
    pub(crate) inputs: Vec<(String, Input)>,
    pub(crate) outputs_in_place: bool,
    pub(crate) controls: Controls,
}

impl Call {
    /// A call of the plugin's first entry.
    pub fn new() -> Self {
        Self::default()
    }

    /// Calls this entry instead.
    pub fn entry(mut self, name: impl Into<String>) -> Self {
        (self.entry, self.is_test) = (Some(name.into()), false);
        self
    }

    /// Runs this one of the plugin's [tests](crate::Plugin::tests) instead.
    pub fn test(mut self, name: impl Into<String>) -> Self {
        (self.entry, self.is_test) = (Some(name.into()), true);
        self
    }

    /// Sets a parameter, which the plugin gets as text.
    pub fn param(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        put(&mut self.params, name.into(), value.to_string());
        self
    }

    /// Gives the plugin a copy of an array, in device memory that counts against its quota.
    pub fn input(mut self, name: impl Into<String>, array: Array) -> Self {
        put(&mut self.inputs, name.into(), Input::Copied(array));
        self
    }

    /// Lets the plugin read a tensor, as an input, until the call ends.
    pub fn lend(mut self, name: impl Into<String>, tensor: &Tensor) -> Self {
        put(&mut self.inputs, name.into(), Input::Lent { tensor: tensor.clone(), writable: false });
        self
    }

    /// Lets it write the tensor too.
    pub fn lend_mut(mut self, name: impl Into<String>, tensor: &Tensor) -> Self {
        put(&mut self.inputs, name.into(), Input::Lent { tensor: tensor.clone(), writable: true });
        self
    }

    /// Has its outputs come back as [tensors](crate::Output::tensor) where they lie, and not as arrays. One that the plugin
    /// still holds is copied on the device.
    pub fn outputs_in_place(mut self) -> Self {
        self.outputs_in_place = true;
        self
    }

    control_methods!();
}
