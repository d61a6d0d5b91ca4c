//! The header of a `.npy` file. Every size in it is checked before it is used.

use std::io::{self, Read};

use py_literal::Value;
use warpcell::DType;

use super::{Typing, invalid};

pub const MAGIC: &[u8; 6] = b"\x93NUMPY";
const DATA_ALIGNMENT: usize = 64;
/// The longest header, with its padding.
const MAX_HEADER_BYTES: u32 = 1 << 20;
/// The longest header without its padding. NumPy's most dimensions, 64, fit easily.
const MAX_FIELD_BYTES: usize = 4096;
/// The dictionary and the shape. The parser's time grows exponentially with nesting.
const MAX_BRACKETS: usize = 2;

/// A dtype is written with its first code. NumPy has no small floats of its own, and saves those of ml_dtypes as opaque items.
const TYPE_CODES: [(DType, &str); 18] = [
    (DType::Bool, "b1"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
    (DType::BF16, "V2"),
    (DType::BF16, "bfloat16"),
    (DType::F8E4M3, OPAQUE_BYTE),
    (DType::F8E4M3, "float8_e4m3fn"),
    // NumPy saves this one as `f1`, which it cannot load. It loads this name once ml_dtypes is imported.
    (DType::F8E5M2, "float8_e5m2"),
    (DType::F8E5M2, "f1"),
];
/// All other 8-bit types of ml_dtypes are saved with this code too.
const OPAQUE_BYTE: &str = "V1";

pub struct Header {
    pub dtype: DType,
    pub typing: Typing,
    pub big_endian: bool,
    pub fortran_order: bool,
    pub shape: Vec<u64>,
}

fn type_code(dtype: DType) -> Option<&'static str> {
    let (_, code) = TYPE_CODES.iter().find(|(known, _)| *known == dtype)?;
    Some(code)
}

/// The header of a little-endian array in C order.
pub fn encode(dtype: DType, shape: &[u64]) -> io::Result<Vec<u8>> {
    let code = type_code(dtype).ok_or_else(|| invalid(format!("NumPy has no {dtype} type")))?;
    let order = match dtype {
        DType::F8E5M2 => "",
        _ if dtype.size() == 1 => "|",
        _ => "<",
    };
    let extents: Vec<_> = shape.iter().map(u64::to_string).collect();
    let comma = if shape.len() == 1 { "," } else { "" };
    let fields = format!(
        "{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({}{comma}), }}",
        extents.join(", ")
    );

    let mut header = [&MAGIC[..], &[1, 0]].concat();
    let start = header.len() + size_of::<u16>();
    let end = (start + fields.len() + 1).next_multiple_of(DATA_ALIGNMENT);
    let length = u16::try_from(end - start)
        .map_err(|_| invalid(format!("{} dimensions are too many", shape.len())))?;
    header.extend(length.to_le_bytes());
    header.extend(fields.bytes());
    header.resize(end - 1, b' ');
    header.push(b'\n');
    Ok(header)
}

/// Leaves `reader` at the first byte of data.
pub fn read(reader: &mut impl Read) -> io::Result<Header> {
    let text = read_text(reader).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => invalid("the file is cut short: it ends in its header"),
        _ => error,
    })?;
    parse(String::from_utf8_lossy(&text).trim_matches([' ', '\t', '\r', '\n', '\0']))
}

fn read_text(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    reader.take(MAGIC.len() as u64).read_to_end(&mut magic)?;
    if magic.is_empty() {
        return Err(invalid("the file is empty"));
    }
    if magic.starts_with(b"PK") {
        return Err(invalid(
            "it is a zip archive, as from numpy.savez; give it a name that ends in .npz",
        ));
    }
    if !MAGIC.starts_with(&magic) {
        return Err(invalid(
            "it is not a NumPy file; to pass raw bytes, use a name that does not end in .npy",
        ));
    }

    let mut version = [0; 2];
    reader.read_exact(&mut version)?;
    let mut length = [0; 4];
    match version {
        [1, 0] => reader.read_exact(&mut length[..2])?,
        [2 | 3, 0] => reader.read_exact(&mut length)?,
        [major, minor] => {
            return Err(invalid(format!(
                "its format version is {major}.{minor}; only 1.0, 2.0 and 3.0 are known"
            )));
        }
    }
    let length = u32::from_le_bytes(length);
    if length > MAX_HEADER_BYTES {
        return Err(invalid(format!(
            "its header claims {length} bytes, over the limit of {MAX_HEADER_BYTES}"
        )));
    }
    let mut text = vec![0; length as usize];
    reader.read_exact(&mut text)?;
    Ok(text)
}

fn parse(text: &str) -> io::Result<Header> {
    let after_descr = text.split_once("descr").map(|(_, rest)| rest);
    if after_descr
        .is_some_and(|rest| rest.trim_start_matches(['\'', '"', ':', ' ']).starts_with('['))
    {
        return Err(invalid("it holds a structured array; save each field as an array of its own"));
    }
    if text.len() > MAX_FIELD_BYTES {
        return Err(invalid(format!(
            "its header has {} bytes of fields, over the limit of {MAX_FIELD_BYTES}",
            text.len()
        )));
    }
    let damaged = || invalid("its header is damaged: expected descr, fortran_order and shape");
    if text.matches(['{', '[', '(']).count() > MAX_BRACKETS {
        return Err(damaged());
    }
    // Python 2 wrote a long integer as `3L`.
    let Ok(Value::Dict(fields)) = text.replace("L,", ",").replace("L)", ")").parse() else {
        return Err(damaged());
    };
    let field = |name: &str| {
        let mut fields = fields.iter();
        let found = fields.rfind(|(key, _)| key.as_string().is_some_and(|key| key == name));
        found.map(|(_, value)| value)
    };
    let (
        Some(Value::String(descr)),
        Some(&Value::Boolean(fortran_order)),
        Some(Value::Tuple(shape) | Value::List(shape)),
    ) = (field("descr"), field("fortran_order"), field("shape"))
    else {
        return Err(damaged());
    };
    Ok(Header {
        dtype: parse_dtype(descr)?,
        typing: if descr.ends_with(OPAQUE_BYTE) { Typing::Guessed } else { Typing::Stated },
        big_endian: descr.starts_with('>'),
        fortran_order,
        shape: shape.iter().map(parse_extent).collect::<Result<_, _>>()?,
    })
}

fn parse_extent(value: &Value) -> io::Result<u64> {
    let extent = value.as_integer().and_then(|n| u64::try_from(n).ok());
    extent.ok_or_else(|| invalid(format!("its shape holds {value}, which is not a size")))
}

fn parse_dtype(descr: &str) -> io::Result<DType> {
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    if let Some((dtype, _)) = TYPE_CODES.iter().find(|(_, known)| *known == code) {
        return Ok(*dtype);
    }
    let contents = match code.chars().next() {
        Some('O') => "Python objects",
        Some('S' | 'U' | 'a') => "strings",
        Some('c') => "complex numbers",
        Some('M' | 'm') => "dates or durations",
        Some('V') => "opaque items",
        _ => "an unsupported type",
    };
    Err(invalid(format!(
        "it holds {contents} (dtype '{descr}'); only bool, integers and floats of up to 64 bits can be read"
    )))
}
