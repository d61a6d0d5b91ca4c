//! Faults that users of other CUDA libraries have met.

use warpcell_sdk::prelude::*;

use crate::{SLOW_MICROSECONDS, assert_refused, kernel, single};

pub fn an_allocating_graph_replays_in_flat_memory(_: &Call) -> Result {
    let (stream, add, pool) = (Stream::main()?, kernel("add")?, Pool::of("graph")?);
    let (count, zero) = (stream.alloc::<u32>(1)?, stream.alloc::<u32>(1)?);
    let graph = Graph::from_fn(|on| {
        let scratch = on.alloc::<u32>(4096)?;
        on.copy(&zero, &scratch.slice(..1)?)?;
        on.fill(&scratch, 9)?;
        on.launch(&add, single(), (&count, 1_u32, 1_u32))?;
        on.free(&scratch)
    })?;
    let (executable, reserved) = (graph.instantiate()?, pool.reserved());
    (0..10_000).try_for_each(|_| executable.launch(&stream))?;
    assert_eq!([stream.download(&count)?, stream.download(&zero)?], [[10_000], [0]]);
    assert_eq!(pool.reserved_peak(), reserved);

    let leaking =
        Graph::from_fn(|on| on.alloc::<u32>(1).map(|buffer| drop(buffer.labelled("leak"))))?;
    let executable = leaking.instantiate()?;
    executable.launch(&stream)?;
    let words = format!("buffer `leak`, which node {} allocated", leaking.nodes()[0]);
    assert_refused(executable.launch(&stream), "invalid-argument", &words);
    Ok(())
}

/// The tests give this plugin 64 MiB.
pub fn a_graph_takes_its_freed_blocks_again(_: &Call) -> Result {
    let stream = Stream::main()?;
    let seen = stream.alloc_from(&[1_u32; 5])?;
    let graph = Graph::new()?;
    let recording = graph.record(&[])?;
    for round in 0..5 {
        let scratch = recording.alloc::<u32>(10 << 20)?;
        recording.copy(&seen.slice(round..=round)?, &scratch.slice(..1)?)?;
        recording.fill(&scratch.slice(..1)?, 9)?;
        recording.free(&scratch)?;
    }
    // Nothing orders this one after a free.
    assert_refused(graph.record(&[])?.alloc::<u32>(10 << 20), "quota-exceeded", "`memory.device`");
    graph.instantiate()?.launch(&stream)?;
    assert_eq!(stream.download(&seen)?, [0; 5]);
    Ok(())
}

pub fn a_buffer_dropped_in_use_is_not_reused_early(_: &Call) -> Result {
    let (owner, user, slow_copy) = (Stream::new()?, Stream::new()?, kernel("slow_copy")?);
    let target = owner.alloc::<u32>(1024)?;
    for is_freed in [false, true] {
        let source = owner.alloc_from(&[7_u32; 1024])?;
        owner.synchronize()?;
        user.launch(&slow_copy, single(), (&target, &source, 1024_u32, SLOW_MICROSECONDS))?;
        if is_freed {
            owner.free(&source)?;
        }
        drop(source);
        let successors = (0..16).map(|_| owner.alloc_from(&[1_u32; 1024]));
        let _successors = successors.collect::<Result<Vec<_>>>()?;
        owner.synchronize()?;
        assert_eq!(user.download(&target)?, [7; 1024]);
    }
    Ok(())
}

pub fn an_executable_outlives_all_its_parts(_: &Call) -> Result {
    let stream = Stream::main()?;
    let target = stream.alloc::<u32>(1)?;
    let executable = {
        let (source, event) = (stream.alloc_from(&[6_u32])?, Event::new()?);
        let graph = Graph::from_fn(|on| {
            on.launch(&kernel("add")?, single(), (&source, 1_u32, 1_u32))?;
            on.copy(&target, &source)?;
            on.record(&event)
        });
        graph?.instantiate()?
    };
    Pool::of("device")?.trim()?;
    let _successor = stream.alloc_from(&[0_u32])?;
    executable.launch(&stream)?;
    executable.launch(&stream)?;
    drop(executable);
    assert_eq!(stream.download(&target)?, [8]);
    Ok(())
}

pub fn an_abandoned_recording_harms_no_other(_: &Call) -> Result {
    let (stream, pool) = (Stream::main()?, Pool::of("device")?);
    let word = stream.alloc::<u32>(1)?;
    let (doomed, graph) = (Graph::from_fn(|on| on.fill(&word, 1))?, Graph::new()?);
    let (recording, used) = (graph.record(&[])?, pool.used());
    recording.fill(&word, 2)?;
    drop(doomed);
    let half_way = Graph::from_fn(|on| {
        on.fill(&on.alloc(1000)?, 3_u32)?;
        on.fill(&word.read_only()?, 3)
    });
    assert_refused(half_way, "read-only", "stream.fill");
    assert_eq!(pool.used(), used);
    recording.launch(&kernel("add")?, single(), (&word, 40_u32, 1_u32))?;
    graph.instantiate()?.launch(&stream)?;
    assert_eq!(stream.download(&word)?, [42]);
    Ok(())
}

/// The tests also run this in a process of its own.
pub fn the_first_allocation_can_be_recorded(_: &Call) -> Result {
    let graph = Graph::new()?;
    let recording = graph.record(&[])?;
    let words = recording.alloc::<u32>(4)?;
    recording.fill(&words.slice(1..3)?, 5)?;
    let stream = Stream::new()?;
    graph.instantiate()?.launch(&stream)?;
    assert_eq!(Stream::main()?.download(&words)?, [0, 5, 5, 0]);
    Ok(())
}
