"""Maps the jobs of `warpcell batch` over a Ray cluster. It needs the extra `ray`."""

import json
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayActorError

from ._batch import Batch
from ._errors import Error, Refused
from ._parcel import Json, Parcel
from ._runtime import Policy, settings_of

__all__ = ["map"]

_ATTEMPTS = 3
_KEPT_FILES = 64


class _Runner:
    def __init__(self, options: list[str], policy_file: bytes) -> None:
        self._batch = Batch(options, policy_file)

    def run(
        self, job: Json, files: dict[str, Any], written: list[str]
    ) -> tuple[Json, dict[str, bytes]] | Error:
        contents = dict(zip(files, ray.get(list(files.values())), strict=True))
        try:
            return self._batch.run(job, contents, written)
        except Error as error:
            return error

    def close(self) -> None:
        self._batch.close()


@dataclass
class _Task:
    id: object
    line: int
    parcel: Parcel
    files: dict[str, Any]
    attempts: int = 0


def map(
    jobs: Iterable[Mapping[str, Any]] | str | PathLike[str],
    *,
    device: str = "auto",
    actors: int | None = None,
    policy: Policy = None,
) -> Iterator[Json]:
    """Yields one verdict for each job, as they end. `jobs` are dictionaries, or a `.jsonl` file.

    Files are read and written here, and travel through the object store. `device` is `cuda`,
    `cpu[:PROFILE]` or `auto`. There is an actor for each GPU of the cluster, or for each CPU,
    unless `actors` says how many. If one dies, another runs its job again.
    """
    if not ray.is_initialized():
        ray.init()
    resources = ray.cluster_resources()
    device = ("cuda" if resources.get("GPU") else "cpu") if device == "auto" else device
    on_gpus = device.startswith("cuda")
    available = int(resources.get("GPU" if on_gpus else "CPU", 0))
    if not available:
        raise Error("no-device", f"the cluster has nothing to run {device} on")
    if actors is not None and actors < 1:
        raise ValueError("there must be at least one actor")

    options, policy_file = ["--device", device], b""
    if isinstance(policy, Mapping):
        options += [f"--set={key}={value}" for key, value in settings_of(policy)]
    elif policy is not None:
        policy_file = Path(policy).read_bytes()
    runner: Any = ray.remote(num_cpus=int(not on_gpus), num_gpus=int(on_gpus))(_Runner)
    return _spread(_tasks(jobs), min(actors or available, available), runner, options, policy_file)


def _spread(
    tasks: Iterator[_Task | Json], count: int, runner: Any, *setup: object
) -> Iterator[Json]:
    idle: list[Any] = []
    running: dict[Any, tuple[Any, _Task]] = {}
    again: deque[_Task] = deque()
    try:
        while True:
            while len(running) < count and (
                task := again.popleft() if again else next(tasks, None)
            ):
                if not isinstance(task, _Task):
                    yield task
                    continue
                actor = idle.pop() if idle else runner.remote(*setup)
                task.attempts += 1
                reply = actor.run.remote(task.parcel.job, task.files, list(task.parcel.written))
                running[reply] = actor, task
            if not running:
                return
            (reply,), _ = ray.wait(list(running))
            actor, task = running.pop(reply)
            try:
                outcome = ray.get(reply)
            except RayActorError:
                outcome = Error("worker-lost", f"its actor died {task.attempts} times")
            if not isinstance(outcome, Error):
                idle.append(actor)
                yield _conclude(task, *outcome)
                continue
            ray.kill(actor)
            if outcome.code != "worker-lost":
                raise outcome
            if task.attempts < _ATTEMPTS:
                again.append(task)
            else:
                yield _failure(task.id, task.line, outcome)
    finally:
        everyone = idle + [actor for actor, _ in running.values()]
        if ray.is_initialized():
            ray.wait([actor.close.remote() for actor in idle], num_returns=len(idle), timeout=5)
            for actor in everyone:
                ray.kill(actor)


def _tasks(jobs: Iterable[Mapping[str, Any]] | str | PathLike[str]) -> Iterator[_Task | Json]:
    """A job that cannot be sent comes as its verdict."""

    @lru_cache(_KEPT_FILES)
    def put(path: Path, _version: tuple[int, int, int]) -> Any:
        return ray.put(path.read_bytes())

    def fetch(path: Path) -> Any:
        status = path.stat()
        return put(path, (status.st_ino, status.st_mtime_ns, status.st_size))

    first_lines: dict[object, int] = {}
    for line, job in _read(jobs) if isinstance(jobs, str | PathLike) else enumerate(jobs, 1):
        name = job.get("id") if isinstance(job, Mapping) else None
        try:
            if isinstance(name, bool) or not isinstance(name, str | int | float):
                name = None
                raise Refused("bad-input", "a job is an object with an `id`: a string or a number")
            if (first := first_lines.setdefault(name, line)) != line:
                raise Refused("duplicate-id", f"the id {name!r} is also that of line {first}")
            parcel = Parcel(job)
            yield _Task(name, line, parcel, parcel.load(fetch))
        except Refused as error:
            yield _failure(name, line, error)


def _read(path: str | PathLike[str]) -> Iterator[tuple[int, Any]]:
    with open(path, "rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                yield number, json.loads(line)
            except (ValueError, RecursionError):
                if line.strip():
                    yield number, None


def _conclude(task: _Task, verdict: Json, contents: dict[str, bytes]) -> Json:
    try:
        if verdict["status"] == "ok":
            task.parcel.save(contents)
    except Error as error:
        return _failure(task.id, task.line, error)
    return dict(task.parcel.restore(verdict), id=task.id, line=task.line)


def _failure(name: object, line: int, error: Error) -> Json:
    cause = {"code": error.code, "message": error.message}
    return {"id": name, "status": error.status, "device": None, **cause, "log": "", "line": line}
