use std::time::Duration;

use warpcell_sdk::prelude::*;

use crate::{SLOW_MICROSECONDS, assert_refused, kernel, single};

pub fn events_order_streams(_: &Call) -> Result {
    let (first, second, event) = (Stream::new()?, Stream::new()?, Event::new()?);
    let (slow_copy, add) = (kernel("slow_copy")?, kernel("add")?);
    let (source, target) = (first.alloc_from(&[7_u32; 4])?, first.alloc::<u32>(4)?);
    // An event that was never recorded stands for no work.
    assert!(event.is_done()?);
    second.wait(&event)?;

    first.launch(&slow_copy, single(), (&target, &source, 4_u32, SLOW_MICROSECONDS))?;
    first.record(&event)?;
    second.wait(&event)?;
    // The wait stays bound to the first record.
    Stream::main()?.record(&event)?;
    second.launch(&add, single(), (&target, 1_u32, 4_u32))?;
    assert_eq!(second.download(&target)?, [8; 4]);
    Ok(())
}

pub fn an_allocation_is_zeroed_before_any_stream_uses_it(_: &Call) -> Result {
    let (busy, other, slow_copy) = (Stream::new()?, Stream::new()?, kernel("slow_copy")?);
    let pair = busy.alloc::<u32>(2)?;
    busy.launch(&slow_copy, single(), (&pair, &pair, 0_u32, SLOW_MICROSECONDS))?;
    // Its zeroing is queued behind the slow kernel, and must not wipe the other stream's fill.
    let late = busy.alloc::<u32>(1024)?;
    other.fill(&late, 3)?;
    other.synchronize()?;
    assert_eq!(busy.download(&late)?, [3; 1024]);
    Ok(())
}

/// Its output shows whether the call waited for a stream that nothing holds any more.
pub fn a_dropped_stream_finishes_its_work(call: &Call) -> Result {
    let (main, slow_copy) = (Stream::main()?, kernel("slow_copy")?);
    let (target, done) = (main.alloc::<u32>(4)?, Event::new()?);
    // More streams than the policy allows at once.
    for round in 0..40_u32 {
        let stream = Stream::new()?;
        stream.wait(&done)?;
        let source = stream.alloc_from(&[round; 4])?;
        stream.launch(&slow_copy, single(), (&target, &source, 4_u32, 500_u32))?;
        stream.record(&done)?;
    }
    done.synchronize()?;
    assert_eq!(main.download(&target)?, [39; 4]);
    let last = Stream::new()?;
    last.launch(
        &slow_copy,
        single(),
        (&target, &last.alloc_from(&[40_u32; 4])?, 4_u32, SLOW_MICROSECONDS),
    )?;
    call.set_output("forties", &target, &[4])
}

pub fn events_keep_time(_: &Call) -> Result {
    let (stream, slow_copy) = (Stream::main()?, kernel("slow_copy")?);
    let (start, end, untimed) = (Event::timed()?, Event::timed()?, Event::new()?);
    let word = stream.alloc::<u32>(1)?;
    stream.record(&start)?;
    stream.record(&untimed)?;
    assert_refused(end.since(&start), "invalid-argument", "the end event has not been recorded");
    assert_refused(
        start.since(&untimed),
        "invalid-argument",
        "the start event was made without timing",
    );
    stream.launch(&slow_copy, single(), (&word, &word, 0_u32, 2000_u32))?;
    stream.record(&end)?;
    assert!(end.since(&start)? >= Duration::from_millis(1));
    assert!(end.is_done()? && start.since(&end)?.is_zero());
    Ok(())
}

pub fn a_deep_queue_runs_in_order(_: &Call) -> Result {
    let (stream, add, scale) = (Stream::main()?, kernel("add")?, kernel("scale")?);
    let word = stream.alloc::<u32>(1)?;
    let mut expected = 0_u32;
    for step in 0..3000_u32 {
        stream.launch(&add, single(), (&word, step, 1_u32))?;
        stream.launch(&scale, single(), (&word, 3_u32, 1_u32))?;
        expected = expected.wrapping_add(step).wrapping_mul(3);
    }
    assert_eq!(stream.download(&word)?, [expected]);
    Ok(())
}
