use std::fmt::Display;
use std::str::FromStr;

use crate::wit::call::Value;
use crate::{Buffer, Element, Error, Result, wit};

/// Adds a line to the caller's log.
pub fn log(line: impl Display) {
    wit::call::log(&line.to_string());
}

/// One of the caller's arrays, in C order.
#[non_exhaustive]
pub struct Array<T> {
    /// Its elements, in memory that kernels can use.
    pub buffer: Buffer<T>,
    /// Its extent in each dimension.
    pub shape: Vec<u64>,
    name: String,
}

impl<T> Array<T> {
    /// The shape, if it has exactly `N` dimensions.
    pub fn dims<const N: usize>(&self) -> Result<[u64; N]> {
        let Self { shape, name, .. } = self;
        let wrong = |_| {
            Error::bad_input(format!("input `{name}` must be {N}-D, and has the shape {shape:?}"))
        };
        shape.as_slice().try_into().map_err(wrong)
    }
}

/// The running call: what the caller gave, and what it gets back.
pub struct Call(pub(crate) ());

impl Call {
    /// For an export of an application's own world, which is given none.
    pub fn current() -> Self {
        Self(())
    }

    /// A parameter that the caller must give.
    pub fn param<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        self.optional_param(name)?
            .ok_or_else(|| Error::bad_input(format!("parameter `{name}` is missing")))
    }

    /// A parameter with a default.
    pub fn param_or<T: FromStr<Err: Display>>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.optional_param(name)?.unwrap_or(default))
    }

    fn optional_param<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        let Some(text) = wit::call::param(name) else { return Ok(None) };
        let wrong = |cause| Error::bad_input(format!("parameter `{name}` is `{text}`: {cause}"));
        text.parse().map(Some).map_err(wrong)
    }

    /// The names of the caller's arrays.
    pub fn input_names(&self) -> Vec<String> {
        wit::call::input_names()
    }

    /// The dtype of one of them, for an entry that takes several.
    pub fn input_dtype(&self, name: &str) -> Result<String> {
        Ok(wit::call::input(name).map_err(Error)?.dtype)
    }

    /// One of them, whose elements must be `T`.
    pub fn input<T: Element>(&self, name: &str) -> Result<Array<T>> {
        let wit::call::Array { buffer, dtype, shape } = wit::call::input(name).map_err(Error)?;
        if dtype != T::DTYPE {
            return Err(Error::bad_input(format!(
                "input `{name}` must be {}, and is {dtype}",
                T::DTYPE
            )));
        }
        Ok(Array { buffer: Buffer::new(Ok(buffer))?, shape, name: name.into() })
    }

    /// Gives an array back. It is read when the entry has returned and all streams are done.
    pub fn set_output<T: Element>(&self, name: &str, buffer: &Buffer<T>, shape: &[u64]) -> Result {
        wit::call::set_output(name, &buffer.raw, T::DTYPE, shape).map_err(Error)
    }

    /// Gives a number, a truth value or text back.
    pub fn set_value(&self, name: &str, value: impl IntoValue) -> Result {
        wit::call::set_value(name, &value.into_value()).map_err(Error)
    }
}

/// What [`Call::set_value`] takes.
pub trait IntoValue {
    /// Converts it.
    fn into_value(self) -> Value;
}

macro_rules! values {
    ($case:ident: $($type:ty),*) => {$(
        impl IntoValue for $type {
            fn into_value(self) -> Value {
                Value::$case(self.into())
            }
        }
    )*};
}

values!(Boolean: bool);
values!(Integer: i8, i16, i32, i64, u8, u16, u32);
values!(Number: f32, f64);
values!(Text: &str, String);

impl IntoValue for u64 {
    fn into_value(self) -> Value {
        i64::try_from(self).map_or(Value::Number(self as f64), Value::Integer)
    }
}

impl IntoValue for usize {
    fn into_value(self) -> Value {
        (self as u64).into_value()
    }
}
