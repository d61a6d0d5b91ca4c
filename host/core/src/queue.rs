//! Work in flight. It is kept in batches, each ending in a mark on its stream, which tells when
//! the batch's operands can go and keeps the depth below that at which a driver blocks.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{mem, ptr, thread};

use smallvec::SmallVec;
use warpcell_device::{
    self as device, Block, Code, Error, Launch, Op, QueueTime, Result, Tenant, Watch, error,
};

use crate::Charge;
use crate::watchdog::Leash;

/// Takes the parts done and their total.
pub type ProgressSink = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// Names a queue, which stays until its key is dropped and its work is done.
#[derive(Clone)]
pub(crate) struct QueueKey {
    pub id: Arc<u64>,
    pub priority: i32,
}

/// The end of one batch of one queue.
#[derive(Clone, Copy)]
pub(crate) struct Point {
    queue: u64,
    batch: u64,
}

impl Point {
    /// A point that nothing need wait for, since no queue has its id.
    pub const REACHED: Self = Self { queue: 0, batch: 0 };

    pub fn shares_queue(self, other: Self) -> bool {
        self.queue == other.queue
    }
}

/// Any object, held only so that it lives.
pub(crate) type Keeper = Arc<dyn Send + Sync>;

/// What must outlive a piece of queued work.
#[expect(dead_code, reason = "these are only held, then dropped")]
pub(crate) enum Held {
    /// An operation, with what it counted against the queue, and what keeps its kernel.
    Op {
        op: Op,
        weight: u32,
        keeper: Option<Keeper>,
    },
    Block(Arc<Block>),
    Shared(Keeper),
}

#[derive(Default)]
struct Batch {
    /// Rises across all queues of the instance.
    number: u64,
    weight: u32,
    held: Vec<Held>,
    /// Another stream may come to wait for this batch, and should not wait for later kernels.
    ends_before_work: bool,
    progress: Option<(u64, u64)>,
    /// It is one kernel alone, which must end before a display's watchdog would end it.
    is_timed_kernel: bool,
}

/// A launch of an open batch, which can be queued once more as long as nothing else is queued first.
pub(crate) struct Repeat {
    queue: usize,
    /// Its place among what the batch holds.
    position: usize,
    weight: u32,
}

struct Queue {
    id: u64,
    key: Weak<u64>,
    stream: Box<dyn device::Stream>,
    open: Option<Batch>,
    closed: VecDeque<(Batch, Arc<dyn device::Event>)>,
    /// For other queues, the latest batch that this one already waits for.
    follows: SmallVec<[Point; 2]>,
    _charge: Charge,
}

impl Queue {
    fn close_batch(&mut self) -> Result<()> {
        if self.open.is_some() {
            let mark = self.stream.mark()?;
            self.closed.extend(self.open.take().map(|batch| (batch, mark)));
        }
        Ok(())
    }

    fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.closed.iter().map(|(batch, _)| batch).chain(&self.open)
    }

    fn is_idle(&self) -> bool {
        self.open.is_none() && self.closed.is_empty()
    }

    fn has_settled(&mut self, watch: &Watch) -> bool {
        let waited = self
            .close_batch()
            .and_then(|()| self.closed.back().map_or(Ok(()), |(_, mark)| mark.wait(watch)));
        // A lost device runs nothing more.
        waited.err().is_none_or(|error| error.code == Code::DeviceLost)
    }
}

pub(crate) struct Queues {
    tenant: Arc<dyn Tenant>,
    queues: Vec<Queue>,
    in_flight: u32,
    limit: u32,
    last_batch: u64,
    /// How long one kernel may run, on a GPU whose display has a watchdog.
    kernel_time_limit: Option<Duration>,
    /// Set for good once a kernel has run that long.
    pub overrun: Option<Error>,
    pub watch: Watch,
    pub progress: Option<ProgressSink>,
}

impl Queues {
    /// A full queue is refilled in this many steps, so the device never runs dry.
    const BATCHES_IN_FLIGHT: u32 = 4;

    pub fn new(tenant: Arc<dyn Tenant>, limit: u32, kernel_time_limit: Option<Duration>) -> Self {
        let watch = Watch::unlimited();
        Self {
            tenant,
            queues: Vec::new(),
            in_flight: 0,
            limit,
            last_batch: 0,
            kernel_time_limit,
            overrun: None,
            watch,
            progress: None,
        }
    }

    pub fn add(&mut self, id: u64, priority: i32, charge: Charge) -> Result<QueueKey> {
        Ok(self.add_on(self.tenant.stream(priority)?, id, priority, charge))
    }

    pub fn add_on(
        &mut self,
        stream: Box<dyn device::Stream>,
        id: u64,
        priority: i32,
        charge: Charge,
    ) -> QueueKey {
        let key = Arc::new(id);
        self.queues.push(Queue {
            id,
            key: Arc::downgrade(&key),
            stream,
            open: None,
            closed: VecDeque::new(),
            follows: SmallVec::new(),
            _charge: charge,
        });
        QueueKey { id: key, priority }
    }

    pub fn has_several(&self) -> bool {
        self.queues.len() > 1
    }

    fn find(&self, id: u64) -> Option<usize> {
        self.queues.iter().position(|queue| queue.id == id)
    }

    fn index(&self, id: u64) -> Result<usize> {
        self.find(id).ok_or_else(|| error!(StaleHandle, "stream {id} is not of this instance"))
    }

    /// Queues something that may run for long. What it needs is held from before the device sees
    /// it, since a device that reports a failure may have queued a part.
    pub fn run(
        &mut self,
        id: u64,
        weight: u32,
        held: Held,
        submit: impl FnOnce(&mut dyn device::Stream, &Held, &Watch) -> Result<()>,
    ) -> Result<Point> {
        let index = self.index(id)?;
        if self.queues[index].open.as_ref().is_some_and(|batch| batch.ends_before_work) {
            self.queues[index].close_batch()?;
        }
        let point = self.admit(index, weight)?;
        let Queue { stream, open, .. } = &mut self.queues[index];
        let submitted = submit(stream.as_mut(), &held, &self.watch);
        open.get_or_insert_default().held.push(held);
        submitted.map(|()| point)
    }

    pub fn submit(&mut self, id: u64, op: Op, keeper: Option<Keeper>) -> Result<Point> {
        let may_loop = |op: &Op| matches!(op, Op::Launch(launch) if launch.has_checks());
        if self.kernel_time_limit.is_some() && may_loop(&op) {
            return self.submit_alone(id, op, keeper);
        }
        self.submit_in_batch(id, op, keeper)
    }

    fn submit_in_batch(&mut self, id: u64, op: Op, keeper: Option<Keeper>) -> Result<Point> {
        let weight = op.weight();
        self.run(id, weight, Held::Op { op, weight, keeper }, |stream, held, watch| match held {
            Held::Op { op, .. } => stream.submit(op, watch),
            _ => Ok(()),
        })
    }

    /// Gives a kernel a batch of its own, so that a wait for that batch is no longer than the kernel has run.
    fn submit_alone(&mut self, id: u64, op: Op, keeper: Option<Keeper>) -> Result<Point> {
        let index = self.index(id)?;
        self.queues[index].close_batch()?;
        let point = self.submit_in_batch(id, op, keeper)?;
        self.queues[index].open.get_or_insert_default().is_timed_kernel = true;
        self.queues[index].close_batch().map(|()| point)
    }

    /// Finds a launch among the last `count` things of a queue's open batch that is held with this keeper, and that
    /// the batch has room for once more. So a long loop still has its code chosen anew for each batch.
    pub fn find_repeat(
        &self,
        id: u64,
        count: usize,
        keeper: &(dyn Send + Sync),
        mut is_wanted: impl FnMut(&dyn Launch) -> bool,
    ) -> Option<(Repeat, &Op)> {
        let queue = self.find(id)?;
        let batch = self.queues[queue]
            .open
            .as_ref()
            .filter(|batch| !batch.ends_before_work && !self.is_full(batch))?;
        let (repeat, op) = batch.held.iter().enumerate().rev().take(count).find_map(
            |(position, held)| match held {
                Held::Op { op: op @ Op::Launch(launch), weight, keeper: Some(its) }
                    if ptr::addr_eq(&**its, keeper) && is_wanted(&**launch) =>
                {
                    Some((Repeat { queue, position, weight: *weight }, op))
                }
                _ => None,
            },
        )?;
        (repeat.weight <= self.limit.saturating_sub(self.in_flight)).then_some((repeat, op))
    }

    /// Queues what was just found. Its batch holds all that it needs already.
    pub fn repeat(&mut self, Repeat { queue, position, weight }: Repeat) -> Result<()> {
        let Queue { stream, open, .. } = &mut self.queues[queue];
        let lost = || error!(DeviceError, "the launch to repeat is no longer queued");
        let batch = open.as_mut().ok_or_else(lost)?;
        let Some(Held::Op { op, .. }) = batch.held.get(position) else { return Err(lost()) };
        batch.weight += weight;
        self.in_flight += weight;
        stream.submit(op, &self.watch)
    }

    /// Queues an allocation with its zeroing, and tells when both are done.
    pub fn allocate(
        &mut self,
        id: u64,
        zeroing: QueueTime,
        allocate: impl FnOnce(&mut dyn device::Stream, &Watch) -> Result<Block>,
    ) -> Result<(Arc<Block>, Point)> {
        let index = self.index(id)?;
        let point = self.admit(index, zeroing.saturating_add(1))?;
        let block = Arc::new(allocate(self.queues[index].stream.as_mut(), &self.watch)?);
        let batch = self.queues[index].open.get_or_insert_default();
        batch.held.push(Held::Block(block.clone()));
        batch.ends_before_work = true;
        Ok((block, point))
    }

    /// Makes the point stand for the work so far, and not for what is queued next.
    pub fn pin(&mut self, point: Point) {
        if let Some(batch) = self.find(point.queue).and_then(|i| self.queues[i].open.as_mut()) {
            batch.ends_before_work = true;
        }
    }

    /// A point that stands for the queue's work so far.
    pub fn pin_end(&mut self, id: u64) -> Result<Point> {
        let last = self.queues[self.index(id)?].batches().last();
        let point = last.map_or(Point::REACHED, |batch| Point { queue: id, batch: batch.number });
        self.pin(point);
        Ok(point)
    }

    pub fn is_pending(&self, point: Point) -> bool {
        self.find(point.queue)
            .is_some_and(|index| self.queues[index].batches().any(|it| it.number == point.batch))
    }

    /// Drops something when `point` is reached.
    pub fn hold_until(&mut self, point: Option<Point>, held: Held) {
        let Some((point, index)) = point.and_then(|point| Some((point, self.find(point.queue)?)))
        else {
            return;
        };
        let Queue { closed, open, .. } = &mut self.queues[index];
        let mut batches = closed.iter_mut().map(|(batch, _)| batch).chain(open);
        if let Some(batch) = batches.find(|batch| batch.number == point.batch) {
            batch.held.push(held);
        }
    }

    pub fn wait_for(&mut self, point: Point) -> Result<()> {
        while self.is_pending(point) {
            let index = self.index(point.queue)?;
            if self.queues[index].closed.is_empty() {
                self.queues[index].close_batch()?;
            }
            self.finish_front(index)?;
        }
        Ok(())
    }

    pub fn report_progress(&mut self, id: u64, done: u64, total: u64) -> Result<()> {
        let index = self.index(id)?;
        if self.progress.is_some() {
            self.admit(index, 1)?;
            self.queues[index].open.get_or_insert_default().progress = Some((done, total));
            self.queues[index].close_batch()?;
            self.release_finished(index)?;
        }
        Ok(())
    }

    /// Holds the later work of a queue until `point` is reached.
    pub fn order_after(&mut self, id: u64, point: Point) -> Result<()> {
        let Some(other) = self.find(point.queue).filter(|_| point.queue != id) else {
            return Ok(());
        };
        let index = self.index(id)?;
        let covers = |known: &Point| known.queue == point.queue && known.batch >= point.batch;
        if self.queues[index].follows.iter().any(covers) {
            return Ok(());
        }
        let other = &mut self.queues[other];
        if other.open.as_ref().is_some_and(|batch| batch.number == point.batch) {
            other.close_batch()?;
        }
        if let Some((_, mark)) = other.closed.iter().find(|(b, _)| b.number == point.batch) {
            let wait = Op::Wait(mark.clone());
            self.submit(id, wait, None)?;
        }
        let mut follows = mem::take(&mut self.queues[index].follows);
        follows.retain(|known| known.queue != point.queue && self.find(known.queue).is_some());
        follows.push(point);
        self.queues[index].follows = follows;
        Ok(())
    }

    /// Waits for room, and counts `weight` into the queue's open batch. Even work that does nothing takes memory while it is queued.
    fn admit(&mut self, index: usize, weight: u32) -> Result<Point> {
        let weight = weight.max(1).min(self.limit);
        if self.queues[index].open.as_ref().is_some_and(|batch| self.is_full(batch)) {
            self.queues[index].close_batch()?;
            self.release_finished(index)?;
        }
        while self.in_flight > 0 && self.in_flight + weight > self.limit {
            self.finish_oldest()?;
        }
        let queue = &mut self.queues[index];
        let batch = queue.open.get_or_insert_with(|| {
            self.last_batch += 1;
            Batch { number: self.last_batch, ..Batch::default() }
        });
        batch.weight += weight;
        self.in_flight += weight;
        Ok(Point { queue: queue.id, batch: batch.number })
    }

    fn is_full(&self, batch: &Batch) -> bool {
        batch.weight >= self.limit.div_ceil(Self::BATCHES_IN_FLIGHT)
    }

    /// If the last thing queued is the record of an event, ends its batch with that event, which saves recording another.
    pub fn close_batch_at_record(&mut self, id: u64) -> Result<()> {
        let index = self.index(id)?;
        let Queue { open, closed, .. } = &mut self.queues[index];
        if let Some(Held::Op { op: Op::Record(event), .. }) =
            open.as_ref().and_then(|it| it.held.last())
        {
            let mark = event.clone();
            closed.extend(open.take().map(|batch| (batch, mark)));
        }
        Ok(())
    }

    pub fn close_batches(&mut self) -> Result<()> {
        self.queues.iter_mut().try_for_each(Queue::close_batch)
    }

    /// Waits for the oldest batch of any queue.
    fn finish_oldest(&mut self) -> Result<()> {
        if self.queues.iter().all(|queue| queue.closed.is_empty()) {
            self.close_batches()?;
        }
        let oldest = (0..self.queues.len())
            .filter_map(|index| Some((self.queues[index].closed.front()?.0.number, index)))
            .min();
        oldest.map_or(Ok(()), |(_, index)| self.finish_front(index))
    }

    fn finish_front(&mut self, index: usize) -> Result<()> {
        if let Some((batch, mark)) = self.queues[index].closed.front() {
            match self.kernel_time_limit.filter(|_| batch.is_timed_kernel) {
                Some(limit) => self.wait_for_kernel(mark.clone(), limit)?,
                None => mark.wait(&self.watch)?,
            }
        }
        if let Some((batch, _)) = self.queues[index].closed.pop_front() {
            self.in_flight -= batch.weight;
            self.watch.note_progress();
            // A stopped device skips work, which is no progress.
            self.tenant.fault().map_or(Ok(()), Err)?;
            if let (Some(sink), Some((done, total))) = (&self.progress, batch.progress) {
                sink(done, total);
            }
        }
        Ok(())
    }

    /// The watchdog would cost the process its GPU, so the instance is stopped before that.
    fn wait_for_kernel(&mut self, end: Arc<dyn device::Event>, limit: Duration) -> Result<()> {
        // This thread may be held in the driver for as long as the kernel runs, so another keeps the time too.
        let clock = Watch::new(limit, None);
        let leash = Leash::new(clock.clone(), self.tenant.clone())?;
        self.watch.poll(|| Ok(end.is_done()? || clock.check().is_err()))?;
        if end.is_done()? && leash.release().is_none() {
            return Ok(());
        }
        self.tenant.stop();
        let overrun = error!(
            Timeout,
            "a kernel ran for {limit:?}, and this GPU drives a display whose watchdog would soon reset it (`kernels.watchdog`)"
        );
        Err(self.overrun.get_or_insert(overrun).clone())
    }

    fn release_finished(&mut self, index: usize) -> Result<()> {
        while self.queues[index].closed.front().map_or(Ok(false), |(_, mark)| mark.is_done())? {
            self.finish_front(index)?;
        }
        Ok(())
    }

    /// Lets go of the work that is done, and waits for none.
    pub fn collect_finished(&mut self) -> Result<bool> {
        self.close_batches()?;
        (0..self.queues.len()).try_for_each(|index| self.release_finished(index))?;
        Ok(self.queues.iter().all(Queue::is_idle))
    }

    pub fn synchronize(&mut self, id: u64) -> Result<()> {
        let index = self.index(id)?;
        self.queues[index].close_batch()?;
        while !self.queues[index].closed.is_empty() {
            self.finish_front(index)?;
        }
        Ok(())
    }

    /// The end of each queue's work, if it has any.
    pub fn last_marks(&mut self) -> Result<Vec<Arc<dyn device::Event>>> {
        self.queues.iter_mut().try_for_each(Queue::close_batch)?;
        Ok(self.queues.iter().filter_map(|queue| Some(queue.closed.back()?.1.clone())).collect())
    }

    /// Whether all work, also that of a failed call, has ended in time.
    pub fn settle(&mut self, watch: &Watch) -> bool {
        self.queues.iter_mut().all(|queue| queue.has_settled(watch))
    }

    pub fn ids(&self) -> Vec<u64> {
        self.queues.iter().map(|queue| queue.id).collect()
    }

    /// Waits for all work, and lets go of streams that the plugin has dropped.
    pub fn drain(&mut self) -> Result<()> {
        self.queues.iter_mut().try_for_each(Queue::close_batch)?;
        while !self.queues.iter().all(Queue::is_idle) {
            self.finish_oldest()?;
        }
        self.queues.retain(|queue| queue.key.strong_count() > 0);
        self.queues.iter_mut().for_each(|queue| queue.stream.rest());
        Ok(())
    }
}

/// Queues whose work may still run. Dropping them early would hand its memory to a stranger, so
/// unless they have settled they are leaked.
struct Unsettled(Vec<Queue>);

static REAPERS: AtomicUsize = AtomicUsize::new(0);

/// Whether work of an instance that has ended may still be running.
pub fn has_unsettled_work() -> bool {
    REAPERS.load(Ordering::SeqCst) > 0
}

impl Unsettled {
    fn settle(&mut self, watch: &Watch) {
        self.0.retain_mut(|queue| !queue.has_settled(watch));
    }
}

impl Drop for Unsettled {
    fn drop(&mut self) {
        mem::forget(mem::take(&mut self.0));
    }
}

impl Drop for Queues {
    fn drop(&mut self) {
        const GRACE: Duration = Duration::from_millis(20);
        if self.queues.iter().all(Queue::is_idle) {
            return;
        }
        self.tenant.stop();
        let mut unsettled = Unsettled(mem::take(&mut self.queues));
        unsettled.settle(&Watch::new(GRACE, None));
        if !unsettled.0.is_empty() {
            let reaper = thread::Builder::new().name("warpcell-reap".into());
            REAPERS.fetch_add(1, Ordering::SeqCst);
            drop(reaper.spawn(move || {
                unsettled.settle(&Watch::unlimited());
                REAPERS.fetch_sub(1, Ordering::SeqCst);
            }));
        }
    }
}
