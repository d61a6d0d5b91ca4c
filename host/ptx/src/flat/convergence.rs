//! Finds out whether every shuffle of a kernel is run by whole warps.
//!
//! Such a shuffle reads no absent lane, so the fence can test once that the warp is whole, instead of mending
//! each result. Safety rests on that test. A wrong answer here could only make it fail.

use crate::Space;
use crate::effects::{Action, Effects, Synchronization};
use crate::typed::{Function, Instruction, Service, Special, Value};

/// Each round follows one more jump back. A kernel that needs more is taken to part its warps.
const MAX_ROUNDS: usize = 12;

fn is_fault(effects: &Effects) -> bool {
    matches!(effects.action, Action::Trap | Action::Call(Some(Service::AssertFail)))
}

/// Whether an instruction can give the lanes of a warp different results from the same registers.
fn tells_lanes_apart(instruction: &Instruction, effects: &Effects) -> bool {
    use Special::*;
    let is_common = |special| {
        matches!(
            special,
            CtaidX | CtaidY | CtaidZ | NtidX | NtidY | NtidZ | NctaidX | NctaidY | NctaidZ
        )
    };
    let reads_own_special = instruction
        .inputs
        .iter()
        .any(|input| matches!(input.value, Value::Special(special) if !is_common(special)));
    reads_own_special
        || instruction.reads_carry()
        || instruction.inputs.is_empty()
        || effects.meets_others()
        || effects.action != Action::Compute
        || effects.accesses.iter().any(|access| access.space != Some(Space::Param))
}

/// For each instruction, whether a thread that gets there is sure to fault, or has done so. That ends the instance.
fn doomed(function: &Function, effects: &[Effects]) -> Vec<bool> {
    let is_sure_fault =
        |index: usize| is_fault(&effects[index]) && function.instructions[index].guard.is_none();
    let mut is_doomed = vec![false; effects.len() + 1];
    for index in (0..effects.len()).rev() {
        is_doomed[index] =
            is_sure_fault(index) || (effects[index].goes_on() && is_doomed[index + 1]);
    }
    let mut has_faulted = false;
    for (index, is_label) in function.labels().into_iter().enumerate() {
        has_faulted = (has_faulted && !is_label) || is_sure_fault(index);
        is_doomed[index] |= has_faulted;
    }
    is_doomed
}

/// For each instruction, whether some lanes of a warp may run it without the others.
///
/// A branch on which lanes may disagree parts them over the text between it and its target, and so does any branch
/// within such a stretch. So all lanes that enter a stretch meet again at its end.
fn parted(function: &Function, effects: &[Effects]) -> Option<Vec<bool>> {
    let (length, is_doomed) = (effects.len(), doomed(function, effects));
    let mut differs = vec![false; function.registers.len()];
    let mut is_parted = vec![false; length];
    // For each instruction, the end of the longest stretch that starts there.
    let mut stretch_ends = vec![0; length + 1];
    for _ in 0..MAX_ROUNDS {
        let (mut has_changed, mut parted_until) = (false, 0);
        for (index, instruction) in
            function.instructions.iter().enumerate().filter(|(at, _)| !is_doomed[*at])
        {
            parted_until = parted_until.max(stretch_ends[index]);
            is_parted[index] = index < parted_until;
            let may_disagree =
                is_parted[index] || instruction.reads().any(|it| differs[it.0 as usize]);
            if may_disagree || tells_lanes_apart(instruction, &effects[index]) {
                for written in instruction.writes() {
                    has_changed |= !std::mem::replace(&mut differs[written.0 as usize], true);
                }
            }
            let exit = (effects[index].action == Action::Exit).then_some(length);
            let targets =
                instruction.targets().map(|target| target as usize).filter(|it| !is_doomed[*it]);
            for target in targets.chain(exit).filter(|_| may_disagree) {
                if target > index {
                    parted_until = parted_until.max(target);
                } else if stretch_ends[target] <= index {
                    (stretch_ends[target], has_changed) = (index + 1, true);
                }
            }
        }
        if !has_changed {
            return Some(is_parted);
        }
    }
    None
}

pub(super) fn shuffles_whole_warps(function: &Function) -> bool {
    let is_shuffle = |effects: &Effects| effects.synchronization == Synchronization::Shuffle;
    let threads =
        function.tuning.required_block.map(|sizes| sizes.into_iter().fold(1, u32::wrapping_mul));
    if threads.is_none_or(|threads| threads % 32 != 0) {
        return false;
    }
    let effects: Vec<Effects> = function.instructions.iter().map(Instruction::effects).collect();
    let Some(is_parted) =
        effects.iter().any(is_shuffle).then(|| parted(function, &effects)).flatten()
    else {
        return false;
    };
    (0..effects.len()).filter(|index| is_shuffle(&effects[*index])).all(|index| {
        let mask = function.instructions[index].inputs.last().map(|mask| mask.value);
        !is_parted[index] && mask == Some(Value::Immediate(u32::MAX.into()))
    })
}
