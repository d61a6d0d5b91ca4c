use warpcell_sdk::EventOptions;
use warpcell_sdk::prelude::*;

use crate::{assert_refused, kernel, single};

pub fn an_event_knows_its_flags(_: &Call) -> Result {
    let flags = |event: &Event| [event.is_timed(), event.is_blocking(), event.is_ipc()];
    let (stream, options) = (Stream::main()?, EventOptions::default);
    for expected @ [timing, blocking, ipc] in [[false; 3], [true, true, false], [false, true, true]]
    {
        let event = options().timing(timing).blocking(blocking).ipc(ipc).create()?;
        stream.record(&event)?;
        event.synchronize()?;
        assert_eq!((flags(&event), event.device()), (expected, device::name()));
        let graph = Graph::from_fn(|on| on.wait(&event));
        if ipc {
            assert_refused(graph, "invalid-argument", "IPC");
        } else {
            let (graph, id) = (graph?, event.id());
            drop(event);
            let read_back = graph.node_info(graph.nodes()[0])?.event()?;
            assert_eq!((read_back.id(), flags(&read_back)), (id, expected));
        }
    }
    assert_refused(
        options().timing(true).ipc(true).create(),
        "invalid-argument",
        "cannot have timing",
    );
    Ok(())
}

pub fn a_kernel_knows_its_module_and_limits(_: &Call) -> Result {
    let module = Module::load(include_str!("kernels.ptx"))?;
    let word = Stream::main()?.alloc::<u32>(1)?;
    let graph =
        Graph::from_fn(|on| on.launch(&module.kernel("sum")?, single(), (&word, &word, 0_u32)))?;
    let sum = graph.node_info(graph.nodes()[0])?.kernel()?;
    assert_eq!((sum.id(), sum.module()?.id()), (module.kernel("sum")?.id(), module.id()));
    assert_eq!((sum.name(), sum.parameter_offsets()), ("sum".into(), vec![0, 8, 16]));

    let room = device::attribute("max-shared-per-block").unwrap();
    let figures =
        ["static-shared", "max-dynamic-shared", "local", "colour"].map(|name| sum.attribute(name));
    assert_eq!(figures, [Some(128), Some(room - 128), Some(0), None]);
    assert_eq!(kernel("narrow")?.attribute("max-threads-per-block"), Some(64));
    assert!(sum.occupancy(64, 0)? > 1);
    assert_eq!(sum.occupancy(64, room as u32 - 128)?, 1);
    assert_refused(sum.occupancy(0, 0), "invalid-argument", "at least one thread");
    assert_refused(sum.occupancy(64, u32::MAX), "invalid-argument", "shared memory");
    Ok(())
}

pub fn priorities_are_clamped(_: &Call) -> Result {
    let highest = 1 - device::attribute("stream-priorities").unwrap() as i32;
    for (asked, expected) in [(0, 0), (-1, highest.max(-1)), (i32::MIN, highest), (i32::MAX, 0)] {
        let stream = Stream::with_priority(asked)?;
        assert_eq!(
            (stream.priority(), stream.download(&stream.alloc_from(&[asked])?)?),
            (expected, vec![asked])
        );
    }
    Ok(())
}

pub fn a_label_stays_text_in_dot(_: &Call) -> Result {
    let word = Stream::main()?.alloc::<u32>(1)?.labelled("a\"];\n\\N&x\x1b");
    let graph = Graph::from_fn(|on| on.fill(&word, 1).and_then(|()| on.add_empty()))?;
    let ([fill, empty], id) = ([graph.nodes()[0], graph.nodes()[1]], graph.id());
    let expected = [
        format!("digraph graph_{id} {{"),
        "  node [shape=box];".into(),
        format!(r#"  n{fill} [label="{fill}: fill\na\"];{0}\\N&amp;x{0}, 4 B"];"#, '\u{fffd}'),
        format!(r#"  n{empty} [label="{empty}: empty"];"#),
        format!("  n{fill} -> n{empty};"),
        "}".into(),
    ];
    assert_eq!(graph.to_dot()?.lines().collect::<Vec<_>>(), expected);
    Ok(())
}
