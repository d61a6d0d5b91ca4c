//! Moves the fence's own work in a loop of products to where a warp would only wait.
//!
//! From the end of one round's products to the start of the next, the tensor cores may be idle, and each branch there costs some
//! thirty cycles. So the tests of a round's matrices, the loop's poll and the tests of the arrival that frees its buffer come *before*
//! the wait for its products, and descriptors are clamped while the warps meet at their gate.

use std::collections::HashSet;

use super::tiles::ends_batch;
use crate::effects::{Action, Synchronization};
use crate::typed::{Function, Instruction, Modifier, Opcode, Register, Special, Value};

/// What moves to or from one instruction.
#[derive(Clone, Copy, Default)]
pub(super) struct Overlap {
    /// It waits for products, and no more of their batch follow. So their matrices are tested before it.
    pub tests_matrices: bool,
    /// It waits for products, and straight code leads from one of them through it to this jump back. So that jump's poll comes
    /// before it. In a loop that starts no product, the compiler would not see that the jump can part a warp with one in flight.
    pub polls_for: Option<usize>,
    /// It is that jump.
    pub has_been_polled: bool,
    /// It is a `wgmma.fence`, and only arithmetic lies between it and a product. So it and its gate come just before that product.
    pub waits_for_product: bool,
    /// It waits for products, and only arithmetic on other registers than theirs lies between it and an arrival at an `mbarrier`. So
    /// it comes just before that arrival, after its tests.
    pub waits_for_arrival: bool,
}

fn registers(instruction: &Instruction) -> impl Iterator<Item = Register> {
    instruction.reads().chain(instruction.writes())
}

/// A kernel may time its wait, which must then stay between the two readings.
fn reads_a_clock(instruction: &Instruction) -> bool {
    use Special::*;
    instruction.inputs.iter().any(|input| {
        matches!(
            input.value,
            Value::Special(Clock | ClockHi | Clock64 | GlobalTimer | GlobalTimerLo | GlobalTimerHi)
        )
    })
}

/// Gives one for each instruction.
pub(super) fn plan(function: &Function, needs_lockstep: &[bool]) -> Vec<Overlap> {
    let mut all = vec![Overlap::default(); function.instructions.len()];
    let products = function.instructions.iter().filter(|it| it.has(Modifier::MmaAsync));
    let of_products: HashSet<Register> = products.flat_map(registers).collect();
    if of_products.is_empty() {
        return all;
    }
    // What lies ahead of the instruction at hand, in straight code.
    let (mut batch_goes_on, mut product_is_next, mut arrival_is_next) = (false, false, false);
    let mut jump_back: Option<usize> = None;
    // A wait and its jump back, until a product is found before them.
    let mut poll_to_move: Option<(usize, usize)> = None;
    let labelled = function.instructions.iter().zip(function.labels());
    for (index, (instruction, is_label)) in labelled.enumerate().rev() {
        let effects = instruction.effects();
        if effects.synchronization == Synchronization::AwaitsProducts && !is_label {
            all[index].tests_matrices = !batch_goes_on;
            all[index].waits_for_arrival = arrival_is_next;
            if let Some(jump) = jump_back.take_if(|_| needs_lockstep[index]) {
                poll_to_move = Some((index, jump));
            }
        }
        all[index].waits_for_product = product_is_next
            && instruction.opcode == Opcode::Wgmma
            && instruction.has(Modifier::Fence);

        let is_product = instruction.has(Modifier::MmaAsync);
        if let Some((wait, jump)) = poll_to_move.take_if(|_| is_product) {
            (all[wait].polls_for, all[jump].has_been_polled) = (Some(jump), true);
        }
        poll_to_move = poll_to_move.filter(|_| !is_label && effects.goes_on());
        let is_arithmetic = effects.synchronization == Synchronization::None
            && effects.goes_on()
            && effects.action != Action::Sleep
            && effects.accesses.is_empty()
            && !reads_a_clock(instruction);
        batch_goes_on = (is_product || batch_goes_on) && !ends_batch(is_label, &effects, 0);
        product_is_next = (is_product || (product_is_next && is_arithmetic)) && !is_label;
        let is_arrival =
            instruction.opcode == Opcode::Mbarrier && instruction.has(Modifier::Arrive);
        arrival_is_next = (is_arrival || (arrival_is_next && is_arithmetic))
            && !is_label
            && !registers(instruction).any(|register| of_products.contains(&register));
        if !effects.goes_on() {
            let goes_back = instruction.targets().all(|target| target as usize <= index);
            jump_back = (effects.action == Action::Branch && goes_back).then_some(index);
        }
        // A poll between two products would need another gate.
        jump_back = jump_back.filter(|_| !is_label && !is_product);
    }
    all
}
