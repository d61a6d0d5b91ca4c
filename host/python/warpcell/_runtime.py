"""A device and a policy."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from threading import Event
from typing import NamedTuple

from . import _arrays, _kernel, _native, _stand_in, _triton
from ._errors import Refused
from ._kernel import Dimensions, Kernel
from ._plugin import Plugin, Usage, as_text, controls_of, made_of, pass_on_warnings

Policy = Mapping[str, object] | str | PathLike[str] | None
LOGGER = logging.getLogger("warpcell")
os.register_at_fork(after_in_child=_native.note_fork)


@dataclass(frozen=True, kw_only=True)
class Launched:
    """`kernel_time` is the median device time of one launch, in seconds."""

    kernel_time: float
    usage: Usage
    log: list[str]


class CompileRequest(NamedTuple):
    source: str
    path: str | PathLike[str]
    include: Sequence[str | PathLike[str]]
    define: list[str]
    arch: str | None
    instances: Sequence[str]


def read_policy(policy: Policy) -> _native.Policy:
    if isinstance(policy, Mapping):
        return _native.Policy(None, settings_of(policy))
    return _native.Policy(policy, [])


def settings_of(policy: Mapping[str, object], prefix: str = "") -> list[tuple[str, str]]:
    settings = []
    for key, value in policy.items():
        if isinstance(value, Mapping):
            settings += settings_of(value, f"{prefix}{key}.")
        else:
            settings.append((prefix + key, as_text(value)))
    return settings


def macros_of(define: Mapping[str, object] | None) -> list[str]:
    pairs = (define or {}).items()
    return [name if value is None else f"{name}={as_text(value)}" for name, value in pairs]


def _tell_autograd(parts: list[_triton.Part]) -> None:
    for name, part in parts:
        if isinstance(part, _triton.Pointer) and isinstance(part.array, _arrays.Writable):
            with _arrays.naming(name):
                _arrays.check_gradient(part.array.array)
            _arrays.note_change(part.array.array)


class Runtime:
    """Loads plugins and launches kernels on one device, under one policy. Threads may share it.

    `device` is `auto`, `cuda[:N]` or `cpu[:PROFILE]`. `policy` is a TOML file, or keys such as
    `{"memory.device": "1GiB"}`. `budget` limits the device bytes of all its instances together.
    With `sanitize`, which needs the CPU device, all that it runs is checked for races and the like.
    """

    _observer: _native.Observer | None = None

    def __init__(
        self,
        device: str = "auto",
        policy: Policy = None,
        *,
        budget: int | None = None,
        sanitize: bool = False,
    ) -> None:
        self._policy = read_policy(policy)
        is_auto = device.strip().lower() == "auto"
        chosen = "cpu" if is_auto and sanitize else device
        self._native = _native.Runtime(chosen, self._policy, budget, sanitize)
        fell_back = is_auto and not sanitize and self.device.startswith("cpu")
        if fell_back and (problem := _native.Runtime.gpu_problem()):
            LOGGER.warning("Warpcell uses %s, since no GPU can be used: %s", self.device, problem)

    @property
    def device(self) -> str:
        """Its full name, such as `cuda:0` or `cpu:h100`."""
        return self._native.device()

    def load(self, plugin: str | PathLike[str] | bytes, *, sha256: str | None = None) -> Plugin:
        """Compiles a plugin from its file or its bytes; with `sha256`, only if they have that."""
        wasm = plugin if isinstance(plugin, bytes) else self._read_plugin(Path(plugin))
        return Plugin(self._native, self._native.load(wasm, sha256))

    def _read_plugin(self, path: Path) -> bytes:
        size, limit = path.stat().st_size, self._policy.plugin_bytes()
        if size > limit:
            raise Refused(
                "bad-plugin",
                f"{path}: its {size} bytes pass the limit of {limit} (`limits.plugin`)",
            )
        return path.read_bytes()

    def compile_cuda(
        self,
        source: str,
        path: str | PathLike[str] = "source.cu",
        *,
        include: Sequence[str | PathLike[str]] = (),
        define: Mapping[str, object] | None = None,
        arch: str | None = None,
        instances: Sequence[str] = (),
    ) -> str:
        """Makes PTX with NVRTC. An `#include` can read any file, so trust the source.

        `include`, `define` and `arch` are nvcc's `-I`, `-D` and `-arch`. `instances` are those of
        kernel templates to make, such as `scale<float, 4>`; a `Kernel` takes the same name.
        """
        request = CompileRequest(source, path, include, macros_of(define), arch, instances)
        return self._native.compile_cuda(request)

    def launch(
        self,
        kernel: Kernel,
        arguments: Sequence[object],
        *,
        grid: Dimensions,
        block: Dimensions | None = None,
        cluster: Dimensions | None = None,
        cooperative: bool = False,
        shared: int | None = None,
        repeat: int = 1,
        timeout: float | None = None,
        stream: object = None,
        cancel: Event | None = None,
    ) -> Launched:
        """Runs a fenced kernel `repeat` times on the same arguments, and waits for it.

        An argument is an array, a `writable` one, a NumPy or ctypes scalar, the bytes of a struct,
        a `TensorMap`, or `None` for a null pointer. A Triton kernel takes Python's numbers,
        tuples, tensor descriptors, and arrays with any strides that are not negative.

        `cluster` is the blocks in a cluster. A `cooperative` launch runs all of its blocks at once,
        so they can meet at a grid barrier. The rest is as for `Plugin.call`.
        """
        if not isinstance(kernel, Kernel):
            raise TypeError("`kernel` must be a warpcell.Kernel, as in Kernel(ptx, name)")
        sizes = kernel._sizes(grid, block, cluster, cooperative, shared)
        if not 1 <= repeat < 2**32:
            raise Refused("invalid-argument", "`repeat` or `shared` is out of range")
        if stream is not None:
            _arrays.follow(self._native, stream)
        native, controls = self._native, controls_of(timeout, cancel, self._observer)
        arguments = list(arguments)
        try:
            reply = None
            if kernel._triton is None:
                reply = native.launch_usual(kernel._code, sizes, repeat, arguments, controls)
            if reply is None:
                laid_out, stand_ins = self._lay_out(kernel, arguments, sizes)
                reply = native.launch(kernel._code, sizes, repeat, laid_out, controls)
                _stand_in.copy_back(stand_ins)
        finally:
            pass_on_warnings(native)
        time, usage, log = reply
        return made_of(Launched, {"kernel_time": time, "usage": made_of(Usage, usage), "log": log})

    def _lay_out(
        self, kernel: Kernel, arguments: Sequence[object], sizes: _kernel.Sizes
    ) -> tuple[list[_kernel.Argument], Sequence[_stand_in.StandIn]]:
        if kernel._triton is None:
            return _kernel.lay_out_plain(self._native, arguments), ()
        parts = kernel._triton.bind(arguments)
        kernel._triton.check_constants(arguments)
        _tell_autograd(parts)
        return _kernel.lay_out_triton(self._native, kernel, parts, sizes)

    def __repr__(self) -> str:
        return f"Runtime({self.device!r})"
