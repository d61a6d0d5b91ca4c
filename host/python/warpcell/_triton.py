"""What a compiled Triton kernel's metadata says of its launch. This does not import Triton."""

import struct
from collections.abc import Sequence
from typing import Any

from ._errors import Refused

_FORMATS = {
    "i1": "?", "u1": "?", "i8": "b", "i16": "h", "i32": "i", "i64": "q", "u8": "B", "u16": "H",
    "u32": "I", "u64": "Q", "fp16": "e", "fp32": "f", "f32": "f", "fp64": "d",
}  # fmt: skip
_WARP_SIZE = 32


class Layout:
    def __init__(self, compiled: Any) -> None:
        metadata, source = compiled.metadata, compiled.src
        if getattr(metadata, "num_ctas", 1) != 1:
            raise Refused("kernel-refused", "a kernel with `num_ctas` above 1 needs clusters")
        self.threads: int = metadata.num_warps * _WARP_SIZE
        self.shared: int = metadata.shared
        self._types: dict[str, Any] = dict(source.signature)
        names = source.fn.arg_names
        self._constants = {names[path[0]]: value for path, value in source.constants.items()}
        self._divisors = {
            names[path[0]]: divisor
            for path, hints in source.attrs.items()
            for hint, divisor in hints
            if hint == "tt.divisibility"
        }
        self._names: list[str] = list(names)
        # A version of Triton that has one of these passes it after the kernel's own parameters.
        kinds = ("global_scratch_size", "profile_scratch_size")
        self._scratch = [getattr(metadata, kind) for kind in kinds if hasattr(metadata, kind)]

    def scratch(self, blocks: int) -> list[bytes | int]:
        return [size * blocks or bytes(8) for size in self._scratch]

    def bind(self, arguments: Sequence[object]) -> list[tuple[str, object]]:
        """Takes the arguments of Triton's own launch. Constants at the end may be left out."""
        given = dict(zip(self._names, arguments, strict=False))
        needed = [name for name in self._names if name not in self._constants]
        if len(arguments) > len(self._names) or not given.keys() >= set(needed):
            raise TypeError(
                f"the kernel takes ({', '.join(self._names)}), not {len(arguments)} arguments"
            )
        for name, constant in self._constants.items():
            if name in given and given[name] != constant:
                raise Refused(
                    "invalid-argument", f"the kernel was compiled for `{name}` = {constant}"
                )
        return [(name, self._convert(name, given[name])) for name in needed]

    def _convert(self, name: str, value: Any) -> object:
        kind = self._types[name]
        if isinstance(kind, str) and kind.startswith("*"):
            return value
        if kind not in _FORMATS:
            raise Refused("kernel-refused", f"`{name}` is a {kind}, which cannot be passed")
        if name in self._divisors and value % self._divisors[name]:
            raise Refused(
                "invalid-argument",
                f"the kernel was compiled for `{name}` a multiple of {self._divisors[name]}",
            )
        try:
            return struct.pack("<" + _FORMATS[kind], value)
        except (struct.error, OverflowError) as cause:
            raise Refused("invalid-argument", f"`{name}` must be {kind}: {cause}") from None
