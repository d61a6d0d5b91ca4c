//! Ranks submissions by the cases that they pass, and then by their cost in those.

use indexmap::IndexMap;
use serde::Serialize;

use super::row::{CYCLES, Row, TIME};

/// The keys of a matrix that choose other code from one file.
const CODE_KEYS: [&str; 3] = ["kernel", "entry", "define"];

/// The submissions that ran on one device.
#[derive(Clone, Serialize)]
pub struct Ranking {
    pub device: String,
    /// The figure that their costs are of: `cycles` if all have counters, or else `time`.
    pub measure: &'static str,
    /// The best comes first.
    pub places: Vec<Place>,
}

#[derive(Clone, Serialize)]
pub struct Place {
    /// From 1. Submissions that tie share it.
    pub rank: usize,
    pub submission: String,
    pub passed: usize,
    pub cases: usize,
    /// The geometric mean over the cases that it passed.
    pub cost: Option<f64>,
    /// That over the first's, if it passed as many.
    pub over_best: Option<f64>,
}

/// A device on which only one submission ran has none.
pub(super) fn of(rows: &[Row]) -> Vec<Ranking> {
    let mut by_device: IndexMap<&str, IndexMap<String, Vec<&Row>>> = IndexMap::new();
    for row in rows {
        let Some(submission) = &row.submission else { continue };
        let variant = CODE_KEYS.into_iter().filter_map(|key| row.swept(key));
        let name = Vec::from_iter([submission.as_str()].into_iter().chain(variant)).join(" ");
        by_device.entry(&row.device).or_default().entry(name).or_default().push(row);
    }
    let contested = by_device.into_iter().filter(|(_, submissions)| submissions.len() > 1);
    contested.map(|(device, submissions)| rank(device, submissions)).collect()
}

fn rank(device: &str, submissions: IndexMap<String, Vec<&Row>>) -> Ranking {
    let has_passed = |row: &&&Row| row.status == "ok";
    let mut all_passed = submissions.values().flatten().filter(has_passed);
    let measure = if all_passed.all(|row| row.figure(CYCLES).is_some()) { CYCLES } else { TIME };
    let place = |(submission, cases): (String, Vec<&Row>)| {
        let costs = cases.iter().filter(has_passed).filter_map(|row| row.figure(measure));
        let logs = Vec::from_iter(costs.filter(|cost| *cost > 0.0).map(f64::ln));
        let cost = (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp());
        let passed = cases.iter().filter(has_passed).count();
        Place { rank: 1, submission, passed, cases: cases.len(), cost, over_best: None }
    };
    let mut places = Vec::from_iter(submissions.into_iter().map(place));
    let cost = |place: &Place| place.cost.unwrap_or(f64::INFINITY);
    places.sort_by(|a, b| b.passed.cmp(&a.passed).then(cost(a).total_cmp(&cost(b))));
    for position in 1..places.len() {
        let (ahead, own) = (&places[position - 1], &places[position]);
        let ties = (ahead.passed, ahead.cost) == (own.passed, own.cost);
        places[position].rank = if ties { ahead.rank } else { position + 1 };
    }
    let best = places[0].clone();
    for place in places.iter_mut().filter(|place| place.passed == best.passed) {
        place.over_best = place.cost.zip(best.cost).map(|(own, best)| own / best);
    }
    Ranking { device: device.into(), measure, places }
}
