use std::fmt;
use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use parking_lot::{Mutex, MutexGuard};
use warpcell_device::HostWords;

use super::word::{self, Word};

/// Bytes that any number of threads may touch at once. A race gives stale bytes and nothing worse.
///
/// The methods take any alignment. Their ranges must lie within the memory.
pub struct Ram {
    words: Words,
    /// Two bits for each piece: touched, and written. Empty unless pages are tracked.
    marks: Box<[AtomicU64]>,
}

enum Words {
    Own(Box<[AtomicU32]>),
    Lent(HostWords),
}

impl Deref for Words {
    type Target = [AtomicU32];

    #[inline(always)]
    fn deref(&self) -> &[AtomicU32] {
        match self {
            Self::Own(words) => words,
            Self::Lent(words) => (**words).as_ref(),
        }
    }
}

const PIECES_PER_MARK: u64 = 32;

impl Ram {
    /// The unit of [`Ram::take_touched`].
    pub const PIECE_BYTES: u64 = 4096;

    /// The system zeroes large allocations a page at a time, when they are first touched.
    pub fn zeroed(len: u64) -> Option<Ram> {
        let words = usize::try_from(len.div_ceil(4)).ok()?;
        Some(Ram {
            words: Words::Own(bytemuck::try_zeroed_slice_box(words).ok()?),
            marks: Box::default(),
        })
    }

    pub fn lent(words: HostWords) -> Ram {
        Ram { words: Words::Lent(words), marks: Box::default() }
    }

    pub fn host_address(&self) -> u64 {
        self.words.as_ptr().expose_provenance() as u64
    }

    pub fn read(&self, offset: u64, out: &mut [u8]) {
        word::read_bytes(&self.words, offset as usize, out);
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) {
        word::write_bytes(&self.words, offset as usize, bytes);
    }

    /// The two ranges may overlap.
    pub fn copy_from(&self, offset: u64, source: &Ram, source_offset: u64, len: u64) {
        word::copy_bytes(
            &source.words,
            source_offset as usize,
            &self.words,
            offset as usize,
            len as usize,
        );
    }

    /// Repeats a pattern of 1, 2, 4 or 8 bytes, whose first byte goes to `offset`.
    pub fn fill(&self, offset: u64, len: u64, pattern: &[u8]) {
        let (start, end) = (offset as usize, (offset + len) as usize);
        let eight_from = |at: usize| -> [u8; 8] {
            std::array::from_fn(|index| pattern[(at - start + index) % pattern.len()])
        };
        let body_start = start.next_multiple_of(4).min(end);
        let (pairs, _) = self.words[body_start / 4..end / 4].as_chunks::<2>();
        let value = u64::from_le_bytes(eight_from(body_start));
        for [low, high] in pairs {
            low.set(value as u32);
            high.set((value >> 32) as u32);
        }
        for edge in [start..body_start, body_start + pairs.len() * 8..end] {
            self.write(edge.start as u64, &eight_from(edge.start)[..edge.len()]);
        }
    }

    /// From now on, kernels mark the pieces that they touch. The methods above never do.
    pub fn track_pages(&mut self) {
        let marks = (self.words.len() as u64 * 4).div_ceil(Self::PIECE_BYTES * PIECES_PER_MARK);
        self.marks = bytemuck::zeroed_slice_box(marks as usize);
    }

    /// Clears the marks, and returns in order each marked piece's index and whether it was written.
    pub fn take_touched(&self) -> Vec<(u64, bool)> {
        let mut touched = Vec::new();
        for (index, marks) in (0..).zip(&self.marks).filter(|(_, marks)| marks.load(Relaxed) != 0) {
            let marks = marks.swap(0, Relaxed);
            let pieces = (0..PIECES_PER_MARK).map(|piece| (piece, marks >> (piece * 2) & 3));
            touched.extend(
                pieces
                    .filter(|(_, bits)| *bits != 0)
                    .map(|(piece, bits)| (index * PIECES_PER_MARK + piece, bits > 1)),
            );
        }
        touched
    }

    pub(super) fn tracks_pages(&self) -> bool {
        !self.marks.is_empty()
    }

    /// For an access that is shorter than a piece.
    #[inline(always)]
    pub(in crate::interpreter) fn mark(&self, offset: u64, len: u64, writes: bool) {
        for piece in [offset, offset + len - 1].map(|byte| byte / Self::PIECE_BYTES) {
            let bits = (1 | u64::from(writes) << 1) << (piece % PIECES_PER_MARK * 2);
            // Reading first keeps the cache line shared among the host's threads.
            if let Some(marks) = self.marks.get((piece / PIECES_PER_MARK) as usize)
                && marks.load(Relaxed) & bits != bits
            {
                marks.fetch_or(bits, Relaxed);
            }
        }
    }

    pub(super) fn words(&self) -> &[AtomicU32] {
        &self.words
    }
}

impl fmt::Debug for Ram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ram").finish_non_exhaustive()
    }
}

/// Makes an access of several words one step for all who take the lock.
pub(super) fn lock_words(start: usize) -> MutexGuard<'static, ()> {
    const STRIPES: usize = 256;
    static LOCKS: [Mutex<()>; STRIPES] = [const { Mutex::new(()) }; STRIPES];
    LOCKS[start / 16 % STRIPES].lock()
}
