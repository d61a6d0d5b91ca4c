//! A call of a plugin: what goes into it, what it exchanges while it runs, and what comes out.

mod argument;
mod controls;
mod exchange;
pub(crate) mod folders;
pub(crate) mod loans;
mod named;
mod output;
mod pending;
mod timing;

use std::path::PathBuf;
use std::sync::Arc;

pub use self::argument::Argument;
pub(crate) use self::argument::{Placed, Source};
pub(crate) use self::controls::{Controls, control_methods};
pub(crate) use self::exchange::Exchange;
use self::folders::Grant;
use self::named::put;
pub use self::output::Output;
pub use self::pending::Pending;
pub use self::timing::{Spread, Timing};
use crate::{Array, Tensor};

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
    /// Set if the entry is a host function.
    pub(crate) arguments: Option<Vec<Source>>,
    pub(crate) folders: Vec<Grant>,
    pub(crate) outputs_in_place: bool,
    pub(crate) controls: Controls,
}

impl Call {
    /// A call of the plugin's first entry.
    pub fn new() -> Self {
        Self::default()
    }

    /// A call of a [program](crate::Sources)'s `extern "C"` host function, with one argument for each parameter. One that
    /// does not suit the C signature is `bad-input`. What the function returns is the value `result`.
    pub fn function(
        name: impl Into<String>,
        arguments: impl IntoIterator<Item = Argument>,
    ) -> Self {
        let arguments = arguments.into_iter().map(|Argument(source)| source).collect();
        Self { arguments: Some(arguments), ..Self::new().entry(name) }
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

    /// Gives a program its `argv`, whose first word is the program's name.
    pub fn argv(mut self, words: impl IntoIterator<Item = impl ToString>) -> Self {
        self.params.retain(|(name, _)| !name.starts_with("argv."));
        let words = words.into_iter().enumerate();
        self.params.extend(words.map(|(index, word)| (format!("argv.{index}"), word.to_string())));
        self
    }

    /// Lets a program read the files under a folder, by this same path.
    pub fn folder(mut self, path: impl Into<PathBuf>) -> Self {
        self.folders.push(Grant { path: path.into(), writable: false });
        self
    }

    /// Lets it make, change and remove files there too.
    pub fn folder_mut(mut self, path: impl Into<PathBuf>) -> Self {
        self.folders.push(Grant { path: path.into(), writable: true });
        self
    }

    /// Takes what a program and its kernels print, as bytes, on any thread. Without this, that is logged.
    /// The sink must not block: no deadline ends its wait.
    pub fn on_stdout(mut self, sink: impl Fn(&[u8]) + Send + Sync + 'static) -> Self {
        self.controls.stdout = Some(Arc::new(sink));
        self
    }

    control_methods!();
}
