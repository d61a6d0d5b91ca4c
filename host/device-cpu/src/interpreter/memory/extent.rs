//! Accesses whose length is not their alignment, or that only some state spaces allow.

use warpcell_ptx::Space;

use super::{Address, Aim, Intent, LaneAccess, Memory, Words, word};
use crate::interpreter::FaultKind;
use crate::interpreter::fault::{Checked, violation};
use crate::interpreter::registers::Registers;

/// Where one lane's operand points.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    space: Option<Space>,
    aim: Option<Aim>,
    address: u64,
    lane: usize,
}

/// Bytes that have passed their check.
#[derive(Clone, Copy)]
pub(crate) struct Extent<'a> {
    words: Words<'a>,
    start: usize,
}

impl Address {
    /// A generic address must lie in one of `spaces`.
    pub fn within(&self, spaces: &[Space], registers: &Registers, lane: usize) -> Checked<Target> {
        let address = self.of_lane(registers, lane);
        let (space, _) = Memory::classify(self.space, address);
        if !spaces.contains(&space) {
            let detail = format!("the instruction cannot reach {space} memory");
            return Err(violation(FaultKind::OutOfBounds, lane, detail));
        }
        Ok(Target { space: self.space, aim: self.aim, address, lane })
    }
}

impl<'a> Memory<'a> {
    /// Checks that one view holds all `len` bytes, and gives the right to them.
    pub fn extent(&self, at: Target, len: u64, align: u64, writes: bool) -> Checked<Extent<'a>> {
        let Target { space, aim, address, lane } = at;
        let intent = if writes { Intent::Write } else { Intent::Read };
        let request = |intent, size| LaneAccess { space, aim, intent, size };
        let holder = |intent| {
            self.candidate(request(intent, len), address).filter(|it| it.holds(address, len))
        };
        match holder(intent) {
            Some(region) if address.is_multiple_of(align) => {
                Ok(Extent { words: region.words, start: region.locate(address, lane) })
            }
            _ if holder(Intent::Read).is_none() => {
                Err(self.explain(request(intent, len), address, lane))
            }
            _ if len < align => {
                let detail = format!("misaligned access; it must start at a multiple of {align}");
                Err(violation(FaultKind::Misaligned, lane, detail))
            }
            _ => Err(self.explain(request(intent, align), address, lane)),
        }
    }
}

impl Extent<'_> {
    pub const EMPTY: Self = Extent { words: Words::Private(&[]), start: 0 };

    pub fn read(&self, offset: usize, out: &mut [u8]) {
        match self.words {
            Words::Common(words) => word::read_bytes(words, self.start + offset, out),
            Words::Private(words) => word::read_bytes(words, self.start + offset, out),
        }
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        match self.words {
            Words::Common(words) => word::write_bytes(words, self.start + offset, bytes),
            Words::Private(words) => word::write_bytes(words, self.start + offset, bytes),
        }
    }
}
