//! Memory and order that cross between an instance and the application.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use warpcell_device::{self as device, Block, Kind, Lent, Memory, Op, Result, Watch, error};

use crate::buffer::{InUse, Life};
use crate::queue::Point;
use crate::{Buffer, Scope, Stream, Work};

/// How long the work of a failed call gets to stop, so that its loans can end with it.
const GRACE: Duration = Duration::from_millis(50);

type Owner = Arc<Mutex<Option<Box<dyn Send>>>>;

pub(crate) struct Loan {
    name: String,
    buffer: Buffer,
    /// The block shares this, so the owner outlives work that has not stopped. None for a copy.
    owner: Option<Owner>,
    /// Whether its changes have reached the application.
    is_visible: bool,
}

/// Memory that has left its instance, and is no longer charged to it.
pub struct Detached {
    pub memory: Box<dyn Memory>,
    pub kind: Kind,
}

impl Scope {
    /// Holds the main stream's later work, and so every use of a later loan, until the event.
    pub fn follow(&mut self, event: Arc<dyn device::Event>) -> Result<()> {
        self.queues.submit(self.main_stream().id(), Op::Wait(event), None).map(drop)
    }

    /// Holds a stream of the application's until all work so far is done.
    pub fn join(&mut self, stream: &mut dyn device::Stream) -> Result<()> {
        self.queues
            .last_marks()?
            .into_iter()
            .try_for_each(|mark| stream.submit(&Op::Wait(mark), self.watch()))
    }

    /// Nothing if the device cannot reach the memory in place.
    pub fn borrow(
        &mut self,
        name: &str,
        lent: Lent,
        writable: bool,
        owner: impl Send + 'static,
    ) -> Result<Option<Buffer>> {
        let Lent { kind, size, .. } = lent;
        let Some(memory) = self.tenant.borrow(lent)? else { return Ok(None) };
        let owner = Arc::new(Mutex::new(Some(Box::new(owner) as Box<dyn Send>)));
        let in_use = self.uncharged(Block::new(memory, kind, size, owner.clone()))?;
        self.add_loan(name, in_use, size, writable, Some(owner)).map(Some)
    }

    /// For memory that the instance did not allocate: the application's, or a module's.
    pub(crate) fn uncharged(&self, mut block: Block) -> Result<InUse> {
        block.is_lent = true;
        Ok(InUse::new(Arc::new(block), self.quotas.device.used.charge(0)?))
    }

    /// A stream of the application's, on which the instance's work then lies among the application's own.
    pub fn adopt_stream(&mut self, stream: Box<dyn device::Stream>) -> Result<Stream> {
        let (id, charge) = (self.new_id(), self.quotas.streams.charge(0)?);
        Ok(Stream::live(self.queues.add_on(stream, id, 0, charge)))
    }

    /// A view of the application's device memory that keeps nothing alive, and that no call's end makes stale. So it must never reach
    /// a plugin, and the host vouches for the memory at each use.
    pub fn borrow_unowned(
        &mut self,
        name: &str,
        address: u64,
        size: u64,
        writable: bool,
    ) -> Result<Buffer> {
        let lent = Lent { address, size, kind: Kind::Device, words: None };
        let memory = (self.tenant.borrow(lent)?)
            .ok_or_else(|| error!(BadInput, "{} cannot reach a GPU's memory", self.info().name))?;
        let in_use = self.uncharged(Block::new(memory, Kind::Device, size, ()))?;
        let life = Life::Plain { block: Mutex::new(Some(in_use)), ready: Point::REACHED };
        let buffer = Buffer::lent(self.new_id(), size, writable, life);
        buffer.set_label(name);
        Ok(buffer)
    }

    /// A loan of a copy, which the caller may copy back.
    pub fn borrow_copy(&mut self, name: &str, bytes: &[u8], writable: bool) -> Result<Buffer> {
        let (stream, size) = (self.main_stream(), bytes.len() as u64);
        let copy = self.allocate(&stream, Kind::Device, size)?;
        self.upload(&stream, &copy, 0, bytes)?;
        let in_use = InUse::new(copy.block()?, self.quotas.device.used.charge(size)?);
        self.add_loan(name, in_use, size, writable, None)
    }

    fn add_loan(
        &mut self,
        name: &str,
        in_use: InUse,
        size: u64,
        writable: bool,
        owner: Option<Owner>,
    ) -> Result<Buffer> {
        let main = self.main_stream().id();
        let ready = self.queues.pin_end(main)?;
        let buffer = Buffer::lent(
            self.new_id(),
            size,
            writable,
            Life::Plain { block: Mutex::new(Some(in_use)), ready },
        );
        buffer.set_label(name);
        self.sanitizer().into_iter().for_each(|sanitizer| {
            sanitizer.resume(main);
            sanitizer.save(buffer.id());
        });
        self.loans.push(Loan {
            name: name.into(),
            buffer: buffer.clone(),
            is_visible: owner.is_some(),
            owner,
        });
        Ok(buffer)
    }

    pub fn note_copies_written_back(&mut self) {
        self.loans.iter_mut().for_each(|loan| loan.is_visible = true);
    }

    /// Makes every view of them stale. Gives the names of those that may have changed.
    pub fn end_loans(&mut self) -> Vec<String> {
        let has_stopped = self.loans.is_empty() || self.queues.settle(&Watch::new(GRACE, None));
        let end = |Loan { name, buffer, owner, is_visible }: Loan| {
            if let Life::Plain { block, .. } = &buffer.allocation.life {
                *block.lock() = None;
            }
            // A graph may keep the block for good, but can never run with it again.
            drop(owner.and_then(|owner| owner.lock().take_if(|_| has_stopped)));
            (is_visible && buffer.may_have_changed()).then_some(name)
        };
        mem::take(&mut self.loans).into_iter().filter_map(end).collect()
    }

    /// Takes a result from the instance: itself if the plugin has let go of it, or else a copy. All streams have drained.
    pub fn detach(&mut self, buffer: Buffer) -> Result<Detached> {
        let (stream, kind, size) = (self.main_stream(), buffer.kind(), buffer.size());
        let block = take_block(buffer).or_else(|kept| {
            let copy = self.allocate(&stream, kind, size)?;
            self.enqueue(&stream, Work::copy(&copy, &kept)?)?;
            self.drain()?;
            take_block(copy).map_err(|copy| error!(DeviceError, "{copy} is still in use"))
        })?;
        Ok(Detached { memory: block.memory, kind })
    }
}

fn take_block(buffer: Buffer) -> Result<Block, Buffer> {
    let Life::Plain { block, .. } = &buffer.allocation.life else { return Err(buffer) };
    let is_alone = Arc::strong_count(&buffer.allocation) == 1
        && buffer.table().is_none()
        && buffer.allocation.loan.is_none()
        && !buffer.allocation.is_variable;
    if is_alone && let Some(in_use) = &mut *block.lock() {
        // The allocation ends here either way, and the map of addresses must not count as a holder of its block.
        in_use.exposure = None;
    }
    // A small view must not make the caller hold a large block.
    let is_whole = |block: &Block| {
        buffer.offset() == 0 && block.size - buffer.size() <= block.kind.granularity()
    };
    let taken = block
        .lock()
        .take_if(|it| is_alone && Arc::strong_count(&it.block) == 1 && is_whole(&it.block));
    taken.and_then(|it| Arc::into_inner(it.block)).ok_or(buffer)
}
