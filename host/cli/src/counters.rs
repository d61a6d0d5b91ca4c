//! A kernel's counters, in words.

use indicatif::HumanCount;
use warpcell_jobs::measures::Kernel;

const SECTOR_BYTES: u64 = 32;
const WARP_SIZE: u64 = 32;

pub fn lines(kernel: &Kernel) -> Vec<String> {
    let count = |name: &str| kernel.total.get(name).copied().unwrap_or(0);
    let shown = |name| HumanCount(count(name));
    let percent =
        |part: u64, whole: u64| format!("{:.0}%", 100.0 * part as f64 / whole.max(1) as f64);
    let active =
        percent(count("thread_instructions"), count("instructions").saturating_mul(WARP_SIZE));
    let asked = percent(count("bytes_asked"), count("sectors").saturating_mul(SECTOR_BYTES));
    let rows = [
        ("instructions", format!("instructions {}", shown("instructions"))),
        (
            "divergent_branches",
            format!(
                "divergent branches {}, with {active} of lanes active",
                shown("divergent_branches")
            ),
        ),
        (
            "wasted_sectors",
            format!(
                "sectors {}, of which {asked} was asked for; wasted {}",
                shown("sectors"),
                shown("wasted_sectors")
            ),
        ),
        (
            "bank_conflicts",
            format!(
                "bank conflicts {}, in {} passes of shared memory",
                shown("bank_conflicts"),
                shown("shared_passes")
            ),
        ),
    ];
    let mut lines = vec![format!(
        "kernel {}: launches {}, about {} cycles, occupancy {:.0}% (limited by {})",
        kernel.kernel,
        HumanCount(kernel.launches),
        HumanCount(kernel.cycles),
        100.0 * kernel.occupancy,
        kernel.occupancy_limit
    )];
    for (name, text) in rows {
        lines.push(format!("  {text}"));
        let worst = kernel.worst.get(name).into_iter().flatten();
        lines.extend(
            worst.map(|it| format!("    {:>4} at {}", percent(it.count, count(name)), it.line)),
        );
    }
    lines
}
