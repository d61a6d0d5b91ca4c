use warpcell_sdk::prelude::*;

use crate::{SLOW_MICROSECONDS, assert_refused, kernel, single};

type Allocate = fn(&Stream, u64) -> Result<Buffer<u32>>;

/// Those that this device has.
pub fn kinds() -> Vec<Allocate> {
    let mut kinds: Vec<Allocate> = vec![Stream::alloc, Stream::alloc_managed, Stream::alloc_pinned];
    if device::has("host-numa-pools") {
        kinds.push(|on, len| {
            on.alloc_pinned_on(device::attribute("host-numa-node").unwrap_or(0) as u32, len)
        });
    }
    if device::has("pageable-memory") {
        kinds.push(Stream::alloc_pageable);
    }
    kinds
}

pub fn memory_starts_as_zeros(_: &Call) -> Result {
    let stream = Stream::main()?;
    // Later rounds get the blocks that earlier ones dirtied.
    for allocate in kinds().repeat(8) {
        let buffer = allocate(&stream, 50_001)?;
        let words =
            if buffer.kind() == "device" { stream.download(&buffer) } else { buffer.read() };
        assert!(words?.iter().all(|word| *word == 0), "{buffer:?}");
        stream.fill(&buffer, 0xdead_beef)?;
        drop(buffer);
        stream.synchronize()?;
    }
    Ok(())
}

pub fn rectangles_move_between_all_kinds(_: &Call) -> Result {
    let stream = Stream::main()?;
    for (from, to) in
        kinds().into_iter().flat_map(|from| kinds().into_iter().map(move |to| (from, to)))
    {
        let (source, target) = (from(&stream, 9)?, to(&stream, 16)?);
        stream.upload(&source, &[1, 2, 3, 4, 5, 6, 7, 8, 9])?;
        let work = |on: &Stream| {
            on.fill(&target, 0)?;
            on.copy_2d(
                (&target.slice(1..)?, 4),
                (&source.slice(4..)?, 3),
                Rectangle { width: 2, height: 2 },
            )?;
            on.fill_2d((&target.slice(3..)?, 4), Rectangle { width: 1, height: 3 }, 7)?;
            on.fill_2d(
                (&target.slice(8..)?.cast()?, 2),
                Rectangle { width: 1, height: 2 },
                2_u64 << 32 | 1,
            )
        };
        let expected = [0, 5, 6, 7, 0, 8, 9, 7, 1, 2, 0, 7, 1, 2, 0, 0];
        work(&stream)?;
        assert_eq!(stream.download(&target)?, expected, "{source:?} to {target:?}");
        stream.fill(&target, 99)?;
        Graph::from_fn(work)?.instantiate()?.launch(&stream)?;
        assert_eq!(stream.download(&target)?, expected, "{source:?} to {target:?} in a graph");
    }
    Ok(())
}

pub fn bad_rectangles_are_refused(_: &Call) -> Result {
    let stream = Stream::main()?;
    let bytes = stream.alloc::<u8>(16)?;
    let fill =
        |pitch, width, height| stream.fill_2d((&bytes, pitch), Rectangle { width, height }, 1);
    assert_refused(fill(3, 4, 2), "invalid-argument", "a pitch of 3 is less than the width of 4");
    assert_refused(fill(5, 2, 4), "out-of-bounds", "4 rows of 2 bytes, 5 apart");
    assert_refused(fill(1 << 63, 1, 3), "out-of-bounds", "16 bytes");
    assert_refused(fill(u64::MAX, u64::MAX, u64::MAX), "out-of-bounds", "16 bytes");
    fill(u64::MAX, 0, u64::MAX)?;
    fill(u64::MAX, 2, 1)?;

    let copy = |at, width| {
        stream.copy_2d((&bytes.slice(at..)?, 4), (&bytes, 4), Rectangle { width, height: 2 })
    };
    assert_refused(copy(2, 3), "invalid-argument", "overlap");
    assert_refused(copy(3, 2), "invalid-argument", "overlap");
    copy(2, 2)?;
    assert_eq!(stream.download(&bytes.slice(..8)?)?, [1, 1, 1, 1, 0, 0, 0, 0]);
    Ok(())
}

pub fn only_host_memory_is_touched_in_place(_: &Call) -> Result {
    let stream = Stream::main()?;
    assert_refused(stream.alloc::<u32>(1)?.read(), "invalid-argument", "is device memory");
    let pinned = stream.alloc_pinned::<u32>(2)?;
    assert_refused(pinned.read_only()?.write(&[1, 2]), "read-only", "buffer.write");
    assert_refused(
        pinned.advise(Advice::SetReadMostly, None),
        "invalid-argument",
        "is pinned memory, not managed",
    );
    assert_refused(stream.alloc_pinned::<u8>(2 << 30), "quota-exceeded", "`memory.pinned`");
    let empty = pinned.slice(..0)?;
    pinned.free()?;
    assert_refused(empty.read(), "stale-handle", "has been freed");
    assert_refused(stream.upload(&empty, &[]), "stale-handle", "has been freed");
    Ok(())
}

/// Without concurrent access, a touch while any kernel runs would crash the process.
pub fn managed_memory_can_be_read_while_a_kernel_runs(_: &Call) -> Result {
    let (stream, slow_copy) = (Stream::main()?, kernel("slow_copy")?);
    let (source, target) = (stream.alloc_managed::<u32>(1)?, stream.alloc_managed::<u32>(1)?);
    source.write(&[5])?;
    stream.launch(&slow_copy, single(), (&target, &source, 1_u32, SLOW_MICROSECONDS))?;
    assert_eq!(source.read()?, [5]);
    if !device::has("concurrent-managed-access") {
        assert_eq!(target.read()?, [5]);
        assert_refused(
            stream.prefetch(&target, Location::Host),
            "unsupported",
            "`concurrent-managed-access`",
        );
    }
    Ok(())
}

pub fn pools_count_this_instance(_: &Call) -> Result {
    const MIB: u64 = 1 << 20;
    let (stream, pool, slow_copy) = (Stream::main()?, Pool::of("device")?, kernel("slow_copy")?);
    let modules = pool.reserved();
    let (kept, dropped) = (stream.alloc::<u8>(MIB)?, stream.alloc::<u8>(2 * MIB)?);
    stream.launch(&slow_copy, single(), (&kept, &dropped, 1_u32, SLOW_MICROSECONDS))?;
    drop(dropped);
    assert_eq!([pool.used(), pool.used_peak(), pool.reserved() - modules], [MIB, 3 * MIB, 3 * MIB]);
    pool.trim()?;
    pool.reset_peaks();
    assert_eq!(
        [pool.used_peak(), pool.reserved_peak() - modules, pool.limit()],
        [MIB, MIB, 64 * MIB]
    );
    let _pinned = stream.alloc_pinned::<u8>(MIB)?;
    assert_eq!([Pool::of("pinned")?.used(), pool.used()], [MIB, MIB]);
    assert_refused(Pool::of("pined"), "not-found", "did you mean `pinned`?");
    Ok(())
}

pub fn a_discard_shows_no_other_memory(_: &Call) -> Result {
    const WORDS: u64 = 1 << 20;
    device::require("discard")?;
    let stream = Stream::main()?;
    for (from, to) in [(Location::Host, Location::Device), (Location::Device, Location::Host)] {
        let (mine, other) =
            (stream.alloc_managed::<u32>(WORDS)?, stream.alloc_managed::<u32>(WORDS)?);
        stream.fill(&mine, 1)?;
        stream.fill(&other, 0xdead_beef)?;
        stream.prefetch_batch([&mine, &other], &[from, to])?;
        // This leaves dirty pages free where the discarded ones are about to get theirs.
        stream.prefetch(&other, from)?;
        stream.discard_prefetch(&mine, to)?;
        let stray =
            stream.download(&mine)?.into_iter().find(|word| ![0, 1, u32::MAX].contains(word));
        assert_eq!(stray, None);
        assert_refused(
            stream.prefetch_batch([&mine; 17], &[to]),
            "quota-exceeded",
            "a batch of 68 MiB",
        );
    }
    Ok(())
}
