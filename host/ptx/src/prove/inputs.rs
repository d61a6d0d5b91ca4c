//! All that a proof may rest on. The prover sees no address, so a verdict holds for any views of the same
//! lengths, alignments and rights, whose pointers lie equally far into them.

use smallvec::SmallVec;

use super::knowledge::Atoms;
use super::linear::{Atom, Linear};
use crate::fence::Grant;
use crate::flat::Source;
use crate::typed::Special;
use crate::{Space, Type, Verified};

/// No access needs more.
const MAX_ZERO_BITS: u32 = 4;
/// A view lies below this, and so below every window.
const ADDRESS_LIMIT: u64 = 1 << 62;

/// A view or a module's variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct View {
    /// The offset of its pointer among the parameters, or the variable's index.
    pub place: u32,
    pub len: u64,
    /// How far past its first byte its pointer points.
    pub pointer_offset: u64,
    pub zero_bits: u32,
    pub is_writable: bool,
}

/// A launch, without what cannot matter to its proof. Equal premises give equal proofs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Premises {
    pub(super) grid: [u32; 3],
    pub(super) block: [u32; 3],
    pub(super) dynamic_shared_bytes: u32,
    /// Zero where a pointer lies, and where no address or branch depends on them.
    params: SmallVec<[u8; 64]>,
    views: SmallVec<[View; 4]>,
}

impl Premises {
    /// `mask` has all bits set in each byte of the parameters that matters.
    pub(super) fn new(
        mask: &[u8],
        [grid, block]: [[u32; 3]; 2],
        dynamic_shared_bytes: u32,
        params: &[u8],
        grants: &[Grant],
    ) -> Option<Premises> {
        let mut params: SmallVec<[u8; 64]> = SmallVec::from_slice(params.get(..mask.len())?);
        let mut views = SmallVec::new();
        for (grant, place) in grants.iter().filter_map(|grant| Some((grant, grant.param?))) {
            let pointer = params.get_mut(place as usize..)?.first_chunk_mut::<8>()?;
            let pointer_offset = u64::from_le_bytes(*pointer).checked_sub(grant.address)?;
            if pointer_offset > grant.len
                || grant.address == 0
                || grant.address.checked_add(grant.len)? >= ADDRESS_LIMIT
            {
                return None;
            }
            pointer.fill(0);
            let zero_bits = grant.address.trailing_zeros().min(MAX_ZERO_BITS);
            views.push(View {
                place,
                len: grant.len,
                pointer_offset,
                zero_bits,
                is_writable: grant.writable,
            });
        }
        params.iter_mut().zip(mask).for_each(|(byte, mask)| *byte &= mask);
        Some(Premises { grid, block, dynamic_shared_bytes, params, views })
    }
}

pub(super) struct Inputs<'a> {
    pub premises: &'a Premises,
    /// The views and then the variables. The atom at the same position, shifted by its zero bits, is its address.
    pub views_and_variables: Vec<View>,
    thread: [Linear; 3],
    block: [Linear; 3],
    lane: Linear,
}

impl<'a> Inputs<'a> {
    pub fn new(
        kernel: &Verified,
        variables: &[u32],
        premises: &'a Premises,
        atoms: &mut Atoms,
    ) -> Self {
        let module = kernel.module();
        let variables = variables.iter().filter_map(|index| {
            let (offset, variable) =
                (module.statics().offset(*index)?, &module.variables()[*index as usize]);
            let zero_bits = offset.trailing_zeros().min(MAX_ZERO_BITS);
            Some(View {
                place: *index,
                len: variable.size,
                pointer_offset: 0,
                zero_bits,
                is_writable: variable.space == Space::Global,
            })
        });
        let views_and_variables: Vec<View> =
            premises.views.iter().copied().chain(variables).collect();
        for region in &views_and_variables {
            atoms.add((1, (ADDRESS_LIMIT >> region.zero_bits).into()));
        }
        let mut below = |count: u32| atoms.fresh((0, i128::from(count) - 1), 0);
        Self {
            premises,
            views_and_variables,
            thread: premises.block.map(&mut below),
            block: premises.grid.map(&mut below),
            lane: below(32),
        }
    }

    pub fn base_count(&self) -> Atom {
        self.views_and_variables.len() as Atom
    }

    fn base(&self, position: usize) -> Linear {
        Linear::term(position as Atom, 1 << self.views_and_variables[position].zero_bits)
    }

    /// What the atom of a view or of a variable is the address of.
    pub fn source(&self, atom: Atom) -> Source {
        let place = self.views_and_variables[atom as usize].place;
        let is_view = (atom as usize) < self.premises.views.len();
        if is_view { Source::Param(place) } else { Source::Variable(place) }
    }

    pub fn variable(&self, index: u32) -> Option<Linear> {
        let first = self.premises.views.len();
        Some(
            self.base(
                first
                    + self.views_and_variables[first..]
                        .binary_search_by_key(&index, |it| it.place)
                        .ok()?,
            ),
        )
    }

    pub fn parameter(&self, start: u32, ty: Type) -> Option<Linear> {
        let (size, views) = (ty.bytes(), &self.premises.views);
        if let Some(view) =
            views.iter().position(|view| view.place < start + size && start < view.place + 8)
        {
            let View { place, pointer_offset, .. } = views[view];
            let base = (place == start && size == 8).then(|| self.base(view))?;
            return base.offset(pointer_offset.into());
        }
        let bytes = self.premises.params.get(start as usize..(start + size) as usize)?;
        let value =
            Linear::from(bytes.iter().rev().fold(0, |value, byte| value << 8 | i128::from(*byte)));
        Some(if ty.is_signed() { value.wrapped(ty.bits()) } else { value })
    }

    pub fn special(&self, special: Special) -> Option<Linear> {
        use Special::*;
        let axis = |names: [Special; 3]| names.iter().position(|name| *name == special);
        let size = |size: u32| Linear::from(i128::from(size));
        (axis([TidX, TidY, TidZ]).map(|axis| self.thread[axis].clone()))
            .or_else(|| axis([CtaidX, CtaidY, CtaidZ]).map(|axis| self.block[axis].clone()))
            .or_else(|| axis([NtidX, NtidY, NtidZ]).map(|axis| size(self.premises.block[axis])))
            .or_else(|| {
                axis([NctaidX, NctaidY, NctaidZ]).map(|axis| size(self.premises.grid[axis]))
            })
            .or_else(|| (special == LaneId).then(|| self.lane.clone()))
    }
}
