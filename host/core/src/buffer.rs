//! Allocations and their views. Size, kind and liveness come from here, never from a driver.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use warpcell_device::{ALIGNMENT, Block, Error, Kind, Label, Result, View, ensure, error};

use crate::Charge;
use crate::address::Exposure;
use crate::graph::GraphLife;
use crate::queue::Point;
use crate::table::Table;

pub(crate) struct Allocation {
    pub label: Arc<Label>,
    pub kind: Kind,
    pub life: Life,
    pub table: OnceLock<Table>,
    /// For a loan: whether an operation that may write it has been made.
    pub loan: Option<AtomicBool>,
    /// It is a module's variable, whose memory stays the module's.
    pub is_variable: bool,
}

impl Allocation {
    fn new(id: u64, kind: Kind, life: Life) -> Self {
        let label = Arc::new(Label::new(id));
        Self { label, kind, life, table: OnceLock::new(), loan: None, is_variable: false }
    }

    pub fn holds_memory(&self) -> bool {
        match &self.life {
            Life::Plain { block, .. } => block.lock().is_some(),
            Life::Graph(_) => true,
        }
    }
}

pub(crate) enum Life {
    Plain {
        /// Gone once it is freed by call. Queued work and graphs hold the block themselves.
        block: Mutex<Option<InUse>>,
        /// When it is allocated and zeroed.
        ready: Point,
    },
    Graph(GraphLife),
}

/// A block, counted in its pool's `used` figure.
pub(crate) struct InUse {
    pub block: Arc<Block>,
    _counted: Charge,
    /// Set once a view of the allocation has been exposed.
    pub exposure: Option<Exposure>,
}

impl InUse {
    pub fn new(block: Arc<Block>, counted: Charge) -> Self {
        Self { block, _counted: counted, exposure: None }
    }
}

#[derive(Clone)]
pub struct Buffer {
    pub(crate) allocation: Arc<Allocation>,
    offset: u64,
    size: u64,
    writable: bool,
}

impl Buffer {
    pub(crate) fn new(id: u64, kind: Kind, size: u64, life: Life) -> Self {
        Self::whole(Arc::new(Allocation::new(id, kind, life)), size)
    }

    /// A writable view of the first `size` bytes.
    pub(crate) fn whole(allocation: Arc<Allocation>, size: u64) -> Self {
        Self { allocation, offset: 0, size, writable: true }
    }

    /// The buffer that [gave](Self::for_reading) this view of the allocation.
    pub(crate) fn of_view(allocation: Arc<Allocation>, view: &View) -> Self {
        Self { allocation, offset: view.offset, size: view.size, writable: view.writable }
    }

    pub(crate) fn of_variable(id: u64, size: u64, life: Life) -> Self {
        let allocation =
            Allocation { is_variable: true, ..Allocation::new(id, Kind::Device, life) };
        Self::whole(Arc::new(allocation), size)
    }

    /// To a plugin, every loan is like device memory.
    pub(crate) fn lent(id: u64, size: u64, writable: bool, life: Life) -> Self {
        let loan = Some(AtomicBool::new(false));
        let allocation = Allocation { loan, ..Allocation::new(id, Kind::Device, life) };
        Self { allocation: Arc::new(allocation), offset: 0, size, writable }
    }

    pub fn id(&self) -> u64 {
        self.allocation.label.id
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn is_writable(&self) -> bool {
        self.writable
    }

    pub(crate) fn kind(&self) -> Kind {
        self.allocation.kind
    }

    pub fn kind_name(&self) -> &'static str {
        match (self.graph_life(), &self.allocation.loan) {
            (Some(_), _) => "graph",
            (_, Some(_)) => "lent",
            _ if self.allocation.is_variable => "variable",
            _ => self.kind().as_str(),
        }
    }

    pub(crate) fn graph_life(&self) -> Option<&GraphLife> {
        match &self.allocation.life {
            Life::Graph(life) => Some(life),
            Life::Plain { .. } => None,
        }
    }

    pub(crate) fn table(&self) -> Option<&Table> {
        self.allocation.table.get()
    }

    pub fn set_label(&self, text: &str) {
        self.allocation.label.set(text);
        self.with_exposure(|exposure| exposure.iter().for_each(Exposure::note_new_label));
    }

    /// Ties the exposure of its views to the allocation's life, if that has not been done.
    pub(crate) fn keep_exposure(&self, make: impl FnOnce() -> Exposure) {
        self.with_exposure(|exposure| _ = exposure.get_or_insert_with(make));
    }

    /// Does nothing for graph memory, or an allocation that has ended.
    fn with_exposure(&self, visit: impl FnOnce(&mut Option<Exposure>)) {
        if let Life::Plain { block, .. } = &self.allocation.life
            && let Some(in_use) = &mut *block.lock()
        {
            visit(&mut in_use.exposure);
        }
    }

    /// A graph's allocation has one whether it is live or not, so that nodes can be made from it.
    pub(crate) fn block(&self) -> Result<Arc<Block>> {
        match &self.allocation.life {
            Life::Graph(life) => Ok(life.block()),
            Life::Plain { block, .. } => {
                (block.lock().as_ref().map(|it| it.block.clone())).ok_or_else(|| self.freed())
            }
        }
    }

    fn freed(&self) -> Error {
        match self.allocation.loan {
            Some(_) => error!(StaleHandle, "{self} was lent to a call that has ended"),
            None => error!(StaleHandle, "{self} has been freed"),
        }
    }

    /// What its contents must not be touched before. Fails if it is not live.
    pub(crate) fn ready(&self) -> Result<Point> {
        match &self.allocation.life {
            Life::Plain { ready, block } => {
                block.lock().as_ref().map(|_| *ready).ok_or_else(|| self.freed())
            }
            Life::Graph(life) => life.ready(self),
        }
    }

    pub fn view(&self, offset: u64, size: u64) -> Result<Self> {
        self.block()?;
        ensure!(
            offset.checked_add(size).is_some_and(|end| end <= self.size),
            OutOfBounds,
            "{size} bytes at offset {offset} do not fit in the {} bytes of {self}",
            self.size
        );
        Ok(Self { offset: self.offset + offset, size, ..self.clone() })
    }

    pub fn read_only(&self) -> Result<Self> {
        Ok(Self { writable: false, ..self.view(0, self.size)? })
    }

    pub fn free(&self) -> Result<()> {
        ensure!(
            self.allocation.loan.is_none(),
            InvalidArgument,
            "{self} is lent, and cannot be freed"
        );
        ensure!(
            !self.allocation.is_variable,
            InvalidArgument,
            "{self} is a module's variable, and cannot be freed"
        );
        self.for_writing()?;
        self.ready()?;
        match &self.allocation.life {
            Life::Plain { block, .. } => *block.lock() = None,
            Life::Graph(life) => life.end(None),
        }
        Ok(())
    }

    /// The view for an operation that needs no more than this buffer's right.
    pub(crate) fn for_reading(&self) -> Result<View> {
        let Self { offset, size, writable, .. } = *self;
        Ok(View {
            block: self.block()?,
            label: self.allocation.label.clone(),
            offset,
            size,
            writable,
        })
    }

    /// Whether this is the very view that [`for_reading`](Self::for_reading) gave earlier, and still lives. A graph's
    /// allocation has many lives, so for that the answer is no.
    pub(crate) fn is_still(&self, earlier: &View) -> bool {
        let Life::Plain { block, .. } = &self.allocation.life else { return false };
        Arc::ptr_eq(&self.allocation.label, &earlier.label)
            && (self.offset, self.size, self.writable)
                == (earlier.offset, earlier.size, earlier.writable)
            && block.lock().is_some()
    }

    pub(crate) fn for_writing(&self) -> Result<View> {
        let view = self.for_reading()?;
        ensure!(self.writable, ReadOnly, "this view of {self} is read-only");
        self.note_write();
        Ok(view)
    }

    /// An operation has been made that can write this view, if that has the right.
    pub(crate) fn note_write(&self) {
        if let Some(may_have_changed) = self.allocation.loan.as_ref().filter(|_| self.writable) {
            may_have_changed.store(true, Ordering::Relaxed);
        }
    }

    /// Whether it is of a loan that the call may have written.
    pub fn may_have_changed(&self) -> bool {
        self.allocation.loan.as_ref().is_some_and(|it| it.load(Ordering::Relaxed))
    }

    /// Its offset from the last multiple of 256 bytes before its allocation, where a loan need not start.
    pub(crate) fn aligned_offset(&self) -> Result<u64> {
        Ok(self.block()?.address % ALIGNMENT + self.offset)
    }
}

impl fmt::Display for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "buffer `{}`", self.allocation.label)
    }
}
