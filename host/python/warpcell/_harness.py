"""Runs a call under observation, for tests and for traces."""

import copy
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from . import _native
from ._errors import Error
from ._plugin import Output, Plugin
from ._runtime import Launched, Runtime

Result = TypeVar("Result")
Subject = TypeVar("Subject", Plugin, Runtime)


class Operation(NamedTuple):
    """Something that a stream did. `kind` is such as `kernel`, `copy`, `prefetch` or `alloc`."""

    kind: str
    name: str
    stream: int
    bytes: int
    time: tuple[float, float] | None
    """Its start and end on the device, in seconds. Known only in a trace."""


class Pages(NamedTuple):
    """What the CPU device's model says has happened to the pages of one buffer."""

    name: str
    kind: str
    device_faults: int
    host_faults: int
    migrated_to_device: int
    migrated_to_host: int
    remote_accesses: int


@dataclass(frozen=True, kw_only=True)
class Observed(Generic[Result]):
    """How a call ended, and what it did until then. It has either a `result` or an `error`."""

    result: Result | None
    error: Error | None
    operations: list[Operation]
    """The first 262,144, in the order in which they were queued."""
    counts: dict[str, int]
    """Of all operations, by kind."""
    pages: list[Pages]
    peak_bytes: dict[str, int]
    """Of `device`, `pinned` and `pageable` memory."""
    counters: list[dict[str, Any]]
    """With `Harness(counters=True)`, those of each kernel, as a verdict has them."""
    warnings: list[str]
    _observer: _native.Observer | None = field(repr=False, compare=False)

    @property
    def page_faults(self) -> int:
        return sum(it.device_faults + it.host_faults for it in self.pages)

    @property
    def pages_migrated(self) -> int:
        return sum(it.migrated_to_device + it.migrated_to_host for it in self.pages)

    def save_trace(self, path: str | PathLike[str]) -> None:
        """Writes its timeline in the Trace Event format, which Perfetto opens."""
        if self._observer is None:
            raise ValueError("a trace needs `Harness(trace=True)`")
        Path(path).write_bytes(self._observer.trace("call"))


@dataclass(frozen=True, kw_only=True)
class Harness:
    """Runs each call in a fresh instance, and says what that did, also if it failed.

    `sanitize` and `counters` need the CPU device. `trace` times each operation. `fail_allocation`
    and `fail_launch` refuse the plugin's Nth allocation or launch, counted from 1.
    """

    sanitize: bool = False
    trace: bool = False
    counters: bool = False
    fail_allocation: int | None = None
    fail_launch: int | None = None

    def call(self, plugin: Plugin, *arguments: Any, **options: Any) -> Observed[Output]:
        """As `plugin.call(...)`."""
        return self._observe(plugin, lambda it: it.call(*arguments, **options))

    def call_function(self, plugin: Plugin, *arguments: Any, **options: Any) -> Observed[Output]:
        """As `plugin.call_function(...)`."""
        return self._observe(plugin, lambda it: it.call_function(*arguments, **options))

    def run(self, plugin: Plugin, *arguments: Any, **options: Any) -> Observed[Output]:
        """As `plugin.run(...)`."""
        return self._observe(plugin, lambda it: it.run(*arguments, **options))

    def test(self, plugin: Plugin, name: str) -> Observed[Output]:
        """Runs one of `plugin.tests()`."""
        return self._observe(plugin, lambda it: it._test(name))

    def launch(self, runtime: Runtime, *arguments: Any, **options: Any) -> Observed[Launched]:
        """As `runtime.launch(...)`."""
        return self._observe(runtime, lambda it: it.launch(*arguments, **options))

    def _observe(self, subject: Subject, work: Callable[[Subject], Result]) -> Observed[Result]:
        observer = _native.Observer(
            self.sanitize, self.trace, self.counters, self.fail_allocation, self.fail_launch
        )
        watched = copy.copy(subject)
        watched._observer = observer
        result, error = None, None
        try:
            result = work(watched)
        except Error as raised:
            error = raised
        if (notes := observer.notes()) is None:
            # Its arguments were refused, so there was nothing to see.
            assert error is not None
            raise error
        return Observed(
            result=result,
            error=error,
            operations=list(map(Operation._make, notes["operations"])),
            counts=dict(notes["counts"]),
            pages=list(map(Pages._make, notes["pages"])),
            peak_bytes=dict(notes["peak_bytes"]),
            counters=json.loads(notes["counters"]),
            warnings=notes["warnings"],
            _observer=observer if self.trace else None,
        )
