//! Brings an array's bytes into little-endian C order.

use std::io;

use super::invalid;

/// The side of the squares that are transposed at a time, so that both sides stay in the cache.
const TILE: usize = 32;

pub fn swap_byte_order(bytes: &mut [u8], item_size: usize) {
    match item_size {
        2 => reverse_items::<2>(bytes),
        4 => reverse_items::<4>(bytes),
        8 => reverse_items::<8>(bytes),
        _ => bytes.chunks_mut(item_size).for_each(<[u8]>::reverse),
    }
}

fn reverse_items<const SIZE: usize>(bytes: &mut [u8]) {
    for item in bytes.as_chunks_mut::<SIZE>().0 {
        item.reverse();
    }
}

/// `bytes` must hold exactly the items of `shape`, which keeps every index below in range.
pub fn fortran_to_c(bytes: Vec<u8>, shape: &[u64], item_size: usize) -> io::Result<Vec<u8>> {
    // An axis of one item makes no difference to the order.
    let extents = shape.iter().filter(|&&extent| extent > 1);
    let extents: Result<Vec<usize>, _> = extents.map(|&extent| extent.try_into()).collect();
    let extents = extents.map_err(invalid)?;
    if bytes.is_empty() || extents.len() < 2 {
        return Ok(bytes);
    }
    let mut ordered = Vec::new();
    ordered.try_reserve_exact(bytes.len())?;
    ordered.resize(bytes.len(), 0);
    match item_size {
        1 => reverse_axes::<1>(&bytes, &mut ordered, &extents),
        2 => reverse_axes::<2>(&bytes, &mut ordered, &extents),
        4 => reverse_axes::<4>(&bytes, &mut ordered, &extents),
        8 => reverse_axes::<8>(&bytes, &mut ordered, &extents),
        _ => return Err(invalid(format!("cannot reorder {item_size}-byte items"))),
    }
    Ok(ordered)
}

/// Transposes the first axis with the last, once for each position on the axes between them.
fn reverse_axes<const SIZE: usize>(source: &[u8], target: &mut [u8], extents: &[usize]) {
    let &[rows, ref between @ .., columns] = extents else {
        return;
    };
    let source = source.as_chunks::<SIZE>().0;
    let target = target.as_chunks_mut::<SIZE>().0;
    let planes: usize = between.iter().product();
    for plane in 0..planes {
        let source = &source[fortran_position(plane, between) * rows..];
        let target = &mut target[plane * columns..];
        for top in (0..rows).step_by(TILE) {
            for left in (0..columns).step_by(TILE) {
                for row in top..rows.min(top + TILE) {
                    for column in left..columns.min(left + TILE) {
                        target[row * planes * columns + column] =
                            source[column * planes * rows + row];
                    }
                }
            }
        }
    }
}

/// Where the item at `c_position` in C order lies in Fortran order.
fn fortran_position(mut c_position: usize, extents: &[usize]) -> usize {
    let mut position = 0;
    for extent in extents.iter().rev() {
        position = position * extent + c_position % extent;
        c_position /= extent;
    }
    position
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn four_axes_are_reordered_across_tile_edges() {
        let [a, b, c, d] = [35u32, 2, 3, 70];
        let mut fortran = Vec::new();
        for l in 0..d {
            for k in 0..c {
                for j in 0..b {
                    for i in 0..a {
                        fortran.extend((((i * b + j) * c + k) * d + l).to_le_bytes());
                    }
                }
            }
        }
        let counting: Vec<u8> = (0..a * b * c * d).flat_map(u32::to_le_bytes).collect();
        let shape = [1, a, b, 1, c, d].map(u64::from);
        assert_eq!(fortran_to_c(fortran, &shape, 4).unwrap(), counting);
    }

    #[test]
    fn arrays_with_no_order_are_unchanged() {
        assert_eq!(fortran_to_c(vec![1, 2], &[], 2).unwrap(), [1, 2]);
        assert!(fortran_to_c(vec![], &[3, 0, 4], 2).unwrap().is_empty());
    }
}
