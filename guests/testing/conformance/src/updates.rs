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

pub fn copy_and_fill_nodes_can_be_changed(_: &Call) -> Result {
    let (stream, graph) = (Stream::main()?, Graph::new()?);
    let (filled, copied) = (stream.alloc::<u32>(4)?, stream.alloc::<u32>(4)?);
    let fill = graph.add(&[], |on| on.fill(&filled, 1))?;
    let copy = graph.add(&[fill], |on| on.copy(&copied, &filled))?;
    let executable = graph.instantiate()?;
    let result = || executable.launch(&stream).and_then(|()| stream.download(&copied));

    executable.set_fill(fill, &filled.slice(..2)?, 2)?;
    assert_eq!(result()?, [2, 2, 0, 0]);
    executable.set_copy(copy, &copied.slice(3..)?, &stream.alloc_from(&[9])?)?;
    assert_eq!(result()?, [2, 2, 0, 9]);
    let column = Rectangle { width: 1, height: 2 };
    executable.set_fill_2d(fill, (&filled, 2), column, 5)?;
    executable.set_copy_2d(copy, (&copied.slice(1..)?, 1), (&filled, 2), column)?;
    assert_eq!(result()?, [2, 5, 5, 9]);
    let pinned = stream.alloc_pinned::<u32>(4)?;
    executable.set_fill(fill, &pinned, 6)?;
    executable.set_copy(copy, &copied, &pinned)?;

    assert_refused(executable.set_fill(copy, &filled, 0), "invalid-argument", "not a fill");
    assert_refused(executable.set_copy(fill, &copied, &filled), "invalid-argument", "not a copy");
    assert_refused(executable.set_fill(fill, &filled.read_only()?, 0), "read-only", "");
    assert_eq!(result()?, [6; 4]);
    Ok(())
}

pub fn a_child_node_can_be_changed(_: &Call) -> Result {
    let (stream, graph) = (Stream::main()?, Graph::new()?);
    let word = stream.alloc::<u32>(1)?;
    let filling = |value| Graph::from_fn(|on| on.fill(&word, value));
    let first = filling(1)?;
    let child = graph.add(&[], |on| on.add_child(&first))?;
    let executable = graph.instantiate()?;
    let result = || executable.launch(&stream).and_then(|()| stream.download(&word));

    executable.set_child(child, &filling(2)?)?;
    assert_refused(executable.set_child(child, &Graph::new()?), "invalid-argument", "has 0 nodes");
    assert_eq!(result()?, [2]);
    // The node inside keeps its number.
    let inner = first.nodes()[0];
    assert_refused(executable.set_child(inner, &first), "invalid-argument", "not a child");
    executable.set_fill(inner, &word, 3)?;
    assert_eq!(result()?, [3]);
    Ok(())
}

pub fn event_nodes_can_be_changed(_: &Call) -> Result {
    let (main, side, slow_copy) = (Stream::main()?, Stream::new()?, kernel("slow_copy")?);
    let (first, second, third) =
        (main.alloc::<u32>(1)?, main.alloc::<u32>(1)?, main.alloc::<u32>(1)?);
    let (seven, graph) = (main.alloc_from(&[7_u32])?, Graph::new()?);
    let [never, recorded, ready, done] =
        [Event::new()?, Event::new()?, Event::new()?, Event::new()?];
    let wait = graph.add(&[], |on| on.wait(&never))?;
    let copy = graph.add(&[wait], |on| {
        on.launch(&slow_copy, single(), (&second, &first, 1_u32, SLOW_MICROSECONDS))
    })?;
    let record = graph.add(&[copy], |on| on.record(&recorded))?;
    let edge = graph.add(&[], |on| on.wait(&recorded))?;
    let executable = graph.instantiate()?;
    executable.set_event(wait, &ready)?;
    executable.set_event(record, &done)?;
    assert_refused(executable.set_event(edge, &done), "invalid-argument", "it is an edge");
    assert_refused(executable.set_event(copy, &done), "invalid-argument", "not a record");

    // Only the two new events order the seven's way from stream to stream.
    main.launch(&slow_copy, single(), (&first, &seven, 1_u32, 2 * SLOW_MICROSECONDS))?;
    main.record(&ready)?;
    executable.launch(&side)?;
    main.wait(&done)?;
    main.copy(&third, &second)?;
    assert_eq!(main.download(&third)?, [7]);
    Ok(())
}
