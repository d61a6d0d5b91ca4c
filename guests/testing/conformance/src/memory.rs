use warpcell_sdk::prelude::*;

use crate::{assert_refused, kernel, single};

pub fn views_only_narrow(_: &Call) -> Result {
    let stream = Stream::main()?;
    let whole = stream.alloc_from(&[0_u32, 1, 2, 3, 4, 5])?.labelled("six");
    let middle = whole.slice(1..5)?;
    assert_eq!(stream.download(&middle.slice(1..=2)?)?, [2, 3]);
    assert_eq!((middle.id(), middle.len(), middle.kind()), (whole.id(), 4, "device".into()));
    assert_refused(
        middle.slice(..5),
        "out-of-bounds",
        "20 bytes at offset 0 do not fit in the 16 bytes of buffer `six`",
    );

    let fixed = middle.read_only()?.slice(..2)?;
    assert!(!fixed.is_writable() && middle.is_writable());
    assert_refused(stream.fill(&fixed, 9), "read-only", "stream.fill");
    assert_refused(stream.upload(&fixed, &[9, 9]), "read-only", "`six`");
    assert_refused(stream.copy(&fixed, &whole.slice(4..)?), "read-only", "`six`");
    assert_refused(fixed.free(), "read-only", "buffer.free");
    assert_eq!(stream.download(&whole)?, [0, 1, 2, 3, 4, 5]);
    Ok(())
}

pub fn sizes_that_overflow_are_refused(call: &Call) -> Result {
    let stream = Stream::main()?;
    for len in [u64::MAX, u64::MAX - 511, 1 << 63, 1 << 40] {
        assert_refused(stream.alloc::<u8>(len), "quota-exceeded", "`memory.device`");
        assert_refused(stream.alloc_managed::<u8>(len), "quota-exceeded", "`memory.device`");
    }
    let buffer = stream.alloc::<u8>(16)?;
    for range in [8..u64::MAX, u64::MAX..u64::MAX, 17..17, 0..17] {
        assert_refused(buffer.slice(range), "out-of-bounds", "16 bytes");
    }
    assert_refused(
        buffer.cast::<u64>()?.slice(1 << 61..(1 << 61) + 1),
        "out-of-bounds",
        "16 bytes",
    );
    assert_refused(call.set_output("a", &buffer, &[1 << 60, 16, 1]), "bad-input", "2^63");
    assert_refused(call.set_output("a", &buffer, &[3, 5]), "bad-input", "15 bytes, not 16");
    assert_refused(call.set_output("", &buffer, &[16]), "invalid-argument", "256");
    Ok(())
}

pub fn copies_and_fills_reach_exactly_their_view(_: &Call) -> Result {
    let stream = Stream::main()?;
    for allocate in [Stream::alloc::<u8>, Stream::alloc_managed] {
        let bytes = allocate(&stream, 48)?;
        let work = |on: &Stream| {
            on.fill(&bytes, 0)?;
            on.fill(&bytes.slice(1..4)?, 7)?;
            on.fill(&bytes.slice(6..10)?.cast()?, 0x0201_u16)?;
            on.fill(&bytes.slice(12..20)?.cast()?, 0x0403_0201_u32)?;
            on.fill(&bytes.slice(24..40)?.cast()?, 0x0807_0605_0403_0201_u64)?;
            on.copy(&bytes.slice(41..46)?, &bytes.slice(26..31)?)
        };
        let expected = [
            [0, 7, 7, 7, 0, 0, 1, 2, 1, 2, 0, 0, 1, 2, 3, 4],
            [1, 2, 3, 4, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8],
            [1, 2, 3, 4, 5, 6, 7, 8, 0, 3, 4, 5, 6, 7, 0, 0],
        ];
        work(&stream)?;
        assert_eq!(stream.download(&bytes)?, expected.as_flattened());
        stream.fill(&bytes, 0xff)?;
        Graph::from_fn(work)?.instantiate()?.launch(&stream)?;
        assert_eq!(stream.download(&bytes)?, expected.as_flattened());

        assert_refused(
            stream.copy(&bytes.slice(..8)?, &bytes.slice(7..15)?),
            "invalid-argument",
            "overlap",
        );
        assert_refused(
            stream.copy(&bytes.slice(..8)?, &bytes.slice(8..)?),
            "invalid-argument",
            "has 40",
        );
        assert_refused(stream.fill(&bytes.cast()?, [1_u8; 3]), "invalid-argument", "not 3");
        assert_refused(
            stream.fill(&bytes.slice(1..5)?.cast()?, [1_u8; 4]),
            "misaligned",
            "offset 1",
        );
    }
    Ok(())
}

pub fn large_transfers_arrive_whole(_: &Call) -> Result {
    let stream = Stream::main()?;
    let words: Vec<u32> = (0..5_000_003_u32).map(|i| i.wrapping_mul(2_654_435_761)).collect();
    let buffer = stream.alloc_from(&words)?;
    assert!(stream.download(&buffer)? == words);
    // Many small uploads share staging memory, and none may overwrite another.
    for (at, piece) in (0..).step_by(1000).zip(words.rchunks_exact(1000)) {
        stream.upload(&buffer.slice(at..at + 1000)?, piece)?;
    }
    assert!(stream.download(&buffer)?.chunks_exact(1000).eq(words.rchunks_exact(1000)));
    Ok(())
}

pub fn empty_buffers_are_legal(call: &Call) -> Result {
    let stream = Stream::main()?;
    let (empty, end) = (stream.alloc_managed::<u32>(0)?, stream.alloc::<u32>(4)?.slice(4..)?);
    let add = kernel("add")?;
    let work = |on: &Stream| {
        on.fill(&empty, 1)?;
        on.copy(&empty, &end)?;
        on.launch(&add, single(), (&end, 1_u32, 0_u32))
    };
    work(&stream)?;
    Graph::from_fn(work)?.instantiate()?.launch(&stream)?;
    Graph::new()?.instantiate()?.launch(&stream)?;
    stream.upload(&end, &[])?;
    assert_eq!(stream.download(&empty)?, []);
    call.set_output("nothing", &empty, &[0, 3])
}

pub fn a_freed_buffer_is_stale(call: &Call) -> Result {
    let stream = Stream::main()?;
    let buffer = stream.alloc::<u32>(4)?.labelled("gone");
    let view = buffer.slice(..)?;
    let graph = Graph::from_fn(|on| on.fill(&view, 1))?;
    let executable = graph.instantiate()?;
    executable.launch(&stream)?;
    buffer.free()?;
    let freed = "buffer `gone` has been freed";
    assert_refused(stream.download(&view), "stale-handle", freed);
    assert_refused(
        stream.launch(&kernel("add")?, single(), (&view, 1_u32, 4_u32)),
        "stale-handle",
        freed,
    );
    assert_refused(executable.launch(&stream), "stale-handle", freed);
    assert_refused(graph.instantiate(), "stale-handle", freed);
    assert_refused(call.set_output("a", &view, &[4]), "stale-handle", freed);
    assert_refused(view.free(), "stale-handle", freed);
    Ok(())
}

/// The tests give this plugin 64 MiB.
pub fn a_full_quota_recovers(_: &Call) -> Result {
    let stream = Stream::main()?;
    for _ in 0..20 {
        stream.fill(&stream.alloc::<u8>(40 << 20)?.slice(..16)?, 1)?;
    }
    let kept = stream.alloc::<u8>(40 << 20)?;
    let executable = Graph::from_fn(|on| on.fill(&kept, 1))?.instantiate()?;
    drop(kept);
    assert_refused(
        stream.alloc::<u8>(40 << 20),
        "quota-exceeded",
        "40 MiB in use, would pass the limit of 64 MiB",
    );
    drop(executable);
    stream.alloc::<u8>(64 << 20).map(drop)
}

pub fn prefetch_keeps_contents(_: &Call) -> Result {
    device::require("concurrent-managed-access")?;
    let stream = Stream::main()?;
    let buffer = stream.alloc_managed::<u32>(100_000)?;
    stream.fill(&buffer, 5)?;
    // More than the driver's queue holds.
    for to in [Location::Host, Location::Device].repeat(50) {
        stream.prefetch(&buffer.slice(3..70_001)?, to)?;
    }
    stream.prefetch(&buffer.slice(..0)?, Location::Host)?;
    assert!(stream.download(&buffer)?.iter().all(|word| *word == 5));
    let plain = stream.alloc::<u32>(1)?;
    assert_refused(stream.prefetch(&plain, Location::Host), "invalid-argument", "not managed");
    Ok(())
}
