"""The caller's side of a job on Ray: its line of JSON, and its files in the object store."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import ray

from . import _native
from ._errors import Error
from ._job_lines import Jobs, Verdict, fail, take_each

_KEPT_FILES = 64


@dataclass
class Parcel:
    """A job that is ready to go to an actor."""

    ticket: _native.Ticket
    origin: tuple[int, bytes, int]
    """What the actor makes the same ticket from."""
    sources: list[Any]
    """A reference to the contents of each file that it reads."""
    losses: int = 0


def parcels(jobs: Jobs, policy: _native.Policy) -> Iterator[Parcel | Verdict]:
    """A job that cannot be sent comes as its verdict."""
    store = _FileStore()
    for ticket, refusal, origin in take_each(jobs, policy):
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
            yield Parcel(ticket, origin, sources)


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
