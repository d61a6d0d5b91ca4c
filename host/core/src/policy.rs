//! The limits on all that a plugin can make the host hold, and how they are written down.

use std::cmp::Ordering;
use std::time::Duration;

use warpcell_device::{Code, Error, Result, ensure, error};

use crate::units::{Size, parse_duration, parse_size};
use crate::{choices, quoted};

/// How one kind of value is read and shown.
trait Setting {
    type Value;
    fn parse(text: &str) -> Result<Self::Value>;
    fn show(value: Self::Value) -> String;
}

struct Bytes;
struct Time;
struct Flag;
struct Count<const MIN: u64 = 0, const MAX: u64 = { u64::MAX }>;

impl Setting for Bytes {
    type Value = u64;
    fn parse(text: &str) -> Result<u64> {
        parse_size(text)
    }
    fn show(value: u64) -> String {
        Size(value).to_string()
    }
}

impl Setting for Time {
    type Value = Duration;
    fn parse(text: &str) -> Result<Duration> {
        parse_duration(text)
    }
    fn show(value: Duration) -> String {
        humantime::format_duration(value).to_string()
    }
}

impl Setting for Flag {
    type Value = bool;
    fn parse(text: &str) -> Result<bool> {
        let flag = text.trim().to_lowercase().parse();
        flag.map_err(|_| error!(BadPolicy, "{} is neither true nor false", quoted(text)))
    }
    fn show(value: bool) -> String {
        value.to_string()
    }
}

impl<const MIN: u64, const MAX: u64> Setting for Count<MIN, MAX> {
    type Value = u64;
    fn parse(text: &str) -> Result<u64> {
        let count = text.trim().replace('_', "").parse().ok();
        count.filter(|count| (MIN..=MAX).contains(count)).ok_or_else(|| {
            error!(BadPolicy, "{} is not a whole number from {MIN} to {MAX}", quoted(text))
        })
    }
    fn show(value: u64) -> String {
        value.to_string()
    }
}

macro_rules! policy {
    ($($key:literal $field:ident: $type:ty as $setting:ty = $default:expr,)*) => {
        /// docs/policy.md says what each key bounds.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct Policy { $(pub $field: $type,)* }

        impl Default for Policy {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl Policy {
            const KEYS: &[&str] = &[$($key,)*];

            pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
                let in_key = |cause: Error| error!(BadPolicy, "policy key `{key}`: {cause}");
                match key {
                    $($key => self.$field = <$setting>::parse(value).map_err(in_key)?,)*
                    _ => return Err(unknown_key(key)),
                }
                Ok(())
            }

            /// How its value for a key compares with another policy's. False is less than true.
            fn compare(&self, other: &Self, key: &str) -> Option<Ordering> {
                match key {
                    $($key => Some(self.$field.cmp(&other.$field)),)*
                    _ => None,
                }
            }

            pub fn settings(&self) -> Vec<(&'static str, String)> {
                vec![$(($key, <$setting>::show(self.$field)),)*]
            }
        }
    };
}

policy! {
    "timeout" timeout: Duration as Time = Duration::from_secs(60),
    "memory.device" device_bytes: u64 as Bytes = 4 << 30,
    "memory.pinned" pinned_bytes: u64 as Bytes = 1 << 30,
    "memory.pageable" pageable_bytes: u64 as Bytes = 1 << 30,
    "memory.wasm" wasm_bytes: u64 as Bytes = 1 << 30,
    "memory.output" output_bytes: u64 as Bytes = 4 << 30,
    "limits.plugin" plugin_bytes: u64 as Bytes = 64 << 20,
    "limits.log" log_bytes: u64 as Bytes = 1 << 20,
    "limits.stdout" stdout_bytes: u64 as Bytes = 64 << 20,
    "limits.files" file_bytes: u64 as Bytes = 1 << 30,
    "limits.handles" handles: u64 as Count<0, { 1 << 24 }> = 1 << 16,
    "limits.streams" streams: u64 as Count<1, 1024> = 32,
    "limits.nodes" nodes: u64 as Count<0, { 1 << 24 }> = 1 << 16,
    // Half of the depth at which the driver blocks.
    "limits.queue" queue: u64 as Count<1, 512> = 512,
    "limits.results" results: u64 as Count = 1024,
    "compiler.memory" compiler_bytes: u64 as Bytes = 1 << 30,
    "compiler.time" compiler_time: Duration as Time = Duration::from_secs(120),
    "kernels.own" own_kernels: bool as Flag = true,
    "kernels.compile" compile_kernels: bool as Flag = false,
    "kernels.trust" trust_kernels: bool as Flag = false,
    "kernels.proofs" use_proofs: bool as Flag = true,
    "kernels.watchdog" heed_watchdog: bool as Flag = true,
    "kernels.ptx" ptx_bytes: u64 as Bytes = 64 << 20,
    "kernels.code" code_bytes: u64 as Bytes = 256 << 20,
    "kernels.modules" modules: u64 as Count = 64,
    "kernels.blocks" grid_blocks: u64 as Count<1> = 1 << 23,
    "kernels.local" local_bytes: u64 as Bytes = 16 << 10,
    "workers.confine" confine_workers: bool as Flag = true,
    "workers.memory" worker_bytes: u64 as Bytes = 16 << 30,
    "workers.setup" worker_setup: Duration as Time = Duration::from_secs(120),
    "workers.jobs" worker_jobs: u64 as Count<1> = 100_000,
}

fn unknown_key(key: &str) -> Error {
    let hint = choices(key, Policy::KEYS.iter().copied());
    error!(BadPolicy, "unknown policy key {}; {hint}", quoted(key))
}

impl Policy {
    pub fn from_toml(text: &str) -> Result<Self> {
        let table: toml::Table = text
            .trim_start_matches('\u{feff}')
            .parse()
            .map_err(|cause| Error::new(Code::BadPolicy, format!("{cause}").trim_end()))?;
        let mut policy = Self::default();
        policy.set_table("", &table)?;
        Ok(policy)
    }

    /// Refuses a job's policy that allows anything that this one does not, or that asks for another kind of worker.
    pub fn check_is_tightened_by(&self, job: &Self) -> Result<()> {
        for (key, allowed) in self.settings() {
            // Only the watchdog allows less when it is on.
            let tighter =
                if key == "kernels.watchdog" { Ordering::Greater } else { Ordering::Less };
            let Some(order) = job.compare(self, key).filter(|order| order.is_ne()) else {
                continue;
            };
            ensure!(
                !key.starts_with("workers."),
                BadPolicy,
                "policy key `{key}` is the worker's, and a job cannot set it"
            );
            ensure!(
                order == tighter,
                BadPolicy,
                "policy key `{key}`: a job can only tighten it, and it is {allowed}"
            );
        }
        Ok(())
    }

    fn set_table(&mut self, prefix: &str, table: &toml::Table) -> Result<()> {
        for (name, value) in table {
            let key = format!("{prefix}{name}");
            match value {
                toml::Value::String(text) => self.set(&key, text)?,
                toml::Value::Table(inner) => {
                    let prefix = format!("{key}.");
                    self.set_table(&prefix, inner)?;
                    let is_known = Self::KEYS.iter().any(|known| known.starts_with(&prefix));
                    ensure!(is_known, BadPolicy, "unknown policy table {}", quoted(&key));
                }
                other => self.set(&key, &other.to_string())?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "timeout = \"1.5s\"\n[memory]\ndevice = \"2 GB\"\nwasm = 65536\n\
                        [kernels]\ntrust = true\n";

    #[test]
    fn a_file_sets_its_keys_and_leaves_the_rest() {
        let expected = Policy {
            timeout: Duration::from_millis(1500),
            device_bytes: 2_000_000_000,
            wasm_bytes: 65536,
            trust_kernels: true,
            ..Policy::default()
        };
        assert_eq!(Policy::from_toml(FILE), Ok(expected.clone()));
        let from_windows = format!("\u{feff}{}", FILE.replace('\n', "\r\n"));
        assert_eq!(Policy::from_toml(&from_windows), Ok(expected));
    }

    #[test]
    fn an_unknown_key_gets_the_nearest() {
        for (text, hint) in [
            ("timeuot = 1", "`timeout`"),
            ("[memory]\ndevise = 1", "`memory.device`"),
            ("trust = true", "`kernels.trust`"),
            ("[kernel]\ntrust = true", "`kernels.trust`"),
            ("[limits]\ntimeout = 1", "`timeout`"),
        ] {
            let error = Policy::from_toml(text).unwrap_err();
            assert!(error.message.ends_with(&format!("did you mean {hint}?")), "{error}");
        }
    }

    #[test]
    fn a_bad_value_names_its_key() {
        for text in ["limits.queue = 513", "limits.queue = -1", "limits.queue = [1]"] {
            let error = Policy::from_toml(text).unwrap_err();
            assert_eq!(error.code, Code::BadPolicy);
            assert!(error.message.contains("`limits.queue`") && error.message.contains("512"));
        }
        assert!(Policy::from_toml("[timeout]").is_err());
        assert!(Policy::from_toml("timeout = ").unwrap_err().message.contains("line 1"));
    }

    #[test]
    fn a_job_can_only_tighten() {
        for (setting, is_allowed) in [
            ("timeout = 59", true),
            ("timeout = 61", false),
            ("memory.device = '4GiB'", true),
            ("memory.device = '5GiB'", false),
            ("kernels.own = false", true),
            ("kernels.proofs = false", true),
            ("kernels.trust = true", false),
            ("kernels.compile = true", false),
            ("kernels.watchdog = false", false),
            ("workers.confine = false", false),
            ("workers.jobs = 1", false),
        ] {
            let job = Policy::from_toml(setting).unwrap();
            assert_eq!(
                Policy::default().check_is_tightened_by(&job).is_ok(),
                is_allowed,
                "{setting}"
            );
        }
    }

    #[test]
    fn the_manual_lists_every_key_with_its_default() {
        let manual = include_str!("../../../docs/policy.md");
        for (key, default) in Policy::default().settings() {
            let row = format!("| `{key}` | {default} |");
            assert!(manual.contains(&row), "docs/policy.md lacks {row}");
        }
    }
}
