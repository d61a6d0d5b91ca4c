"""What a compiled Triton kernel's metadata says of its launch. This does not import Triton."""

import math
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ._arrays import Writable
from ._errors import Refused
from ._tensor_map import TensorMap

DTYPES = {
    "i1": "bool", "u1": "bool", "i8": "i8", "i16": "i16", "i32": "i32", "i64": "i64", "u8": "u8",
    "u16": "u16", "u32": "u32", "u64": "u64", "fp16": "f16", "bf16": "bf16", "fp32": "f32",
    "f32": "f32", "fp64": "f64", "fp8e4nv": "f8e4m3", "fp8e5": "f8e5m2",
}  # fmt: skip
"""Triton's names of types, with Warpcell's."""
_FORMATS = {
    "bool": "?", "i8": "b", "i16": "h", "i32": "i", "i64": "q", "u8": "B", "u16": "H", "u32": "I",
    "u64": "Q", "f16": "e", "bf16": "f", "f32": "f", "f64": "d",
}  # fmt: skip
_WARP_SIZE = 32
# By the numbers in a descriptor's metadata.
_ELEMENTS = (
    "u8", "u16", "u32", "i32", "u64", "i64", "f16", "f32", "f32-ftz", "f64", "bf16", "tf32",
    "tf32-ftz",
)  # fmt: skip
_SWIZZLE_BYTES = (0, 32, 64, 128)
# Triton's own launcher asks for this.
_PROMOTION_BYTES = 128
_DESCRIPTOR_ALIGNMENT = 16

Path = tuple[int, ...]
"""An argument's position, and then an item's in each tuple that it lies in."""


class Parameter(NamedTuple):
    """An argument that is no tuple, or an item of one."""

    path: Path
    name: str
    kind: str
    """As Triton writes it, such as `*fp32`, `i32` or `constexpr`."""
    divisor: int
    """What the kernel takes its value or its address to be a multiple of."""

    @property
    def dtype(self) -> str | None:
        """Its own, or that of its elements. Nothing for a type that no array of Warpcell's has."""
        element = self.kind.removeprefix("tensordesc<").partition("[")[0]
        return DTYPES.get(element.removeprefix("*k").removeprefix("*"))


class Pointer(NamedTuple):
    """An array among the parameters of the PTX, or a tensor map of one."""

    array: object
    """It may be `writable`."""
    dtype: str | None
    alignment: int
    tensor_map: TensorMap | None = None

    def check(self, name: str, dtype: str, address: int) -> None:
        if self.dtype not in (None, dtype):
            raise Refused(
                "invalid-argument",
                f"`{name}` is an array of {dtype}, and the kernel was compiled for {self.dtype}",
            )
        if address % self.alignment:
            raise Refused(
                "invalid-argument",
                f"the kernel was compiled for `{name}` at a multiple of {self.alignment} bytes",
            )


Part = tuple[str, bytes | Pointer]
"""One parameter of the PTX, with the name of the argument that it comes from."""


class Layout:
    def __init__(self, compiled: Any) -> None:
        metadata, source = compiled.metadata, compiled.src
        blocks = getattr(metadata, "num_ctas", 1)
        # Before Triton 3.6, a cluster could have more than one dimension.
        cluster = tuple(getattr(metadata, "cluster_dims", (blocks, 1, 1)))
        self.cluster: tuple[int, ...] | None = cluster if blocks > 1 else None
        self.is_cooperative: bool = getattr(metadata, "launch_cooperative_grid", False)
        self.threads: int = metadata.num_warps * _WARP_SIZE
        self.shared: int = metadata.shared
        self.names: list[str] = list(source.fn.arg_names)
        self._constants: dict[Path, object] = dict(source.constants)
        self._divisors: dict[Path, int] = {
            path: divisor
            for path, hints in source.attrs.items()
            for hint, divisor in hints
            if hint == "tt.divisibility"
        }
        self.parameters = [
            parameter
            for position, name in enumerate(self.names)
            for parameter in self._flatten((position,), name, source.signature.get(name))
        ]
        # For a GPU with no tensor maps, descriptors have no metadata.
        descriptors = [it.path for it in self.parameters if it.kind.startswith("tensordesc")]
        maps = getattr(metadata, "tensordesc_meta", None) or [None] * len(descriptors)
        self._maps: dict[Path, Any] = dict(zip(descriptors, maps, strict=True))
        # A version of Triton that has one of these passes it after the kernel's own parameters.
        kinds = ("global_scratch_size", "profile_scratch_size")
        self.scratch_sizes: list[int] = [
            getattr(metadata, it) for it in kinds if hasattr(metadata, it)
        ]
        """For each hidden pointer, the bytes that one block needs."""

    def _flatten(self, path: Path, name: str, kind: object) -> Iterator[Parameter]:
        if isinstance(kind, tuple) and path not in self._constants:
            for index, item in enumerate(kind):
                yield from self._flatten((*path, index), f"{name}[{index}]", item)
        else:
            is_constant = path in self._constants or kind is None
            kind = "constexpr" if is_constant else str(kind)
            yield Parameter(path, name, kind, self._divisors.get(path, 1))

    def check_constants(self, arguments: Sequence[object]) -> None:
        """Those at the end may be left out."""
        for path, name, _, _ in self.parameters:
            if path in self._constants and path[0] < len(arguments):
                constant, given = self._constants[path], _item(arguments, path, name)
                if given is not constant and (
                    hasattr(given, "shape") and given.shape or given != constant
                ):
                    raise Refused(
                        "invalid-argument", f"the kernel was compiled for `{name}` = {constant}"
                    )

    def bind(self, arguments: Sequence[object]) -> list[Part]:
        """Takes the arguments of Triton's own launch."""
        needed = [it for it in self.parameters if it.kind != "constexpr"]
        if len(arguments) > len(self.names) or any(it.path[0] >= len(arguments) for it in needed):
            raise TypeError(
                f"the kernel takes ({', '.join(self.names)}), not {len(arguments)} arguments"
            )
        return [
            (parameter.name, part)
            for parameter in needed
            for part in self._expand(parameter, _item(arguments, parameter.path, parameter.name))
        ]

    def _expand(self, parameter: Parameter, value: Any) -> list[bytes | Pointer]:
        """The parameters of the PTX that one argument fills. Only a descriptor has several."""
        path, name, kind, divisor = parameter
        if path in self._maps:
            return _expand_descriptor(parameter, value, self._maps[path])
        if kind.startswith("*"):
            return [bytes(8) if value is None else _pointer(parameter, value, divisor)]
        if parameter.dtype not in _FORMATS:
            raise Refused("kernel-refused", f"`{name}` is a {kind}, which cannot be passed")
        if divisor > 1 and value % divisor:
            raise Refused(
                "invalid-argument", f"the kernel was compiled for `{name}` a multiple of {divisor}"
            )
        return [_pack(name, kind, value)]


def _item(arguments: Sequence[object], path: Path, name: str) -> Any:
    item: Any = arguments
    for index in path:
        if not isinstance(item, Sequence) or index >= len(item):
            raise TypeError(f"there is no `{name}`: the kernel was compiled for a longer tuple")
        item = item[index]
    return item


def _pointer(parameter: Parameter, given: object, alignment: int) -> Pointer:
    array: Any = given.array if isinstance(given, Writable) else given
    # What `triton.reinterpret` gives has another type on purpose.
    if type(array).__name__ == "TensorWrapper":
        return Pointer(_like(given, array.base), None, alignment)
    return Pointer(given, parameter.dtype, alignment)


def _like(model: object, array: object) -> object:
    """The array, as `writable` as the model."""
    return Writable(array, model.gaps) if isinstance(model, Writable) else array


def _expand_descriptor(parameter: Parameter, value: Any, layout: Any) -> list[bytes | Pointer]:
    name = parameter.name
    descriptor: Any = value.array if isinstance(value, Writable) else value
    if not hasattr(descriptor, "block_shape"):
        raise TypeError(f"`{name}` must be a TensorDescriptor")
    base = _pointer(parameter, _like(value, descriptor.base), _DESCRIPTOR_ALIGNMENT)
    shape, strides = list(descriptor.shape), list(descriptor.strides)
    rank = parameter.kind.partition("]")[0].count(",") + 1
    if not len(shape) == len(strides) == rank or strides[-1] != 1:
        raise Refused(
            "invalid-argument", f"`{name}` must have {rank} dimensions, the last with no gaps"
        )
    nan_fill = getattr(descriptor, "padding", "zero") == "nan"
    sizes = [_pack(name, "i32", it) for it in shape] + [_pack(name, "i64", it) for it in strides]
    if layout is None:
        wide = [_pack(name, "i64", it) for it in shape + strides]
        return [base, *wide, _pack(name, "i1", nan_fill), *sizes]
    is_offered = layout["elem_type"] < len(_ELEMENTS) and layout["swizzle"] < len(_SWIZZLE_BYTES)
    if layout.get("fp4_padded") or not is_offered:
        raise Refused("kernel-refused", f"`{name}` has packed elements, or an unknown swizzle")
    tensor_map = TensorMap(
        base.array,
        layout["block_size"],
        swizzle=_SWIZZLE_BYTES[layout["swizzle"]],
        promotion=_PROMOTION_BYTES,
        nan_fill=nan_fill,
        shape=shape,
        strides=[stride * layout["elem_size"] for stride in strides[:-1]],
        element=_ELEMENTS[layout["elem_type"]],
    )
    return [base._replace(tensor_map=tensor_map), *sizes]


def _pack(name: str, kind: str, value: Any) -> bytes:
    dtype = DTYPES[kind]
    try:
        packed = struct.pack("<" + _FORMATS[dtype], value)
    except OverflowError:
        # Only a float overflows so, and Triton's own launcher makes that infinite.
        packed = struct.pack("<" + _FORMATS[dtype], math.inf if value > 0 else -math.inf)
    except struct.error as cause:
        raise Refused("invalid-argument", f"`{name}` must be {kind}: {cause}") from None
    # That launcher also cuts a bf16 from the upper half of a float, with no rounding.
    return packed[2:] if dtype == "bf16" else packed
