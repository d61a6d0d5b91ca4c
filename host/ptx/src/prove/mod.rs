//! Proves, for one launch, that accesses are in bounds and aligned, and that a thread's work is bounded.
//!
//! This is abstract interpretation. A register holds a sum of atoms, such as the thread's index, a loop's count
//! or the address of a view, and each branch adds what it has tested to the facts. A loaded value is unknown.
//! Whatever is not understood, or would take too long, keeps its check.

mod access;
mod arithmetic;
mod condition;
mod induction;
mod inputs;
mod knowledge;
mod linear;
mod semantics;
mod shape;
mod state;
mod walk;

use std::sync::Arc;

use self::inputs::Inputs;
pub use self::inputs::Premises;
use self::knowledge::{Atoms, Knowledge};
use self::shape::{Shape, is_access};
use self::state::{Held, State};
use self::walk::Walk;
use crate::Verified;
use crate::fence::{Grant, Request, unpolled_weight};
use crate::typed::{Value, VariableId};

/// What is known of one address, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verdict {
    #[default]
    Unknown,
    Aligned,
    /// Aligned, in bounds and within its right; or never reached.
    Safe,
}

/// What the fence may leave out. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Proof {
    /// By instruction and address.
    verdicts: Arc<[[Verdict; 2]]>,
}

impl Proof {
    pub fn verdict(&self, instruction: usize, input: usize) -> Verdict {
        self.verdicts.get(instruction).map_or(Verdict::Unknown, |verdicts| verdicts[input])
    }

    /// Whether code that was fenced under `other` can run a launch that has this proof.
    pub fn covers(&self, other: &Proof) -> bool {
        let holds = |(index, theirs): (usize, &[Verdict; 2])| {
            (0..2).all(|input| theirs[input] <= self.verdict(index, input))
        };
        other.verdicts.iter().enumerate().all(holds)
    }

    /// Rises with each check that goes.
    pub fn strength(&self) -> u64 {
        self.verdicts.as_flattened().iter().map(|verdict| (*verdict as u64).pow(2)).sum()
    }
}

pub struct Proved {
    pub proof: Proof,
    /// The weight of all that one thread can run. It saturates.
    pub work: u64,
    /// The addresses that are still compared with their bounds.
    pub checks_left: usize,
}

pub struct Prover {
    kernel: Arc<Verified>,
    shape: Shape,
    weights: Vec<u64>,
    /// The module's variables that the kernel names, in order.
    variables: Vec<u32>,
    /// By byte of the parameters.
    mask: Vec<u8>,
}

impl Prover {
    /// Nothing for a kernel of which nothing can be proved.
    pub fn new(kernel: Arc<Verified>) -> Option<Prover> {
        let (shape, instructions) =
            (Shape::new(kernel.function())?, &kernel.function().instructions);
        let weight = unpolled_weight(&kernel);
        let weights = shape
            .blocks
            .iter()
            .map(|block| instructions[block.instructions.clone()].iter().map(&weight).sum())
            .collect();
        drop(weight);
        let (mut variables, mut mask) =
            (Vec::new(), vec![0; kernel.signature().param_bytes as usize]);
        for instruction in instructions
            .iter()
            .filter(|it| it.writes().any(|it| shape.slots[it.0 as usize].is_some()))
        {
            if let Some(Value::Variable(VariableId::Module(index), _)) =
                instruction.inputs.first().map(|it| it.value)
            {
                variables.push(index);
            }
            if let Some(start) = kernel.parameter_place(instruction) {
                let size: u32 = instruction.results.iter().map(|result| result.ty.bytes()).sum();
                mask[start as usize..][..size as usize].fill(u8::MAX);
            }
        }
        variables.sort_unstable();
        variables.dedup();
        Some(Prover { kernel, shape, weights, variables, mask })
    }

    /// `sizes` are the grid's and the block's.
    pub fn premises(
        &self,
        sizes: [[u32; 3]; 2],
        dynamic_shared_bytes: u32,
        params: &[u8],
        grants: &[Grant],
    ) -> Option<Premises> {
        Premises::new(&self.mask, sizes, dynamic_shared_bytes, params, grants)
    }

    pub fn prove(&self, premises: &Premises) -> Option<Proved> {
        let (kernel, shape, mut atoms) = (&*self.kernel, &self.shape, Atoms::default());
        let instructions = &kernel.function().instructions;
        let mut walk = Walk {
            kernel,
            shape,
            weights: &self.weights,
            inputs: Inputs::new(kernel, &self.variables, premises, &mut atoms),
            atoms,
            passing: vec![Held::Unknown; shape.slot_count],
            verdicts: vec![[Verdict::Safe; 2]; instructions.len()],
        };
        let start =
            State { slots: vec![Held::Unknown; shape.lasting_slots], known: Knowledge::default() };
        // Clearing local memory takes a store for each 16 bytes.
        let clearing = 4 * u64::from(kernel.footprint().local_bytes);
        let work = walk.pass(None, start)?.work.saturating_add(clearing);
        let (mut verdicts, mut checks_left) = (vec![[Verdict::Unknown; 2]; instructions.len()], 0);
        for (index, instruction) in instructions.iter().enumerate().filter(|(_, it)| is_access(it))
        {
            for Request { input, .. } in Request::fixed(instruction) {
                verdicts[index][input] = walk.verdicts[index][input];
                checks_left += usize::from(verdicts[index][input] != Verdict::Safe);
            }
        }
        Some(Proved { proof: Proof { verdicts: verdicts.into() }, work, checks_left })
    }
}
