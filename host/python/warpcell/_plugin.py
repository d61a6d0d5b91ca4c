"""Plugins, their instances, and what a call gives back."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from threading import Event
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from . import _arrays, _native
from ._tensor import Tensor

if TYPE_CHECKING:
    from ._native import _Reply


class Controls(NamedTuple):
    timeout: float | None
    cancel: Event | None

    def checked(self) -> "Controls":
        if not isinstance(self.timeout, Real | None):
            raise TypeError(f"`timeout` is a number of seconds, not {self.timeout!r}")
        return self


class CallRequest(NamedTuple):
    entry: str | None
    params: list[tuple[str, str]]
    loans: list[_arrays.Loan]


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What one call used. `wall_time` is in seconds. Loans in place count in no figure."""

    wall_time: float
    launches: int
    checked_launches: int
    peak_device_bytes: int
    uploaded_bytes: int
    downloaded_bytes: int


@dataclass(frozen=True, kw_only=True)
class Output:
    """What a call gave back. `output[name]` is one of its arrays."""

    arrays: dict[str, Tensor]
    values: dict[str, bool | int | float | str]
    usage: Usage
    log: list[str]

    def __getitem__(self, name: str) -> Tensor:
        return self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)


def as_text(value: object) -> str:
    """As it would be typed on a command line."""
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


class _Callable:
    def __init__(
        self, runtime: _native.Runtime, call: "Callable[[CallRequest, Controls], _Reply]"
    ) -> None:
        self._runtime = runtime
        self._call = call

    def call(
        self,
        entry: str | None = None,
        *,
        inputs: Mapping[str, object] | None = None,
        params: Mapping[str, object] | None = None,
        timeout: float | None = None,
        stream: object = None,
        cancel: Event | None = None,
    ) -> Output:
        """Runs an entry, by default the first, and returns when all of its work is done.

        The plugin borrows `inputs` until then, and may change only those that are `writable`.
        `timeout` is in seconds. The call first waits for `stream`, and for each array's own.
        Ctrl-C ends it, and so does setting `cancel`.
        """
        loans = [_arrays.lend(self._runtime, *named) for named in (inputs or {}).items()]
        texts = [(name, as_text(value)) for name, value in (params or {}).items()]
        _arrays.follow(self._runtime, stream)
        reply = self._call(CallRequest(entry, texts, loans), Controls(timeout, cancel).checked())
        tensors, values, usage, unread, log = reply
        for name in unread:
            warnings.warn(f"the plugin never read `{name}`", stacklevel=2)
        arrays = {name: Tensor(tensor) for name, tensor in tensors}
        return Output(arrays=arrays, values=dict(values), usage=Usage(**usage), log=log)


class Instance(_Callable):
    """A plugin's running copy, which keeps its state until a fault, a deadline or a cancel."""

    def __init__(self, runtime: _native.Runtime, native: _native.Instance) -> None:
        super().__init__(runtime, native.call)
        self.entries: list[str] = native.entries


class Plugin(_Callable):
    """A compiled plugin. Each `call` has an instance of its own."""

    def __init__(self, runtime: _native.Runtime, native: _native.Plugin) -> None:
        super().__init__(runtime, partial(native.call, prepares=False))
        self._native = native
        self.sha256: str = native.sha256()

    def instantiate(self) -> Instance:
        return Instance(self._runtime, self._native.instantiate())

    def prepare(
        self,
        entry: str | None = None,
        *,
        inputs: Mapping[str, object] | None = None,
        params: Mapping[str, object] | None = None,
    ) -> Output:
        """Makes a typical call. From then on only `prepare` compiles a kernel's faster variants."""
        preparing = _Callable(self._runtime, partial(self._native.call, prepares=True))
        return preparing.call(entry, inputs=inputs, params=params)
