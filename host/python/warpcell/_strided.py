"""Arrays that are lent as they lie, with their strides: to Triton kernels and to extensions."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _arrays, _native
from ._errors import Refused
from ._tensor import ITEM_SIZES, TORCH_DTYPES

_FROM_TORCH = {f"torch.{theirs}": name for name, theirs in TORCH_DTYPES.items()}


@dataclass(frozen=True)
class Strided:
    """An array, and the rights with which it is lent. Its strides count elements."""

    name: str
    owner: Any
    place: str
    address: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_writable: bool
    has_writable_gaps: bool = False

    @property
    def item_size(self) -> int:
        return ITEM_SIZES[self.dtype]

    @property
    def end(self) -> int:
        """The address just past its last element."""
        return self.address + span_of(self.shape, self.strides) * self.item_size

    @property
    def is_on_gpu(self) -> bool:
        return self.place in ("device", "managed")

    @property
    def is_torchs(self) -> bool:
        return is_torch_tensor(self.owner)

    @property
    def has_gaps(self) -> bool:
        """Whether its span has bytes that are of none of its elements."""
        covered = 1
        for stride, size in sorted(zip(self.strides, self.shape, strict=True)):
            if size > 1 and stride > covered:
                return 0 not in self.shape
            covered += (size - 1) * stride
        return False

    @property
    def has_guarded_gaps(self) -> bool:
        """Whether its elements may change, and its gaps may not."""
        return self.is_writable and not self.has_writable_gaps and self.has_gaps

    def lend(self, runtime: _native.Runtime) -> _arrays.Loan:
        """The whole span that it covers."""
        data, span = (self.address, not self.is_writable), span_of(self.shape, self.strides)
        with _arrays.naming(self.name):
            tensor = _native.Tensor.from_address(
                runtime, self.place, data, self.dtype, [span], self.owner
            )
        return self.name, tensor, self.is_writable


def span_of(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The elements from an array's first to its last."""
    reaches = ((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return 0 if 0 in shape else 1 + sum(reaches)


def is_torch_tensor(given: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(given, torch.Tensor)


def may_change(array: object) -> bool:
    """Whether an array is writable to code that takes its arguments as PyTorch does.

    Autograd would not see a change to a tensor that it is following.
    """
    if is_torch_tensor(array):
        tensor: Any = array
        return not (tensor.requires_grad and sys.modules["torch"].is_grad_enabled())
    return not isinstance(array, np.ndarray) or array.flags.writeable


def describe(
    runtime: _native.Runtime, name: str, array: Any, is_writable: bool, has_writable_gaps: bool
) -> Strided:
    with _arrays.naming(name):
        owner, place, address, dtype, shape, strides = _layout_of(runtime, array, is_writable)
        item_size = ITEM_SIZES[dtype]
        # The stride of a dimension with one element means nothing.
        strides = [
            stride if size > 1 else abs(stride) // item_size * item_size
            for size, stride in zip(shape, strides, strict=True)
        ]
        if any(stride < 0 or stride % item_size for stride in strides):
            raise Refused("bad-input", "a stride is negative, or parts an element; copy the array")
    in_elements = tuple(stride // item_size for stride in strides)
    return Strided(
        name,
        owner,
        place,
        address,
        dtype,
        tuple(shape),
        in_elements,
        is_writable,
        has_writable_gaps,
    )


_Layout = tuple[object, str, int, str, Sequence[int], Sequence[int]]
"""Its owner, place, address, dtype, shape, and strides in bytes."""


def _layout_of(runtime: _native.Runtime, array: Any, is_writable: bool) -> _Layout:
    if isinstance(array, np.ndarray):
        if not is_writable and array.flags.c_contiguous:
            array = np.require(array, array.dtype.newbyteorder("="), ["A"])
        if is_writable and not array.flags.writeable:
            raise Refused("bad-input", "the array is read-only")
        dtype = _arrays.lendable(array.dtype)
        return array, "host", array.ctypes.data, dtype, array.shape, array.strides
    if is_torch_tensor(array):
        return _layout_of_torch(runtime, array)
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface and interface.get("strides") and interface.get("mask") is None:
        dtype, (address, is_read_only) = (
            _arrays.lendable(np.dtype(interface["typestr"])),
            interface["data"],
        )
        if hasattr(array, "__dlpack_device__"):
            _arrays.check_device(runtime, *array.__dlpack_device__())
        if is_writable and is_read_only:
            raise Refused("bad-input", "the array is read-only")
        _arrays.follow(runtime, interface.get("stream"))
        return array, "device", address, dtype, interface["shape"], interface["strides"]
    tensor = _arrays.describe(runtime, array, is_writable)
    (address, is_read_only), shape, dtype = tensor.data(), tensor.shape(), tensor.dtype()
    if is_writable and is_read_only:
        raise Refused("bad-input", "the array is read-only")
    return tensor, tensor.place(), address, dtype, shape, _arrays.compact(shape, ITEM_SIZES[dtype])


def _layout_of_torch(runtime: _native.Runtime, tensor: Any) -> _Layout:
    torch, dtype = sys.modules["torch"], _FROM_TORCH.get(str(tensor.dtype))
    if dtype is None:
        raise Refused("bad-input", f"a tensor of {tensor.dtype} cannot be lent")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg():
        raise Refused("bad-input", "a sparse, nested or lazily negated tensor cannot be lent")
    if tensor.device.type != "cpu" and str(tensor.device) != runtime.device():
        raise Refused("bad-input", f"the array is on {tensor.device}, not on {runtime.device()}")
    is_pinned = runtime.gpu is not None and not tensor.is_cuda and tensor.is_pinned()
    place = "device" if tensor.is_cuda else "pinned" if is_pinned else "host"
    strides = [stride * ITEM_SIZES[dtype] for stride in tensor.stride()]
    return tensor, place, tensor.data_ptr(), dtype, tensor.shape, strides


def follow_torch(runtime: _native.Runtime, arrays: Iterable[Strided]) -> None:
    """Has the next call wait for PyTorch's current stream, if it borrows memory of PyTorch's."""
    if any(array.is_on_gpu and array.is_torchs for array in arrays):
        runtime.follow(torchs_stream(runtime))


def torchs_stream(runtime: _native.Runtime) -> int:
    """The handle of PyTorch's current stream. `torch.cuda` takes microseconds to give it."""
    handle: int = sys.modules["torch"]._C._cuda_getCurrentRawStream(runtime.gpu)
    return handle


def overlapping(arrays: Sequence[Strided]) -> list[list[int]]:
    """Groups the positions of the arrays whose spans share bytes."""
    groups: list[list[int]] = []
    last_end, was_on_gpu = 0, False
    for position in sorted(
        range(len(arrays)), key=lambda at: (arrays[at].is_on_gpu, arrays[at].address)
    ):
        array = arrays[position]
        if array.address == array.end:
            groups.insert(0, [position])
        elif array.is_on_gpu == was_on_gpu and array.address < last_end:
            groups[-1].append(position)
            last_end = max(last_end, array.end)
        else:
            groups.append([position])
            last_end, was_on_gpu = array.end, array.is_on_gpu
    return [sorted(group) for group in groups]
