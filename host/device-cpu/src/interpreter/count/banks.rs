//! Shared memory has 32 banks of four bytes, and each bank gives one word in a pass.
//!
//! So a pass can serve 128 bytes, and a warp's wider accesses are served in groups of lanes: halves for 8 bytes, and quarters for
//! 16. Where lanes share their addresses in pairs, a group is twice as large.

use warpcell_device::Counters;
use warpcell_ptx::report::Intent;

use crate::interpreter::code::Action;
use crate::interpreter::memory::Access;
use crate::interpreter::registers::LANES;

const BANKS: usize = 32;
const WORD_BYTES: usize = 4;
/// A matrix instruction moves rows of 16 bytes, eight at a time.
const MATRIX_ROWS: usize = 8;

pub(super) fn count(action: &Action, accesses: &[Access], counters: &mut Counters) {
    let count_group = |group: &[Access]| {
        let passes = passes(group);
        counters.shared_passes += passes;
        counters.bank_conflicts += passes - 1;
    };
    match (action, accesses.first()) {
        // A bulk copy has a way of its own into shared memory.
        (Action::Bulk(_), _) | (_, None) => {}
        (Action::Matrix(_), _) => accesses.chunks(MATRIX_ROWS).for_each(count_group),
        (_, Some(first)) => {
            let mut lanes = BANKS * WORD_BYTES / usize::from(first.len).max(WORD_BYTES);
            if lanes < LANES && is_shared_in_pairs(accesses) {
                lanes *= 2;
            }
            let group_of = |access: &Access| usize::from(access.lane) / lanes;
            accesses.chunk_by(|a, b| group_of(a) == group_of(b)).for_each(count_group);
        }
    }
}

/// Whether each lane has the address of the lane next to it, or each that of the next but one. An idle lane agrees with any.
fn is_shared_in_pairs(accesses: &[Access]) -> bool {
    let mut starts = [None; LANES];
    accesses.iter().for_each(|access| starts[usize::from(access.lane)] = Some(access.start));
    [1, 2].into_iter().any(|distance| {
        accesses.iter().all(|access| {
            starts[usize::from(access.lane) ^ distance].is_none_or(|start| start == access.start)
        })
    })
}

/// The most words that any bank must give. Lanes share a word, unless they change it atomically.
fn passes(group: &[Access]) -> u64 {
    // The accesses are aligned and equally wide, so their first words tell.
    let word = |access: &Access| access.start as usize / WORD_BYTES;
    let mut words_of_bank = [0; BANKS];
    for (position, access) in group.iter().enumerate() {
        let bank = &mut words_of_bank[word(access) % BANKS];
        let is_new = *bank == 0
            || access.intent == Intent::Update
            || !group[..position].iter().rev().any(|earlier| word(earlier) == word(access));
        *bank += u64::from(is_new);
    }
    words_of_bank.into_iter().max().unwrap_or(1)
}
