"""Maps the jobs of `warpcell batch` over a Ray cluster. It needs the extra `ray`."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import ray
from ray.exceptions import NodeDiedError, OutOfMemoryError, RayActorError, WorkerCrashedError

from . import _native, _worker
from ._errors import Error
from ._job_lines import Jobs, Verdict, fail
from ._runtime import LOGGER, Policy, read_policy
from ._tickets import Parcel, parcels

__all__ = ["map"]

_ATTEMPTS = 3
_LOSSES = (RayActorError, OutOfMemoryError, NodeDiedError, WorkerCrashedError)
_PATIENCE_SECONDS = 30


def map(
    jobs: Jobs, *, device: str = "auto", actors: int | None = None, policy: Policy = None
) -> Iterator[Verdict]:
    """Yields one verdict for each job, as they end. `jobs` are dictionaries, or a `.jsonl` file.

    Files are read and written here, and travel through the object store. `device` is `cuda`,
    `cpu[:PROFILE]` or `auto`. There is an actor for each free GPU of the cluster, or for each free
    CPU, unless `actors` says how many. If one dies, another runs its job again.
    """
    if not ray.is_initialized():
        ray.init()
    resources = ray.cluster_resources()
    device = ("cuda" if resources.get("GPU") else "cpu") if device == "auto" else device
    total = int(resources.get("GPU" if device.startswith("cuda") else "CPU", 0))
    if not total:
        raise Error("no-device", f"the cluster has nothing to run {device} on")
    if actors is not None and actors < 1:
        raise ValueError("there must be at least one actor")
    return _map(jobs, device, min(actors or total, total), policy)


def _map(jobs: Jobs, device: str, size: int, policy: Policy) -> Iterator[Verdict]:
    read = read_policy(policy)
    pool, coming = _Pool(device, read, size), parcels(jobs, read)
    try:
        while True:
            while pool.has_room() and (item := next(coming, None)):
                if isinstance(item, Parcel):
                    pool.waiting.append(item)
                else:
                    yield item
            if not pool.waiting and not pool.running:
                return
            if verdict := pool.step():
                yield verdict
    finally:
        pool.close()


class _Actor:
    """Has a confined worker for each device that its jobs name. They die with it."""

    def start(self, device: str, settings: list[tuple[str, str]]) -> Error | None:
        try:
            command = _worker.command(_native.__file__)
            self._runner = _native.Runner(command, device, _native.Policy(None, settings))
        except Error as error:
            return error
        if gap := self._runner.confinement_gap:
            LOGGER.warning("the worker is not confined: %s", gap)
        return None

    def run(
        self, origin: tuple[int, bytes, int], sources: list[Any]
    ) -> tuple[Verdict, list[Any], bytes | None]:
        return self._runner.run(*origin, ray.get(sources))


class _Pool:
    """A job goes only to an actor that has started, since others may hold what a new one needs."""

    def __init__(self, device: str, policy: _native.Policy, size: int) -> None:
        on_gpus = device.startswith("cuda")
        self._actor: Any = ray.remote(num_cpus=int(not on_gpus), num_gpus=int(on_gpus))(_Actor)
        self._setup = device, policy.settings()
        self._size = size
        self._idle: list[Any] = []
        self._starting: dict[Any, Any] = {}
        self.waiting: deque[Parcel] = deque()
        self.running: dict[Any, tuple[Any, Parcel]] = {}

    def has_room(self) -> bool:
        return len(self.waiting) + len(self.running) < self._size

    def step(self) -> Verdict | None:
        """Gives out the jobs that wait, and waits for an actor to start or to end one."""
        while self.waiting and self._idle:
            actor, parcel = self._idle.pop(), self.waiting.popleft()
            self.running[actor.run.remote(parcel.origin, parcel.sources)] = actor, parcel
        while len(self._starting) < len(self.waiting):
            actor = self._actor.remote()
            self._starting[actor.start.remote(*self._setup)] = actor
        replies, _ = ray.wait([*self.running, *self._starting], timeout=_PATIENCE_SECONDS)
        if replies:
            return (
                self._end_job(replies[0])
                if replies[0] in self.running
                else self._enlist(replies[0])
            )
        if not self.running:
            LOGGER.warning("no actor has started yet; others may hold the cluster's CPUs or GPUs")
        return None

    def _enlist(self, reply: Any) -> Verdict | None:
        actor = self._starting.pop(reply)
        try:
            error = ray.get(reply)
        except _LOSSES as cause:
            error = Error("worker-lost", type(cause).__name__)
        if error is None:
            self._idle.append(actor)
            return None
        ray.kill(actor)
        if error.code != "worker-lost":
            raise error
        # A job bears the loss, so that the map ends even if no actor ever lives.
        return self._retry(self.waiting.popleft(), error.message) if self.waiting else None

    def _end_job(self, reply: Any) -> Verdict | None:
        actor, parcel = self.running.pop(reply)
        try:
            verdict: Verdict
            verdict, arrays, trace = ray.get(reply)
        except _LOSSES as cause:
            ray.kill(actor)
            return self._retry(parcel, type(cause).__name__)
        self._idle.append(actor)
        try:
            if trace is not None:
                parcel.ticket.save_trace(trace)
            if verdict["status"] == "ok":
                parcel.ticket.save(arrays)
        except Error as error:
            return fail(parcel.ticket, error)
        return verdict

    def _retry(self, parcel: Parcel, cause: str) -> Verdict | None:
        parcel.losses += 1
        if parcel.losses < _ATTEMPTS:
            self.waiting.append(parcel)
            return None
        message = f"its actor died {parcel.losses} times; the last cause was {cause}"
        return fail(parcel.ticket, Error("worker-lost", message))

    def close(self) -> None:
        if ray.is_initialized():
            busy = (actor for actor, _ in self.running.values())
            for actor in [*self._idle, *self._starting.values(), *busy]:
                ray.kill(actor)
