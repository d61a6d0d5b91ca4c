use warpcell_sdk::prelude::*;

use crate::{SLOW_MICROSECONDS, assert_refused, kernel, single};

pub fn an_update_does_not_reach_queued_runs(_: &Call) -> Result {
    let (stream, slow_copy) = (Stream::main()?, kernel("slow_copy")?);
    let (targets, graph) = (stream.alloc::<u32>(40)?, Graph::new()?);
    let node = graph.add(&[], |on| {
        on.launch(&slow_copy, single(), (&targets, &targets, 0_u32, SLOW_MICROSECONDS))
    })?;
    let executable = graph.instantiate()?;
    executable.launch(&stream)?;
    for index in 0..40_u32 {
        // Only the queued run holds the source after the next update.
        let (target, source) =
            (targets.slice(u64::from(index)..)?, stream.alloc_from(&[index + 1])?);
        executable.set_launch(node, &slow_copy, single(), (&target, &source, 1_u32, 0_u32))?;
        executable.launch(&stream)?;
    }
    assert!(stream.download(&targets)?.into_iter().eq(1..=40));
    Ok(())
}

pub fn an_update_may_change_sizes_and_kinds(_: &Call) -> Result {
    let stream = Stream::main()?;
    let result = stream.alloc::<u32>(4)?;
    let build = |scratch: Buffer<u32>, value| {
        Graph::from_fn(|on| {
            on.fill(&scratch, value)?;
            on.copy(&result.slice(..scratch.len())?, &scratch)
        })
    };
    let executable = build(stream.alloc(0)?, 0)?.instantiate()?;
    for (scratch, value, expected) in [
        (stream.alloc(4)?, 1, [1, 1, 1, 1]),
        (stream.alloc(3)?, 2, [2, 2, 2, 1]),
        (stream.alloc_managed(2)?, 3, [3, 3, 2, 1]),
        (stream.alloc(0)?, 4, [3, 3, 2, 1]),
        (stream.alloc_pinned(1)?, 5, [5, 3, 2, 1]),
    ] {
        executable.update(&build(scratch, value)?)?;
        executable.launch(&stream)?;
        assert_eq!(stream.download(&result)?, expected);
    }
    Ok(())
}

pub fn an_update_repeats_the_checks_on_lifetimes(_: &Call) -> Result {
    let (stream, add) = (Stream::main()?, kernel("add")?);
    let (word, graph) = (stream.alloc::<u32>(1)?, Graph::new()?);
    let recording = graph.record(&[])?;
    let scratch = recording.alloc::<u32>(1)?;
    let allocation = recording.last_node()?;
    recording.free(&scratch)?;
    let late = graph
        .add(&[recording.last_node()?], |on| on.launch(&add, single(), (&word, 1_u32, 1_u32)))?;
    let executable = graph.instantiate()?;
    assert_refused(
        executable.set_launch(late, &add, single(), (&scratch, 1_u32, 1_u32)),
        "stale-handle",
        "does not precede",
    );
    // That would skip its zeroing.
    assert_refused(
        executable.set_enabled(allocation, false),
        "invalid-argument",
        "cannot be switched off",
    );
    executable.launch(&stream)?;
    assert_eq!(stream.download(&word)?, [1]);
    Ok(())
}

pub fn a_node_can_change_its_module(_: &Call) -> Result {
    let (stream, graph) = (Stream::main()?, Graph::new()?);
    let word = stream.alloc_from(&[5_u32])?;
    let node = graph.add(&[], |on| on.launch(&kernel("add")?, single(), (&word, 3_u32, 1_u32)))?;
    let executable = graph.instantiate()?;
    drop(graph);
    for (name, is_on, expected) in [("scale", true, 15), ("add", false, 18), ("scale", false, 54)] {
        executable.set_enabled(node, is_on)?;
        executable.set_launch(node, &kernel(name)?, single(), (&word, 3_u32, 1_u32))?;
        Pool::of("device")?.trim()?;
        executable.set_enabled(node, true)?;
        executable.launch(&stream)?;
        assert_eq!(stream.download(&word)?, [expected]);
    }
    Ok(())
}
