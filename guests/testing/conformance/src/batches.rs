use warpcell_sdk::prelude::*;

use crate::assert_refused;

fn words(buffer: &Buffer<u32>) -> Result<Vec<Buffer<u32>>> {
    (0..buffer.len()).map(|at| buffer.slice(at..=at)).collect()
}

pub fn a_batch_copies_between_all_kinds(_: &Call) -> Result {
    // More than a device is given at once.
    const COUNT: u32 = 300;
    let stream = Stream::main()?;
    let numbers = Vec::from_iter(1..=COUNT);
    let kinds = [Stream::alloc::<u32>, Stream::alloc_pinned, Stream::alloc_managed];
    for (make_source, make_target) in kinds.into_iter().flat_map(|a| kinds.map(|b| (a, b))) {
        let source = make_source(&stream, COUNT.into())?;
        let target = make_target(&stream, COUNT.into())?;
        stream.upload(&source, &numbers)?;
        let (targets, sources) = (words(&target)?, words(&source)?);
        let reverse = |on: &Stream| on.copy_batch(targets.iter().rev(), &sources);
        reverse(&stream)?;
        assert!(stream.download(&target)?.into_iter().eq((1..=COUNT).rev()));

        stream.fill(&target, 0)?;
        let graph = Graph::from_fn(reverse)?;
        assert_eq!(graph.nodes().len(), sources.len());
        graph.instantiate()?.launch(&stream)?;
        assert!(stream.download(&target)?.into_iter().eq((1..=COUNT).rev()));
    }
    Ok(())
}

pub fn a_bad_batch_copies_nothing(_: &Call) -> Result {
    let (stream, graph) = (Stream::main()?, Graph::new()?);
    let all = stream.alloc_from(&[1_u32, 2, 3, 4])?;
    let [a, b, c, d] = &words(&all)?[..] else { panic!("there are four words") };
    let (read_only, pair) = (c.read_only()?, all.slice(2..)?);
    for on in [&stream, &graph.record(&[])?] {
        assert_refused(on.copy_batch([a, a], [b, c]), "invalid-argument", "copies 1 and 2 overlap");
        assert_refused(on.copy_batch([a, b], [b, c]), "invalid-argument", "overlap");
        assert_refused(on.copy_batch([a, b], [c, a]), "invalid-argument", "overlap");
        assert_refused(on.copy_batch([a, &read_only], [b, d]), "read-only", "copy 2");
        assert_refused(on.copy_batch([a, &pair], [b, b]), "invalid-argument", "copy 2");
        assert_refused(on.copy_batch([a], [b, c]), "invalid-argument", "as many sources");
        assert_refused(on.copy_batch([a; 4097], [b; 4097]), "invalid-argument", "4096");
    }
    let gone = stream.alloc::<u32>(1)?;
    gone.slice(..)?.free()?;
    assert_refused(stream.copy_batch([a, c], [b, &gone]), "stale-handle", "freed");
    assert_eq!((stream.download(&all)?, graph.nodes().len()), (vec![1, 2, 3, 4], 0));

    let nothing = all.slice(..0)?;
    stream.copy_batch([a, &nothing, c], [d, &nothing, d])?;
    assert_eq!(stream.download(&all)?, [4, 2, 4, 4]);
    Ok(())
}

pub fn a_batch_takes_buffers_of_mixed_types(_: &Call) -> Result {
    let stream = Stream::main()?;
    let (weights, indices) = (stream.alloc_managed::<f32>(2)?, stream.alloc_managed::<u8>(1)?);
    let (floats, bytes) = (stream.alloc_from(&[0.5_f32, 1.5])?, stream.alloc_from(&[7_u8])?);
    stream.copy_batch((&weights, &indices), (&floats, &bytes))?;
    stream.prefetch_batch((&weights, &indices), &[Location::Device, Location::Host])?;
    stream.synchronize()?;
    assert_eq!(weights.last_prefetch_location()?, Some(Location::Device));
    assert_eq!(indices.last_prefetch_location()?, Some(Location::Host));
    assert_eq!((weights.read()?, indices.read()?), (vec![0.5, 1.5], vec![7]));
    Ok(())
}
