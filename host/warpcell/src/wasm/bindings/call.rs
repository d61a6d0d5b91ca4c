use warpcell_core::{Buffer, Channel};
use warpcell_device::error;

use super::{Handle, Host, Plain, Reply, wit};
use crate::data::{DeviceArray, Value};

impl wit::call::Host for Host {
    fn param_names(&mut self) -> Plain<Vec<String>> {
        Ok(self.exchange.param_names())
    }

    fn param(&mut self, name: String) -> Plain<Option<String>> {
        Ok(self.exchange.param(&name))
    }

    fn input_names(&mut self) -> Plain<Vec<String>> {
        Ok(self.exchange.input_names())
    }

    fn input(&mut self, name: String) -> Reply<wit::call::Array> {
        let array = self.exchange.input(&name).and_then(|DeviceArray { buffer, dtype, shape }| {
            let buffer = self.handles.add(|_| Ok(buffer))?;
            Ok(wit::call::Array { buffer, dtype: dtype.to_string(), shape })
        });
        self.settle("call.input", array)
    }

    fn set_output(
        &mut self,
        name: String,
        buffer: Handle<Buffer>,
        dtype: String,
        shape: Vec<u64>,
    ) -> Reply<()> {
        let buffer = self.handles.get(&buffer)?.clone();
        let array = dtype.parse().map(|dtype| DeviceArray { buffer, dtype, shape });
        let result = (array.map_err(|error: crate::Error| error.0))
            .and_then(|array| self.exchange.set_output(&self.scope, name, array));
        self.settle("call.set-output", result)
    }

    fn set_value(&mut self, name: String, value: wit::call::Value) -> Reply<()> {
        let value = match value {
            wit::call::Value::Boolean(value) => Value::Bool(value),
            wit::call::Value::Integer(value) => Value::Integer(value),
            wit::call::Value::Number(value) => Value::Number(value),
            wit::call::Value::Text(value) => Value::Text(value),
        };
        let result = self.exchange.set_value(&self.scope, name, value);
        self.settle("call.set-value", result)
    }

    fn log(&mut self, line: String) -> Plain<()> {
        self.scope.log.write(Channel::Plugin, (line + "\n").as_bytes());
        Ok(self.scope.check()?)
    }

    fn abort(&mut self, message: String) -> Plain<()> {
        Err(error!(Trap, "the plugin aborted: {message}").into())
    }
}
