//! Gathers the counts of an instance's launches by kernel and by source line.

use std::collections::{BTreeMap, HashMap};

use warpcell_device::{Counters, Geometry, Info, Kernel, KernelCounters};
use warpcell_ptx::report::kernel_name;

use crate::module::CpuKernel;
use crate::occupancy::Block;

/// Past this many names, kernels are counted together.
const MAX_KERNELS: usize = 256;
const OTHER_KERNELS: &str = "(other kernels)";
/// Past this many lines of all kernels, a new one counts only toward its kernel's total.
const MAX_LINES: usize = 1 << 16;
const MAX_NAME_BYTES: usize = 200;

/// What a multiprocessor does in a cycle at best: an instruction for each of its quarters, and 64 bytes of global memory.
const INSTRUCTIONS_A_CYCLE: f64 = 4.0;
const SECTORS_A_CYCLE: f64 = 2.0;
/// A wasted sector lies apart from the others, and takes a trip of its own through the caches.
const CYCLES_A_WASTED_SECTOR: f64 = 2.0;
/// A warp mostly waits this long for the result of its last instruction, which only other warps can fill.
const INSTRUCTION_LATENCY: f64 = 4.0;

#[derive(Default)]
pub(crate) struct Counted {
    kernels: Vec<CountedKernel>,
    lines: usize,
}

#[derive(Default)]
struct CountedKernel {
    /// These counters have every line, and not only the worst.
    counters: KernelCounters,
    most_instructions: u64,
}

impl Counted {
    pub fn add(&mut self, kernel: &CpuKernel, geometry: Geometry, ops: &[Counters], info: &Info) {
        let (mut total, mut by_line) = (Counters::default(), HashMap::<_, Counters>::new());
        for (pc, counters) in ops.iter().enumerate().filter(|(_, it)| it.instructions > 0) {
            total.add(*counters);
            by_line.entry(kernel.code.line_of(pc)).or_default().add(*counters);
        }
        let position = self.position_of(&kernel_name(kernel.code.name()));
        let CountedKernel { counters, most_instructions } = &mut self.kernels[position];
        for (line, more) in by_line {
            let name = line_name(line);
            if self.lines < MAX_LINES || counters.lines.contains_key(&name) {
                self.lines += usize::from(!counters.lines.contains_key(&name));
                counters.lines.entry(name).or_default().add(more);
            }
        }

        let block = Block {
            threads: geometry.block.iter().product(),
            shared_bytes: kernel.static_shared_bytes() as u32 + geometry.shared_bytes,
            registers: Some(kernel.code.live_registers()),
        };
        let (resident, limit) = block.fit(info);
        if total.instructions >= *most_instructions {
            *most_instructions = total.instructions;
            let threads = resident * block.warps() * Info::WARP_SIZE;
            counters.occupancy =
                f64::from(threads) / f64::from(info.max_threads_per_multiprocessor);
            counters.occupancy_limit = limit;
        }
        let blocks = geometry.grid.map(f64::from).iter().product::<f64>();
        let on_the_busiest = (blocks / f64::from(info.multiprocessors)).ceil();
        let warps = f64::from(block.warps()) * on_the_busiest.min(resident.max(1).into());
        let busy_cycles = cycles(&total, warps) * on_the_busiest / blocks;
        counters.cycles = counters.cycles.saturating_add(busy_cycles.ceil() as u64);
        counters.launches += 1;
        counters.total.add(total);
    }

    fn position_of(&mut self, name: &str) -> usize {
        let find = |kernels: &[CountedKernel], name| {
            kernels.iter().position(|it| it.counters.name == name)
        };
        let mut name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
        if self.kernels.len() >= MAX_KERNELS && find(&self.kernels, name).is_none() {
            name = OTHER_KERNELS;
        }
        find(&self.kernels, name).unwrap_or_else(|| {
            self.kernels.push_mut(CountedKernel::default()).counters.name = name.into();
            self.kernels.len() - 1
        })
    }

    pub fn with_worst_lines(&self) -> Vec<KernelCounters> {
        let trim = |CountedKernel { counters, .. }: &CountedKernel| {
            let worst =
                Counters::RANKED.iter().flat_map(|name| Counters::worst(name, &counters.lines));
            let lines: BTreeMap<_, _> =
                worst.map(|(line, _)| (line.clone(), counters.lines[line])).collect();
            let mut trimmed = counters.clone();
            trimmed.lines = lines;
            trimmed
        };
        self.kernels.iter().map(trim).collect()
    }
}

/// For one multiprocessor that does all this work with this many warps at a time. No part is taken to hide another, and caches to
/// hold everything.
fn cycles(work: &Counters, warps: f64) -> f64 {
    let instructions_a_cycle = INSTRUCTIONS_A_CYCLE.min(warps / INSTRUCTION_LATENCY);
    work.instructions as f64 / instructions_a_cycle
        + work.shared_passes as f64
        + (work.sectors - work.wasted_sectors) as f64 / SECTORS_A_CYCLE
        + work.wasted_sectors as f64 * CYCLES_A_WASTED_SECTOR
}

/// A long path loses its start.
fn line_name((file, line): (Option<&str>, u32)) -> String {
    match file {
        Some(file) => {
            let start = file.ceil_char_boundary(file.len().saturating_sub(MAX_NAME_BYTES));
            format!("{}:{line}", &file[start..])
        }
        None => format!("PTX line {line}"),
    }
}
