"""Plugins, their instances, and what a call gives back."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from os import PathLike
from threading import Event
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from . import _arrays, _function, _native
from ._errors import printable
from ._tensor import Tensor

if TYPE_CHECKING:
    from ._native import _Reply


Record = TypeVar("Record")
Controls = tuple[float | None, Event | None, _native.Observer | None]


def controls_of(
    timeout: float | None, cancel: Event | None, observer: _native.Observer | None
) -> Controls:
    if timeout is not None and not isinstance(timeout, Real):
        raise TypeError(f"`timeout` is a number of seconds, not {timeout!r}")
    return timeout, cancel, observer


def pass_on_warnings(runtime: _native.Runtime) -> None:
    """Gives Python the warnings of the runtime's work, such as the sanitizer's."""
    for warning in runtime.take_warnings():
        warnings.warn(printable(warning), stacklevel=_arrays.outer_stack_level())


class CallRequest(NamedTuple):
    entry: str | None
    params: Sequence[tuple[str, str]] = ()
    loans: Sequence[_arrays.Loan] = ()
    arguments: Sequence[_function.Argument] | None = None
    argv: Sequence[str] | None = None
    folders: Sequence[tuple[str | PathLike[str], bool]] = ()
    """Each with whether it may be written."""
    is_test: bool = False


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What one call used. `wall_time` is in seconds. Loans in place count in no figure."""

    wall_time: float
    launches: int
    checked_launches: int
    peak_device_bytes: int
    uploaded_bytes: int
    downloaded_bytes: int


def made_of(kind: type[Record], fields: Mapping[str, object]) -> Record:
    """A frozen dataclass sets its fields one by one, which would be a tenth of a small launch."""
    record = object.__new__(kind)
    object.__setattr__(record, "__dict__", fields)
    return record


@dataclass(frozen=True, kw_only=True)
class Output:
    """What a call gave back. `output[name]` is one of its arrays."""

    arrays: dict[str, Tensor]
    values: dict[str, bool | int | float | str]
    usage: Usage
    log: list[str]
    stdout: str = ""
    """What a program printed."""

    def __getitem__(self, name: str) -> Tensor:
        return self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)


def as_text(value: object) -> str:
    """As it would be typed on a command line."""
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


class _Callable:
    _observer: _native.Observer | None = None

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
        loans = []
        for name, given in inputs.items() if inputs else ():
            loans.append(_arrays.lend(self._runtime, name, given))
        texts = [(name, as_text(value)) for name, value in params.items()] if params else ()
        return self._send(CallRequest(entry, texts, loans), timeout, cancel, stream)

    def call_function(
        self,
        name: str,
        arguments: Sequence[object] = (),
        *,
        timeout: float | None = None,
        stream: object = None,
        cancel: Event | None = None,
    ) -> Output:
        """Calls an `extern "C"` host function of a program. What it returns is the value `result`.

        An argument is an array, a `writable` one, a number, the bytes of a struct, or `None` for a
        null pointer. Each is checked against the C signature. The rest is as for `call`.
        """
        converted = [
            _function.convert(self._runtime, f"argument {number}", given)
            for number, given in enumerate(arguments, 1)
        ]
        return self._send(CallRequest(name, arguments=converted), timeout, cancel, stream)

    def _send(
        self,
        request: CallRequest,
        timeout: float | None,
        cancel: Event | None,
        stream: object = None,
    ) -> Output:
        if stream is not None:
            _arrays.follow(self._runtime, stream)
        try:
            reply = self._call(request, controls_of(timeout, cancel, self._observer))
        finally:
            pass_on_warnings(self._runtime)
        for name in reply["unread"] if request.argv is None else ():
            warnings.warn(f"the plugin never read `{name}`", stacklevel=3)
        fields = {
            "arrays": {name: Tensor(tensor) for name, tensor in reply["tensors"]},
            "values": dict(reply["values"]),
            "usage": made_of(Usage, reply["usage"]),
            "log": reply["log"],
            "stdout": reply["stdout"],
        }
        return made_of(Output, fields)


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

    def run(
        self,
        argv: Iterable[object] = (),
        *,
        folders: Iterable[str | PathLike[str]] = (),
        writable_folders: Iterable[str | PathLike[str]] = (),
        timeout: float | None = None,
        cancel: Event | None = None,
    ) -> Output:
        """Runs a program's `main`, with the words that follow its name. It sees only these folders.

        An exit status other than 0 raises `Failed`.
        """
        if any(isinstance(it, str | PathLike) for it in (argv, folders, writable_folders)):
            raise TypeError("`argv` and the folders are lists")
        granted = [*((it, False) for it in folders), *((it, True) for it in writable_folders)]
        request = CallRequest("main", argv=["program", *map(as_text, argv)], folders=granted)
        return self._send(request, timeout, cancel)

    def tests(self) -> list[str]:
        """The names of its tests, which a `Harness` runs."""
        return self._native.tests()

    def _test(self, name: str) -> Output:
        return self._send(CallRequest(name, is_test=True), None, None)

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
