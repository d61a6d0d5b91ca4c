//! Bugs between operations, and in the lives of buffers.

use warpcell_sdk::prelude::*;

use crate::{COUNT, THREADS, kernel};

fn add_one(stream: &Stream, out: &Buffer<i32>, input: &Buffer<i32>, count: u64) -> Result {
    stream.launch(
        &kernel("add_one")?,
        Geometry::covering(count, THREADS),
        (out, input, count as i32),
    )
}

fn ensure_all(values: Vec<i32>, expected: i32) -> Result {
    ensure_eq!(values, [expected; COUNT as usize]);
    Ok(())
}

/// The main stream, another, and two buffers of zeros.
fn setting() -> Result<(Stream, Stream, Buffer<i32>, Buffer<i32>)> {
    let main = Stream::main()?;
    let (a, b) = (main.alloc(COUNT)?.labelled("a"), main.alloc(COUNT)?.labelled("b"));
    Ok((main, Stream::new()?, a, b))
}

pub fn two_streams_with_no_event(mended: bool) -> Result {
    let ((main, side, a, b), done) = (setting()?, Event::new()?);
    add_one(&main, &a, &a, COUNT)?;
    if mended {
        main.record(&done)?;
        side.wait(&done)?;
    }
    add_one(&side, &b, &a, COUNT)?;
    ensure_all(side.download(&b)?, 2)
}

pub fn event_recorded_too_early(mended: bool) -> Result {
    let ((main, side, a, _), done) = (setting()?, Event::new()?);
    main.record(&done)?;
    main.fill(&a, 7)?;
    if mended {
        main.record(&done)?;
    }
    side.wait(&done)?;
    ensure_all(side.download(&a)?, 7)
}

/// The read comes first and finds nothing written, yet the bug is the race.
pub fn wait_before_the_record(mended: bool) -> Result {
    let ((main, side, _, b), done) = (setting()?, Event::new()?);
    let scratch = main.alloc_scratch(COUNT)?.labelled("scratch");
    let produce = || main.fill(&scratch, 7).and_then(|()| main.record(&done));
    let consume = || side.wait(&done).and_then(|()| side.copy(&b, &scratch));
    if mended { produce().and_then(|()| consume()) } else { consume().and_then(|()| produce()) }?;
    ensure_all(side.download(&b)?, 7)
}

pub fn host_reads_before_the_kernel_ends(mended: bool) -> Result {
    let (main, _, a, _) = setting()?;
    let result = main.alloc_pinned(COUNT)?.labelled("result");
    add_one(&main, &result, &a, COUNT)?;
    if mended {
        main.synchronize()?;
    }
    ensure_all(result.read()?, 1)
}

pub fn staging_reused_during_a_copy(mended: bool) -> Result {
    let ((main, _, a, _), copied) = (setting()?, Event::new()?);
    let staging = main.alloc_pinned(COUNT)?.labelled("staging");
    staging.write(&[1; COUNT as usize])?;
    main.copy(&a, &staging)?;
    main.record(&copied)?;
    if mended {
        copied.synchronize()?;
    }
    staging.write(&[2; COUNT as usize])?;
    ensure_all(main.download(&a)?, 1)
}

/// Both launches are given the first half. Only what they touch counts.
pub fn halves_that_overlap(mended: bool) -> Result {
    let ((main, side, a, b), half) = (setting()?, COUNT / 2);
    add_one(&main, &a, &b, half + u64::from(!mended))?;
    add_one(&side, &a.slice(half..)?, &b, half)?;
    side.synchronize()?;
    ensure_all(main.download(&a)?, 1)
}

pub fn graph_lacks_an_edge(mended: bool) -> Result {
    let ((main, _, a, b), graph) = (setting()?, Graph::new()?);
    let fill = graph.add(&[], |on| on.fill(&a, 4))?;
    graph.add(&[fill][..usize::from(mended)], |on| add_one(on, &b, &a, COUNT))?;
    graph.instantiate()?.launch(&main)?;
    ensure_all(main.download(&b)?, 5)
}

pub fn graph_beside_a_stream(mended: bool) -> Result {
    let (main, side, a, b) = setting()?;
    let executable = Graph::from_fn(|on| add_one(on, &b, &a, COUNT))?.instantiate()?;
    main.upload(&a, &[4; COUNT as usize])?;
    let stream = if mended { &main } else { &side };
    executable.launch(stream)?;
    ensure_all(stream.download(&b)?, 5)
}

pub fn scratch_half_written(mended: bool) -> Result {
    let (main, _, a, b) = setting()?;
    let scratch = main.alloc_scratch(COUNT)?.labelled("scratch");
    add_one(&main, &scratch, &a, if mended { COUNT } else { COUNT / 2 })?;
    add_one(&main, &b, &scratch, COUNT)?;
    ensure_all(main.download(&b)?, 2)
}

pub fn graph_scratch_half_written(mended: bool) -> Result {
    let (main, _, a, b) = setting()?;
    let graph = Graph::from_fn(|on| {
        let scratch = on.alloc_scratch(COUNT)?.labelled("scratch");
        add_one(on, &scratch, &a, if mended { COUNT } else { COUNT / 2 })?;
        add_one(on, &b, &scratch, COUNT)?;
        on.free(&scratch)
    })?;
    let executable = graph.instantiate()?;
    (0..2).try_for_each(|_| executable.launch(&main))?;
    ensure_all(main.download(&b)?, 2)
}

pub fn read_after_a_discard(mended: bool) -> Result {
    device::require("discard")?;
    let (main, _, a, _) = setting()?;
    let pages = main.alloc_managed::<i32>(1 << 14)?.labelled("pages");
    main.fill(&pages, 4)?;
    main.discard(&pages)?;
    if mended {
        main.fill(&pages, 4)?;
    }
    add_one(&main, &a, &pages, COUNT)?;
    ensure_all(main.download(&a)?, 5)
}

pub fn write_to_a_read_only_view(mended: bool) -> Result {
    let (main, _, a, b) = setting()?;
    let input = a.read_only()?;
    if mended { add_one(&main, &b, &input, COUNT) } else { add_one(&main, &input, &b, COUNT) }?;
    ensure_all(main.download(&b)?, 1)
}

pub fn use_after_free(mended: bool) -> Result {
    let (main, _, a, b) = setting()?;
    let executable = Graph::from_fn(|on| add_one(on, &b, &a, COUNT))?.instantiate()?;
    if !mended {
        main.free(&a)?;
    }
    executable.launch(&main)?;
    ensure_all(main.download(&b)?, 1)
}

pub fn buffer_never_dropped(mended: bool) -> Result {
    let (main, _, a, _) = setting()?;
    ensure_all(main.download(&a)?, 0)?;
    if !mended {
        std::mem::forget(a);
    }
    Ok(())
}
