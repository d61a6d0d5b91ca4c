"""Building CUDA C++ programs into plugins."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Literal, NamedTuple

from . import _native, _worker
from ._errors import printable
from ._runtime import LOGGER, Policy, macros_of, read_policy

Path = str | PathLike[str]


class BuildRequest(NamedTuple):
    sources: Sequence[tuple[Path, str | None]]
    include: Sequence[Path]
    define: list[str]
    arch: str | None
    is_cxx20: bool
    worker_command: list[str] | None


def build(
    sources: Path | Sequence[Path] | Mapping[str, str],
    *,
    include: Sequence[Path] = (),
    define: Mapping[str, object] | None = None,
    arch: str | None = None,
    std: Literal["c++17", "c++20"] = "c++17",
    isolate: bool = False,
    policy: Policy = None,
) -> bytes:
    """Builds a CUDA C++ program, for `Runtime.load`. It needs `warpcell setup` to have run once.

    `sources` are files, or a mapping from the names of files to their texts. An `#include` can read
    any file, unless `isolate` confines the compilers and bounds them by the `policy`. They then
    read only `sources` and the folders of `include`. Their warnings are logged.
    """
    if std not in ("c++17", "c++20"):
        raise ValueError(f"`std` is 'c++17' or 'c++20', not {std!r}")
    listed: Sequence[tuple[Path, str | None]]
    if isinstance(sources, Mapping):
        listed = list(sources.items())
    elif isinstance(sources, str | PathLike):
        listed = [(sources, None)]
    else:
        listed = [(file, None) for file in sources]
    command = _worker.command(_native.__file__) if isolate else None
    request = BuildRequest(listed, include, macros_of(define), arch, std == "c++20", command)
    wasm, warnings = _native.build(request, read_policy(policy))
    for warning in warnings:
        LOGGER.warning("%s", printable(warning))
    return wasm
