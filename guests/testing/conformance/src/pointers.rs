use warpcell_sdk::Operand;
use warpcell_sdk::prelude::*;

use crate::{assert_refused, kernel, single};

pub fn a_struct_can_hold_pointers(_: &Call) -> Result {
    let (stream, copy_span) = (Stream::main()?, kernel("copy_span")?);
    let (from, to) = (stream.alloc_from(&[4_u32, 5, 6])?.read_only()?, stream.alloc::<u32>(3)?);
    let span = || Fields::new().value(3_i16).pointer(&from).pointer(&to);
    let graph = Graph::from_fn(|on| on.launch(&copy_span, single(), (span(),)))?;
    graph.instantiate()?.launch(&stream)?;
    assert_eq!(stream.download(&to)?, [4, 5, 6]);

    let node = graph.node_info(graph.nodes()[0])?;
    let Operand::Bytes(bytes) = node.argument(0)? else { panic!("a struct came back as a view") };
    assert_eq!((&bytes[..2], &bytes[2..], node.buffers()?.len()), (&[3, 0][..], &[0; 22][..], 2));
    assert_refused(
        stream.launch(&copy_span, single(), (span().value(0_u8),)),
        "invalid-argument",
        "32 bytes",
    );
    Ok(())
}

pub fn a_table_grants_its_views(_: &Call) -> Result {
    let (stream, sum_rows) = (Stream::main()?, kernel("sum_rows")?);
    let rows = (0..600_u32).map(|row| stream.alloc_from(&[row, 1])).collect::<Result<Vec<_>>>()?;
    let tables = rows.chunks(300).map(|rows| stream.alloc_table(&rows.iter().rev().collect()));
    let tables = tables.collect::<Result<Vec<_>>>()?;
    let (outer, total) = (stream.alloc_table(&tables.iter().collect())?, stream.alloc::<u32>(1)?);
    let kept = rows[7].slice(..)?;
    drop((rows, tables));

    let launch = || stream.launch(&sum_rows, Geometry::new([2, 300], 2), (&total, &outer));
    launch()?;
    assert_eq!(stream.download(&total)?, [600 * 599 / 2 + 600]);
    assert_refused(stream.fill(&outer, 0), "read-only", "stream.fill");
    assert_refused(
        stream.alloc_table(&[&outer; 7].into_iter().collect()),
        "invalid-argument",
        "limit of 4096",
    );
    kept.free()?;
    assert_refused(launch(), "stale-handle", "has been freed");
    Ok(())
}

/// The tests read what it prints.
pub fn kernels_print(_: &Call) -> Result {
    let stream = Stream::main()?;
    stream.launch(&kernel("greet")?, Geometry::new(1, 2), (&stream.alloc_from(b"ab")?, 2.5))
}

pub fn a_kernel_with_many_registers_takes_a_full_block(_: &Call) -> Result {
    let stream = Stream::main()?;
    let values = stream.alloc_from(&(0..96 + 1024).collect::<Vec<u32>>())?;
    stream.launch(&kernel("hoard")?, Geometry::new(1, 1024), (&values,))?;
    let sum = (0..96).rev().fold(0_u32, |sum, value| sum.wrapping_mul(3).wrapping_add(value));
    assert_eq!(stream.download(&values.slice(96..)?)?, [sum; 1024]);
    Ok(())
}
