//! Many copies as one operation.

use warpcell_device::{Op, Result, ensure};

use crate::managed::check_batch_size;
use crate::observe::Step;
use crate::stream::Target;
use crate::{Buffer, Scope, Stream, Work};

/// The copies that a device is given at once. A driver may queue each by itself, and blocks when its queue is full.
const RUN: usize = 128;

/// Since a batch has no order, no byte that it writes may be written again or read.
fn check_apart(copies: &[Work]) -> Result<()> {
    let mut uses = Vec::new();
    for (number, work) in (1..).zip(copies) {
        if let Op::Copy { target, source } = &work.op {
            uses.extend([(&target.view, true, number), (&source.view, false, number)]);
        }
    }
    uses.sort_by_key(|(view, ..)| (view.label.id, view.offset));
    for of_one_buffer in uses.chunk_by(|(a, ..), (b, ..)| a.label.id == b.label.id) {
        // The furthest end so far of any view and of a target, each with the number of its copy.
        let (mut used, mut written) = ((0, 0), (0, 0));
        for &(view, writes, number) in of_one_buffer {
            let (end, other) = if writes { used } else { written };
            ensure!(
                view.offset >= end,
                InvalidArgument,
                "copies {other} and {number} overlap in buffer `{}`, and a batch has no order",
                view.label
            );
            let own = (view.offset + view.size, number);
            used = used.max(own);
            if writes {
                written = written.max(own);
            }
        }
    }
    Ok(())
}

impl Scope {
    pub fn copy_batch(
        &mut self,
        stream: &Stream,
        targets: &[&Buffer],
        sources: &[&Buffer],
    ) -> Result<()> {
        let count = targets.len();
        check_batch_size(count)?;
        ensure!(
            sources.len() == count,
            InvalidArgument,
            "{count} targets need as many sources, not {}",
            sources.len()
        );
        let check = |(number, (target, source)): (usize, (&&Buffer, &&Buffer))| {
            Work::copy(target, source).map_err(|error| error.context(format_args!("copy {number}")))
        };
        let copies = (1..).zip(targets.iter().zip(sources)).map(check);
        let copies: Vec<Work> = copies.collect::<Result<_>>()?;
        check_apart(&copies)?;
        let Target::Live(key) = &stream.0 else { return self.add_all_or_none(stream, copies) };
        targets.iter().chain(sources).try_for_each(|buffer| buffer.ready().map(drop))?;
        if self.goes_stepwise() {
            return copies.into_iter().try_for_each(|work| self.enqueue(stream, work));
        }
        copies.chunks(RUN).try_for_each(|run| self.queue_run(*key.id, run))
    }

    /// Only the first node can cost more than one, or be refused for what it follows.
    fn add_all_or_none(&mut self, stream: &Stream, copies: Vec<Work>) -> Result<()> {
        let others = copies.len().saturating_sub(1) as u64;
        let mut room_for_others = Some(self.charge(|quotas| &quotas.nodes, others)?);
        for work in copies {
            self.enqueue(stream, work)?;
            drop(room_for_others.take());
        }
        Ok(())
    }

    fn queue_run(&mut self, queue: u64, copies: &[Work]) -> Result<()> {
        let buffers = Vec::from_iter(copies.iter().flat_map(|work| work.buffers.clone()));
        self.use_on(queue, &buffers, |scope| {
            let mut pairs = Vec::new();
            for work in copies {
                scope.note_step(queue, Step::Work(work, &work.op, None));
                if let Op::Copy { target, source } = &work.op {
                    pairs.push([target.clone(), source.clone()]);
                }
            }
            scope.queues.submit(queue, Op::CopyBatch(pairs), None)
        })
    }
}
