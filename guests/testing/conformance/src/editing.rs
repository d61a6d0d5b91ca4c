use warpcell_sdk::prelude::*;

use crate::{assert_refused, kernel, single};

pub fn nodes_and_edges_can_be_removed(_: &Call) -> Result {
    let (stream, add, scale) = (Stream::main()?, kernel("add")?, kernel("scale")?);
    let (word, graph) = (stream.alloc::<u32>(1)?, Graph::new()?);
    let result_of = |executable: &Executable| {
        executable.launch(&stream).and_then(|()| Ok(stream.download(&word)?[0]))
    };
    let first = graph.add(&[], |on| on.fill(&word, 1))?;
    let second = graph.add(&[first], |on| on.launch(&add, single(), (&word, 2_u32, 1_u32)))?;
    let third = graph.add(&[second], |on| on.launch(&scale, single(), (&word, 10_u32, 1_u32)))?;
    let (whole, [after_second, after_third]) =
        (graph.instantiate()?, [graph.record(&[second])?, graph.record(&[third])?]);

    graph.remove_node(second)?;
    assert_eq!((graph.nodes(), graph.edges()), (vec![first, third], vec![]));
    assert_refused(graph.remove_node(second), "invalid-argument", "has no node");
    assert_refused(after_second.fill(&word, 0), "invalid-argument", "has been removed");
    assert_refused(graph.add_edge(third, first), "invalid-argument", "not made before it");
    assert_refused(graph.add_edge(first, first), "invalid-argument", "not made before it");
    graph.add_edge(first, third)?;
    graph.add_edge(first, third)?;
    after_third.launch(&add, single(), (&word, 5_u32, 1_u32))?;
    let fourth = after_third.last_node()?;
    assert_eq!(graph.edges(), [(first, third), (third, fourth)]);
    assert_eq!([result_of(&whole)?, result_of(&graph.instantiate()?)?], [30, 15]);

    graph.remove_edge(third, fourth)?;
    assert_eq!(graph.edges(), [(first, third)]);
    assert_refused(graph.remove_edge(third, fourth), "invalid-argument", "no edge");
    Ok(())
}

pub fn a_removal_cannot_let_two_allocations_share_memory(_: &Call) -> Result {
    let graph = Graph::from_fn(|on| (0..2).try_for_each(|_| on.free(&on.alloc::<u32>(1)?)))?;
    let [_, first_free, second_alloc, _] = graph.nodes()[..] else { panic!("there are four") };
    graph.remove_edge(first_free, second_alloc)?;
    assert_refused(graph.instantiate(), "stale-handle", "no longer follows");
    graph.add_edge(first_free, second_alloc)?;
    graph.instantiate()?.launch(&Stream::main()?)?;
    graph.remove_node(first_free)?;
    assert_refused(graph.instantiate(), "stale-handle", "no longer follows");
    Ok(())
}
