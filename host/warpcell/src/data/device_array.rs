//! An array that lies in one of an instance's buffers.

use warpcell_core::{Buffer, Scope};
use warpcell_device::{Kind, Result};

use super::{Array, DType};

#[derive(Clone)]
pub(crate) struct DeviceArray {
    pub buffer: Buffer,
    pub dtype: DType,
    pub shape: Vec<u64>,
}

impl DeviceArray {
    pub fn upload(scope: &mut Scope, name: &str, array: &Array) -> Result<Self> {
        let stream = scope.main_stream();
        let buffer = scope.allocate(&stream, Kind::Device, array.bytes().len() as u64)?;
        buffer.set_label(name);
        scope.upload(&stream, &buffer, 0, array.bytes())?;
        Ok(Self { buffer, dtype: array.dtype(), shape: array.shape().to_vec() })
    }

    pub fn download(&self, scope: &mut Scope) -> Result<Array> {
        let bytes = scope.download(&scope.main_stream(), &self.buffer)?;
        Array::from_bytes(self.dtype, &self.shape, bytes).map_err(|error| error.0)
    }
}
