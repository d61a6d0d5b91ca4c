//! The types of array elements.

use std::fmt;
use std::str::FromStr;

use warpcell_core::{choices, quoted};
use warpcell_device::error;

use crate::Error;

macro_rules! dtypes {
    ($($(#[$doc:meta])* $dtype:ident $name:literal $alias:literal $size:literal,)*) => {
        /// The type of an array's elements. It is written `f32`, and also read from `float32`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType { $($(#[$doc])* $dtype,)* }

        impl DType {
            /// The bytes of one element.
            pub fn size(self) -> usize {
                match self { $(Self::$dtype => $size,)* }
            }
        }

        impl fmt::Display for DType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$dtype => $name,)* })
            }
        }

        impl FromStr for DType {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self, Error> {
                [$((Self::$dtype, [$name, $alias]),)*]
                    .into_iter()
                    .find_map(|(dtype, names)| names.contains(&name).then_some(dtype))
                    .ok_or_else(|| {
                        let hint = choices(name, [$($name,)*]);
                        Error(error!(BadInput, "{} is not a dtype; {hint}", quoted(name)))
                    })
            }
        }
    };
}

dtypes! {
    /** One byte, 0 or 1. */ Bool "bool" "bool" 1,
    /** A signed 8-bit integer. */ I8 "i8" "int8" 1,
    /** A signed 16-bit integer. */ I16 "i16" "int16" 2,
    /** A signed 32-bit integer. */ I32 "i32" "int32" 4,
    /** A signed 64-bit integer. */ I64 "i64" "int64" 8,
    /** An unsigned 8-bit integer. */ U8 "u8" "uint8" 1,
    /** An unsigned 16-bit integer. */ U16 "u16" "uint16" 2,
    /** An unsigned 32-bit integer. */ U32 "u32" "uint32" 4,
    /** An unsigned 64-bit integer. */ U64 "u64" "uint64" 8,
    /** An 8-bit float with 4 bits of exponent. */ F8E4M3 "f8e4m3" "float8_e4m3fn" 1,
    /** An 8-bit float with 5 bits of exponent. */ F8E5M2 "f8e5m2" "float8_e5m2" 1,
    /** An IEEE half. */ F16 "f16" "float16" 2,
    /** The upper half of an `f32`. */ BF16 "bf16" "bfloat16" 2,
    /** An IEEE single. */ F32 "f32" "float32" 4,
    /** An IEEE double. */ F64 "f64" "float64" 8,
}

pub(crate) mod sealed {
    pub trait Bytes: Sized {
        fn to_bytes(elements: &[Self]) -> Vec<u8>;
        fn from_bytes(bytes: &[u8]) -> Vec<Self>;
    }
}

/// A Rust type that is a [`DType`]. Arrays of the other dtypes are made from bytes.
pub trait Element: sealed::Bytes {
    /// Its dtype.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($type:ty: $dtype:ident),*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Bytes for $type {
            fn to_bytes(elements: &[Self]) -> Vec<u8> {
                elements.iter().map(|element| element.to_le_bytes()).collect::<Vec<_>>().into_flattened()
            }

            fn from_bytes(bytes: &[u8]) -> Vec<Self> {
                bytes.as_chunks().0.iter().map(|element| Self::from_le_bytes(*element)).collect()
            }
        }
    )*};
}

elements!(i8: I8, i16: I16, i32: I32, i64: I64, u8: U8, u16: U16, u32: U32, u64: U64, f32: F32, f64: F64);

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl sealed::Bytes for bool {
    fn to_bytes(elements: &[Self]) -> Vec<u8> {
        elements.iter().map(|element| u8::from(*element)).collect()
    }

    fn from_bytes(bytes: &[u8]) -> Vec<Self> {
        bytes.iter().map(|byte| *byte != 0).collect()
    }
}
