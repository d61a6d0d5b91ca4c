//! NumPy's file of one array. It is read as little-endian, in C order.

use std::io::{self, Read, Write};

use warpcell::Array;

use super::npy_header::{self, Header};
use super::reading::read_up_to;
use super::{Contents, invalid, layout};
use crate::source::Room;

pub fn read(reader: impl Read, file_size: Option<u64>, room: &mut Room) -> io::Result<Contents> {
    let mut counted = reader.take(u64::MAX);
    let header = npy_header::read(&mut counted)?;
    let data_size = file_size.map(|size| size.saturating_sub(u64::MAX - counted.limit()));
    let mut bytes = read_data(counted.into_inner(), &header, data_size, room)?;
    if header.big_endian {
        layout::swap_byte_order(&mut bytes, header.dtype.size());
    }
    if header.fortran_order {
        bytes = layout::fortran_to_c(bytes, &header.shape, header.dtype.size())?;
    }
    let array = Array::from_bytes(header.dtype, &header.shape, bytes).map_err(invalid)?;
    Ok(Contents { array, typing: header.typing })
}

fn read_data(
    mut reader: impl Read,
    header: &Header,
    data_size: Option<u64>,
    room: &mut Room,
) -> io::Result<Vec<u8>> {
    let claim = format!("its header says {} {:?}", header.dtype, header.shape);
    let mut extents = header.shape.iter();
    let expected = extents
        .try_fold(header.dtype.size() as u64, |size, &n| size.checked_mul(n))
        .ok_or_else(|| invalid(format!("{claim}, which is more than 2^64 bytes")))?;
    let check_size = |found: u64| match found {
        _ if found < expected => Err(invalid(format!(
            "the file is cut short: {claim}, which is {expected} bytes, but {found} follow"
        ))),
        // Taking only the start would hide a wrong shape, or further arrays saved to the same file.
        _ if found > expected => Err(invalid(format!(
            "{claim}, which is {expected} bytes, but more follow; a file must hold one array"
        ))),
        _ => Ok(()),
    };
    data_size.map_or(Ok(()), check_size)?;
    room.take(header.dtype, expected)?;
    let bytes = read_up_to(&mut reader, expected, data_size.unwrap_or(0))?;
    check_size(bytes.len() as u64 + io::copy(&mut reader.take(1), &mut io::sink())?)?;
    Ok(bytes)
}

pub fn write(out: &mut dyn Write, array: &Array) -> io::Result<()> {
    out.write_all(&npy_header::encode(array.dtype(), array.shape())?)?;
    out.write_all(array.bytes())
}

#[cfg(test)]
mod tests {
    use warpcell::DType;

    use super::*;

    fn file(version: u8, fields: &str, data: &[u8]) -> Vec<u8> {
        let length = u32::try_from(fields.len()).unwrap().to_le_bytes();
        let length = &length[..if version == 1 { 2 } else { 4 }];
        [b"\x93NUMPY", &[version, 0][..], length, fields.as_bytes(), data].concat()
    }

    fn fields(descr: &str, fortran_order: &str, shape: &str) -> String {
        format!("{{'descr': {descr}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}  \n")
    }

    fn parse(file: &[u8]) -> io::Result<Array> {
        read(file, Some(file.len() as u64), &mut Room::of(1 << 20)).map(|contents| contents.array)
    }

    #[test]
    fn the_small_floats_of_ml_dtypes_are_known() {
        for (descr, dtype) in [
            ("'<V2'", DType::BF16),
            ("'|V2'", DType::BF16),
            ("'<V1'", DType::F8E4M3),
            ("'<f1'", DType::F8E5M2),
        ] {
            let shape = format!("({},)", 2 / dtype.size());
            let array = parse(&file(1, &fields(descr, "False", &shape), &[1, 2])).unwrap();
            let mut written = Vec::new();
            write(&mut written, &array).unwrap();
            assert_eq!((array.dtype(), parse(&written).unwrap()), (dtype, array));
        }
    }

    #[test]
    fn a_pipe_is_refused_by_its_header() {
        let endless = file(1, &fields("'<f4'", "False", "(1000,)"), &[]);
        let error = read(endless.chain(io::repeat(0)), None, &mut Room::of(3999)).err().unwrap();
        assert!(error.to_string().contains("pass the limit"), "{error}");
    }

    #[test]
    fn every_way_to_save_an_array_reads_the_same() {
        let clean = [1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0];
        let swapped = [0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6];
        let by_column = [1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6, 0];
        let both = [0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6];
        let reordered = r#"{"shape":(2,3),"fortran_order":False,"descr":"<i2"}"#;
        for version in 1..=3 {
            for (fields, data) in [
                (fields("'<i2'", "False", "(2, 3)"), clean),
                (fields("'<i2'", "False", "(2L, 3L)"), clean),
                (fields("'>i2'", "False", "(2, 3)"), swapped),
                (fields("'<i2'", "True", "(2, 3)"), by_column),
                (fields("'>i2'", "True", "(2, 3)"), both),
                (reordered.to_owned(), clean),
            ] {
                let array = parse(&file(version, &fields, &data)).unwrap();
                assert_eq!((array.dtype(), array.shape()), (DType::I16, &[2, 3][..]));
                assert_eq!(array.bytes(), clean, "{fields}");
            }
        }
    }

    #[test]
    fn what_is_written_reads_back() {
        for (shape, size) in [(&[][..], 8), (&[3], 24), (&[2, 0, 5], 0), (&[1, 2], 16)] {
            let header = npy_header::encode(DType::F64, shape).unwrap();
            assert_eq!(header.len() % 64, 0);
            let data: Vec<u8> = (0..size).collect();
            let array = parse(&[&header[..], &data].concat()).unwrap();
            assert_eq!((array.shape(), array.bytes()), (shape, &data[..]));
        }
    }

    #[test]
    fn a_file_cut_anywhere_is_refused() {
        let whole = file(2, &fields("'<f4'", "False", "(2,)"), &[0; 8]);
        for length in 1..whole.len() {
            let error = parse(&whole[..length]).err().unwrap();
            assert!(error.to_string().contains("cut short"), "{length}: {error}");
        }
    }

    #[test]
    fn bad_files_are_explained() {
        let saved = |descr, shape| file(2, &fields(descr, "False", shape), &[0; 8]);
        for (file, reason) in [
            (saved("'|O'", "(1,)"), "Python objects"),
            (saved("'<U2'", "(1,)"), "strings"),
            (saved("'<c8'", "(1,)"), "complex"),
            (saved("[('x', '<f8')]", "(1,)"), "structured"),
            (saved("'<f4'", "(1,)"), "more follow"),
            (saved("'<f4'", "(-2,)"), "-2"),
            (saved("'<f4'", "(1099511627776,)"), "but 8 follow"),
            (saved("'<f4'", "(4294967296, 4294967296)"), "2^64"),
            (saved("'<f4'", &"(".repeat(2000)), "damaged"),
            (saved("'<f4'", &"1, ".repeat(2000)), "limit of 4096"),
            (file(1, "{}", &[]), "damaged"),
            (file(4, "{}", &[]), "version is 4.0"),
            (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "4294967295"),
            (b"PK\x03\x04".to_vec(), "savez"),
            (b"1,2,3\n".to_vec(), "not a NumPy file"),
            (Vec::new(), "empty"),
        ] {
            let error = parse(&file).err().unwrap();
            assert!(error.to_string().contains(reason), "{reason}: {error}");
        }
    }
}
