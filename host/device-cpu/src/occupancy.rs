//! How many blocks one multiprocessor of a profile's GPU holds at once.

use warpcell_device::Info;

const REGISTERS: u32 = 1 << 16;
/// Each quarter of a multiprocessor has registers of its own, and holds whole warps.
const QUARTERS: u32 = 4;
const REGISTER_GRANULE: u32 = 8;
const MAX_THREAD_REGISTERS: u32 = 255;

/// What one block takes.
pub(crate) struct Block {
    pub threads: u32,
    pub shared_bytes: u32,
    /// What each thread would like. With none, registers are no limit.
    pub registers: Option<u32>,
}

impl Block {
    pub fn warps(&self) -> u32 {
        self.threads.div_ceil(Info::WARP_SIZE)
    }

    /// How many fit, and the name of what keeps out another.
    pub fn fit(&self, info: &Info) -> (u32, &'static str) {
        let system_shared = info.max_shared_per_multiprocessor - info.max_shared_per_block;
        // A compiler spills rather than leave no room for one block.
        let by_registers = self.registers.map_or(u32::MAX, |registers| {
            let of_thread =
                registers.clamp(1, MAX_THREAD_REGISTERS).next_multiple_of(REGISTER_GRANULE);
            let warps = REGISTERS / QUARTERS / (of_thread * Info::WARP_SIZE) * QUARTERS;
            (warps / self.warps()).max(1)
        });
        let limits = [
            (info.max_threads_per_multiprocessor / Info::WARP_SIZE / self.warps(), "threads"),
            (if info.compute_capability < 80 { 16 } else { 32 }, "blocks"),
            (
                info.max_shared_per_multiprocessor / (self.shared_bytes + system_shared).max(1),
                "shared",
            ),
            (by_registers, "registers"),
        ];
        limits.into_iter().min_by_key(|(blocks, _)| *blocks).unwrap_or_default()
    }
}
