//! The start of a call's log, kept for its verdict.

use std::sync::Arc;

use parking_lot::Mutex;

const MAX_BYTES: usize = 64 << 10;

#[derive(Clone, Default)]
pub struct KeptLog(Arc<Mutex<String>>);

impl KeptLog {
    pub fn sink(&self) -> impl Fn(&str) + Send + Sync + 'static {
        let log = self.0.clone();
        move |line| {
            let mut log = log.lock();
            if let Some(room) = MAX_BYTES.checked_sub(log.len()) {
                log.extend([&line[..line.floor_char_boundary(room)], "\n"]);
            }
        }
    }

    pub fn take(&self) -> String {
        std::mem::take(&mut self.0.lock())
    }
}
