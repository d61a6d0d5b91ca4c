"""Other libraries' arrays and streams, on their way into a call."""

import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from math import prod
from typing import Any

import numpy as np

from . import _native
from ._errors import Refused
from ._tensor import CUDA, MANAGED, ML_DTYPES, PINNED, TYPE_STRINGS, Tensor

Loan = tuple[str, _native.Tensor, bool]
_DTYPES = {text: name for name, text in TYPE_STRINGS.items()}
_ML_DTYPES = {theirs: name for name, theirs in ML_DTYPES.items()}


@dataclass(frozen=True, slots=True)
class Writable:
    """What `writable` gives."""

    array: object
    gaps: bool = False


def writable(array: object, *, gaps: bool = False) -> Writable:
    """Lets the plugin or the kernel change this array in place. Any other is read-only to it.

    A Triton kernel takes an array with gaps, such as every other row of a matrix. It then works on
    a copy, unless `gaps` lets it change those too.
    """
    return Writable(array, gaps)


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Says which array a refusal is of."""
    try:
        yield
    except Refused as error:
        raise Refused(error.code, f"`{name}`: {error.message}") from None
    except TypeError as error:
        raise TypeError(f"`{name}`: {error}") from None


def outer_stack_level() -> int:
    """The `stacklevel` with which a warning of the calling function names the package's caller."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    is_own = (frame.f_globals.get("__package__") == __package__ for frame in frames)
    return 1 + len(list(takewhile(bool, is_own)))


def lend_if_usual(runtime: _native.Runtime, name: str, given: Any) -> Loan | None:
    """The quick way, for a tensor of PyTorch's in C order on the runtime's GPU."""
    is_writable = type(given) is Writable
    tensor = _native.Tensor.from_usual(runtime, given.array if is_writable else given, is_writable)
    return None if tensor is None else (name, tensor, is_writable)


def lend(runtime: _native.Runtime, name: str, given: object) -> Loan:
    is_writable = isinstance(given, Writable)
    array = given.array if isinstance(given, Writable) else given
    loan = lend_if_usual(runtime, name, given)
    if loan is None:
        with naming(name):
            loan = name, describe(runtime, array, is_writable), is_writable
    if is_writable:
        note_change(array)
    return loan


def note_change(array: object) -> None:
    """Has autograd refuse a backward pass that needs the old values, as after its own changes."""
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        torch.autograd.graph.increment_version(array)


def follow(runtime: _native.Runtime, stream: Any) -> None:
    """Has the next call wait for a stream, given by its handle or as a library's object."""
    if stream is None:
        return
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int):
        raise TypeError(f"a {type(stream).__name__} is not a CUDA stream")
    if not runtime.device().startswith("cuda"):
        raise Refused("bad-input", f"{runtime.device()} cannot wait for a CUDA stream")
    runtime.follow(handle)


def dtype_name(dtype: np.dtype[Any]) -> str | None:
    return _DTYPES.get(dtype.str) or (_ML_DTYPES.get(dtype.name) if dtype.isnative else None)


def lendable(dtype: np.dtype[Any]) -> str:
    if (name := dtype_name(dtype)) is None:
        raise Refused("bad-input", f"an array of {dtype} cannot be lent")
    return name


def compact(shape: Sequence[int], item_size: int) -> list[int]:
    """The strides of C order, in bytes."""
    return [item_size * prod(shape[axis + 1 :]) for axis in range(len(shape))]


def check_device(runtime: _native.Runtime, kind: int, number: int) -> None:
    """Takes a device as DLPack names it."""
    device = runtime.device()
    is_foreign = device != f"cuda:{number}" if kind == CUDA else not device.startswith("cuda")
    if kind in (CUDA, MANAGED) and is_foreign:
        raise Refused("bad-input", f"the array is on cuda:{number}, not on {device}")


def check_gradient(array: object) -> None:
    """Refuses as `writable` a tensor of PyTorch's that requires a gradient."""
    if getattr(array, "requires_grad", False):
        raise Refused(
            "bad-input", "it requires a gradient, and autograd would not see a change; detach it"
        )


def describe(runtime: _native.Runtime, array: Any, is_writable: bool) -> _native.Tensor:
    if isinstance(array, Tensor):
        return array._native
    if isinstance(array, np.ndarray):
        if not is_writable:
            array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
        return _from_interface(runtime, "host", array.__array_interface__, array, array.dtype)
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        return _from_torch(runtime, torch, array, is_writable)
    if hasattr(array, "__dlpack__"):
        return _from_dlpack(runtime, array, is_writable)
    if interface := getattr(array, "__cuda_array_interface__", None):
        tensor = _from_interface(
            runtime, "device", interface, array, np.dtype(interface["typestr"])
        )
        follow(runtime, interface.get("stream"))
        return tensor
    raise TypeError(f"a {type(array).__name__} has neither DLPack nor __cuda_array_interface__")


def _from_torch(
    runtime: _native.Runtime, torch: Any, tensor: Any, is_writable: bool
) -> _native.Tensor:
    """PyTorch exports a tensor only with no gradient, and while its GPU is the current one."""
    if is_writable:
        check_gradient(tensor)
    with torch.cuda.device_of(tensor):
        return _from_dlpack(runtime, tensor.detach(), is_writable)


def _from_dlpack(runtime: _native.Runtime, array: Any, is_writable: bool) -> _native.Tensor:
    kind, number = array.__dlpack_device__()
    check_device(runtime, kind, number)
    # Its library makes our stream wait for the work that it has queued.
    order = {"stream": runtime.stream()} if kind in (CUDA, MANAGED) else {}
    try:
        capsule = array.__dlpack__(**order, max_version=(1, 1))
    except TypeError:
        capsule = array.__dlpack__(**order)
    tensor = _native.Tensor.from_capsule(runtime, capsule, is_writable)
    # PyTorch says so here, and not in the capsule.
    return tensor.seen_as("pinned") if kind == PINNED else tensor


def _from_interface(
    runtime: _native.Runtime,
    place: str,
    interface: Mapping[str, Any],
    owner: object,
    dtype: np.dtype[Any],
) -> _native.Tensor:
    shape, strides = tuple(interface["shape"]), interface.get("strides")
    name = lendable(dtype)
    if interface.get("mask") is not None:
        raise Refused("bad-input", "an array with a mask cannot be lent")
    if strides is not None and 0 not in shape:
        wanted = compact(shape, dtype.itemsize)
        if any(n > 1 and a != b for n, a, b in zip(shape, strides, wanted, strict=True)):
            raise Refused(
                "bad-input", "the array has gaps or is not in C order; make it contiguous"
            )
    address, is_read_only = interface["data"]
    data = (address or 0, bool(is_read_only))
    return _native.Tensor.from_address(runtime, place, data, name, shape, owner)
