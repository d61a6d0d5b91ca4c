"""Write Warpcell plugins in Python, for componentize-py.

A plugin's module imports `Entries` and `Tests`, which export the functions marked `@entry` and
`@test`. `Stream`, `Buffer` and the rest are the bindings' own classes, so their methods are those
of the WIT, with sizes in bytes. A refused call raises `Err`. `print` goes to the caller's log.
"""

import struct
import sys
import traceback
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import call, device, errors, kernels, memory
from wit_world.imports.graphs import Executable, Graph
from wit_world.imports.kernels import Geometry, Kernel, Module
from wit_world.imports.memory import Buffer
from wit_world.imports.streams import Stream

__all__ = [
    "DEVICE", "HOST", "Array", "BadInput", "Buffer", "Entries", "Err", "Executable", "Geometry",
    "Graph", "Kernel", "Module", "Stream", "Tests", "Waived", "covering", "device", "download",
    "entry", "f32", "f64", "get_input", "i32", "i64", "launch", "param", "recorded", "set_output",
    "set_value", "test", "u32", "u64", "upload",
]  # fmt: skip

DEVICE, HOST = memory.Location_Device(), memory.Location_Host()

_T = TypeVar("_T", bool, int, float, str)
_Function = Callable[[], None]
_PIECE_BYTES = 16 << 20  # The host takes at most 64 MiB at a time.
_entries: dict[str, _Function] = {}
_tests: dict[str, _Function] = {}


class BadInput(Exception):
    """The caller's parameters or arrays are wrong."""


class Waived(Exception):
    """The device lacks what the plugin needs."""


def entry(function: _Function) -> _Function:
    """Exports it, with hyphens for underscores. The first runs when the caller names none."""
    return _entries.setdefault(function.__name__.replace("_", "-"), function)


def test(function: _Function) -> _Function:
    """Has `warpcell test` run it. It passes unless it raises."""
    return _tests.setdefault(function.__name__, function)


def _run(function: _Function) -> None:
    try:
        function()
    except Err:
        raise
    except BadInput as cause:
        raise Err(errors.Error.bad_input(str(cause))) from None
    except Waived as cause:
        raise Err(errors.Error.waived(str(cause))) from None
    except Exception:
        raise Err(errors.Error.failed(traceback.format_exc())) from None
    finally:
        sys.stdout.flush()


class Entries(exports.Entries):
    def names(self) -> list[str]:
        return list(_entries)

    def run(self, name: str) -> None:
        _run(_entries[name])


class Tests(exports.Tests):
    def names(self) -> list[str]:
        return list(_tests)

    def run(self, name: str) -> None:
        _run(_tests[name])


@dataclass(frozen=True)
class Array:
    """One of the caller's arrays, in C order."""

    buffer: Buffer
    shape: tuple[int, ...]


def param(name: str, default: _T) -> _T:
    """A parameter, as the type of its default."""
    if (text := call.param(name)) is None:
        return default
    try:
        if isinstance(default, bool):
            return {"true": True, "false": False}[text]
        return type(default)(text)
    except (KeyError, ValueError):
        raise BadInput(f"parameter `{name}` is `{text}`, not {type(default).__name__}") from None


def get_input(name: str, dtype: str) -> Array:
    given = call.input(name)
    if given.dtype != dtype:
        raise BadInput(f"input `{name}` must be {dtype}, and is {given.dtype}")
    return Array(given.buffer, tuple(given.shape))


def set_output(name: str, buffer: Buffer, dtype: str, shape: Sequence[int]) -> None:
    call.set_output(name, buffer, dtype, list(shape))


def set_value(name: str, value: bool | int | float | str) -> None:
    cases: dict[type, Callable[[Any], call.Value]] = {
        bool: call.Value_Boolean,
        int: call.Value_Integer,
        float: call.Value_Number,
        str: call.Value_Text,
    }
    call.set_value(name, cases[type(value)](value))


def upload(stream: Stream, elements: "array[Any] | bytes") -> Buffer:
    """Gives a new buffer in device memory."""
    source = bytes(elements)
    buffer = stream.alloc_device(len(source))
    for offset in range(0, len(source), _PIECE_BYTES):
        stream.upload(buffer, offset, source[offset : offset + _PIECE_BYTES])
    return buffer


def download(stream: Stream, buffer: Buffer, typecode: str) -> "array[Any]":
    """`typecode` is one of the `array` module's, such as `f`."""
    elements, size = array(typecode), buffer.size()
    for offset in range(0, size, _PIECE_BYTES):
        elements.frombytes(stream.download(buffer, offset, min(size - offset, _PIECE_BYTES)))
    return elements


i32, u32, i64, u64, f32, f64 = (struct.Struct("<" + code).pack for code in "iIqQfd")


def covering(items: int | Sequence[int], block: int | Sequence[int]) -> Geometry:
    """The smallest grid with a thread for each item, in one to three dimensions."""
    counts, threads = ([*([it] if isinstance(it, int) else it), 1, 1][:3] for it in (items, block))
    grid = (max(1, -(-count // each)) for count, each in zip(counts, threads, strict=True))
    return Geometry(kernels.Dim3(*grid), kernels.Dim3(*threads), 0)


def launch(stream: Stream, kernel: Kernel, geometry: Geometry, *arguments: Buffer | bytes) -> None:
    """An argument is a buffer, or bytes such as `u32(5)` gives."""
    tagged: list[kernels.Argument] = []
    for argument in arguments:
        if isinstance(argument, Buffer):
            tagged.append(kernels.Argument_View(argument))
        elif isinstance(argument, bytes):
            tagged.append(kernels.Argument_Bytes(argument))
        else:
            raise TypeError(f"{argument!r} needs a type, as in u32({argument!r})")
    stream.launch(kernel, geometry, tagged)


def recorded(work: Callable[[Stream], None]) -> Executable:
    """Makes a graph of what `work` does on the stream that it is given."""
    graph = Graph.create()
    work(graph.record([]))
    return graph.instantiate()
