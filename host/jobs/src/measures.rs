//! The keys of JSON that tell what a run used, whether or not it succeeded. A command and a verdict have the same ones.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize, Serializer};
use warpcell::{BufferPages, Counters, KernelCounters, Observed, PageCounts};

pub(crate) type Figures = IndexMap<String, u64>;

pub(crate) fn figures<const N: usize>(named: [(&str, &mut u64); N]) -> Figures {
    named.into_iter().map(|(name, count)| (name.into(), *count)).collect()
}

#[derive(Serialize)]
pub struct Measures {
    peak_bytes: IndexMap<&'static str, u64>,
    modelled_pages: Vec<Pages>,
    /// The sums of those, if there are any.
    #[serde(flatten)]
    page_totals: Option<PageTotals>,
    operations: IndexMap<&'static str, u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub counters: Vec<Kernel>,
}

#[derive(Serialize)]
struct Pages {
    name: String,
    kind: &'static str,
    #[serde(flatten, serialize_with = "by_name")]
    counts: PageCounts,
}

fn by_name<S: Serializer>(counts: &PageCounts, out: S) -> Result<S::Ok, S::Error> {
    out.collect_map({ *counts }.figures())
}

#[derive(Serialize)]
struct PageTotals {
    page_faults: u64,
    pages_migrated: u64,
}

/// The counters of one kernel.
#[derive(Serialize, Deserialize)]
pub struct Kernel {
    pub kernel: String,
    pub launches: u64,
    pub cycles: u64,
    pub occupancy: f64,
    pub occupancy_limit: String,
    pub total: Figures,
    /// For each count that is ranked, its worst lines, worst first.
    pub worst: IndexMap<String, Vec<WorstLine>>,
}

#[derive(Serialize, Deserialize)]
pub struct WorstLine {
    pub line: String,
    pub count: u64,
}

impl From<&KernelCounters> for Kernel {
    fn from(counted: &KernelCounters) -> Self {
        let worst = |name: &str| {
            let lines = Counters::worst(name, &counted.lines).into_iter();
            (
                name.into(),
                lines.map(|(line, count)| WorstLine { line: line.clone(), count }).collect(),
            )
        };
        Kernel {
            kernel: counted.name.clone(),
            launches: counted.launches,
            cycles: counted.cycles,
            occupancy: counted.occupancy,
            occupancy_limit: counted.occupancy_limit.into(),
            total: figures({ counted.total }.figures()),
            worst: Counters::RANKED.into_iter().map(worst).collect(),
        }
    }
}

impl Measures {
    /// Moves the pages out of `observed`, since they can be many.
    pub fn take<T>(observed: &mut Observed<T>) -> Measures {
        let page_totals = (!observed.pages.is_empty()).then(|| PageTotals {
            page_faults: observed.page_faults(),
            pages_migrated: observed.pages_migrated(),
        });
        let describe = |BufferPages { name, kind, counts, .. }| Pages { name, kind, counts };
        Measures {
            peak_bytes: ["device", "pinned", "pageable"]
                .map(|pool| (pool, observed.peak_memory(pool)))
                .into(),
            modelled_pages: observed.pages.drain(..).map(describe).collect(),
            page_totals,
            operations: observed.counts().collect(),
            counters: observed.kernels.iter().map(Kernel::from).collect(),
        }
    }

    /// Keeps the pages of the first so many buffers. The totals are still of all.
    pub(crate) fn of_first_buffers(mut self, count: usize) -> Measures {
        self.modelled_pages.truncate(count);
        self
    }
}
