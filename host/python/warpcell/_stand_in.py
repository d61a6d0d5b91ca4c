"""Keeps a kernel from changing the gaps of an array, which may be the elements of another.

A loan is one span of memory. So the kernel gets a copy of that span, and only its changes to the
elements of writable arrays are copied back. Arrays whose spans overlap share one copy, so that they
still alias.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from . import _arrays, _native
from ._errors import Fault, Refused
from ._strided import Strided, overlapping

_ALIGNMENT = 256
"""A copy lies as far past a multiple of this as its original does, since kernels rely on that."""


class _Library(NamedTuple):
    """NumPy, CuPy or PyTorch, where they differ. All of its arrays here are of bytes."""

    module: Any
    interface: str
    adopt: Callable[[object], Any]
    strided: Callable[[Any, Sequence[int], Sequence[int]], Any]
    address: Callable[[Any], int]


def _library_for(runtime: _native.Runtime, arrays: Sequence[Strided]) -> _Library:
    if not arrays[0].is_on_gpu:
        as_strided = np.lib.stride_tricks.as_strided
        return _Library(
            np, "__array_interface__", np.asarray, as_strided, lambda it: it.ctypes.data
        )
    if any(array.is_torchs for array in arrays):
        torch = sys.modules["torch"]
        return _Library(
            torch,
            "__cuda_array_interface__",
            lambda it: torch.as_tensor(it, device=runtime.device()),
            torch.as_strided,
            torch.Tensor.data_ptr,
        )
    if cupy := sys.modules.get("cupy"):
        as_strided = cupy.lib.stride_tricks.as_strided
        return _Library(
            cupy, "__cuda_array_interface__", cupy.asarray, as_strided, lambda it: it.data.ptr
        )
    raise Refused("bad-input", f"`{arrays[0].name}` has gaps, which only PyTorch or CuPy can guard")


class StandIn:
    """A copy of the memory that some overlapping arrays cover."""

    def __init__(self, runtime: _native.Runtime, arrays: Sequence[Strided]) -> None:
        self._arrays, self._library = arrays, _library_for(runtime, arrays)
        self._start = min(array.address for array in arrays)
        size = max(array.end for array in arrays) - self._start
        described = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (self._start, False)}
        self._real = self._library.adopt(SimpleNamespace(**{self._library.interface: described}))
        module = self._library.module
        where = {"device": runtime.device()} if module.__name__ == "torch" else {}
        room = module.empty(size + _ALIGNMENT, dtype=module.uint8, **where)
        shift = (self._start - self._library.address(room)) % _ALIGNMENT
        self._copy = room[shift : shift + size]
        self._copy[...] = self._real
        self._before = module.empty_like(self._copy)
        self._before[...] = self._copy
        if module.__name__ == "cupy":
            _arrays.follow(runtime, module.cuda.get_current_stream())

    def moved(self, array: Strided) -> Strided:
        """One of its arrays, as it lies in the copy."""
        address = self._library.address(self._copy) + array.address - self._start
        place = "device" if array.is_on_gpu else "host"
        return replace(array, owner=self._copy, place=place, address=address)

    def copy_back(self) -> "Trespass":
        """On a GPU this is queued on the library's current stream."""
        changed = self._copy != self._before
        writable = [array for array in self._arrays if array.is_writable]
        for array in writable:
            real, copy, is_new = (
                self._elements(it, array) for it in (self._real, self._copy, changed)
            )
            real[...] = self._library.module.where(is_new, copy, real)
        for array in writable:
            self._elements(changed, array)[...] = False
        return Trespass(changed.any(), [array.name for array in self._arrays])

    def _elements(self, flat: Any, array: Strided) -> Any:
        """The bytes that may change through an array, each once, among those of the whole span."""
        span = flat[array.address - self._start : array.end - self._start]
        if array.has_writable_gaps or not array.has_gaps:
            return span
        axes = [axis for axis, stride in enumerate(array.strides) if stride]
        shape = [array.shape[axis] for axis in axes] + [array.item_size]
        strides = [array.strides[axis] * array.item_size for axis in axes] + [1]
        return self._library.strided(span, shape, strides)


class Trespass(NamedTuple):
    """Whether a copy was changed where the original may not be. To ask may wait for a GPU."""

    happened: Any
    names: list[str]

    def check(self) -> None:
        if self.happened:
            names = " or ".join(f"`{name}`" for name in dict.fromkeys(self.names))
            raise Fault(
                "read-only",
                f"a kernel wrote to the gaps of {names}, or to a read-only array among them; "
                "that write was dropped",
            )


def guard(
    runtime: _native.Runtime, arrays: Sequence[Strided], *, are_lent_together: bool = False
) -> tuple[list[Strided], list[StandIn]]:
    """Gives the arrays to lend in place of these, and the copies that some of them lie in.

    If overlapping arrays `are_lent_together`, a read-only one needs guarding from a writable one.
    """
    lent, stand_ins = list(arrays), []
    for group in overlapping(arrays):
        members = [arrays[position] for position in group]
        has_mixed_rights = len({array.is_writable for array in members}) > 1
        if any(it.has_guarded_gaps for it in members) or (are_lent_together and has_mixed_rights):
            stand_ins.append(StandIn(runtime, members))
            for position in group:
                lent[position] = stand_ins[-1].moved(arrays[position])
    return lent, stand_ins


def copy_back(stand_ins: Sequence[StandIn]) -> None:
    """For work that has been waited for."""
    for trespass in [stand_in.copy_back() for stand_in in stand_ins]:
        trespass.check()
