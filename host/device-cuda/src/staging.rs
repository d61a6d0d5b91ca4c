//! Moves host bytes through pinned chunks. A copy straight from pageable memory would block behind
//! the stream's work, past any deadline.

use std::collections::{BTreeMap, VecDeque};
use std::mem::MaybeUninit;
use std::{ptr, slice};

use bytes::Bytes;
use cudarc::driver::sys;
use parking_lot::Mutex;
use warpcell_device::{Event, Kind, Result, View, Watch, copy_together};

use crate::command::{Area, Command, Place};
use crate::driver::get;
use crate::event::CudaEvent;
use crate::gpu::Gpu;
use crate::janitor::Chore;
use crate::stream::Lane;

/// Small enough to stay in the CPU's cache between the two copies.
const CHUNK_BYTES: usize = 1 << 20;
/// The CPU fills or empties one chunk while the GPU works on the others.
const CHUNKS_PER_STREAM: usize = 3;
/// The size of a chunk for large transfers, and of the largest piece that the SDK makes of one.
const WINDOW_BYTES: usize = 8 << 20;
/// Of each size.
const MAX_SPARE_BYTES: usize = 64 << 20;

/// By their size, the addresses of the chunks that no stream has now.
#[derive(Default)]
pub(crate) struct Chunks(Mutex<BTreeMap<usize, Vec<u64>>>);

struct Chunk {
    gpu: &'static Gpu,
    address: u64,
    size: usize,
}

impl Chunk {
    fn new(gpu: &'static Gpu, size: usize, watch: &Watch) -> Result<Self> {
        if let Some(address) = gpu.chunks.0.lock().entry(size).or_default().pop() {
            return Ok(Self { gpu, address, size });
        }
        gpu.janitor.wait_for_backlog(watch)?;
        // SAFETY: the address is written to a local.
        let address = unsafe { get!(cuMemHostAlloc(size, sys::CU_MEMHOSTALLOC_DEVICEMAP)) }?;
        Ok(Self { gpu, address: address as u64, size })
    }

    fn area(&self, offset: usize, size: usize) -> Area {
        Area::line(self.address + offset as u64, size as u64, Kind::Pinned(None))
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        let mut all = self.gpu.chunks.0.lock();
        let spare = all.entry(self.size).or_default();
        if spare.len() * self.size < MAX_SPARE_BYTES {
            return spare.push(self.address);
        }
        self.gpu.janitor.add(Chore::FreeHost { address: self.address, size: self.size as u64 });
    }
}

/// A chunk, and how many of its bytes a finished copy has written.
struct Filled(Chunk, usize);

impl AsRef<[u8]> for Filled {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: these bytes are written, and this is the chunk's one owner.
        unsafe { slice::from_raw_parts(self.0.address as *const u8, self.1) }
    }
}

/// A stream's chunks. They stay here, after an error too, until the stream's work is done.
#[derive(Default)]
pub(crate) struct Staging {
    /// The last one is being filled. Each of the others is free once its mark is reached.
    chunks: VecDeque<(Chunk, Option<CudaEvent>)>,
    used: usize,
    /// Those that queued copies use, each free once its mark is reached. After an error there is no mark.
    windows: VecDeque<(Chunk, Option<CudaEvent>)>,
}

impl Staging {
    /// Marks the end of the last chunk's copies, and puts a free chunk after it.
    fn advance(&mut self, lane: Lane, watch: &Watch) -> Result<()> {
        watch.check()?;
        if let Some((_, mark @ None)) = self.chunks.back_mut() {
            *mark = Some(lane.mark()?);
        }
        if self.chunks.len() < CHUNKS_PER_STREAM {
            self.chunks.push_back((Chunk::new(lane.gpu, CHUNK_BYTES, watch)?, None));
        } else {
            self.chunks[0].1.as_ref().map_or(Ok(()), |mark| mark.wait(watch))?;
            self.chunks[0].1 = None;
            self.chunks.rotate_left(1);
        }
        self.used = 0;
        Ok(())
    }

    /// Takes `size` bytes of the last chunk, or of a new one if they do not fit.
    fn take(&mut self, lane: Lane, size: usize, watch: &Watch) -> Result<Area> {
        if !matches!(self.chunks.back(), Some((_, None))) || self.used + size > CHUNK_BYTES {
            self.advance(lane, watch)?;
        }
        let area = self.chunks[self.chunks.len() - 1].0.area(self.used, size);
        self.used += size.next_multiple_of(256);
        Ok(area)
    }

    /// A window that no copy uses. Two take turns.
    fn take_window(&mut self, lane: Lane, watch: &Watch) -> Result<Chunk> {
        watch.check()?;
        if let (Some((_, Some(mark))), 2..) = (self.windows.front(), self.windows.len()) {
            mark.wait(watch)?;
            self.windows.pop_front();
        }
        Chunk::new(lane.gpu, WINDOW_BYTES, watch)
    }

    /// Queues a copy that uses a window, which stays here until that is done. Gives the copy's end.
    fn copy_through(
        &mut self,
        lane: Lane,
        window: Chunk,
        [target, source]: [Area; 2],
    ) -> Result<&CudaEvent> {
        let (_, mark) = self.windows.push_back_mut((window, None));
        lane.issue(&Command::copy(lane.gpu, target, source, Place::Stream)?)?;
        Ok(mark.insert(lane.mark()?))
    }

    pub fn upload(&mut self, lane: Lane, target: &View, bytes: &[u8], watch: &Watch) -> Result<()> {
        let (windows, rest) = bytes.as_chunks::<WINDOW_BYTES>();
        for (index, piece) in windows.iter().enumerate() {
            let window = self.take_window(lane, watch)?;
            // SAFETY: this is the window's one owner, and no queued copy uses it.
            let room = unsafe {
                slice::from_raw_parts_mut(window.address as *mut MaybeUninit<u8>, WINDOW_BYTES)
            };
            copy_together(piece, room, |from, to| _ = to.write_copy_of_slice(from));
            let ends = [
                Area::part(target, index * WINDOW_BYTES, WINDOW_BYTES),
                window.area(0, WINDOW_BYTES),
            ];
            self.copy_through(lane, window, ends)?;
        }
        for (offset, piece) in
            (bytes.len() - rest.len()..).step_by(CHUNK_BYTES).zip(rest.chunks(CHUNK_BYTES))
        {
            let staged = self.take(lane, piece.len(), watch)?;
            // SAFETY: the area is inside a chunk, and no queued copy uses this part of it.
            unsafe {
                ptr::copy_nonoverlapping(piece.as_ptr(), staged.address as *mut u8, piece.len())
            };
            let to = Area::part(target, offset, piece.len());
            lane.issue(&Command::copy(lane.gpu, to, staged, Place::Stream)?)?;
        }
        Ok(())
    }

    pub fn peek(&mut self, lane: Lane, source: &View, watch: &Watch) -> Result<Bytes> {
        let size = source.size as usize;
        if size <= CHUNK_BYTES || size > WINDOW_BYTES {
            let mut bytes = source.room_on_host()?;
            return self.download(lane, source, &mut bytes, watch).map(|()| bytes.into());
        }
        let window = self.take_window(lane, watch)?;
        let ends = [window.area(0, size), Area::part(source, 0, size)];
        self.copy_through(lane, window, ends)?.wait(watch)?;
        Ok(self
            .windows
            .pop_back()
            .map_or_else(Bytes::new, |(window, _)| Bytes::from_owner(Filled(window, size))))
    }

    pub fn download(
        &mut self,
        lane: Lane,
        source: &View,
        out: &mut Vec<u8>,
        watch: &Watch,
    ) -> Result<()> {
        let size = source.size as usize;
        let mut collect = |(staged, mark): (Area, CudaEvent)| {
            mark.wait(watch)?;
            // SAFETY: the copy has written all of the area, whose chunk is not reused until later.
            let bytes = unsafe {
                slice::from_raw_parts(staged.address as *const u8, staged.width as usize)
            };
            out.extend_from_slice(bytes);
            Ok(())
        };
        let mut pending = VecDeque::new();
        for offset in (0..size).step_by(CHUNK_BYTES) {
            if pending.len() == CHUNKS_PER_STREAM {
                pending.pop_front().map_or(Ok(()), &mut collect)?;
            }
            let length = CHUNK_BYTES.min(size - offset);
            let staged = self.take(lane, length, watch)?;
            lane.issue(&Command::copy(
                lane.gpu,
                staged,
                Area::part(source, offset, length),
                Place::Stream,
            )?)?;
            pending.push_back((staged, lane.mark()?));
        }
        pending.into_iter().try_for_each(collect)
    }
}
