//! Large copies in the host's memory.

use std::sync::Mutex;
use std::{iter, thread};

/// One core copies at a fraction of the bus's speed, so this many share a copy.
const THREADS: usize = 4;
/// A smaller copy is over before a thread has started.
const LEAST_BYTES: usize = 4 << 20;

/// Has `copy` fill each part of the target from its part of the source, on several threads if that pays. The two are of one length.
pub fn copy_together<T: Send>(source: &[u8], target: &mut [T], copy: fn(&[u8], &mut [T])) {
    if source.len() < LEAST_BYTES {
        return copy(source, target);
    }
    let share = source.len().div_ceil(2 * THREADS);
    let parts = Mutex::new(source.chunks(share).zip(target.chunks_mut(share)));
    let next = || parts.lock().ok()?.next();
    let work = || iter::from_fn(next).for_each(|(from, to)| copy(from, to));
    thread::scope(|threads| {
        // The others do the share of one that cannot start.
        (1..THREADS).for_each(|_| _ = thread::Builder::new().spawn_scoped(threads, work));
        work();
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_arrives_in_its_place() {
        for size in [0, 5, LEAST_BYTES, LEAST_BYTES + 13] {
            let source = Vec::from_iter((0..size).map(|at| (at % 251) as u8 + 1));
            let mut target = vec![0; size];
            copy_together(&source, &mut target, |from, to| to.copy_from_slice(from));
            assert!(source == target);
        }
    }
}
