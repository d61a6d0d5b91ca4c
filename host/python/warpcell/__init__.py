"""Runs other people's GPU code without trusting it: CUDA C++, Wasm plugins and PTX kernels."""

import importlib
from types import ModuleType

from ._arrays import Writable, writable
from ._build import build
from ._errors import Error, Failed, Fault, Limit, Refused, Waived
from ._harness import Harness, Observed, Operation, Pages
from ._kernel import Kernel
from ._native import VERSION
from ._plugin import Instance, Output, Plugin, Usage
from ._pool import Pool, Submission
from ._runtime import Launched, Runtime
from ._tensor import Tensor
from ._tensor_map import TensorMap

__version__: str = VERSION
__all__ = [
    "Error",
    "Failed",
    "Fault",
    "Harness",
    "Instance",
    "Kernel",
    "Launched",
    "Limit",
    "Observed",
    "Operation",
    "Output",
    "Pages",
    "Plugin",
    "Pool",
    "Refused",
    "Runtime",
    "Submission",
    "Tensor",
    "TensorMap",
    "Usage",
    "Waived",
    "Writable",
    "build",
    "writable",
]


def __getattr__(name: str) -> ModuleType:
    """`warpcell.torch` and `warpcell.triton` need no import of their own."""
    if name not in ("torch", "triton"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
