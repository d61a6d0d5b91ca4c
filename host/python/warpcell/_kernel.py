"""One kernel, with no plugin, and how its arguments are laid out."""

import ctypes
import operator
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from . import _arrays, _native, _stand_in, _strided, _triton
from ._errors import Refused
from ._tensor_map import MapRequest, TensorMap

Dimensions = int | Sequence[int]
Three = tuple[int, int, int]
Sizes = tuple[Three, Three, int, Three | None, bool]
"""The grid, the block, the shared bytes, the cluster, and whether the launch is cooperative."""
Argument: TypeAlias = MapRequest | _arrays.Loan | tuple[str, bytes] | bytes | int
"""A pair is a scalar with its dtype. A number is the size of a zeroed buffer."""
NULL = bytes(8)


class Kernel:
    """A kernel of some PTX, by name. It is verified and fenced when it is first launched."""

    def __init__(self, ptx: str, name: str) -> None:
        self.ptx = ptx
        self.name = name
        self._triton: _triton.Layout | None = None

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("ptx", "name"):
            self.__dict__.pop("_code", None)
            self.__dict__.pop("_written_parameters", None)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in self.__dict__.items() if name != "_code"}

    @classmethod
    def from_triton(cls, compiled: Any) -> "Kernel":
        """Takes what `kernel.warmup(...)` or `triton.compile` gives, which runs nothing.

        Its block size, clusters, cooperation, shared memory and hidden parameters come from its
        metadata. A tensor descriptor that it stores through is given as `writable(descriptor)`.
        """
        kernel = cls(compiled.asm["ptx"], compiled.metadata.name)
        kernel._triton = _triton.Layout(compiled)
        return kernel

    @cached_property
    def _code(self) -> _native.Code:
        return _native.Code(self.ptx, self.name)

    @cached_property
    def _written_parameters(self) -> list[bool]:
        return self._code.written_parameters()

    def _sizes(
        self,
        grid: Dimensions,
        block: Dimensions | None = None,
        cluster: Dimensions | None = None,
        cooperative: bool = False,
        shared: int | None = None,
    ) -> Sizes:
        if triton := self._triton:
            if triton.cluster:
                # Each of Triton's programs is one cluster.
                grid = list(map(operator.mul, _three(grid), triton.cluster))
                cluster = triton.cluster if cluster is None else cluster
            cooperative = cooperative or triton.is_cooperative
            block = triton.threads if block is None else block
            shared = triton.shared if shared is None else shared
        if block is None:
            raise TypeError("`block` is needed, except for a Triton kernel")
        if not 0 <= (shared or 0) < 2**32:
            raise Refused("invalid-argument", "`repeat` or `shared` is out of range")
        clusters = None if cluster is None else _three(cluster)
        return _three(grid), _three(block), shared or 0, clusters, bool(cooperative)


def _three(dimensions: Dimensions) -> Three:
    if type(dimensions) is int and 1 <= dimensions < 2**32:
        return dimensions, 1, 1
    listed = dimensions if isinstance(dimensions, tuple | Sequence) else [dimensions]
    given = tuple(map(operator.index, listed))
    if not 1 <= len(given) <= 3 or min(given) < 1 or max(given) >= 2**32:
        raise Refused("invalid-argument", f"{given} is not one to three positive 32-bit numbers")
    x, y, z = (*given, 1, 1)[:3]
    return x, y, z


def lay_out_plain(runtime: _native.Runtime, arguments: Sequence[object]) -> list[Argument]:
    return [_lay_out(runtime, f"argument {at}", given) for at, given in enumerate(arguments, 1)]


def _lay_out(runtime: _native.Runtime, name: str, given: object) -> Argument:
    if isinstance(given, np.generic):
        return _arrays.dtype_name(given.dtype) or "bytes", given.tobytes()
    if isinstance(given, TensorMap):
        return given._request(name, _lend_repacked(runtime, name, given.array))
    if given is None:
        return NULL
    if isinstance(given, bytes | ctypes._SimpleCData | ctypes.Structure):
        return bytes(given)
    if isinstance(given, int | float):
        likely = "float32" if isinstance(given, float) else "int32"
        raise TypeError(f"{name}: a number needs a type, as in numpy.{likely}({given})")
    return _lend_repacked(runtime, name, given)


def _lend_repacked(runtime: _native.Runtime, name: str, array: object) -> _arrays.Loan:
    if isinstance(array, np.ndarray) and not array.flags.c_contiguous:
        warnings.warn(
            f"{name} is copied into C order, so the kernel must not be given the array's strides",
            stacklevel=_arrays.outer_stack_level(),
        )
    return _arrays.lend(runtime, name, array)


class TritonArguments:
    """The arguments of one launch of a Triton kernel. Each array is lent as its whole span."""

    def __init__(self, runtime: _native.Runtime, kernel: Kernel, parts: list[_triton.Part]) -> None:
        self._runtime, self._parts = runtime, parts
        pointers = [
            (position, name, part)
            for position, (name, part) in enumerate(parts)
            if isinstance(part, _triton.Pointer)
        ]
        self.arrays = [_describe(runtime, name, pointer) for _, name, pointer in pointers]
        # An array that the kernel only reads needs no guard, and no copying back.
        if any(array.is_writable for array in self.arrays):
            is_written = dict(enumerate(kernel._written_parameters))
            self.arrays = [
                array if is_written.get(position) else replace(array, is_writable=False)
                for (position, _, _), array in zip(pointers, self.arrays, strict=True)
            ]
        self.lent, self.stand_ins = _stand_in.guard(runtime, self.arrays)

    def laid_out(self) -> list[Argument]:
        """All but the hidden parameters."""
        loans = (array.lend(self._runtime) for array in self.lent)
        return [_with_loan(name, part, loans) for name, part in self._parts]


def _with_loan(name: str, part: bytes | _triton.Pointer, loans: Iterator[_arrays.Loan]) -> Argument:
    if isinstance(part, bytes):
        return part
    loan = next(loans)
    return part.tensor_map._request(name, loan) if part.tensor_map else loan


def _describe(runtime: _native.Runtime, name: str, pointer: _triton.Pointer) -> _strided.Strided:
    given = pointer.array
    if isinstance(given, _arrays.Writable):
        array = _strided.describe(runtime, name, given.array, True, given.gaps)
    else:
        array = _strided.describe(runtime, name, given, False, False)
    pointer.check(name, array.dtype, array.address if array.end > array.address else 0)
    return array


def lay_out_triton(
    runtime: _native.Runtime, kernel: Kernel, parts: list[_triton.Part], sizes: Sizes
) -> tuple[list[Argument], list[_stand_in.StandIn]]:
    """For a launch that is waited for. What stands in for an array is to be copied back then."""
    assert kernel._triton is not None
    (x, y, z), *_ = sizes
    hidden: list[Argument] = [size * x * y * z or NULL for size in kernel._triton.scratch_sizes]
    if (usual := _lay_out_usual(runtime, parts)) is not None:
        return usual + hidden, []
    arguments = TritonArguments(runtime, kernel, parts)
    _strided.follow_torch(runtime, arguments.arrays)
    return arguments.laid_out() + hidden, arguments.stand_ins


def _lay_out_usual(runtime: _native.Runtime, parts: list[_triton.Part]) -> list[Argument] | None:
    """Nothing unless every array is a tensor of PyTorch's on the GPU, in C order."""
    loans = []
    for name, part in parts:
        if isinstance(part, _triton.Pointer):
            if (loan := _arrays.lend_if_usual(runtime, name, part.array)) is None:
                return None
            part.check(name, loan[1].dtype(), loan[1].data()[0])
            loans.append(loan)
    remaining = iter(loans)
    return [_with_loan(name, part, remaining) for name, part in parts]
