//! What comes out of a call.

use std::time::Duration;

use super::Timing;
use super::named::find;
use crate::{Array, Result, Tensor, Usage, Value};

/// What a call gave back.
#[derive(Clone, Debug, Default)]
pub struct Output {
    pub(crate) arrays: Vec<(String, Array)>,
    pub(crate) values: Vec<(String, Value)>,
    pub(crate) unread_params: Vec<String>,
    pub(crate) unread_inputs: Vec<String>,
    pub(crate) tensors: Vec<(String, Tensor)>,
    pub(crate) usage: Usage,
    pub(crate) kernel_time: Option<Duration>,
    pub(crate) device_time: Option<Duration>,
    pub(crate) timing: Option<Timing>,
}

impl Output {
    /// One array, by name.
    pub fn array(&self, name: &str) -> Result<&Array> {
        Ok(find(&self.arrays, name, "output")?)
    }

    /// All arrays, in the plugin's order.
    pub fn arrays(&self) -> impl Iterator<Item = (&str, &Array)> {
        self.arrays.iter().map(|(name, array)| (name.as_str(), array))
    }

    /// One output of a call whose [outputs are in place](crate::Call::outputs_in_place).
    pub fn tensor(&self, name: &str) -> Result<&Tensor> {
        Ok(find(&self.tensors, name, "output in place")?)
    }

    /// All such outputs, in the plugin's order.
    pub fn tensors(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }

    /// One value, by name.
    pub fn value(&self, name: &str) -> Result<&Value> {
        Ok(find(&self.values, name, "value")?)
    }

    /// All values, in the plugin's order.
    pub fn values(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// Moves the values out, since their text can be large.
    #[doc(hidden)]
    pub fn take_values(&mut self) -> Vec<(String, Value)> {
        std::mem::take(&mut self.values)
    }

    /// The parameters that the plugin never asked for: often a misspelt name.
    pub fn unread_params(&self) -> &[String] {
        &self.unread_params
    }

    /// The inputs that the plugin never asked for.
    pub fn unread_inputs(&self) -> &[String] {
        &self.unread_inputs
    }

    /// The time that counted against the deadline, copies of inputs and outputs included.
    pub fn wall_time(&self) -> Duration {
        self.usage.wall_time
    }

    /// What the call used.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// For a [job](crate::Job::launch) that is one kernel, the median device time of a launch.
    pub fn kernel_time(&self) -> Option<Duration> {
        self.kernel_time
    }

    /// The times of a [timed](crate::Job::timed) job.
    pub fn timing(&self) -> Option<&Timing> {
        self.timing.as_ref()
    }
}
