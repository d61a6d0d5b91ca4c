//! The arguments of a kernel or of a host function, and how their arrays come to be on the device.

use warpcell_core::{ScalarKind, Scope, Work, quoted};
use warpcell_device::{Kind, Result};

use super::loans::Loans;
use crate::data::{DeviceArray, byte_size};
use crate::{Array, DType, Element, Tensor};

/// One argument of a program's [function](crate::Call::function), or the array of a launch's
/// [tensor map](crate::Launch::tensor_map). An array's name appears in fault reports and in the result.
#[derive(Clone, Debug)]
#[must_use]
pub struct Argument(pub(crate) Source);

#[derive(Clone, Debug)]
pub(crate) enum Source {
    /// `kind` is one of those that `wit/process.wit` lists.
    Value {
        kind: String,
        bytes: Vec<u8>,
    },
    In(String, Array),
    InOut(String, Array),
    Out(String, DType, Vec<u64>),
    Lent {
        name: String,
        tensor: Tensor,
        writable: bool,
    },
}

impl Argument {
    /// A number or a `bool`, of its parameter's own type. An integer may differ in sign, if the parameter can hold it.
    pub fn scalar<T: Element>(value: T) -> Self {
        Self::value(T::DTYPE, T::to_bytes(&[value]))
    }

    /// A struct, byte by byte.
    pub fn bytes(bytes: &[u8]) -> Self {
        Self::value("bytes", bytes.to_vec())
    }

    /// A null pointer.
    pub fn null() -> Self {
        Self::value("null", vec![0; size_of::<u64>()])
    }

    /// A value of any kind that `wit/process.wit` lists.
    #[doc(hidden)]
    pub fn value(kind: impl ToString, bytes: Vec<u8>) -> Self {
        Self(Source::Value { kind: kind.to_string(), bytes })
    }

    /// A pointer to a copy of an array on the device, which may only be read.
    pub fn input(name: impl Into<String>, array: Array) -> Self {
        Self(Source::In(name.into(), array))
    }

    /// A pointer to a copy that is given back afterwards.
    pub fn inout(name: impl Into<String>, array: Array) -> Self {
        Self(Source::InOut(name.into(), array))
    }

    /// A pointer to an array of zeros that is given back afterwards.
    pub fn output(name: impl Into<String>, dtype: DType, shape: &[u64]) -> Self {
        Self(Source::Out(name.into(), dtype, shape.to_vec()))
    }

    /// A pointer to a tensor that may only be read.
    pub fn lend(name: impl Into<String>, tensor: &Tensor) -> Self {
        Self(Source::Lent { name: name.into(), tensor: tensor.clone(), writable: false })
    }

    /// A pointer to a tensor that may be written too.
    pub fn lend_mut(name: impl Into<String>, tensor: &Tensor) -> Self {
        Self(Source::Lent { name: name.into(), tensor: tensor.clone(), writable: true })
    }
}

/// An argument whose array, if it has one, is on the device.
pub(crate) enum Placed {
    Bytes(Vec<u8>),
    /// A copy or a new array, with its name. It is given back if it is writable.
    Array(String, DeviceArray),
    Lent(DeviceArray),
}

impl Source {
    /// The text of the parameter by which a program learns of it.
    pub fn describe(&self) -> String {
        match self {
            Self::Value { kind, bytes } => format!("{kind} {}", hex::encode(bytes)),
            Self::In(name, _) | Self::Lent { name, writable: false, .. } => format!("in {name}"),
            Self::InOut(name, _) | Self::Lent { name, writable: true, .. } => {
                format!("inout {name}")
            }
            Self::Out(name, ..) => format!("out {name}"),
        }
    }

    pub fn scalar_kind(&self) -> Option<ScalarKind> {
        let Self::Value { kind, .. } = self else { return None };
        match kind.as_str() {
            "f16" | "bf16" | "f32" | "f64" => Some(ScalarKind::Float),
            "i8" | "i16" | "i32" | "i64" | "u8" | "u16" | "u32" | "u64" => {
                Some(ScalarKind::Integer)
            }
            _ => None,
        }
    }

    pub fn place(self, scope: &mut Scope, loans: &mut Loans, poisons: bool) -> Result<Placed> {
        let (array, name) = match self {
            Self::Value { bytes, .. } => return Ok(Placed::Bytes(bytes)),
            Self::Lent { name, tensor, writable } => {
                return loans
                    .add(scope, &name, &tensor, writable)
                    .map(Placed::Lent)
                    .map_err(|error| error.context(quoted(&name)));
            }
            Self::InOut(name, array) => (DeviceArray::upload(scope, &name, &array), name),
            Self::In(name, array) => {
                let read_only = |array: DeviceArray| {
                    Ok(DeviceArray { buffer: array.buffer.read_only()?, ..array })
                };
                (DeviceArray::upload(scope, &name, &array).and_then(read_only), name)
            }
            Self::Out(name, dtype, shape) => {
                (new_output(scope, &name, dtype, shape, poisons), name)
            }
        };
        let array = array.map_err(|error| error.context(quoted(&name)))?;
        Ok(Placed::Array(name, array))
    }
}

fn new_output(
    scope: &mut Scope,
    name: &str,
    dtype: DType,
    shape: Vec<u64>,
    poisons: bool,
) -> Result<DeviceArray> {
    let stream = scope.main_stream();
    let buffer = scope.allocate(&stream, Kind::Device, byte_size(dtype, &shape)?)?;
    buffer.set_label(name);
    if poisons {
        scope.enqueue(&stream, Work::fill(&buffer, &[poison(dtype)])?)?;
    }
    scope.mark_as_output(&buffer)?;
    Ok(DeviceArray { buffer, dtype, shape })
}

/// The byte that fills a poisoned output. Of floats it makes NaN. Of integers it would make -1, which results often hold.
fn poison(dtype: DType) -> u8 {
    use DType::*;
    match dtype {
        F8E4M3 | F8E5M2 | F16 | BF16 | F32 | F64 => 0xff,
        Bool | I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64 => 0xa5,
    }
}
