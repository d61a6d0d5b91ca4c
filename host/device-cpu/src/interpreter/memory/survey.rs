//! Lists the bytes that an instruction is about to touch, apart from running it, so that a launch
//! that nobody watches pays nothing.

use std::ops::Range;

use warpcell_ptx::Space;

use super::{Address, Intent, LaneAccess, Memory, Region, word};
use crate::interpreter::RamGrant;
use crate::interpreter::code::Action;
use crate::interpreter::registers::{Mask, Registers, each_lane};

/// Memory that a kernel could write. A grant is named by its position as it was given.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Home {
    Buffer(u32),
    Variable(u32),
    /// That of the block with this position in its team.
    Shared(u32),
    Local,
}

/// One lane's access. If it does not fault, it lies within an aligned 16 bytes.
#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub home: Home,
    /// Within the grant's `Ram`, the block's shared memory or the lane's frame.
    pub start: u64,
    pub len: u8,
    pub lane: u8,
    pub intent: Intent,
}

impl Access {
    #[inline(always)]
    pub fn bytes(&self) -> Range<u64> {
        self.start..self.start + u64::from(self.len)
    }
}

impl<'a> Memory<'a> {
    /// Leaves out accesses that will fault, and those to parameters and constants.
    #[inline(always)]
    pub fn survey(
        &self,
        action: &Action,
        registers: &Registers,
        lanes: Mask,
        visit: &mut impl FnMut(Access),
    ) {
        let (address, intent, size) = match action {
            Action::Load(transfer) => (&transfer.address, Intent::Read, transfer.size()),
            Action::Store(transfer) => (&transfer.address, Intent::Write, transfer.size()),
            Action::Atomic(atomic) => (&atomic.address, Intent::Update, atomic.size()),
            Action::Copy(copy) => return copy.survey(self, registers, lanes, visit),
            Action::Matrix(matrix) => return matrix.survey(self, registers, visit),
            Action::Bulk(copy) => {
                return each_lane(lanes).for_each(|lane| copy.survey(self, registers, lane, visit));
            }
            _ => return,
        };
        if matches!(address.space, Some(Space::Param | Space::Const)) {
            return;
        }
        let request = address.request(intent, size as u64);
        let (low, high) = (registers.row(address.base.index), registers.high_row(address.base));
        let mut found: Option<(Region, Home)> = None;
        for lane in each_lane(lanes) {
            let address = address.add(low[lane], high[lane]);
            if !found.as_ref().is_some_and(|(region, _)| region.holds(address, request.size)) {
                found = self.find(request, address);
            }
            if let Some((region, home)) = &found {
                let start = region.locate(address, 0) as u64;
                visit(Access { home: *home, start, len: size as u8, lane: lane as u8, intent });
            }
        }
    }

    /// Lists `len` bytes that lie `skip` bytes past where the operand of `lane` points.
    pub fn survey_run(
        &self,
        operand: &Address,
        (registers, lane): (&Registers, usize),
        [skip, len]: [u64; 2],
        intent: Intent,
        visit: &mut impl FnMut(Access),
    ) {
        let request = operand.request(intent, len);
        let address = operand.of_lane(registers, lane).wrapping_add(skip);
        let Some((region, home)) = self.find(request, address) else { return };
        let mut start = region.locate(address, 0) as u64;
        let end = start + len;
        while start < end {
            let next = (start + 1).next_multiple_of(16).min(end);
            visit(Access { home, start, len: (next - start) as u8, lane: lane as u8, intent });
            start = next;
        }
    }

    /// What a read at a generic address touches.
    pub fn survey_scalar(&self, address: u64, size: u64, lane: usize) -> Option<Access> {
        let intent = Intent::Read;
        let (region, home) = self.find(LaneAccess::scalar(None, size), address)?;
        let start = region.locate(address, 0) as u64;
        Some(Access { home, start, len: size as u8, lane: lane as u8, intent })
    }

    fn find(&self, request: LaneAccess, address: u64) -> Option<(Region<'a>, Home)> {
        let region =
            self.candidate(request, address).filter(|it| it.holds(address, request.size))?;
        Some((region, self.home(request, address, &region)?))
    }

    /// For the region that holds `address`.
    #[inline(always)]
    pub(super) fn home(&self, request: LaneAccess, address: u64, region: &Region) -> Option<Home> {
        let (space, start) = Memory::classify(request.space, address);
        Some(match space {
            Space::Shared => {
                let remote = self.remote(request, address - start);
                self.cluster.home(remote.map_or(self.cluster.rank, |(rank, _)| rank))
            }
            Space::Local => Home::Local,
            Space::Global => match self.buffers.position(region.grant?) {
                Some(position) => Home::Buffer(position),
                None => Home::Variable(self.variables.position(region.grant?)?),
            },
            Space::Const | Space::Param => return None,
        })
    }

    pub fn grant(&self, home: Home) -> Option<&'a RamGrant> {
        match home {
            Home::Buffer(position) => Some(self.buffers.given(position)),
            Home::Variable(position) => Some(self.variables.given(position)),
            Home::Shared(_) | Home::Local => None,
        }
    }

    /// What the bytes of a global or shared access hold now.
    pub fn peek(&self, access: &Access) -> [u8; 16] {
        let mut bytes = [0; 16];
        let (start, out) = (access.start as usize, &mut bytes[..access.len.into()]);
        if let Home::Shared(member) = access.home {
            word::read_bytes(self.cluster.of_member(member).words, start, out);
        } else if let Some(grant) = self.grant(access.home) {
            word::read_bytes(grant.ram.words(), start, out);
        }
        bytes
    }
}
