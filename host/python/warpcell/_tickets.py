"""The caller's side of a job on Ray: its line of JSON, and its files in the object store."""

import json
import os
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import ray

from . import _native
from ._errors import Error, Refused

Jobs = Iterable[Mapping[str, Any]] | str | os.PathLike[str]
Verdict = dict[str, Any]
_KEPT_FILES = 64


@dataclass
class Parcel:
    """A job that is ready to go to an actor."""

    ticket: _native.Ticket
    line: int
    text: bytes
    sources: list[Any]
    """A reference to the contents of each file that it reads."""
    losses: int = 0


def fail(ticket: _native.Ticket, error: Error) -> Verdict:
    return ticket.fail(error.status, error.code, error.message)


def parcels(jobs: Jobs, policy: _native.Policy) -> Iterator[Parcel | Verdict]:
    """A job that cannot be sent comes as its verdict."""
    intake, store = _native.Intake(policy), _FileStore()
    for line, text, refusal in _lines(jobs):
        ticket = intake.admit(line, text)
        try:
            if refusal:
                raise refusal
            sources = [
                store.put(path, reading, partial(ticket.read, position))
                for position, (path, reading) in enumerate(ticket.check())
            ]
        except Error as error:
            yield fail(ticket, error)
        else:
            yield Parcel(ticket, line, text, sources)


def _lines(jobs: Jobs) -> Iterator[tuple[int, bytes, Refused | None]]:
    """A dictionary that JSON cannot hold comes with why, and with a line that has only its id."""
    if isinstance(jobs, str | os.PathLike):
        yield from ((line, text, None) for line, text in _native.JobLines(jobs))
        return
    for line, job in enumerate(jobs, 1):
        try:
            text, refusal = json.dumps(_plain(job), default=str, allow_nan=False), None
        except (RecursionError, TypeError, ValueError) as cause:
            name = job.get("id") if isinstance(job, Mapping) else None
            text = json.dumps({"id": name if isinstance(name, str | int | float) else None})
            refusal = Refused("bad-input", str(cause))
        yield line, text.encode(), refusal


def _plain(value: object) -> object:
    """Any mapping may stand for an object, and a path for its text, even as a key."""
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class _FileStore:
    """Many jobs read the same file, which is sent once for as long as it does not change."""

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[str, int, int, int], Any] = OrderedDict()

    def put(self, path: Path, reading: str, read: Callable[[], object]) -> Any:
        try:
            status = path.stat()
        except (OSError, ValueError):
            return ray.put(read())  # Reading gives the refusal in the words of `batch`.
        key = (reading, status.st_ino, status.st_mtime_ns, status.st_size)
        if key not in self._kept:
            self._kept[key] = ray.put(read())
        self._kept.move_to_end(key)
        if len(self._kept) > _KEPT_FILES:
            self._kept.popitem(last=False)
        return self._kept[key]
