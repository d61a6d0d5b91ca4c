"""Jobs as a caller gives them, on their way to the lines of JSON that a batch reads."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from . import _native
from ._arrays import Writable
from ._errors import Error, Refused

Jobs = Iterable[Mapping[str, Any]] | Mapping[str, Any] | str | os.PathLike[str]
Verdict = dict[str, Any]


def fail(ticket: _native.Ticket, error: Error) -> Verdict:
    return ticket.fail(error.status, error.code, error.message)


class Taken(NamedTuple):
    """One job of a line. A line with a matrix has one for each combination."""

    ticket: _native.Ticket
    refusal: Refused | None
    """Why the caller's dictionary could not become a line."""
    origin: tuple[int, bytes, int]
    """The line's number and text, and the job's place among its jobs."""


def take_each(jobs: Jobs, policy: _native.Policy) -> Iterator[Taken]:
    intake = _native.Intake(policy)
    for line, text, refusal in _lines_of(jobs):
        tickets = intake.admit(line, text)
        for index in range(len(tickets)):
            yield Taken(tickets[index], refusal, (line, text, index))


def _lines_of(jobs: Jobs) -> Iterator[tuple[int, bytes, Refused | None]]:
    """A dictionary that JSON cannot hold comes with why, and with a line that has only its id."""
    if isinstance(jobs, Mapping):
        jobs = [jobs]
    if isinstance(jobs, str | os.PathLike):
        yield from ((line, text, None) for line, text in _native.JobLines(jobs))
        return
    for line, job in enumerate(jobs, 1):
        try:
            text, refusal = json.dumps(_plain(job), default=_as_text, allow_nan=False), None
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


def _as_text(value: object) -> str:
    """The text of a value that JSON lacks. An array's would pass for the name of a file."""
    if isinstance(value, bytes | Writable) or getattr(value, "ndim", 0) > 0:
        raise TypeError("a job names its arrays and its plugin as files; save this one first")
    return str(value)
