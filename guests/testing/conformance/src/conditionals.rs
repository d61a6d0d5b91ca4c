use warpcell_sdk::prelude::*;

use crate::{assert_refused, kernel, single};

pub fn conditionals_nest_and_can_be_updated(_: &Call) -> Result {
    device::require("conditional-nodes")?;
    let (stream, add) = (Stream::main()?, kernel("add")?);
    let (outer, inner, total) =
        (stream.alloc::<u32>(1)?, stream.alloc_pinned::<u32>(1)?, stream.alloc_managed::<u32>(1)?);
    let count_down =
        |on: &Stream, counter: &Buffer<u32>| on.launch(&add, single(), (counter, u32::MAX, 1_u32));
    let innermost = Graph::new()?;
    let step = innermost.add(&[], |on| on.launch(&add, single(), (&total, 1_u32, 1_u32)))?;
    innermost.add(&[], |on| count_down(on, &inner))?;
    let body = Graph::from_fn(|on| {
        on.copy(&inner, &outer)?;
        on.add_while(&inner, &innermost)?;
        on.add_if(&outer, &Graph::new()?)?;
        count_down(on, &outer)
    })?;
    let looping =
        Graph::from_fn(|on| on.fill(&outer, 4).and_then(|()| on.add_while(&outer, &body)))?;
    // The driver allows neither a child with a conditional nor two executables of one.
    let graph = Graph::from_fn(|on| on.add_child(&looping))?;
    let executables = [graph.instantiate()?, graph.instantiate()?];
    executables[1].set_launch(step, &add, single(), (&total, 100_u32, 1_u32))?;
    executables.iter().try_for_each(|executable| executable.launch(&stream))?;
    assert_eq!(stream.download(&total)?, [1010]);
    Ok(())
}

pub fn a_refused_body_leaves_the_graph_usable(_: &Call) -> Result {
    device::require("conditional-nodes")?;
    let stream = Stream::main()?;
    let (words, graph) = (stream.alloc_from(&[1_u32, 0])?, Graph::new()?);
    let (condition, recording) = (words.slice(..1)?, graph.record(&[])?);
    let refused = |body: Graph, words| {
        assert_refused(recording.add_if(&condition, &body), "invalid-argument", words)
    };
    refused(Graph::from_fn(|on| on.alloc::<u8>(1).map(drop))?, "of kind `alloc`");
    let event = Graph::from_fn(|on| on.record(&Event::new()?))?;
    refused(Graph::from_fn(|on| on.add_child(&event))?, "of kind `record-event`");
    refused(Graph::from_fn(|on| (0..1001).try_for_each(|_| on.add_empty()))?, "limit of 1000");

    let pinned = stream.alloc_pinned::<u8>(4 << 20)?;
    let bulky = Graph::from_fn(|on| (0..600).try_for_each(|_| on.fill(&pinned, 1)))?;
    assert_refused(
        Graph::from_fn(|on| on.add_if(&condition, &bulky))?.instantiate(),
        "invalid-argument",
        "cannot be interrupted",
    );

    let body = Graph::new()?;
    let abandoned = body.record(&[])?;
    abandoned.fill(&words.slice(1..)?, 8)?;
    assert_refused(recording.add_if(&words, &body), "invalid-argument", "has 8 bytes");
    assert_refused(recording.add_switch(&condition, &[]), "invalid-argument", "at least one case");
    assert_refused(stream.add_if(&condition, &body), "invalid-argument", "a stream that records");
    recording.add_if(&condition, &body)?;
    abandoned.fill(&words.slice(1..)?, 9)?;
    drop((abandoned, body));
    graph.instantiate()?.launch(&stream)?;
    assert_eq!(stream.download(&words)?, [1, 8]);
    Ok(())
}

pub fn nesting_has_limits(_: &Call) -> Result {
    let wrap = |inner: &Graph, times| {
        Graph::from_fn(|on| (0..times).try_for_each(|_| on.add_child(inner)))
    };
    let deep = (0..8).try_fold(Graph::new()?, |inner, _| wrap(&inner, 1))?;
    deep.instantiate()?.launch(&Stream::main()?)?;
    assert_refused(wrap(&deep, 1), "invalid-argument", "at most 8 deep");
    let wide = (0..8).try_fold(Graph::new()?, |inner, _| wrap(&inner, 100));
    assert_refused(wide, "quota-exceeded", "`limits.nodes`");
    Ok(())
}
