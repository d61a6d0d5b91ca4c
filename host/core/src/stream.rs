//! Streams: live ones run work, recording ones add it to a graph.

use std::mem;
use std::sync::Arc;

use smallvec::SmallVec;
use warpcell_device::{Result, ensure, error};

use crate::graph::Recorder;
use crate::observe::Step;
use crate::queue::{Point, QueueKey};
use crate::usage::LaunchCount;
use crate::work::Subject;
use crate::{Buffer, NodeId, Scope, Work};

#[derive(Clone)]
pub struct Stream(pub(crate) Target);

#[derive(Clone)]
pub(crate) enum Target {
    Live(QueueKey),
    Recording(Arc<Recorder>),
}

impl Stream {
    pub(crate) fn live(key: QueueKey) -> Self {
        Self(Target::Live(key))
    }

    pub fn id(&self) -> u64 {
        match &self.0 {
            Target::Live(key) => *key.id,
            Target::Recording(recorder) => recorder.id,
        }
    }

    pub fn priority(&self) -> i32 {
        if let Target::Live(key) = &self.0 { key.priority } else { 0 }
    }

    pub(crate) fn recorder(&self) -> Result<&Recorder> {
        match &self.0 {
            Target::Recording(recorder) => Ok(recorder),
            Target::Live(_) => {
                Err(error!(InvalidArgument, "this needs a stream that records a graph"))
            }
        }
    }

    pub fn last_node(&self) -> Option<NodeId> {
        match &self.0 {
            Target::Live(_) => None,
            Target::Recording(recorder) => recorder.last_node(),
        }
    }

    pub(crate) fn queue(&self) -> Result<u64> {
        match &self.0 {
            Target::Live(key) => Ok(*key.id),
            Target::Recording(_) => Err(error!(
                InvalidArgument,
                "this needs a live stream, not one that records a graph"
            )),
        }
    }
}

impl Scope {
    pub fn create_stream(&mut self, priority: i32) -> Result<Stream> {
        let priority = priority.clamp(1 - self.info().stream_priorities as i32, 0);
        let charge = self.charge(|quotas| &quotas.streams, 1)?;
        let id = self.new_id();
        Ok(Stream::live(self.queues.add(id, priority, charge)?))
    }

    pub fn enqueue(&mut self, stream: &Stream, mut work: Work) -> Result<()> {
        let queue = match &stream.0 {
            Target::Live(key) => *key.id,
            Target::Recording(recorder) => return self.add_node(recorder, work),
        };
        if let Subject::Kernel(_) = work.subject {
            self.admit_launch()?;
        }
        // The operation holds the blocks. The allocations go as soon as the plugin drops them.
        let buffers = mem::take(&mut work.buffers);
        self.use_on(queue, &buffers, |scope| {
            scope.count_launches(LaunchCount::of(&work.op));
            if let Subject::Record(event) = &work.subject {
                event.set_recorded();
            }
            if !scope.goes_stepwise() {
                scope.note_step(queue, Step::Work(&work, &work.op, None));
                let (op, keeper) = work.into_queued();
                return scope.queues.submit(queue, op, keeper);
            }
            let step = Step::Work(&work, &work.op, None);
            let (op, keeper) = work.clone().into_queued();
            scope.take_live_step(queue, step, |scope| scope.queues.submit(queue, op, keeper))
        })
    }

    /// Queues a use of live buffers after their zeroing. Without that order, another stream could
    /// see what a block's last owner left in it.
    pub(crate) fn use_on(
        &mut self,
        queue: u64,
        buffers: &[Buffer],
        submit: impl FnOnce(&mut Self) -> Result<Point>,
    ) -> Result<()> {
        let ready: SmallVec<[Point; 4]> =
            buffers.iter().map(Buffer::ready).collect::<Result<_>>()?;
        ready.into_iter().try_for_each(|point| self.queues.order_after(queue, point))?;
        if let Some(sanitizer) = self.sanitizer() {
            sanitizer.resume(queue);
            buffers.iter().for_each(|buffer| sanitizer.follow(buffer.id()));
            sanitizer.save(queue);
        }
        let point = submit(self)?;
        buffers
            .iter()
            .filter_map(Buffer::graph_life)
            .for_each(|life| life.note_use(point, &self.queues));
        Ok(())
    }

    pub fn synchronize(&mut self, stream: &Stream) -> Result<()> {
        self.queues.synchronize(stream.queue()?)?;
        self.check()?;
        self.note_wait(Some(stream.id()))
    }

    pub fn report_progress(&mut self, stream: &Stream, done: u64, total: u64) -> Result<()> {
        ensure!(done <= total, InvalidArgument, "{done} parts are more than the total of {total}");
        self.queues.report_progress(stream.queue()?, done, total)
    }
}
