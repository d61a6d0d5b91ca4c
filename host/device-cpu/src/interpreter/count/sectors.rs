//! Global memory moves in sectors of 32 bytes, however few of those a warp asks for.

use warpcell_device::Counters;

use crate::interpreter::memory::{Access, Home};

const SECTOR_BYTES: u64 = 32;

/// The sectors of one instruction of one warp, each with a bit for every byte that is asked for.
#[derive(Default)]
pub(super) struct Sectors(Vec<((Home, u64), u32)>);

impl Sectors {
    /// An access lies within one sector, unless it is about to fault.
    pub fn add(&mut self, access: &Access) {
        let sector = (access.home, access.start / SECTOR_BYTES);
        let bytes = ((1 << access.len) - 1) << (access.start % SECTOR_BYTES);
        match self.0.last_mut() {
            Some((last, asked)) if *last == sector => *asked |= bytes,
            _ => self.0.push((sector, bytes)),
        }
    }

    /// Ends the instruction.
    pub fn move_into(&mut self, counters: &mut Counters) {
        self.0.sort_unstable();
        let (mut sectors, mut bytes) = (0, 0);
        for alike in self.0.chunk_by(|(a, _), (b, _)| a == b) {
            sectors += 1;
            bytes += u64::from(alike.iter().fold(0, |all, (_, asked)| all | asked).count_ones());
        }
        self.0.clear();
        counters.sectors += sectors;
        counters.bytes_asked += bytes;
        counters.wasted_sectors += sectors - bytes.div_ceil(SECTOR_BYTES);
    }
}
