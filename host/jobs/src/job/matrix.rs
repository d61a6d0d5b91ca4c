//! A job's `matrix`: lists of values, of which each combination makes a job.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::path::PathBuf;

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::Job;
use super::placeholders::Filler;
use crate::exact::Exact;
use crate::{Failure, Result};

const MAX_COMBINATIONS: u64 = 1_000_000;
const MAX_KEYS: usize = 32;

/// The keys of a job that a matrix sets. Any other key of a matrix only stands for its `{KEY}` in the job's strings.
const JOB_KEYS: [&str; 36] = [
    "arch",
    "args",
    "argv",
    "atol",
    "block",
    "cluster",
    "cooperative",
    "counters",
    "define",
    "device",
    "entry",
    "expect",
    "expect_stdout",
    "function",
    "grid",
    "include",
    "inputs",
    "kernel",
    "outputs",
    "params",
    "plugin",
    "poison",
    "policy",
    "program",
    "repeat",
    "rtol",
    "sanitize",
    "save",
    "shared",
    "source",
    "std",
    "submission",
    "texts",
    "time",
    "timeout",
    "trace",
];

/// One value for each key of a matrix.
pub type Combination = IndexMap<String, Exact>;

pub(crate) struct Matrix {
    /// The job's other keys.
    base: IndexMap<String, Exact>,
    lists: IndexMap<String, Vec<Exact>>,
    pub combinations: u64,
    /// For the hash of each file that a combination writes, that combination's index.
    writers: Mutex<HashMap<u64, u64>>,
}

pub(super) fn refuse<T>(complaint: impl std::fmt::Display) -> Result<T> {
    Err(Failure::bad_input(format!("`matrix`: {complaint}")))
}

/// The key of a job that a matrix's key sets, and the name within that if it has one, as `params.n` does.
fn target_of(key: &str) -> Option<(&str, Option<&str>)> {
    let (outer, inner) = key.split_once('.').map_or((key, None), |(a, b)| (a, Some(b)));
    JOB_KEYS.contains(&outer).then_some((outer, inner))
}

impl Matrix {
    /// `line` is a JSON object that has a `matrix`.
    pub fn read(line: &[u8]) -> Result<Matrix> {
        let mut base: IndexMap<String, Exact> = serde_json::from_slice(line).or_else(refuse)?;
        let Some(Exact::Object(given)) = base.shift_remove("matrix") else {
            return refuse(
                "expected an object that maps keys to lists, as in {\"params.n\": [1, 2]}",
            );
        };
        if given.len() > MAX_KEYS {
            return refuse(format!("it has more than {MAX_KEYS} keys"));
        }
        let (mut lists, mut combinations) = (IndexMap::new(), 1_u64);
        for (key, values) in given {
            let values = check_list(&key, values)?;
            if key.contains(['{', '}']) {
                return refuse(format!("the key `{key}` has a brace"));
            }
            combinations = combinations.saturating_mul(values.len() as u64);
            lists.insert(key, values);
        }
        if combinations > MAX_COMBINATIONS {
            return refuse(format!("it has more than {MAX_COMBINATIONS} combinations"));
        }
        let matrix = Matrix { base, lists, combinations, writers: Mutex::default() };
        matrix.check_placeholders(&String::from_utf8_lossy(line))?;
        matrix.check_files_differ().map(|()| matrix)
    }

    /// The last key changes fastest, as in nested loops.
    pub fn combination(&self, mut index: u64) -> Combination {
        let mut combination = Combination::new();
        for (key, values) in self.lists.iter().rev() {
            let count = values.len() as u64;
            combination.insert(key.clone(), values[(index % count) as usize].clone());
            index /= count;
        }
        combination.reverse();
        combination
    }

    /// A combination with its job, which is refused if one that was taken before writes the same file.
    pub fn take(&self, index: u64) -> (Combination, Result<Job>) {
        let combination = self.combination(index);
        let job = self.job(&combination).and_then(|job| self.claim_files(index, job));
        (combination, job)
    }

    fn claim_files(&self, index: u64, job: Job) -> Result<Job> {
        let mut writers = self.writers.lock();
        for file in files_of(&job) {
            let hash = writers.hasher().hash_one(&file);
            if *writers.entry(hash).or_insert(index) != index {
                return refuse(format!("an earlier combination writes {} too", file.display()));
            }
        }
        Ok(job)
    }

    fn job(&self, combination: &Combination) -> Result<Job> {
        let keys = self.filled_keys(&mut Filler::new(combination))?;
        Job::of_line(Exact::Object(keys).to_json().as_bytes())
    }

    fn filled_keys(&self, filler: &mut Filler<'_>) -> Result<IndexMap<String, Exact>> {
        let mut keys = self.base.clone();
        for (key, value) in filler.combination {
            set(&mut keys, key, value)?;
        }
        // Sources are full of braces of their own.
        for (_, value) in keys.iter_mut().filter(|(key, _)| !matches!(key.as_str(), "id" | "texts"))
        {
            filler.fill(value)?;
        }
        Ok(keys)
    }

    /// A placeholder with no key, or a key that does nothing, is a slip that would spoil a whole sweep unseen.
    fn check_placeholders(&self, line: &str) -> Result<()> {
        let first = self.combination(0);
        let mut filler = Filler::new(&first);
        self.filled_keys(&mut filler)?;
        if let Some(name) = filler.first_unknown {
            return refuse(format!("the job has {{{name}}}, but there is no key `{name}`"));
        }
        let is_idle =
            |key: &&String| target_of(key).is_none() && !line.contains(&format!("{{{key}}}"));
        match self.lists.keys().find(is_idle) {
            Some(key) => refuse(format!(
                "`{key}` is no key of a job, and no string of the job has {{{key}}}; a plugin's parameter is `params.{key}`"
            )),
            None => Ok(()),
        }
    }

    /// Combinations run in any order, so one file could keep only a chance one's output. This refuses the
    /// usual slip before anything runs, and `take` finds the rest.
    fn check_files_differ(&self) -> Result<()> {
        let files_with =
            |values: &Combination| self.job(values).map(|job| files_of(&job)).unwrap_or_default();
        let first = self.combination(0);
        let files = files_with(&first);
        for (key, values) in &self.lists {
            let Some(second) = values.get(1) else { continue };
            let mut other = first.clone();
            other.insert(key.clone(), second.clone());
            if let Some(file) = files_with(&other).intersection(&files).min() {
                return refuse(format!(
                    "every `{key}` would write {}; put {{{key}}} in its name. With \"save\": false no output is written, and with \"trace\": true no trace",
                    file.display()
                ));
            }
        }
        Ok(())
    }
}

fn files_of(job: &Job) -> HashSet<PathBuf> {
    let outputs = job.written().into_iter().map(|it| it.file.to_string().into());
    let files = outputs.chain(job.watching.trace_file().map(PathBuf::from));
    files.filter(|file| file != "/dev/null").collect()
}

fn check_list(key: &str, values: Exact) -> Result<Vec<Exact>> {
    let values = match values {
        Exact::List(values) if !values.is_empty() => values,
        _ => return refuse(format!("`{key}` needs a list of one value or more")),
    };
    let mut seen = HashSet::new();
    match values.iter().map(Exact::to_json).find(|json| !seen.insert(json.clone())) {
        Some(twice) => refuse(format!("`{key}` has {twice} twice")),
        None => Ok(values),
    }
}

/// A null leaves its key out.
fn set(keys: &mut IndexMap<String, Exact>, key: &str, value: &Exact) -> Result<()> {
    let (table, name) = match target_of(key) {
        None => return Ok(()),
        Some((outer, None)) => (keys, outer),
        Some((outer, Some(name))) => {
            let table = keys.entry(outer.into()).or_insert(Exact::Null);
            if let Exact::Null = table {
                *table = Exact::Object(IndexMap::new());
            }
            let Exact::Object(table) = table else {
                return refuse(format!("`{key}` needs `{outer}` to be an object"));
            };
            (table, name)
        }
    };
    table.shift_remove(name);
    if !matches!(value, Exact::Null) {
        table.insert(name.into(), value.clone());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::Task;
    use super::*;

    fn read(fields: &str) -> Result<Matrix> {
        Matrix::read(format!(r#"{{"id": 1, {fields}}}"#).as_bytes())
    }

    #[test]
    fn each_combination_sets_keys_and_fills_strings() {
        let matrix = read(
            r#""plugin": "{name}.wasm", "params": {"a": 1, "b": "{{params.a}}{1, x}"}, "rtol": "{params.a}", "matrix":
                {"name": ["p", "q"], "params.a": [0.10000000000000000001, null], "policy.memory.device": ["1MiB"]}"#,
        );
        let matrix = matrix.unwrap();
        let describe = |index| {
            let job = matrix.job(&matrix.combination(index)).unwrap();
            let Task::Call(call) = &job.task else { panic!("not a call") };
            assert_eq!(job.policy, [("memory.device".into(), "1MiB".into())]);
            let params = call.params.iter().map(|(name, value)| format!(" {name}={}", value.0));
            format!("{}{} {:?}", call.plugin.display(), String::from_iter(params), job.grading.rtol)
        };
        assert_eq!(
            Vec::from_iter((0..matrix.combinations).map(describe)),
            [
                "p.wasm b={0.10000000000000000001}{1, x} a=0.10000000000000000001 Some(0.1)",
                "p.wasm b={null}{1, x} None",
                "q.wasm b={0.10000000000000000001}{1, x} a=0.10000000000000000001 Some(0.1)",
                "q.wasm b={null}{1, x} None",
            ]
        );
    }

    #[test]
    fn a_mistake_is_named() {
        let hundred = format!("{:?}", Vec::from_iter(0..101));
        let huge = format!(r#"{{"grid": {hundred}, "block": {hundred}, "repeat": {hundred}}}"#);
        for (matrix, words) in [
            ("[1]", "expected an object"),
            (r#"{"params.n": 1}"#, "needs a list"),
            (r#"{"params.n": []}"#, "needs a list"),
            (r#"{"params.n": [1, 2, 1]}"#, "has 1 twice"),
            (r#"{"n": [1]}"#, "`params.n`"),
            (r#"{"params.n": [[[[[[[[[[1]]]]]]]]]]}"#, "too deep"),
            (&huge, "combinations"),
            (r#"{"who": [1], "entry": ["{woh}"]}"#, "has {woh}, but there is no key `woh`"),
            (r#"{"a{b": [1], "entry": ["{a{b}"]}"#, "has a brace"),
            (r#"{"params.n": [1, 2], "outputs.y": ["y.npy"]}"#, "put {params.n} in its name"),
            (r#"{"params.n": [1, 2], "trace": ["t.json"]}"#, "would write t.json"),
        ] {
            let message =
                read(&format!(r#""plugin": "p", "matrix": {matrix}"#)).err().unwrap().message;
            assert!(message.contains(words), "{matrix}: {message}");
        }
    }

    #[test]
    fn filling_has_a_limit() {
        let (places, value) = ("{x}".repeat(2000), "a".repeat(1000));
        let matrix =
            read(&format!(r#""plugin": "{places}", "matrix": {{"x": ["", "{value}"]}}"#)).unwrap();
        assert!(matrix.take(1).1.err().unwrap().message.contains("1 MiB"));
    }

    #[test]
    fn only_the_first_combination_to_name_a_file_writes_it() {
        for fields in [
            r#""outputs": {"y": "y{a}{b}.npy"}, "matrix": {"a": [1, 11, 2], "b": [11, 1]}"#,
            r#""matrix": {"trace": [false, "t.json", true], "params.n": [1, 2]}"#,
        ] {
            let matrix = read(&format!(r#""plugin": "p", {fields}"#)).unwrap();
            for _ in 0..2 {
                let refused = Vec::from_iter((0..6).filter(|index| matrix.take(*index).1.is_err()));
                assert_eq!(refused, [3], "{fields}");
            }
        }
    }

    #[test]
    fn a_key_can_stand_for_its_own_placeholder() {
        let matrix = read(r#""plugin": "a{x}", "matrix": {"x": ["{x}"]}"#).unwrap();
        let Task::Call(call) = matrix.take(0).1.unwrap().task else { panic!("not a call") };
        assert_eq!(call.plugin, PathBuf::from("a{x}"));
    }

    /// A refusal of an unknown key lists all that there are.
    #[test]
    fn a_matrix_can_set_every_key_of_a_job() {
        for task in ["plugin", "source", "program"] {
            let line = format!(r#"{{"id": 1, "{task}": "x", "?": 1}}"#);
            let message = Job::of_line(line.as_bytes()).err().unwrap().message;
            for key in message.split('`').skip(3).step_by(2) {
                assert!(JOB_KEYS.contains(&key) || ["id", "matrix"].contains(&key), "{key}");
            }
        }
    }
}
