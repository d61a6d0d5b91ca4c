"""A call's result, as other libraries take it."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native

CPU, CUDA, PINNED, MANAGED = 1, 2, 3, 13  # DLPack's device types
TYPE_STRINGS = {"bool": "|b1"} | {
    f"{kind}{8 * size}": np.dtype(f"{kind}{size}").str
    for kind, sizes in (("i", (1, 2, 4, 8)), ("u", (1, 2, 4, 8)), ("f", (2, 4, 8)))
    for size in sizes
}
ML_DTYPES = {"bf16": "bfloat16", "f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2"}
"""The types that NumPy lacks, with their names in the package ml_dtypes."""
TORCH_DTYPES = {name: np.dtype(text).name for name, text in TYPE_STRINGS.items()} | ML_DTYPES
"""Every type, with its name in PyTorch."""
ITEM_SIZES = {name: np.dtype(text).itemsize for name, text in TYPE_STRINGS.items()} | {
    "bf16": 2,
    "f8e4m3": 1,
    "f8e5m2": 1,
}


def _numpy_dtype(name: str) -> np.dtype[Any]:
    if name in TYPE_STRINGS:
        return np.dtype(TYPE_STRINGS[name])
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError(f"NumPy has no {name}; install ml_dtypes, or use DLPack") from None
    scalar: type[np.generic] = getattr(ml_dtypes, ML_DTYPES[name])
    return np.dtype(scalar)


class Tensor:
    """An array that a call gave back, where it lies. The work that made it is done.

    NumPy, CuPy and PyTorch take it through DLPack or `__cuda_array_interface__`, with no copy.
    """

    def __init__(self, native: _native.Tensor) -> None:
        self._native = native

    @property
    def dtype(self) -> str:
        """Such as `f32`."""
        return self._native.dtype()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._native.shape())

    @property
    def place(self) -> str:
        """`device`, `managed`, `pinned` or `host`. All of the CPU device's memory is `host`."""
        return self._native.place()

    def numpy(self) -> NDArray[Any]:
        """The same memory if the host can reach it, and otherwise a copy."""
        return self.__array__()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        own, is_open = _numpy_dtype(self.dtype), self._native.is_open_to_host()
        if not is_open and copy is False:
            raise ValueError(f"{self.place} memory reaches NumPy only as a copy")
        native = self._native if is_open else self._native.copy_to(False)
        if 0 in self.shape:
            return np.empty(self.shape, dtype or own)
        interface = self._interface(native, f"<u{own.itemsize}")
        holder = SimpleNamespace(__array_interface__=interface, keeps=native)
        array = np.asarray(np.asarray(holder).view(own), dtype)
        return array.copy() if copy else array

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.place == "host" or self.dtype not in TYPE_STRINGS:
            raise AttributeError(f"{self!r} has no __cuda_array_interface__")
        return self._interface(self._native, TYPE_STRINGS[self.dtype]) | {"stream": None}

    def _interface(self, native: _native.Tensor, type_string: str) -> dict[str, Any]:
        address, is_read_only = native.data()
        return {
            "version": 3,
            "shape": self.shape,
            "strides": None,
            "typestr": type_string,
            "data": (0 if 0 in self.shape else address, is_read_only),
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._native.dlpack_device()

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """No stream has anything to wait for. Pinned and managed memory go to either side as is."""
        native, own = self._native, self.__dlpack_device__()
        kind, number = dl_device or own
        name = native.device()
        is_own_gpu = (kind, f"cuda:{number}") == (CUDA, name)
        if (kind, number) != own and kind != CPU and not is_own_gpu:
            raise BufferError(f"a tensor of {name} cannot go to the device {dl_device}")
        is_out_of_reach = (
            not native.is_open_to_host() if kind == CPU else (kind, self.place) == (CUDA, "host")
        )
        if is_copy := bool(copy or is_out_of_reach):
            if copy is False:
                raise BufferError(f"{self.place} memory reaches that device only as a copy")
            native = native.copy_to(is_own_gpu)
        elif kind != own[0]:
            native = native.seen_as("device" if is_own_gpu else "host")
        is_versioned = max_version is not None and max_version[0] >= 1
        if native.data()[1] and not is_versioned:
            raise BufferError("a read-only tensor needs DLPack 1.0")
        return native.to_capsule(is_versioned, is_copy)

    def __repr__(self) -> str:
        return f"Tensor({self.dtype}, {self.shape}, {self.place})"
