//! Bugs that a GPU mostly lets pass. Each is a test `bug::NAME`, which the CPU device finds, with a twin
//! `mended::NAME`, which passes on every device.

mod order;

use warpcell_sdk::prelude::*;

entries!();

const THREADS: u32 = 64;
const COUNT: u64 = 128;

fn kernel(name: &str) -> Result<Kernel> {
    Module::load(include_str!("kernels.ptx"))?.kernel(name)
}

/// Runs a kernel on the numbers from 0, and checks the sum of what it writes.
fn in_a_kernel(name: &str, blocks: u32, sum: i32, mended: bool) -> Result {
    let stream = Stream::main()?;
    let input = stream.alloc_from(&Vec::from_iter(0..COUNT as i32))?.labelled("in");
    let out = stream.alloc::<i32>(COUNT)?.labelled("out");
    stream.launch(
        &kernel(name)?,
        Geometry::new(blocks, THREADS),
        (&out, &input, i32::from(mended)),
    )?;
    ensure_eq!(stream.download(&out)?.iter().sum::<i32>(), sum);
    Ok(())
}

macro_rules! twins {
    ($kernels:tt $order:tt) => {
        twins!(bug false $kernels $order);
        twins!(mended true $kernels $order);
    };
    ($module:ident $mended:literal {$($kernel:ident: $blocks:literal, $sum:literal;)*} {$($case:ident,)*}) => {
        mod $module {
            $(#[warpcell_sdk::test]
            fn $kernel() -> warpcell_sdk::Result {
                crate::in_a_kernel(stringify!($kernel), $blocks, $sum, $mended)
            })*
            $(#[warpcell_sdk::test]
            fn $case() -> warpcell_sdk::Result {
                crate::order::$case($mended)
            })*
        }
    };
}

twins! {
    {
        missing_barrier: 1, 2016;
        reduction_skips_a_barrier: 1, 2016;
        tile_reused_too_soon: 1, 8128;
        assumes_warp_lockstep: 1, 2016;
        histogram_without_atomics: 1, 64;
        counter_read_while_counting: 1, 4096;
        blocks_share_an_output: 2, 8128;
        stencil_in_place: 2, 8128;
        published_without_a_fence: 2, 24;
        async_copy_not_awaited: 1, 2016;
        shared_halo_unwritten: 1, 2016;
        local_array_unwritten: 1, 992;
        barrier_in_a_branch: 1, 2016;
        barrier_in_an_uneven_loop: 1, 8128;
        one_past_the_end: 2, 8128;
        misaligned_vector: 1, 1408;
    }
    {
        two_streams_with_no_event,
        event_recorded_too_early,
        wait_before_the_record,
        host_reads_before_the_kernel_ends,
        staging_reused_during_a_copy,
        halves_that_overlap,
        graph_lacks_an_edge,
        graph_beside_a_stream,
        scratch_half_written,
        graph_scratch_half_written,
        read_after_a_discard,
        write_to_a_read_only_view,
        use_after_free,
        buffer_never_dropped,
    }
}
