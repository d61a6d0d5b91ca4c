//! What a job is compared with and how it is timed, and what its verdict says of both.

use serde_json::{Value as Json, json};
use warpcell::{Job, Mismatch, Spread, Timing, Value};

use crate::data;
use crate::failure::Result;
use crate::options::Assignment;
use crate::report::{microseconds, value_to_json};

pub struct Grading {
    pub expected: Vec<Assignment>,
    pub rtol: Option<f64>,
    pub atol: Option<f64>,
    /// The runs to warm up, and those that count.
    pub timing: Option<(u32, u32)>,
}

impl Grading {
    pub fn apply(&self, mut job: Job) -> Result<Job> {
        for Assignment { name, value } in &self.expected {
            job = job.expect(name, data::read(value.as_ref())?);
        }
        job = self.rtol.into_iter().fold(job, Job::rtol);
        job = self.atol.into_iter().fold(job, Job::atol);
        Ok(self.timing.into_iter().fold(job, |job, (warm_up, repeats)| job.timed(warm_up, repeats)))
    }
}

pub fn describe_mismatch(
    Mismatch { output, count, index, actual, expected, .. }: &Mismatch,
) -> Json {
    let [actual, expected] =
        [actual, expected].map(|number| value_to_json(&Value::Number(*number)));
    json!({"output": output, "count": count, "index": index, "actual": actual, "expected": expected})
}

pub fn describe_timing(Timing { repeats, device, wall, has_checks, .. }: &Timing) -> Json {
    let [device, wall] = [device, wall].map(|Spread { min, median, .. }| json!({"min": microseconds(*min), "median": microseconds(*median)}));
    json!({"repeats": repeats, "device_us": device, "wall_us": wall, "has_checks": has_checks})
}
