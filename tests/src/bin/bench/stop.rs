//! How long a runaway goes on using the GPU after a cancel. Its memory comes back only when its work has
//! ended, so that is what is timed.

use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use warpcell::{Call, Cancel};
use warpcell_tests::{plugin_path, runtime};

use crate::Result;
use crate::table::Table;

type Runaway = (&'static str, &'static [(&'static str, u32)]);

const RUNAWAYS: [Runaway; 13] = [
    ("waits-for-a-kernel", &[]),
    ("crowds-the-device", &[]),
    ("queues-many-kernels", &[]),
    ("queues-short-kernels", &[("blocks", 20_000), ("steps", 2)]),
    ("queues-short-kernels", &[("blocks", 528), ("steps", 4000)]),
    ("queues-short-kernels", &[("blocks", 264), ("steps", 100)]),
    ("queues-short-kernels", &[("blocks", 264), ("steps", 2000)]),
    ("queues-short-kernels", &[("blocks", 264), ("steps", 200), ("pinned", 1)]),
    ("prints-slowly", &[]),
    ("loops-in-a-graph", &[]),
    ("launches-the-largest-grid", &[("threads", 1024)]),
    ("launches-the-largest-grid", &[("threads", 480), ("shared", 31 << 10)]),
    ("launches-the-largest-grid", &[("threads", 480), ("shared", 120 << 10)]),
];
const HEAD_START: Duration = Duration::from_millis(50);

pub fn measure(table: &mut Table) -> Result<()> {
    for runaway @ (entry, params) in RUNAWAYS {
        table.time(&format!("stop: {entry} {params:?}"), time(runaway)?);
    }
    Ok(())
}

/// The worst of five.
fn time((entry, params): Runaway) -> Result<Duration> {
    let runtime = runtime("cuda", &[]);
    let plugin = runtime.load_file(plugin_path("runaway"))?;
    let mut worst = Duration::ZERO;
    for _ in 0..5 {
        let (cancel, cancelled_at) = (Cancel::new(), Arc::new(OnceLock::new()));
        let call = Call::new().entry(entry).cancel_with(&cancel);
        let call = params.iter().fold(call, |call, (name, value)| call.param(*name, value));
        let noted = cancelled_at.clone();
        let call = call.on_log(move |_| {
            let (cancel, noted) = (cancel.clone(), noted.clone());
            thread::spawn(move || {
                thread::sleep(HEAD_START);
                noted.get_or_init(Instant::now);
                cancel.cancel();
            });
        });
        if plugin.call(call).err().is_none_or(|error| error.code() != "cancelled") {
            return Err(format!("{entry} was not cancelled").into());
        }
        while runtime.device_memory_in_use() > 0 {
            thread::sleep(Duration::from_micros(100));
        }
        worst = worst.max(cancelled_at.get().ok_or("no cancel")?.elapsed());
    }
    Ok(worst)
}
