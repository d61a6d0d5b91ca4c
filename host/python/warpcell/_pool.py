"""Runs the jobs of `warpcell batch` in confined workers on this machine."""

import asyncio
import threading
from collections.abc import AsyncIterator, Generator, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from typing import Any

from . import _native, _worker
from ._errors import Error
from ._job_lines import Jobs, Verdict, fail, take_each
from ._runtime import LOGGER, Policy, read_policy


class Submission:
    """A job that a `Pool` has taken. In a coroutine, `await` it for its verdict."""

    def __init__(self, verdict: Future[Verdict], cancel: _native.Cancel) -> None:
        self._verdict, self._cancel = verdict, cancel

    def cancel(self) -> None:
        """Ends the job, whether it waits or runs. Unless it is done, its verdict is `cancelled`."""
        self._cancel.cancel()

    def done(self) -> bool:
        return self._verdict.done()

    def result(self, timeout: float | None = None) -> Verdict:
        """Waits for its verdict. Past `timeout` seconds this raises, and the job goes on."""
        return self._verdict.result(timeout)

    def __await__(self) -> Generator[Any, None, Verdict]:
        """To cancel the task that waits cancels the job."""
        try:
            return (yield from asyncio.shield(asyncio.wrap_future(self._verdict)).__await__())
        except asyncio.CancelledError:
            self.cancel()
            raise


class Pool:
    """Confined worker processes, each of which runs one job at a time. Threads may share it.

    A job is a dictionary with the keys of a batch's line. Its `texts` may hold its sources. Every
    job gets one verdict, also a job that is refused or whose worker dies. Leaving a `with` block
    closes the pool.
    """

    def __init__(
        self,
        device: str = "auto",
        policy: Policy = None,
        *,
        workers: int = 1,
        sanitize: bool = False,
    ) -> None:
        if workers < 1:
            raise ValueError("there must be at least one worker")
        if sanitize and device.strip().lower() == "auto":
            device = "cpu"
        # A worker says whether it can sanitize only at its first job.
        if sanitize and not device.strip().lower().startswith("cpu"):
            raise ValueError(f"the sanitizer needs the CPU device, not {device}")
        self._policy, self._size = read_policy(policy), workers
        command = _worker.command(_native.__file__)
        self._crew = _native.Crew(command, device, self._policy, sanitize)
        self._threads = ThreadPoolExecutor(workers, "warpcell-pool")
        self._own = threading.local()
        self._unfinished: set[Submission] = set()
        first = self._threads.submit(self._own_worker).result()
        self.device: str = first.device
        """Its full name, such as `cuda:0` or `cpu:h100`."""
        if first.confinement_gap:
            LOGGER.warning("the workers are not confined: %s", first.confinement_gap)

    def submit(self, job: Mapping[str, Any]) -> Submission:
        """Takes one job, and returns at once."""
        if isinstance(job, Mapping) and job.get("matrix") is not None:
            raise ValueError("a job with a `matrix` has many verdicts; give it to `map`")
        [submission] = self._submit_each([job])
        return submission

    def map(self, jobs: Jobs) -> Generator[Verdict, None, None]:
        """Yields one verdict for each job, as they end. `jobs` are dictionaries, or a file of them.

        It takes jobs only as there is room for them. To close it early cancels those that it took.
        """
        with closing(self._windows(jobs)) as windows:
            for taken in windows:
                done, _ = wait(taken, return_when=FIRST_COMPLETED)
                yield from (verdict.result() for verdict in done)
                taken -= done

    async def map_async(self, jobs: Jobs) -> AsyncIterator[Verdict]:
        """As `map`, for `async for`."""
        with closing(self._windows(jobs)) as windows:
            for taken in windows:
                ends = [asyncio.wrap_future(verdict) for verdict in taken]
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
                for verdict in [verdict for verdict in taken if verdict.done()]:
                    taken.remove(verdict)
                    yield verdict.result()

    def close(self) -> None:
        """Cancels the jobs that are not done, and ends the workers."""
        for submission in list(self._unfinished):
            submission.cancel()
        self._threads.shutdown()

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _windows(self, jobs: Jobs) -> Generator[set[Future[Verdict]], None, None]:
        """Tops up one set of verdicts to come, as long as the caller takes some out each time."""
        submissions: dict[Future[Verdict], Submission] = {}
        taken: set[Future[Verdict]] = set()
        coming = self._submit_each(jobs)
        try:
            while True:
                submissions = {verdict: submissions[verdict] for verdict in taken}
                while len(taken) < 2 * self._size and (submission := next(coming, None)):
                    submissions[submission._verdict] = submission
                    taken.add(submission._verdict)
                if not taken:
                    return
                yield taken
        finally:
            for submission in submissions.values():
                submission.cancel()

    def _submit_each(self, jobs: Jobs) -> Iterator[Submission]:
        for ticket, refusal, _ in take_each(jobs, self._policy):
            yield self._submit(ticket, refusal)

    def _submit(self, ticket: _native.Ticket, refusal: Error | None) -> Submission:
        cancel = _native.Cancel()
        submission = Submission(self._threads.submit(self._run, ticket, refusal, cancel), cancel)
        self._unfinished.add(submission)
        submission._verdict.add_done_callback(lambda _: self._unfinished.discard(submission))
        return submission

    def _run(
        self, ticket: _native.Ticket, refusal: Error | None, cancel: _native.Cancel
    ) -> Verdict:
        try:
            return fail(ticket, refusal) if refusal else self._own_worker().run(ticket, cancel)
        except Error as error:
            return fail(ticket, error)

    def _own_worker(self) -> _native.PoolWorker:
        """A worker dies with the thread that started it, so each thread of the pool has its own."""
        if not hasattr(self._own, "worker"):
            self._own.worker = self._crew.start_worker()
        worker: _native.PoolWorker = self._own.worker
        return worker
