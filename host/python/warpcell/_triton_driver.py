"""Triton's driver for a Warpcell runtime, and what keeps a kernel from going around it.

A compiled kernel keeps the launcher of the driver that first ran it. So while a session lasts, its
class hands out Warpcell's in place of that, also for a kernel that has run natively before.
"""

import importlib.util
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase
from triton.backends.nvidia.driver import ty_to_cpp
from triton.compiler import CompiledKernel
from triton.runtime import driver
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import KernelInterface
from triton.testing import do_bench

from ._errors import Refused
from ._triton_launch import Compiled, Session

_WARP_SIZE = 32
_REGISTERS_PER_BLOCK = 65536
_MAX_THREADS = 1024
_CACHE_BYTES = 256 << 20

_active: list["Driver"] = []
"""That of the session, while there is one."""
_ONLY_SESSION = threading.Lock()
"""The patches are the whole process's. If two sessions overlapped, the first to end would undo them."""


class Driver(DriverBase):  # type: ignore[misc]
    def __init__(self, session: Session, torch: Any) -> None:
        self.session, self._runtime, self._torch = session, session._runtime, torch
        self.utils = SimpleNamespace(get_device_properties=self._properties)
        self.launcher_cls = Launcher
        gpu = self._runtime.gpu
        # Triton keeps its compiled kernels by this, and a profile's may be for another GPU.
        device = self._runtime.device() if gpu is None else gpu
        self.get_current_device: Callable[[], object] = lambda: device
        self.get_current_stream: Callable[[object], int] = lambda _: 0
        if gpu is not None and torch is not None:
            self.get_current_stream = torch._C._cuda_getCurrentRawStream

    @staticmethod
    def is_active() -> bool:
        return bool(_active)

    def map_python_to_cpp_type(self, kind: str) -> str:
        return str(ty_to_cpp(kind))

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", self._runtime.figure("compute-capability"), _WARP_SIZE)

    def get_device_capability(self, _: object = None) -> tuple[int, int]:
        return divmod(self._runtime.figure("compute-capability") or 0, 10)

    def get_active_torch_device(self) -> Any:
        return self._torch.device("cpu" if self._runtime.gpu is None else self._runtime.device())

    def get_device_interface(self) -> Any:
        return _HostClock if self._runtime.gpu is None else self._torch.cuda

    def get_empty_cache_for_benchmark(self) -> Any:
        size = 0 if self._runtime.gpu is None else _CACHE_BYTES
        return self._torch.empty(
            size, dtype=self._torch.int8, device=self.get_active_torch_device()
        )

    def clear_cache(self, cache: Any) -> None:
        cache.zero_()

    def get_benchmarker(self) -> Callable[..., Sequence[float]]:
        return self._benchmark

    def _benchmark(
        self, launch: Callable[[], object], *, quantiles: list[float], **options: Any
    ) -> Sequence[float]:
        """In milliseconds. The CPU device's times say nothing of a GPU's, so one run will do."""
        if self._runtime.gpu is not None and self._torch is not None:
            times: Sequence[float] = do_bench(launch, quantiles=quantiles, **options)
            self.session.wait()
            return times
        start = time.perf_counter()
        launch()
        return [1000 * (time.perf_counter() - start)] * len(quantiles)

    def _properties(self, _: object = None) -> dict[str, int | None]:
        return {
            "max_shared_mem": self._runtime.figure("max-shared-per-block"),
            "max_num_regs": _REGISTERS_PER_BLOCK,
            "multiprocessor_count": self._runtime.figure("multiprocessors"),
            "warpSize": _WARP_SIZE,
        }

    def check_room(self, metadata: Any) -> None:
        """Triton's autotuner passes over a configuration that raises this."""
        for needed, limit, what in [
            (metadata.shared, self._runtime.figure("max-shared-per-block"), "shared memory"),
            (metadata.num_warps * _WARP_SIZE, _MAX_THREADS, "threads"),
        ]:
            if needed > limit:
                raise OutOfResources(needed, limit, what)


class _HostClock:
    """What `triton.testing.do_bench` needs of `torch.cuda`, for launches that run at once."""

    @staticmethod
    def synchronize() -> None:
        pass

    class Event:
        def __init__(self, enable_timing: bool = True) -> None:
            self._time = math.nan

        def record(self) -> None:
            self._time = time.perf_counter()

        def elapsed_time(self, end: "_HostClock.Event") -> float:
            return 1000 * (end._time - self._time)


class Launcher:
    """Called as Triton's own. One that somebody has kept past its session launches natively."""

    def __init__(self, kernel: CompiledKernel) -> None:
        self._kernel, self._compiled = kernel, Compiled(kernel)

    def __call__(
        self, x: int, y: int, z: int, stream: int, function: object, *rest: object
    ) -> None:
        if _active:
            # Four of Triton's own come first: packed metadata, more of it, and two hooks.
            _active[-1].session._launch(self._compiled, (x, y, z), stream, rest[4:])
        else:
            self._kernel.run(x, y, z, stream, self._kernel.function, *rest)


def _launcher_of(kernel: CompiledKernel) -> Launcher:
    launcher: Launcher | None = kernel.__dict__.get("_warpcell_launcher")
    if launcher is None:
        _active[-1].check_room(kernel.metadata)
        launcher = kernel._warpcell_launcher = Launcher(kernel)
        if kernel.module is None:
            # Only loading tells the registers, so these are the most that the block could have.
            threads = kernel.metadata.num_warps * _WARP_SIZE
            kernel.n_regs, kernel.n_spills = min(255, _REGISTERS_PER_BLOCK // threads), 0
    return launcher


class _Array(np.ndarray[Any, Any]):
    """A NumPy array, with the methods of a tensor that Triton and its autotuner call."""

    def data_ptr(self) -> int:
        return self.ctypes.data

    def zero_(self) -> None:
        self[...] = 0

    def clone(self) -> "_Array":
        return self.copy()

    def copy_(self, source: "_Array") -> None:
        self[...] = source


_MAY_HOLD_NUMPY = frozenset([np.ndarray, np.memmap, tuple])


def _for_triton(given: object) -> object:
    if type(given) is tuple:
        return tuple(map(_for_triton, given))
    return given.view(_Array) if isinstance(given, np.ndarray) else given


def _with_grid(kernel: KernelInterface, grid: object) -> Callable[..., object]:
    """`kernel[grid]`, which takes NumPy arrays too."""

    def launch(*arguments: object, **named: object) -> object:
        if not _MAY_HOLD_NUMPY.isdisjoint(map(type, (*arguments, *named.values()))):
            arguments = tuple(map(_for_triton, arguments))
            named = {name: _for_triton(given) for name, given in named.items()}
        return kernel.run(*arguments, grid=grid, warmup=False, **named)

    return launch


@contextmanager
def installed(session: Session) -> Iterator[None]:
    # If PyTorch were first imported inside the session, torch.compile would go around it.
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    own = Driver(session, torch)
    with ExitStack() as stack:
        if not _ONLY_SESSION.acquire(blocking=False):
            raise Refused("usage", "this process is within `warpcell.triton.use` already")
        stack.callback(_ONLY_SESSION.release)
        stack.enter_context(patch.object(driver, "_active", own))
        stack.enter_context(patch.object(KernelInterface, "__getitem__", _with_grid))
        replacements: dict[str, Any] = {
            "run": property(_launcher_of),
            "_init_handles": _launcher_of,
            "launch_metadata": lambda *_: None,
        }
        stack.enter_context(patch.multiple(CompiledKernel, **replacements))
        if torch is not None:
            from . import _inductor

            stack.enter_context(
                _inductor.redirected(own.get_current_target(), session._runtime.gpu)
            )
        _active.append(own)
        stack.callback(_active.remove, own)
        yield
