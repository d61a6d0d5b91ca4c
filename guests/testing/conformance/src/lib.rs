//! Checks the host against the WIT from inside the sandbox. Every entry passes, with no parameters,
//! on every device.

mod addresses;
mod batches;
mod conditionals;
mod editing;
mod graphs;
mod keys;
mod kinds;
mod launches;
mod lifetimes;
mod memory;
mod metadata;
mod order;
mod pointers;
mod updates;

use std::sync::atomic::{AtomicU32, Ordering};

use addresses::*;
use batches::*;
use conditionals::*;
use editing::*;
use graphs::*;
use keys::*;
use kinds::*;
use launches::*;
use lifetimes::*;
use memory::*;
use metadata::*;
use order::*;
use pointers::*;
use updates::*;
use warpcell_sdk::prelude::*;

entries!(
    memory_starts_as_zeros,
    views_only_narrow,
    sizes_that_overflow_are_refused,
    copies_and_fills_reach_exactly_their_view,
    large_transfers_arrive_whole,
    empty_buffers_are_legal,
    a_freed_buffer_is_stale,
    a_full_quota_recovers,
    prefetch_keeps_contents,
    arguments_of_every_size_arrive,
    shared_memory_shuffles_and_atomics_work,
    bad_launches_are_refused,
    bad_modules_are_refused,
    module_variables_start_fresh,
    events_order_streams,
    an_allocation_is_zeroed_before_any_stream_uses_it,
    a_dropped_stream_finishes_its_work,
    events_keep_time,
    a_deep_queue_runs_in_order,
    a_graph_runs_only_when_launched,
    a_graph_forks_and_joins,
    a_large_graph_keeps_its_order,
    a_graph_can_prefetch,
    runs_of_one_executable_never_overlap,
    a_refused_node_leaves_the_graph_usable,
    rectangles_move_between_all_kinds,
    bad_rectangles_are_refused,
    only_host_memory_is_touched_in_place,
    managed_memory_can_be_read_while_a_kernel_runs,
    pools_count_this_instance,
    an_allocating_graph_replays_in_flat_memory,
    a_graph_takes_its_freed_blocks_again,
    a_buffer_dropped_in_use_is_not_reused_early,
    an_executable_outlives_all_its_parts,
    an_abandoned_recording_harms_no_other,
    the_first_allocation_can_be_recorded,
    conditionals_nest_and_can_be_updated,
    a_refused_body_leaves_the_graph_usable,
    nesting_has_limits,
    an_update_does_not_reach_queued_runs,
    an_update_may_change_sizes_and_kinds,
    an_update_repeats_the_checks_on_lifetimes,
    copy_and_fill_nodes_can_be_changed,
    a_child_node_can_be_changed,
    event_nodes_can_be_changed,
    nodes_and_edges_can_be_removed,
    a_removal_cannot_let_two_allocations_share_memory,
    a_batch_copies_between_all_kinds,
    a_bad_batch_copies_nothing,
    a_batch_takes_buffers_of_mixed_types,
    an_event_knows_its_flags,
    a_kernel_knows_its_module_and_limits,
    priorities_are_clamped,
    a_label_stays_text_in_dot,
    a_node_can_change_its_module,
    a_discard_shows_no_other_memory,
    a_struct_can_hold_pointers,
    a_table_grants_its_views,
    a_key_reaches_only_a_live_handle_of_its_type,
    a_pointer_reaches_all_of_its_exposed_view,
    only_words_that_a_kernel_follows_are_given_views,
    loaded_pointers_reach_every_exposed_view,
    launches_share_one_list_of_exposed_views,
    an_exposed_view_is_zeroed_before_any_stream_reaches_it,
    a_launch_by_address_is_repeated_only_with_the_same_views,
    variables_are_buffers_at_their_kernels_addresses,
    bad_exposures_and_parameters_are_refused,
    a_launch_by_address_is_read_back_as_its_bytes,
    a_variable_is_shared_with_its_kernels,
    kernels_print,
    a_kernel_with_many_registers_takes_a_full_block,
    swapped_scalars_arrive_as_their_bits,
    echo,
);

/// Gives every input back, with a value of each type and the count of this instance's calls.
fn echo(call: &Call) -> Result {
    use warpcell_sdk::bindings::warpcell::gpu::call as raw;
    static CALLS: AtomicU32 = AtomicU32::new(0);
    for name in call.input_names() {
        let array = raw::input(&name).map_err(|error| Error::failed(error.message()))?;
        let given = raw::set_output(&name, &array.buffer, &array.dtype, &array.shape);
        given.map_err(|error| Error::failed(error.message()))?;
    }
    let text = call.param_or("text", String::new())?;
    log(&text);
    call.set_value("calls", CALLS.fetch_add(1, Ordering::Relaxed) + 1)?;
    call.set_value("text", text)?;
    call.set_value("half", 0.5)?;
    call.set_value("true", true)?;
    call.set_value("device", device::name())?;
    match call.param_or("end", String::new())?.as_str() {
        "failed" => Err(Error::failed("as asked")),
        "waived" => device::require("time-travel"),
        _ => Ok(()),
    }
}

fn kernel(name: &str) -> Result<Kernel> {
    Module::load(include_str!("kernels.ptx"))?.kernel(name)
}

/// One thread.
fn single() -> Geometry {
    Geometry::new(1, 1)
}

/// Long enough for the host to queue what follows a `slow_copy`.
const SLOW_MICROSECONDS: u32 = 30_000;

#[track_caller]
fn assert_refused<T>(result: Result<T>, code: &str, words: &str) {
    ensure_refused(result, code, words).unwrap();
}
