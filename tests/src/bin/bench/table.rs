//! The benchmark's figures: each on stderr as it comes, and all as JSON at the end.

use std::time::Duration;

use serde_json::{Value as Json, json};
use warpcell::Device;

pub struct Table {
    device: String,
    rows: Vec<Json>,
}

impl Table {
    pub fn new() -> Self {
        let device =
            Device::open("cuda").map_or("no GPU".into(), |device| device.description().to_owned());
        eprintln!("{device}\n{:<56}{:>12}{:>12}{:>10}", "work", "warpcell", "baseline", "ratio");
        Self { device, rows: Vec::new() }
    }

    /// Gives the ratio.
    pub fn compare(&mut self, work: &str, [ours, baseline]: [Duration; 2]) -> f64 {
        let ratio = ours.div_duration_f64(baseline);
        eprintln!("{work:<56}{ours:>12.2?}{baseline:>12.2?}{ratio:>10.4}");
        self.rows.push(json!({"work": work, "seconds": ours.as_secs_f64(), "baseline_seconds": baseline.as_secs_f64(), "ratio": ratio}));
        ratio
    }

    pub fn time(&mut self, work: &str, time: Duration) {
        eprintln!("{work:<56}{time:>12.2?}");
        self.rows.push(json!({"work": work, "seconds": time.as_secs_f64()}));
    }

    pub fn figure(&mut self, work: &str, unit: &str, value: f64) {
        eprintln!("{work:<56}{value:>12.3} {unit}");
        self.rows.push(json!({"work": work, unit: value}));
    }

    /// The geometric mean and the worst of a family, whose name is a plural.
    pub fn summarize(&mut self, family: &str, ratios: &[f64]) {
        let count = ratios.len();
        let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / count as f64).exp();
        self.figure(&format!("the geometric mean of {count} {family}"), "ratio", mean);
        let worst = ratios.iter().copied().fold(0.0, f64::max);
        self.figure(&format!("the worst of {count} {family}"), "ratio", worst);
    }

    pub fn skip(&mut self, work: &str, reason: &str) {
        eprintln!("{work:<56}skipped: {reason}");
        self.rows.push(json!({"work": work, "skipped": reason}));
    }

    pub fn to_json(&self) -> Json {
        json!({"device": self.device, "rows": self.rows})
    }
}
