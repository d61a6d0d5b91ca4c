//! The parameters, inputs and results of the running call.

use std::cell::Cell;
use std::sync::Arc;

use warpcell_core::{Charge, Scope, quoted};
use warpcell_device::{Event, Result, ensure};

use super::folders::Folders;
use super::loans::Loans;
use super::named::find;
use super::{Call, Input, Output, Placed, Source};
use crate::Device;
use crate::data::{DeviceArray, Tensor, Value, check_size};

const MAX_NAME_BYTES: usize = 256;

/// Something from the caller, and whether the plugin has asked for it.
type Given<T> = Vec<(String, (T, Cell<bool>))>;
type Results<T> = Vec<(String, Charged<T>)>;

/// Something for the caller, counted as a result and by its bytes.
struct Charged<T> {
    value: T,
    bytes: Charge,
    _slot: Charge,
}

#[derive(Default)]
pub(crate) struct Exchange {
    params: Given<String>,
    inputs: Given<DeviceArray>,
    outputs: Results<DeviceArray>,
    values: Results<Value>,
    /// A function's outputs, which its caller has named. The program cannot put others in their place.
    declared: Results<DeviceArray>,
    pub loans: Loans,
    pub folders: Folders,
    /// The device on which outputs stay, if they are not copied to the host.
    home: Option<Device>,
    /// When a timed call began, on the device.
    start: Option<Arc<dyn Event>>,
}

fn names<T>(named: &[(String, T)]) -> Vec<String> {
    named.iter().map(|(name, _)| name.clone()).collect()
}

fn ask<T: Clone>(given: &Given<T>, name: &str, thing: &str) -> Result<T> {
    let (value, is_read) = find(given, name, thing)?;
    is_read.set(true);
    Ok(value.clone())
}

fn unread<T>(given: Given<T>) -> Vec<String> {
    given.into_iter().filter(|(_, (_, is_read))| !is_read.get()).map(|(name, _)| name).collect()
}

fn give<T>(
    results: &mut Results<T>,
    scope: &Scope,
    name: String,
    value: T,
    bytes: u64,
) -> Result<()> {
    let length = name.len();
    ensure!(
        (1..=MAX_NAME_BYTES).contains(&length),
        InvalidArgument,
        "a name has from 1 to {MAX_NAME_BYTES} bytes, not {length}"
    );
    match results.iter_mut().find(|(known, _)| *known == name) {
        Some((_, old)) => {
            old.bytes.resize(bytes)?;
            old.value = value;
        }
        None => {
            let (_slot, bytes) =
                (scope.quotas.results.charge(1)?, scope.quotas.output.charge(bytes)?);
            results.push((name, Charged { value, bytes, _slot }));
        }
    }
    Ok(())
}

impl Exchange {
    pub fn new(scope: &mut Scope, device: &Device, call: Call) -> Result<Self> {
        call.controls.stream.iter().try_for_each(|stream| stream.fork(scope))?;
        let mut exchange =
            Self { home: call.outputs_in_place.then(|| device.clone()), ..Self::default() };
        exchange.folders = Folders::open(&call.folders, scope.policy.file_bytes)?;
        exchange.params =
            call.params.into_iter().map(|(name, text)| (name, (text, Cell::new(false)))).collect();
        for (name, input) in call.inputs {
            let array = match &input {
                Input::Copied(array) => DeviceArray::upload(scope, &name, array),
                Input::Lent { tensor, writable } => {
                    exchange.loans.add(scope, &name, tensor, *writable)
                }
            };
            let array =
                array.map_err(|error| error.context(format_args!("input {}", quoted(&name))))?;
            exchange.inputs.push((name, (array, Cell::new(false))));
        }
        for (position, source) in call.arguments.into_iter().flatten().enumerate() {
            exchange.add_argument(scope, position, source, call.controls.poisons_outputs)?;
        }
        scope.arm_failures();
        exchange.start = call.controls.is_timed.then(|| scope.start_timing()).transpose()?;
        Ok(exchange)
    }

    fn add_argument(
        &mut self,
        scope: &mut Scope,
        position: usize,
        source: Source,
        poisons: bool,
    ) -> Result<()> {
        // A function has no need to ask for these, so none counts as unread.
        let (key, is_read) = (format!("argument.{position}"), Cell::new(true));
        self.params.push((key.clone(), (source.describe(), is_read.clone())));
        let array = match source.place(scope, &mut self.loans, poisons)? {
            Placed::Bytes(_) => return Ok(()),
            Placed::Array(name, array) if array.buffer.is_writable() => {
                let is_new = self.declared.iter().all(|(known, _)| *known != name);
                ensure!(is_new, BadInput, "two outputs are named {}", quoted(&name));
                let (_slot, size) = (scope.quotas.results.charge(1)?, array.buffer.size());
                let bytes = scope.quotas.output.charge(size)?;
                self.declared.push((name, Charged { value: array.clone(), bytes, _slot }));
                array
            }
            Placed::Array(_, array) | Placed::Lent(array) => array,
        };
        self.inputs.push((key, (array, is_read)));
        Ok(())
    }

    pub fn param_names(&self) -> Vec<String> {
        names(&self.params)
    }

    pub fn param(&self, name: &str) -> Option<String> {
        ask(&self.params, name, "parameter").ok()
    }

    pub fn input_names(&self) -> Vec<String> {
        names(&self.inputs)
    }

    pub fn input(&self, name: &str) -> Result<DeviceArray> {
        ask(&self.inputs, name, "input")
    }

    pub fn set_output(&mut self, scope: &Scope, name: String, array: DeviceArray) -> Result<()> {
        let size = array.buffer.read_only()?.size();
        check_size(array.dtype, &array.shape, size)?;
        give(&mut self.outputs, scope, name, array, size)
    }

    pub fn set_value(&mut self, scope: &Scope, name: String, value: Value) -> Result<()> {
        let size = if let Value::Text(text) = &value { text.len() as u64 } else { 0 };
        give(&mut self.values, scope, name, value, size)
    }

    /// Waits for all streams.
    pub fn into_output(self, scope: &mut Scope) -> Result<Output> {
        let mut output = Output::default();
        if let Some(start) = self.start {
            let ends = scope.stop_timing()?;
            output.device_time = Some(scope.time_between(&*start, &ends)?);
        }
        scope.drain()?;
        output.values = self.values.into_iter().map(|(name, it)| (name, it.value)).collect();
        (output.unread_params, output.unread_inputs) = (unread(self.params), unread(self.inputs));
        let outputs = if self.declared.is_empty() { self.outputs } else { self.declared };
        for (name, Charged { value: array, .. }) in outputs {
            let taken = match &self.home {
                None => {
                    array.download(scope).map(|array| output.arrays.push((name.clone(), array)))
                }
                Some(device) => (self.loans.part(&array))
                    .unwrap_or_else(|| Tensor::detach(device, scope, array))
                    .map(|tensor| output.tensors.push((name.clone(), tensor))),
            };
            taken.map_err(|error| error.context(format_args!("output {}", quoted(&name))))?;
        }
        self.loans.write_back(scope)?;
        Ok(Output { usage: scope.usage(), ..output })
    }
}
