//! Which lane each waiting shuffle reads. Whether that lane takes part is known only once all have come.

use crate::interpreter::code::{Collective, CollectiveKind};
use crate::interpreter::execute::shuffle_source;
use crate::interpreter::registers::{LANES, Mask, Registers, contains, each_lane, lanes_where};

/// For each lane of each warp of the team: its last shuffle's op, and the lane that this reads.
pub(super) struct Shuffles(Vec<[(u32, u8); LANES]>);

impl Shuffles {
    pub fn new(warps: usize) -> Self {
        Self(vec![[(0, 0); LANES]; warps])
    }

    pub fn reach(
        &mut self,
        warp: usize,
        pc: u32,
        lanes: Mask,
        collective: &Collective,
        registers: &Registers,
    ) {
        let CollectiveKind::Shuffle(mode) = collective.kind else { return };
        let [selectors, clamps] = collective.selectors.map(|slot| registers.row(slot.index));
        for lane in each_lane(lanes) {
            let source = shuffle_source(mode, lane, selectors[lane], clamps[lane]);
            self.0[warp][lane] = (pc, source.unwrap_or(lane) as u8);
        }
    }

    /// Those of the `peers` whose shuffle at `pc` reads none of them.
    pub fn reading_absent(&self, warp: usize, pc: u32, peers: Mask) -> Mask {
        let reads_absent = |(op, source): (u32, u8)| op == pc && !contains(peers, source.into());
        if peers == Mask::MAX {
            0
        } else {
            peers & lanes_where(|lane| reads_absent(self.0[warp][lane]))
        }
    }
}
