//! Which bytes of a team's shared and local memory hold a value, and what becomes of the others.

use std::collections::HashMap;
use std::ops::Range;

use warpcell_ptx::flat::Footprint;
use warpcell_ptx::report::Intent;
use warpcell_ptx::typed::Special;

use super::divergence::Position;
use super::taint::{Blank, Escape, Taint, Taints};
use crate::interpreter::code::{Action, Fate};
use crate::interpreter::execute::{Formation, Step};
use crate::interpreter::memory::{Access, Home};
use crate::interpreter::registers::{Mask, Slot, contains};
use crate::interpreter::{Code, Run};

/// A struct's padding shares an aligned run of this many bytes with the member before it.
const PADDING_BYTES: u64 = 8;
/// How far apart the loads of one copy of a struct may stand.
const STRUCT_COPY_OPS: usize = 32;

pub(super) struct Written<'a> {
    code: &'a Code,
    /// Whether each element of a vector counts on its own. Compilers widen loads, so that finds more, but is less sure.
    parts_vectors: bool,
    /// A bit for each byte, in chunks that no access straddles: each block's shared memory, then each thread's
    /// local memory without the parameters of calls.
    chunks: Vec<u16>,
    shared_chunks: usize,
    local_chunks: usize,
    /// The chunks in which cooperative groups meet. They start as zeros, and CUDA's headers rely on that.
    group_scratch: Range<usize>,
    formation: Formation,
    /// Where the local memory of the running block starts, and where its warps do among `taints`.
    first_local_chunk: usize,
    first_warp: usize,
    /// For a chunk that a tainted value was stored in, which leaves its bytes unwritten, the cause.
    causes: HashMap<usize, Blank>,
    /// By warp.
    taints: Vec<Taints>,
}

fn bits(bytes: Range<u64>) -> u16 {
    (((1u32 << (bytes.end - bytes.start)) - 1) << (bytes.start % 16)) as u16
}

impl<'a> Written<'a> {
    pub fn new(code: &'a Code, run: &Run, formation: Formation, parts_vectors: bool) -> Self {
        let shared_chunks = code.footprint.shared_bytes(run.shared_bytes).div_ceil(16) as usize;
        let local_chunks = code.footprint.local_bytes.div_ceil(16) as usize;
        let Footprint { group_scratch, static_shared_bytes, .. } = code.footprint;
        let has_scratch = code
            .ops
            .iter()
            .any(|op| matches!(op.action, Action::Special(_, Special::GroupScratch)));
        let scratch_end = if has_scratch { static_shared_bytes } else { group_scratch };
        Written {
            group_scratch: group_scratch as usize / 16..scratch_end as usize / 16,
            code,
            parts_vectors,
            chunks: vec![0; (shared_chunks + local_chunks * formation.threads) * formation.members],
            shared_chunks,
            local_chunks,
            formation,
            first_local_chunk: 0,
            first_warp: 0,
            causes: HashMap::new(),
            taints: vec![Taints::default(); formation.warps() * formation.members],
        }
    }

    #[inline(always)]
    pub fn taints(&mut self, warp: usize) -> &mut Taints {
        &mut self.taints[self.first_warp + warp]
    }

    pub fn enter_block(&mut self, member: usize) {
        let Formation { members, threads, .. } = self.formation;
        self.first_local_chunk =
            self.shared_chunks * members + self.local_chunks * threads * member;
        self.first_warp = self.formation.warps() * member;
    }

    pub fn start_team(&mut self) {
        self.chunks.fill(0);
        for member in 0..self.formation.members {
            self.chunks[member * self.shared_chunks..][self.group_scratch.clone()].fill(u16::MAX);
        }
        self.causes = HashMap::new();
        self.taints.iter_mut().for_each(Taints::clear);
    }

    #[inline(always)]
    fn chunk(&self, home: Home, thread: usize, byte: u64) -> Option<usize> {
        let index = (byte / 16) as usize;
        match home {
            Home::Shared(member) => Some(member as usize * self.shared_chunks + index),
            Home::Local if index < self.local_chunks => {
                Some(self.first_local_chunk + thread * self.local_chunks + index)
            }
            _ => None,
        }
    }

    /// For the arguments and results of calls, which lie in local memory once their address is taken.
    pub fn pass(&mut self, thread: usize, start: u64, len: u64) {
        for byte in start..(start + len).min(self.local_chunks as u64 * 16) {
            if let Some(chunk) = self.chunk(Home::Local, thread, byte) {
                self.chunks[chunk] |= bits(byte..byte + 1);
            }
        }
    }

    /// For an op that has run.
    pub fn check(&mut self, step: &Step, accesses: &[Access]) -> Result<(), Escape> {
        let (results, inputs) = self.code.operands(step.pc);
        let data = inputs.get(1..).unwrap_or_default();
        match step.action {
            Action::Service(..) => {}
            Action::Load(load)
                if self.parts_vectors
                    && load.count > 1
                    && load.count == results.len()
                    && self.code.origins[step.pc as usize].fate == Fate::Used
                    && accesses.iter().any(|access| self.has_gaps(step, access)) =>
            {
                for (index, result) in (0..).zip(results) {
                    let len = load.element_bytes as u8;
                    let element = |it: &Access| Access {
                        start: it.start + index * u64::from(len),
                        len,
                        ..*it
                    };
                    let (_, taint) =
                        self.blanks(step, &Vec::from_iter(accesses.iter().map(element)));
                    self.taints(step.warp).set(&[*result], taint.lanes, taint);
                }
            }
            Action::Load(_) => {
                let (_, taint) = self.blanks(step, accesses);
                self.taints(step.warp).set(results, taint.lanes, taint);
            }
            Action::Matrix(matrix) if !matrix.stores() => {
                // A tile may have rows of padding, whose products are dropped.
                let (count, Taint { blank, .. }) = self.blanks(step, accesses);
                if count > 0 && count == accesses.len() {
                    self.taints(step.warp).set(
                        results,
                        Mask::MAX,
                        Taint { lanes: Mask::MAX, blank },
                    );
                }
            }
            Action::Warpgroup(_) => {
                let blank = self.wholly_blank(step, accesses);
                self.taints(step.warp).set(results, Mask::MAX, blank);
            }
            Action::Bulk(copy) if copy.barrier.is_none() => {
                self.wholly_blank(step, accesses).within(step.lanes).forbid(step.warp, step.pc)?
            }
            Action::Atomic(atomic) => {
                let found = self.blanks(step, accesses).1;
                self.write(step, accesses);
                let operands = self.taints(step.warp).of_any(data).within(step.lanes);
                if atomic.only_writes() {
                    self.taints(step.warp).set(results, found.lanes, found);
                } else {
                    found.forbid(step.warp, step.pc)?;
                }
                operands.forbid(step.warp, step.pc)?;
            }
            _ => {
                self.write(step, accesses);
                if !self.taints(step.warp).is_empty() {
                    self.store_taints(step, accesses, data)?;
                }
            }
        }
        Ok(())
    }

    fn has_gaps(&self, step: &Step, access: &Access) -> bool {
        let chunk = self.chunk(access.home, step.thread(access), access.start);
        chunk.is_some_and(|chunk| !self.chunks[chunk] & bits(access.bytes()) != 0)
    }

    /// How many of the reads find no written byte and cannot be the copy of a struct's padding, and
    /// the taint of those.
    fn blanks(&self, step: &Step, accesses: &[Access]) -> (usize, Taint) {
        let is_copied = || self.may_copy_a_struct(step.pc as usize);
        let (mut count, mut taint) = (0, Taint::default());
        for access in accesses {
            let reader = Position { thread: step.thread(access), pc: step.pc };
            let Some(chunk) = self.chunk(access.home, reader.thread, access.start) else {
                continue;
            };
            let held = self.chunks[chunk];
            let is_blank =
                |before: u64| held & bits(access.start - before..access.bytes().end) == 0;
            if held != u16::MAX
                && is_blank(0)
                && (is_blank(access.start % PADDING_BYTES) || !is_copied())
            {
                let own = Blank { reader, access: Some(*access) };
                taint.blank.get_or_insert_with(|| self.causes.get(&chunk).copied().unwrap_or(own));
                taint.lanes |= 1 << access.lane;
                count += 1;
            }
        }
        (count, taint)
    }

    /// A taint of all lanes, if the op reads shared memory and finds none of it written. A tile may have rows of padding.
    fn wholly_blank(&self, step: &Step, accesses: &[Access]) -> Taint {
        let (count, Taint { blank, .. }) = self.blanks(step, accesses);
        let reads = accesses.iter().filter(|it| matches!(it.home, Home::Shared(_))).count();
        Taint { lanes: if count > 0 && count == reads { Mask::MAX } else { 0 }, blank }
    }

    /// Whether a load is only stored again, and stands among others that read beside it.
    fn may_copy_a_struct(&self, pc: usize) -> bool {
        let place = |pc: usize| match &self.code.ops.get(pc)?.action {
            Action::Load(load) => Some((load.address.base.index, load.address.offset)),
            _ => None,
        };
        let is_beside = |((base, offset), (other_base, other)): ((_, u64), (_, u64))| {
            base == other_base && (1..PADDING_BYTES).contains(&offset.wrapping_sub(other))
        };
        let mut neighbours = (pc.saturating_sub(STRUCT_COPY_OPS)..pc + STRUCT_COPY_OPS).map(place);
        self.code.origins[pc].fate == Fate::Copied
            && neighbours.any(|other| place(pc).zip(other).is_some_and(is_beside))
    }

    fn write(&mut self, step: &Step, accesses: &[Access]) {
        for access in accesses.iter().filter(|access| access.intent != Intent::Read) {
            if let Some(chunk) = self.chunk(access.home, step.thread(access), access.start) {
                self.chunks[chunk] |= bits(access.bytes());
            }
        }
    }

    /// A tainted value escapes when it is stored where it cannot be followed.
    fn store_taints(
        &mut self,
        step: &Step,
        accesses: &[Access],
        data: &[Slot],
    ) -> Result<(), Escape> {
        for (index, slot) in (0..).zip(data) {
            let taint = self.taints(step.warp).of(*slot);
            for access in accesses.iter().filter(|it| contains(taint.lanes, it.lane.into())) {
                let bytes = match step.action {
                    Action::Store(store) => {
                        let size = store.element_bytes as u64;
                        access.start + index * size..access.start + (index + 1) * size
                    }
                    Action::Matrix(_) if taint.lanes == Mask::MAX => access.bytes(),
                    _ => break,
                };
                match self.chunk(access.home, step.thread(access), access.start).zip(taint.blank) {
                    Some((chunk, blank)) => {
                        self.chunks[chunk] &= !bits(bytes);
                        self.causes.insert(chunk, blank);
                    }
                    None => taint.within(1 << access.lane).forbid(step.warp, step.pc)?,
                }
            }
        }
        Ok(())
    }
}
