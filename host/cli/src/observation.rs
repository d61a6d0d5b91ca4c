//! What is said of a call besides its result: its memory, a trace, and a summary.

use indicatif::HumanBytes;
use warpcell::{Harness, Observed};
use warpcell_jobs::data::Destination;
use warpcell_jobs::{Measures, Result, Trace, json};

use crate::counters;
use crate::invocation::Invocation;
use crate::options::Options;
use crate::report::Report;

pub struct Observation {
    pub harness: Harness,
    trace: Option<(Destination, Trace)>,
}

impl Observation {
    /// `others` are the command's other files, since no two may be the same.
    pub fn prepare<'a>(
        invocation: &Invocation,
        others: impl IntoIterator<Item = &'a Destination>,
    ) -> Result<Self> {
        let destination =
            invocation.options.trace.as_deref().map(Destination::check).transpose()?;
        let mut all: Vec<&Destination> = others.into_iter().collect();
        all.extend(&destination);
        Destination::check_distinct(all)?;
        let Options { sanitize, counters, .. } = invocation.options;
        let harness =
            Harness::new().sanitize(sanitize).counters(counters).trace(destination.is_some());
        Ok(Self { harness, trace: destination.map(|destination| (destination, Trace::default())) })
    }

    pub fn add_to_trace<T>(
        &mut self,
        name: &str,
        observed: &Observed<T>,
        invocation: &Invocation,
    ) -> Result<()> {
        let Some((_, trace)) = &mut self.trace else { return Ok(()) };
        if let left_out @ 1.. = observed.operations_left_out() {
            let kept = observed.operations.len();
            invocation.console.warn(&format!("the trace of {name} is cut short: it has the first {kept} operations, and leaves out {left_out}"));
        }
        trace.add(name, observed)
    }

    /// Shows the warnings of one call, and writes its trace. Gives its counters as text, the keys of JSON for its measures and
    /// all its warnings, and whether the trace could be written.
    pub fn conclude<T>(
        &mut self,
        name: &str,
        observed: &mut Observed<T>,
        mut warnings: Vec<String>,
        invocation: &Invocation,
    ) -> (Report, Result<()>) {
        observed.warnings.iter().for_each(|warning| invocation.console.warn(warning));
        warnings.append(&mut observed.warnings);
        let traced = self
            .add_to_trace(name, observed, invocation)
            .and_then(|()| self.save_trace(invocation));
        let measures = Measures::take(observed);
        let mut report =
            Report::default().summary(measures.counters.iter().flat_map(counters::lines));
        report.members.push(Box::new(move |out| json::write_members(out, &measures)));
        (report.field("warnings", warnings), traced)
    }

    /// A trace is written after a failure too, when it is most of use.
    pub fn save_trace(&self, invocation: &Invocation) -> Result<()> {
        let Some((destination, trace)) = &self.trace else { return Ok(()) };
        invocation.save(destination, &|out| trace.write(out))?;
        invocation.console.note(&format!("wrote {}", destination.path().display()));
        Ok(())
    }
}

pub fn summary<T>(observed: &Observed<T>) -> Vec<String> {
    let sum = |kinds: &[&str]| kinds.iter().map(|kind| observed.count(kind)).sum::<u64>();
    let (copies, prefetches) =
        (sum(&["copy", "upload", "download"]), sum(&["prefetch", "discard-prefetch"]));
    let (launches, peak) = (observed.count("kernel"), HumanBytes(observed.peak_memory("device")));
    let mut lines = vec![format!(
        "launches {launches}, copies {copies}, prefetches {prefetches}, peak device memory {peak}"
    )];
    if observed.pages.iter().any(|buffer| buffer.kind == "managed") {
        let (migrated, faults) = (observed.pages_migrated(), observed.page_faults());
        lines.push(format!(
            "by the profile's model: pages migrated {migrated}, demand faults {faults}"
        ));
    }
    lines
}
