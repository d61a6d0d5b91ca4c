//! What a GPU would spend on a kernel, as the CPU device counts it.

/// The work of a kernel, or of one of its lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// PTX instructions, each counted once for a warp. Those that a compiler mostly drops do not count: `mov`, `cvta` and loads
    /// of parameters.
    pub instructions: u64,
    /// The same, counted for each thread that takes part.
    pub thread_instructions: u64,
    /// Branches at which the threads of a warp parted.
    pub divergent_branches: u64,
    /// The bytes of global memory that warps asked for. Threads that ask for the same byte together count once.
    pub bytes_asked: u64,
    /// The 32-byte sectors that hold those bytes, which is what a GPU moves.
    pub sectors: u64,
    /// The sectors beyond those that each warp would have needed, had its bytes been adjacent and aligned.
    pub wasted_sectors: u64,
    /// Passes through the banks of shared memory.
    pub shared_passes: u64,
    /// Those of them that were needed only because threads wanted different words of one bank.
    pub bank_conflicts: u64,
}

impl Counters {
    /// The counts that have worst lines.
    #[doc(hidden)]
    pub const RANKED: [&str; 4] =
        ["instructions", "divergent_branches", "wasted_sectors", "bank_conflicts"];
    /// How many lines are the worst for each.
    #[doc(hidden)]
    pub const WORST_LINES: usize = 3;

    /// Its counts, each with its name in JSON.
    #[doc(hidden)]
    pub fn figures(&mut self) -> [(&'static str, &mut u64); 8] {
        [
            ("instructions", &mut self.instructions),
            ("thread_instructions", &mut self.thread_instructions),
            ("divergent_branches", &mut self.divergent_branches),
            ("bytes_asked", &mut self.bytes_asked),
            ("sectors", &mut self.sectors),
            ("wasted_sectors", &mut self.wasted_sectors),
            ("shared_passes", &mut self.shared_passes),
            ("bank_conflicts", &mut self.bank_conflicts),
        ]
    }

    #[doc(hidden)]
    pub fn add(&mut self, mut more: Counters) {
        for ((_, sum), (_, count)) in self.figures().into_iter().zip(more.figures()) {
            *sum = sum.saturating_add(*count);
        }
    }

    /// The lines with the most of the count of this name, each with its count, worst first.
    #[doc(hidden)]
    pub fn worst<'a>(
        name: &str,
        lines: impl IntoIterator<Item = (&'a String, &'a Counters)>,
    ) -> Vec<(&'a String, u64)> {
        let count = |mut counters: Counters| {
            counters.figures().into_iter().find(|(known, _)| *known == name).map(|(_, it)| *it)
        };
        let counted = lines.into_iter().filter_map(|(line, it)| Some((line, count(*it)?)));
        let mut lines = Vec::from_iter(counted.filter(|(_, count)| *count > 0));
        lines.sort_by_key(|(line, count)| (std::cmp::Reverse(*count), *line));
        lines.truncate(Self::WORST_LINES);
        lines
    }
}

/// What the CPU device has counted of all the launches of one kernel.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct KernelCounters {
    /// The kernel's name, as its author wrote it.
    pub name: String,
    /// How often it ran.
    pub launches: u64,
    /// The work of all those launches.
    pub total: Counters,
    /// The three worst lines for each of `instructions`, `divergent_branches`, `wasted_sectors` and `bank_conflicts`. A line is
    /// named as in `gemm.cu:12`, or as in `PTX line 40` if the PTX does not tell its source.
    pub lines: std::collections::BTreeMap<String, Counters>,
    /// The share of a multiprocessor's threads that its blocks can use at once, in its launch with the most instructions.
    pub occupancy: f64,
    /// What keeps that from being more: `threads`, `blocks`, `shared` or `registers`. The number of registers is an estimate.
    pub occupancy_limit: &'static str,
    /// A rough figure for ranking kernels: the cycles that one multiprocessor of the profile's GPU would be busy for.
    pub cycles: u64,
}
