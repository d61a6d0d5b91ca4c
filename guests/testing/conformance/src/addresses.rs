//! The interface `addresses`: exposed views, variables, and launches whose pointers are plain numbers.

use warpcell_sdk::prelude::*;
use warpcell_sdk::{Operand, bytemuck};

use crate::kinds::kinds;
use crate::{SLOW_MICROSECONDS, assert_refused, kernel, single};

fn module() -> Result<Module> {
    Module::load(include_str!("addresses.ptx"))
}

/// Launches one block of a kernel whose parameters are all words.
fn launch(on: &Stream, kernel: &Kernel, threads: u32, words: &[u64]) -> Result {
    on.launch_by_address(kernel, Geometry::new(1, threads), bytemuck::cast_slice(words))
}

pub fn a_pointer_reaches_all_of_its_exposed_view(_: &Call) -> Result {
    let (stream, add_previous) = (Stream::main()?, module()?.kernel("add_previous")?);
    for allocate in kinds().into_iter().chain([Stream::alloc_scratch as _]) {
        let (to, from) = (allocate(&stream, 4)?, allocate(&stream, 4)?);
        stream.fill(&to, 0)?;
        stream.upload(&from, &[1, 2, 3, 4])?;
        let (to_start, from_start) = (to.address()?, from.address()?);
        assert!(to_start >> 32 > 0 && to_start % 256 == 0);
        assert_eq!(from.slice(1..)?.address()?, from_start + 4);
        launch(&stream, &add_previous, 2, &[to_start, from_start + 8])?;
        // A pointer to the end of a view is of that view.
        launch(&stream, &add_previous, 1, &[to_start + 12, from_start + 16])?;
        assert_eq!(stream.download(&to)?, [2, 3, 0, 4], "{to:?}");
    }
    assert!(stream.alloc::<u8>(0)?.address()? >> 32 > 0);

    // Where one view ends and the next starts, a pointer is of the next.
    let whole = stream.alloc_from(&[5_u32, 0])?;
    let (first, second) = (whole.slice(..1)?.read_only()?.address()?, whole.slice(1..)?.address()?);
    launch(&stream, &module()?.kernel("store_if")?, 1, &[first + 4, 1])?;
    assert_eq!((second, stream.download(&whole)?), (first + 4, vec![5, 1]));
    Ok(())
}

pub fn only_words_that_a_kernel_follows_are_given_views(_: &Call) -> Result {
    let (stream, module) = (Stream::main()?, module()?);
    let (from, to) = (stream.alloc_from(&[7_u32, 8])?, stream.alloc::<u32>(2)?);
    let (tag, bystander) = (stream.alloc::<u64>(1)?, stream.alloc::<u8>(1)?);
    let words = [tag.address()?, bystander.address()?, from.address()?, to.address()?];
    let copy_tagged = module.kernel("copy_tagged")?;
    let executable = Graph::from_fn(|on| launch(on, &copy_tagged, 2, &words))?.instantiate()?;
    // If the launch had been given this buffer, the executable would now be stale.
    bystander.free()?;
    executable.launch(&stream)?;
    assert_eq!((stream.download(&tag)?[0], stream.download(&to)?), (words[1], vec![7, 8]));
    from.free()?;
    assert_refused(executable.launch(&stream), "stale-handle", "has been freed");

    for unused in [0, 0xdead_0000_0000, words[1], u64::MAX] {
        launch(&stream, &module.kernel("store_if")?, 1, &[unused, 0])?;
    }
    stream.synchronize()
}

pub fn loaded_pointers_reach_every_exposed_view(_: &Call) -> Result {
    let (stream, module) = (Stream::main()?, module()?);
    let (total, sum_list) = (stream.alloc::<u64>(1)?, module.kernel("sum_list")?);
    let (mut links, mut head) = (Vec::new(), 0);
    for value in 1..=3000 {
        let link = stream.alloc_from(&[head, value])?;
        head = if value % 2 == 0 { link.address() } else { link.read_only()?.address() }?;
        links.push(link);
        // Each of these launches needs a newer list of the views than the last.
        if value % 1000 == 0 {
            launch(&stream, &sum_list, 1, &[total.address()?, head])?;
        }
    }
    // Queued work keeps what it may reach.
    drop(links);
    assert_eq!(stream.download(&total)?, [500_500 + 2_001_000 + 4_501_500]);

    let buffers: Vec<_> =
        kinds().iter().map(|allocate| allocate(&stream, 2)).collect::<Result<_>>()?;
    let pointers: Vec<u64> =
        buffers.iter().map(|it| Ok(it.address()? + 4)).collect::<Result<_>>()?;
    let (table, add_through) = (stream.alloc_from(&pointers)?, module.kernel("add_through")?);
    let words = [table.address()?];
    let add = |on: &Stream| launch(on, &add_through, pointers.len() as u32, &words);
    add(&stream)?;
    Graph::from_fn(add)?.instantiate()?.launch(&stream)?;
    for buffer in &buffers {
        assert_eq!(stream.download(buffer)?, [0, 2], "{buffer:?}");
    }
    let text = stream.alloc_from(b"by address\0")?;
    launch(&stream, &module.kernel("print_text")?, 1, &[text.address()?])
}

pub fn launches_share_one_list_of_exposed_views(_: &Call) -> Result {
    let (stream, pool) = (Stream::main()?, Pool::of("device")?);
    let add_through = module()?.kernel("add_through")?;
    let empty = pool.reserved();
    let counters: Vec<Buffer<u32>> = (0..100).map(|_| stream.alloc(1)).collect::<Result<_>>()?;
    let pointers: Vec<u64> = counters.iter().map(Buffer::address).collect::<Result<_>>()?;
    let table = stream.alloc_from(&pointers)?;
    let (start, without_a_list) = (table.address()?, pool.reserved());
    launch(&stream, &add_through, 1, &[start])?;
    let with_a_list = pool.reserved();
    assert!(with_a_list > without_a_list);
    for index in 1..100 {
        launch(&stream, &add_through, 1, &[start + 8 * index])?;
    }
    assert_eq!(pool.reserved_peak(), with_a_list);
    assert_eq!(stream.download(&counters[99])?, [1]);

    // Neither the exposure nor the list keeps anything.
    drop((counters, table));
    pool.trim()?;
    assert_eq!(pool.reserved(), empty);
    Ok(())
}

pub fn an_exposed_view_is_zeroed_before_any_stream_reaches_it(_: &Call) -> Result {
    let (slow, quick, module) = (Stream::new()?, Stream::new()?, module()?);
    let (slow_copy, sum_list) = (kernel("slow_copy")?, module.kernel("sum_list")?);
    let (total, first) = (quick.alloc::<u64>(1)?, quick.alloc::<u64>(2)?);
    let (words, idle) = ([total.address()?, first.address()?], quick.alloc::<u32>(1)?);
    // On a GPU, the second link gets this block, which holds a value of 99 until it is zeroed.
    let dirty = quick.alloc_from(&[0_u64, 99])?;
    drop(dirty);
    quick.synchronize()?;

    slow.launch(&slow_copy, single(), (&idle, &idle, 1_u32, SLOW_MICROSECONDS))?;
    let before_the_zeroing = Event::new()?;
    slow.record(&before_the_zeroing)?;
    let second = slow.alloc::<u64>(2)?;
    quick.upload(&first, &[second.address()?, 1])?;
    launch(&quick, &sum_list, 1, &words)?;
    assert_eq!(quick.download(&total)?, [1]);
    assert!(before_the_zeroing.is_done()?);
    Ok(())
}

pub fn a_launch_by_address_is_repeated_only_with_the_same_views(_: &Call) -> Result {
    let (stream, add_through) = (Stream::main()?, module()?.kernel("add_through")?);
    let (first, second) = (stream.alloc::<u32>(1)?, stream.alloc::<u32>(2)?);
    // Only the first element of `second` is exposed, so the first launches cannot reach the other.
    let (table, beyond) =
        (stream.alloc_from(&[first.address()?])?, second.slice(..1)?.address()? + 4);
    let words = [table.address()?];
    (0..3).try_for_each(|_| launch(&stream, &add_through, 1, &words))?;
    stream.fill(&table, beyond)?;
    second.address()?;
    (0..2).try_for_each(|_| launch(&stream, &add_through, 1, &words))?;
    assert_eq!((stream.download(&first)?, stream.download(&second)?), (vec![3], vec![0, 2]));
    Ok(())
}

pub fn variables_are_buffers_at_their_kernels_addresses(call: &Call) -> Result {
    let (stream, module, other) = (Stream::main()?, module()?, module()?);
    let [totals, factors, tally] =
        ["totals", "factors", "tally"].map(|it| module.variable::<u32>(it));
    let (totals, factors, tally) = (totals?, factors?, tally?);
    assert_eq!(
        (totals.kind(), totals.id()),
        ("variable".into(), module.variable::<u8>("totals")?.id())
    );
    assert_eq!(stream.download(&totals)?, [1, 2, 3, 4]);

    let (located, result) = (stream.alloc::<u64>(3)?, stream.alloc::<u32>(1)?);
    stream.launch(&module.kernel("locate_variables")?, single(), (&located,))?;
    assert_eq!(
        stream.download(&located)?,
        [totals.address()?, factors.address()?, tally.address()?]
    );
    assert!(factors.address()? >> 32 > 0);

    stream.fill(&totals.slice(1..2)?, 5)?;
    stream.copy(&factors, &totals.slice(2..)?)?;
    stream.upload(&module.variable("target")?, &[result.address()?])?;
    launch(&stream, &module.kernel("use_variables")?, 1, &[])?;
    assert_eq!((stream.download(&result)?, stream.download(&tally)?), (vec![5 * 4 + 7], vec![8]));

    // Another module has variables of its own, and reaches these by address as it does any buffer.
    let (its_totals, its_factors) =
        (other.variable::<u32>("totals")?, other.variable::<u32>("factors")?);
    assert!(
        its_totals.address()? != totals.address()?
            && its_factors.address()? != factors.address()?
    );
    let add_previous = other.kernel("add_previous")?;
    launch(&stream, &add_previous, 2, &[totals.address()?, factors.address()? + 4])?;
    launch(&stream, &add_previous, 2, &[its_totals.address()?, its_factors.address()? + 4])?;
    let table = stream.alloc_from(&[tally.address()?, its_totals.address()? + 12])?;
    launch(&stream, &other.kernel("add_through")?, 2, &[table.address()?])?;
    assert_eq!(
        (stream.download(&its_totals)?, stream.download(&tally)?),
        (vec![11, 22, 3, 5], vec![9])
    );

    assert_refused(module.variable::<u8>("total"), "not-found", "did you mean `totals`?");
    assert_refused(module.variable::<u8>("add_through"), "not-found", "no variable");
    assert_refused(factors.free(), "invalid-argument", "`factors` is a module's variable");
    // A view keeps its module.
    drop(module);
    assert_eq!(stream.download(&totals)?, [4, 9, 3, 4]);
    stream.fill(&totals, 40)?;
    call.set_output("forties", &totals, &[4])
}

pub fn bad_exposures_and_parameters_are_refused(_: &Call) -> Result {
    let (stream, store_if) = (Stream::main()?, module()?.kernel("store_if")?);
    let whole = stream.alloc::<u32>(8)?;
    let start = whole.slice(..4)?.read_only()?.address()?;
    assert_refused(whole.slice(2..6)?.address(), "invalid-argument", "overlaps");
    assert_refused(whole.slice(1..2)?.address(), "invalid-argument", "overlaps");
    whole.slice(6..)?.address()?;
    assert_refused(whole.read_only()?.address(), "invalid-argument", "overlaps");
    // A view that has all the bytes and rights of those that it overlaps takes their place.
    assert_eq!(whole.address()?, start);
    assert_eq!(whole.read_only()?.address()?, start);
    launch(&stream, &store_if, 1, &[start + 4, 1])?;
    assert_eq!(stream.download(&whole.slice(..2)?)?, [0, 1]);

    for size in [0, 15, 17] {
        let refused = stream.launch_by_address(&store_if, single(), &vec![0; size]);
        assert_refused(refused, "invalid-argument", "it has 16 bytes of parameters");
    }
    let refused = stream.launch_by_address(&store_if, single(), &vec![0; 1 << 20]);
    assert_refused(refused, "invalid-argument", "pass the limit");
    assert_refused(launch(&stream, &store_if, 0, &[start, 1]), "invalid-argument", "block.x");

    let of_a_graph = Graph::new()?.record(&[])?.alloc::<u32>(1)?;
    assert_refused(of_a_graph.address(), "invalid-argument", "graph memory");
    let stale = whole.slice(..)?;
    whole.free()?;
    assert_refused(stale.address(), "stale-handle", "has been freed");
    Ok(())
}

pub fn a_launch_by_address_is_read_back_as_its_bytes(_: &Call) -> Result {
    // Its pointer lies across two parameters, and it loads another.
    const PTX: &str = ".version 8.0 .target sm_75 .address_size 64
        .entry k(.param .u32 low, .param .u32 high) { .reg .b64 %at, %next;
        ld.param.u64 %at, [low]; ld.global.u64 %next, [%at]; st.global.u32 [%next], 1; }";
    let (graph, buffer) = (Graph::new()?, Stream::main()?.alloc::<u64>(2)?);
    let (kernel, address) = (Module::load(PTX)?.kernel("k")?, buffer.address()? + 8);
    let info = graph.node_info(graph.add(&[], |on| launch(on, &kernel, 1, &[address]))?)?;
    for (index, half) in (0..).zip(address.to_le_bytes().chunks(4)) {
        assert!(matches!(info.argument(index)?, Operand::Bytes(bytes) if bytes == half));
    }
    assert_eq!(Vec::from_iter(info.buffers()?.iter().map(Buffer::id)), [buffer.id()]);
    assert!(!graph.to_dot()?.contains("exposed views"));
    Ok(())
}

pub fn a_variable_is_shared_with_its_kernels(_: &Call) -> Result {
    let (stream, module) = (Stream::main()?, Module::load(include_str!("kernels.ptx"))?);
    let (calls, out) = (module.variable::<u32>("calls")?, stream.alloc::<u32>(1)?);
    stream.fill(&calls, 8)?;
    launch(&stream, &module.kernel("count_call")?, 1, &[out.address()?])?;
    assert_eq!((stream.download(&out)?, stream.download(&calls)?), (vec![9], vec![9]));
    Ok(())
}
