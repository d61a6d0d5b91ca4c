//! Finds the accesses that need no test, because their addresses are *near*: in the Wasm memory.
//!
//! A value is *small* if it lies within 4 GiB of zero, as near pointers and indices do. A device address is far above that,
//! and no valid program makes one by adding or scaling small values. So an address is near if all that it is made from is
//! small. For the stack and for variables that is always so. A loop gets a second form for when it is so, which saves
//! most: a test costs more than its access, and a call of the runtime keeps the loop's values out of registers.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use wasm_encoder::Instruction::*;

use super::step::{Access, Step};
use super::{NULL_PAGE, STACK_POINTER};
use crate::link::STACK_BYTES;

/// A longer loop is not written twice.
const MAX_LOOP_STEPS: usize = 4000;
/// Each look at a loop may find more locals that do not stay small.
const MAX_LOOKS: usize = 8;
/// A shift or a product by more may build a word from its parts, and not scale an index.
const MAX_SCALING_BITS: i64 = 12;

/// Locals, each for the value that it has when a round of a loop begins.
pub(super) type Roots = BTreeSet<u32>;

/// A value that is small if its roots are.
#[derive(Clone, Default, PartialEq)]
struct Small {
    roots: Roots,
    /// Whether it counts from the stack or from a variable, and so is no null pointer.
    is_anchored: bool,
}

/// None if it may be anything.
type Value = Option<Small>;

fn combine(one: Value, other: Value) -> Value {
    let (one, other) = (one?, other?);
    Some(Small {
        roots: &one.roots | &other.roots,
        is_anchored: one.is_anchored || other.is_anchored,
    })
}

/// The second form of a loop, and when it may run.
pub(super) struct NearLoop {
    /// From its `loop` to its `end`.
    pub steps: Range<usize>,
    pub untested: HashSet<usize>,
    /// The locals that must be small when it begins.
    pub small: Roots,
    /// The locals of each of these must add up to no null pointer.
    pub pointers: BTreeSet<Roots>,
}

/// What is known of one function. Steps go by their positions.
pub(super) struct Nearness {
    pub untested: HashSet<usize>,
    /// Each by its first step.
    pub loops: HashMap<usize, NearLoop>,
}

impl Nearness {
    pub fn of(steps: &[Step<'_>], parameters: u32) -> Self {
        let frames = frame_pointers(steps, parameters);
        let at_start = |local| frames.contains(&local).then(anchor);
        let walk = Walk::through(steps, 0..steps.len(), &at_start);
        let anchored = walk.addresses.into_iter().filter(|(_, address)| address.is_anchored);
        let loops =
            plain_loops(steps).into_iter().filter_map(|it| NearLoop::of(steps, it, &frames));
        Self {
            untested: anchored.map(|(position, _)| position).collect(),
            loops: loops.map(|near| (near.steps.start, near)).collect(),
        }
    }
}

fn anchor() -> Small {
    Small { roots: Roots::new(), is_anchored: true }
}

/// The locals that are given the address of the function's frame, and never anything else.
fn frame_pointers(steps: &[Step<'_>], parameters: u32) -> HashSet<u32> {
    let (mut frames, mut others) = (HashSet::new(), HashSet::from_iter(0..parameters));
    for (position, step) in steps.iter().enumerate() {
        let (LocalSet(local) | LocalTee(local)) = step.instruction else { continue };
        let before =
            steps[..position].last_chunk::<3>().map(|it| it.each_ref().map(|it| &it.instruction));
        let is_frame = matches!(before, Some([GlobalGet(STACK_POINTER), I64Const(_), I64Sub]));
        if is_frame { &mut frames } else { &mut others }.insert(local);
    }
    &frames - &others
}

/// The loops that hold no loop, call or handler.
fn plain_loops(steps: &[Step<'_>]) -> Vec<Range<usize>> {
    let (mut loops, mut open, mut candidate) = (Vec::new(), Vec::new(), None);
    for (position, step) in steps.iter().enumerate() {
        open.extend(step.opens_block().then_some(position));
        match step.instruction {
            Loop(_) => candidate = Some(position),
            Call(_) | CallIndirect { .. } | TryTable(..) => candidate = None,
            End => loops
                .extend(open.pop().filter(|it| Some(*it) == candidate).map(|it| it..position + 1)),
            _ => {}
        }
    }
    loops.retain(|steps| steps.len() <= MAX_LOOP_STEPS);
    loops
}

impl NearLoop {
    /// Takes every local to stay small from round to round, and looks again without those that may not.
    fn of(steps: &[Step<'_>], range: Range<usize>, frames: &HashSet<u32>) -> Option<Self> {
        let mut unknown = Roots::new();
        for _ in 0..MAX_LOOKS {
            let at_start = |local| match frames.contains(&local) {
                true => Some(anchor()),
                false => (!unknown.contains(&local))
                    .then(|| Small { roots: [local].into(), is_anchored: false }),
            };
            let Walk { mut addresses, next_rounds, .. } =
                Walk::through(steps, range.start + 1..range.end - 1, &at_start);
            addresses.retain(|(_, address)| address.is_anchored || !address.roots.is_empty());

            let (mut small, mut lost) = (Roots::new(), Roots::new());
            let mut waiting = Vec::from_iter(addresses.iter().flat_map(|(_, it)| it.roots.clone()));
            while let Some(root) = waiting.pop() {
                if small.insert(root) {
                    for next in next_rounds.iter().filter_map(|locals| locals.get(&root)) {
                        match next {
                            Some(next) => waiting.extend(&next.roots),
                            None => _ = lost.insert(root),
                        }
                    }
                }
            }
            if lost.is_empty() {
                let unanchored = addresses.iter().filter(|(_, address)| !address.is_anchored);
                return (!small.is_empty()).then(|| Self {
                    steps: range,
                    pointers: unanchored.map(|(_, address)| address.roots.clone()).collect(),
                    untested: addresses.iter().map(|(position, _)| *position).collect(),
                    small,
                });
            }
            unknown.extend(lost);
        }
        None
    }
}

/// One pass over a whole function, or over the inside of a plain loop.
struct Walk<'a> {
    at_start: &'a dyn Fn(u32) -> Value,
    /// The top of the operand stack. All below it may be anything.
    stack: Vec<Value>,
    /// The locals that have been set.
    locals: HashMap<u32, Value>,
    /// For each open block, the locals that it has changed.
    changed: Vec<HashSet<u32>>,
    /// The small addresses, by the positions of their accesses.
    addresses: Vec<(usize, Small)>,
    /// `locals` at each branch to the start of the loop.
    next_rounds: Vec<HashMap<u32, Value>>,
}

impl<'a> Walk<'a> {
    fn through(
        steps: &[Step<'_>],
        range: Range<usize>,
        at_start: &'a dyn Fn(u32) -> Value,
    ) -> Self {
        let is_loop = range.start > 0;
        let (stack, locals, changed, addresses, next_rounds) = Default::default();
        let mut walk = Self { at_start, stack, locals, changed, addresses, next_rounds };
        for position in range {
            let step = &steps[position];
            let goes_round = |depth: &u32| is_loop && *depth as usize == walk.changed.len();
            if match &step.instruction {
                Br(depth) | BrIf(depth) => goes_round(depth),
                BrTable(depths, last) => depths.iter().chain([last]).any(goes_round),
                _ => false,
            } {
                walk.next_rounds.push(walk.locals.clone());
            }
            walk.follow_control(step);
            walk.follow_values(step, position, position.checked_sub(1).map(|it| &steps[it]));
        }
        walk
    }

    /// Where paths meet, a local that any of them has changed may be anything.
    fn follow_control(&mut self, step: &Step<'_>) {
        match step.instruction {
            // Only a walk of a whole function meets a loop, and there an unset local is a frame pointer or unknown.
            Loop(_) => self.locals.clear(),
            Else | End => {
                let changed = self.changed.pop().unwrap_or_default();
                self.locals.extend(changed.iter().map(|local| (*local, None)));
                match (&step.instruction, self.changed.last_mut()) {
                    (Else, _) => self.changed.push(changed),
                    (_, outer) => outer.into_iter().for_each(|outer| outer.extend(&changed)),
                }
            }
            _ => {}
        }
        if step.opens_block() {
            self.changed.push(HashSet::new());
        }
    }

    fn local(&self, local: u32) -> Value {
        self.locals.get(&local).cloned().unwrap_or_else(|| (self.at_start)(local))
    }

    fn set(&mut self, local: u32, value: Value) {
        if self.local(local) != value {
            self.changed.last_mut().into_iter().for_each(|changed| _ = changed.insert(local));
            self.locals.insert(local, value);
        }
    }

    fn follow_values(&mut self, step: &Step<'_>, position: usize, before: Option<&Step<'_>>) {
        let Some((taken, given)) = step.arity.filter(|_| !step.opens_block()) else {
            return self.stack.clear();
        };
        let mut operands = Vec::from_iter((0..taken).map(|_| self.stack.pop().flatten()));
        let (first, second) = (operands.pop().flatten(), operands.pop().flatten());
        if let (Some(access), Some(mut address)) =
            (Access::of(&mut step.instruction.clone()), first.clone())
        {
            address.is_anchored |= access.place.offset >= NULL_PAGE.cast_unsigned();
            self.addresses.push((position, address));
        }
        let constant = before
            .and_then(|it| if let I64Const(value) = it.instruction { Some(value) } else { None });
        let result = match step.instruction {
            LocalGet(local) => self.local(local),
            LocalSet(local) | LocalTee(local) => {
                self.set(local, first.clone());
                first
            }
            GlobalGet(STACK_POINTER) => Some(anchor()),
            I64Const(value) if value.unsigned_abs() < 1 << 32 => {
                Some(Small { roots: Roots::new(), is_anchored: value >= STACK_BYTES.into() })
            }
            I64ExtendI32S | I64ExtendI32U | I64Extend8S | I64Extend16S | I64Extend32S
            | I64Load8S(_) | I64Load8U(_) | I64Load16S(_) | I64Load16U(_) | I64Load32S(_)
            | I64Load32U(_) => Some(Small::default()),
            I64And if constant.is_some_and(|mask| (0..1 << 32).contains(&mask)) => {
                Some(Small::default())
            }
            I64ShrS | I64ShrU if constant.is_some_and(|bits| (32..64).contains(&bits)) => {
                Some(Small::default())
            }
            I64Shl if constant.is_some_and(|bits| (0..=MAX_SCALING_BITS).contains(&bits)) => first,
            I64Mul if constant.is_some_and(|it| it.unsigned_abs() <= 1 << MAX_SCALING_BITS) => {
                first
            }
            I64Add | I64Sub | I64Or | I64And | Select => combine(first, second),
            _ => None,
        };
        self.stack.extend((0..given).map(|_| result.clone()));
    }
}
