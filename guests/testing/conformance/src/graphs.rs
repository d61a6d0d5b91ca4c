use warpcell_sdk::prelude::*;

use crate::{SLOW_MICROSECONDS, assert_refused, kernel, single};

pub fn a_graph_runs_only_when_launched(_: &Call) -> Result {
    let (stream, add) = (Stream::main()?, kernel("add")?);
    let word = stream.alloc::<u32>(1)?;
    let graph = Graph::new()?;
    let recording = graph.record(&[])?;
    recording.launch(&add, single(), (&word, 1_u32, 1_u32))?;
    let executable = graph.instantiate()?;
    recording.launch(&add, single(), (&word, 100_u32, 1_u32))?;
    assert_eq!(stream.download(&word)?, [0]);
    (0..3).try_for_each(|_| executable.launch(&stream))?;
    graph.instantiate()?.launch(&stream)?;
    assert_eq!(stream.download(&word)?, [104]);
    Ok(())
}

pub fn a_graph_forks_and_joins(_: &Call) -> Result {
    let (stream, slow_copy, add) = (Stream::main()?, kernel("slow_copy")?, kernel("add")?);
    let (source, target) = (stream.alloc::<u32>(1)?, stream.alloc::<u32>(1)?);
    let (graph, forked, joined) = (Graph::new()?, Event::new()?, Event::new()?);
    let (trunk, branch) = (graph.record(&[])?, graph.record(&[])?);
    trunk.launch(&add, single(), (&source, 5_u32, 1_u32))?;
    trunk.record(&forked)?;
    branch.wait(&forked)?;
    branch.launch(&slow_copy, single(), (&target, &source, 1_u32, SLOW_MICROSECONDS))?;
    branch.record(&joined)?;
    trunk.wait(&joined)?;
    trunk.launch(&add, single(), (&target, 1_u32, 1_u32))?;
    let executable = graph.instantiate()?;
    for expected in [6, 11] {
        executable.launch(&stream)?;
        assert_eq!(stream.download(&target)?, [expected]);
    }
    Ok(())
}

/// Large enough for the host to cut it into several pieces.
pub fn a_large_graph_keeps_its_order(_: &Call) -> Result {
    let (stream, add, scale) = (Stream::main()?, kernel("add")?, kernel("scale")?);
    let word = stream.alloc::<u32>(1)?;
    let graph = Graph::from_fn(|on| {
        (0..5000_u32).try_for_each(|step| {
            on.launch(&add, single(), (&word, step, 1_u32))?;
            on.launch(&scale, single(), (&word, 3_u32, 1_u32))
        })
    })?;
    graph.instantiate()?.launch(&stream)?;
    let expected = (0..5000).fold(0_u32, |word, step| word.wrapping_add(step).wrapping_mul(3));
    assert_eq!(stream.download(&word)?, [expected]);
    Ok(())
}

pub fn a_graph_can_prefetch(_: &Call) -> Result {
    device::require("concurrent-managed-access")?;
    let (stream, add) = (Stream::main()?, kernel("add")?);
    let words = stream.alloc_managed::<u32>(4096)?;
    let graph = Graph::from_fn(|on| {
        on.fill(&words, 1)?;
        on.prefetch(&words, Location::Device)?;
        on.launch(&add, Geometry::new(4, 64), (&words, 2_u32, 4096_u32))?;
        on.prefetch(&words, Location::Host)
    })?;
    graph.instantiate()?.launch(&stream)?;
    assert_eq!(stream.download(&words)?, [3; 4096]);
    Ok(())
}

pub fn runs_of_one_executable_never_overlap(_: &Call) -> Result {
    let (slow_copy, add) = (kernel("slow_copy")?, kernel("add")?);
    let streams = [Stream::new()?, Stream::new()?];
    let (count, copy) = (streams[0].alloc::<u32>(1)?, streams[0].alloc::<u32>(1)?);
    let graph = Graph::from_fn(|on| {
        on.copy(&copy, &count)?;
        on.launch(&add, single(), (&copy, 1_u32, 1_u32))?;
        on.launch(&slow_copy, single(), (&count, &copy, 1_u32, 3000_u32))
    })?;
    let executable = graph.instantiate()?;
    streams.iter().cycle().take(6).try_for_each(|stream| executable.launch(stream))?;
    assert_eq!(streams[1].download(&count)?, [6]);
    Ok(())
}

pub fn a_refused_node_leaves_the_graph_usable(_: &Call) -> Result {
    let stream = Stream::main()?;
    let word = stream.alloc::<u32>(1)?;
    let (graph, other) = (Graph::new()?, Graph::new()?);
    let recording = graph.record(&[])?;
    recording.fill(&word, 4)?;
    let node = recording.last_node()?;

    assert_refused(recording.fill(&word.read_only()?, 5), "read-only", "stream.fill");
    assert_refused(recording.synchronize(), "invalid-argument", "needs a live stream");
    assert_refused(recording.download(&word), "invalid-argument", "needs a live stream");
    assert_refused(recording.upload(&word, &[6]), "invalid-argument", "needs a live stream");
    assert_refused(other.record(&[node]), "invalid-argument", "has no node");
    assert_eq!(recording.last_node()?, node);

    graph.record(&[node, node])?.launch(&kernel("add")?, single(), (&word, 1_u32, 1_u32))?;
    let executable = graph.instantiate()?;
    assert_refused(executable.launch(&recording), "invalid-argument", "needs a live stream");
    executable.launch(&stream)?;
    assert_eq!(stream.download(&word)?, [5]);
    Ok(())
}
