"""Sends the Triton kernels of torch.compile through Triton's driver, which it usually goes around."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary

import torch
from torch._inductor import config
from torch._inductor.runtime import triton_helpers, triton_heuristics
from torch._inductor.runtime.triton_heuristics import CachingAutotuner

_native_run = CachingAutotuner.run
_twins: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


@contextmanager
def redirected(target: object, gpu: int | None) -> Iterator[None]:
    with ExitStack() as stack:
        # Each of these would put Triton's own driver back.
        for name in ("set_driver_to_cpu", "set_driver_to_gpu"):
            stack.enter_context(patch.object(triton_helpers, name, lambda: None))
        stack.enter_context(patch.object(CachingAutotuner, "run", _run_twin))
        if gpu is None:
            stack.enter_context(_triton_for_cpu_tensors(target))
        yield


@contextmanager
def _triton_for_cpu_tensors(target: object) -> Iterator[None]:
    """Functions that were compiled outside hold C++ kernels, so they are compiled again."""
    settings = {"cpu_backend": "triton", "compile_threads": 1, "triton.autotune_pointwise": False}
    torch._dynamo.reset_code_caches()
    try:
        with (
            config.patch(settings),
            patch.object(triton_heuristics, "GPUTarget", lambda *_: target),
        ):
            yield
    finally:
        torch._dynamo.reset_code_caches()


def _run_twin(kernel: Any, *arguments: object, **options: object) -> object:
    if (twin := _twins.get(kernel)) is None:
        twin = _twins[kernel] = _twin_of(kernel)
    return _native_run(twin, *arguments, **options)


def _twin_of(kernel: Any) -> Any:
    """The same kernel with Warpcell's launchers. Its own stay as they are, for use outside."""
    twin = object.__new__(type(kernel))
    twin.__dict__.update(kernel.__dict__)
    chosen = kernel.launchers or kernel.compile_results
    twin.configs = [it.config for it in chosen] or kernel.configs
    twin.launchers, twin.compile_results, twin.lock = [], [], threading.Lock()
    twin._cached_launcher = None
    # What is fastest with the fence must not be remembered as what is fastest without.
    twin.save_cache_hook = None
    twin.inductor_meta = kernel.inductor_meta | {"dynamic_scale_rblock": False}
    # A kernel that another process has compiled comes without its source.
    if twin.fn.fn is None:
        twin.fn = kernel._reload_kernel().fn
    with config.patch(use_static_cuda_launcher=False):
        twin.precompile()
    return twin
