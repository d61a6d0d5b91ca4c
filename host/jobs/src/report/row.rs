//! What a report keeps of one verdict. All of its text is cut to a length, and safe to show.

use indexmap::IndexMap;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::Id;
use crate::id::Key;
use crate::job::Combination;
use crate::json::is_hazard;
use crate::measures::Kernel;
use crate::source_lines::SourceLine;
use crate::timeline::Timeline;
use crate::verdict::status_named;

/// The names of the figures that the host gives. A plugin's own are `values.NAME`.
pub(super) const TIME: &str = "time";
pub(super) const CYCLES: &str = "cycles";
pub(super) const MEMORY: &str = "peak memory";

const MAX_NAME_BYTES: usize = 200;
const MAX_PARAGRAPH_BYTES: usize = 4096;
/// Of a verdict's values, warnings and kernels.
const MAX_ITEMS: usize = 16;

/// The keys that a report reads. A verdict of release 1.0.0 lacks most of them.
#[derive(Deserialize)]
pub(super) struct StoredVerdict {
    #[serde(deserialize_with = "Deserialize::deserialize")]
    id: Option<Box<RawValue>>,
    matrix: Option<Combination>,
    status: String,
    line: Option<u64>,
    device: Option<String>,
    submission: Option<String>,
    code: Option<String>,
    message: Option<String>,
    log: Option<String>,
    #[serde(default)]
    source_lines: Vec<SourceLine>,
    #[serde(default)]
    warnings: Vec<String>,
    #[serde(default)]
    values: IndexMap<String, MaybeNumber>,
    timing: Option<StoredTiming>,
    kernel_us: Option<f64>,
    wall_ms: Option<f64>,
    peak_bytes: Option<IndexMap<String, f64>>,
    page_faults: Option<f64>,
    pages_migrated: Option<f64>,
    operations: Option<IndexMap<String, f64>>,
    #[serde(default)]
    counters: Vec<Kernel>,
    pub timeline: Option<Timeline>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum MaybeNumber {
    Number(f64),
    Other(IgnoredAny),
}

#[derive(Deserialize)]
struct StoredTiming {
    device_us: IndexMap<String, f64>,
}

impl StoredVerdict {
    pub fn key(&self) -> Key {
        Key::of_verdict(
            self.id.as_deref(),
            self.code.as_deref(),
            self.matrix.as_ref(),
            self.line.unwrap_or(0),
        )
    }

    /// The key that its line would have had with no matrix.
    pub fn key_of_its_line(&self) -> Option<Key> {
        Some(Key::of(Some(&Id::read(self.id.as_deref()?)?), None, 0))
    }

    fn figures(&self) -> Vec<(String, f64)> {
        let timed = self.timing.as_ref().and_then(|timing| timing.device_us.get("median").copied());
        let cycles = self.counters.iter().map(|kernel| kernel.cycles as f64).reduce(|a, b| a + b);
        let launches =
            self.operations.as_ref().map(|all| all.get("kernel").copied().unwrap_or(0.0));
        let of_host = [
            (TIME, timed.or(self.kernel_us).or(self.wall_ms.map(|time| time * 1000.0))),
            (CYCLES, cycles),
            ("launches", launches),
            ("page faults", self.page_faults),
            ("pages migrated", self.pages_migrated),
            (MEMORY, self.peak_bytes.as_ref().and_then(|peaks| peaks.get("device").copied())),
        ];
        let of_host = of_host.into_iter().filter_map(|(name, figure)| Some((name.into(), figure?)));
        let of_plugin = self.values.iter().filter_map(|(name, value)| match value {
            MaybeNumber::Number(number) => Some((format!("values.{}", shown(name)), *number)),
            MaybeNumber::Other(_) => None,
        });
        of_host.chain(of_plugin.take(MAX_ITEMS)).collect()
    }
}

/// Its maps are lists of pairs, since a script's objects reorder some names and give others a meaning.
#[derive(Serialize)]
pub(super) struct Row {
    pub id: String,
    pub line: u64,
    pub matrix: Vec<(String, String)>,
    pub status: &'static str,
    pub device: String,
    pub submission: Option<String>,
    /// A time is in microseconds, and memory in bytes.
    pub figures: Vec<(String, f64)>,
    pub failure: Option<Failure>,
    warnings: Vec<String>,
    counters: Vec<Kernel>,
    timeline: Option<Timeline>,
}

#[derive(Serialize)]
pub(super) struct Failure {
    pub code: String,
    pub message: String,
    pub source_lines: Vec<SourceLine>,
    log: String,
}

impl Row {
    /// Nothing if its status is unknown.
    pub fn of(mut verdict: StoredVerdict) -> Option<Row> {
        let figures = verdict.figures();
        verdict.counters.sort_by_key(|kernel| std::cmp::Reverse(kernel.cycles));
        verdict.counters.truncate(MAX_ITEMS);
        verdict.counters.iter_mut().for_each(make_kernel_safe);
        for span in verdict.timeline.iter_mut().flat_map(|timeline| &mut timeline.spans) {
            for text in [&mut span.track, &mut span.kind, &mut span.name] {
                *text = shown(text);
            }
        }
        for line in &mut verdict.source_lines {
            (line.file, line.text) = (shown(&line.file), shown(&line.text));
        }
        let id = match verdict.id.as_deref().and_then(Id::read) {
            Some(Id::Text(text)) => shown(&text),
            Some(number) => shown(&number.to_string()),
            None => format!("line {}", verdict.line.unwrap_or(0)),
        };
        let matrix = verdict.matrix.iter().flatten();
        Some(Row {
            id,
            line: verdict.line.unwrap_or(0),
            matrix: matrix.map(|(key, value)| (shown(key), shown(&value.to_string()))).collect(),
            status: status_named(&verdict.status)?.as_str(),
            device: shown(&verdict.device.unwrap_or_default()),
            submission: verdict.submission.as_deref().map(shown),
            figures,
            failure: verdict.code.map(|code| Failure {
                code: shown(&code),
                message: paragraph(&verdict.message.unwrap_or_default()),
                source_lines: verdict.source_lines,
                log: paragraph(&verdict.log.unwrap_or_default()),
            }),
            warnings: verdict.warnings.iter().take(MAX_ITEMS).map(|it| paragraph(it)).collect(),
            counters: verdict.counters,
            timeline: verdict.timeline,
        })
    }

    pub fn figure(&self, name: &str) -> Option<f64> {
        self.figures.iter().find(|(known, _)| known == name).map(|(_, figure)| *figure)
    }

    pub fn swept(&self, key: &str) -> Option<&str> {
        self.matrix.iter().find(|(known, _)| known == key).map(|(_, value)| value.as_str())
    }

    pub fn is_on_the_cpu(&self) -> bool {
        self.device.starts_with("cpu")
    }
}

fn make_kernel_safe(kernel: &mut Kernel) {
    kernel.total.retain(|name, _| *name == shown(name));
    let lines = kernel.worst.values_mut().flatten().map(|worst| &mut worst.line);
    for text in lines.chain([&mut kernel.kernel, &mut kernel.occupancy_limit]) {
        *text = shown(text);
    }
}

/// A name on one line.
pub(super) fn shown(text: &str) -> String {
    escaped(text, MAX_NAME_BYTES, |character| is_hazard(character) || character == '\t')
}

fn paragraph(text: &str) -> String {
    escaped(text.trim_end(), MAX_PARAGRAPH_BYTES, |character| {
        is_hazard(character) && character != '\n'
    })
}

fn escaped(text: &str, max_bytes: usize, needs_escape: fn(char) -> bool) -> String {
    let mut safe = String::new();
    for character in text[..text.floor_char_boundary(max_bytes)].chars() {
        match needs_escape(character) {
            true => safe.extend(character.escape_default()),
            false => safe.push(character),
        }
    }
    safe + if text.len() > max_bytes { "..." } else { "" }
}
