//! What goes into a call and comes out of it: arrays on the host, tensors in place, and small values.

mod array;
mod device_array;
mod dtype;
mod tensor;
mod value;

pub use self::array::Array;
pub(crate) use self::array::{MAX_DIMENSIONS, byte_size, check_size};
pub(crate) use self::device_array::DeviceArray;
pub use self::dtype::{DType, Element};
pub use self::tensor::{Place, Tensor};
pub use self::value::Value;
