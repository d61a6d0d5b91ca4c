"""The text in which a call goes to an extension, and its answer comes back.

`guests/cuda/runtime/tensor/words.cpp` is the other end. A value is words with spaces between:

    none | bool 0 | int 5 | float BITS | text xHEX | dtype NUMBER | device IS_CUDA
    list COUNT VALUE... | tuple COUNT VALUE...
    tensor MEMORY IS_CUDA DTYPE OFFSET RANK (SIZE STRIDE)... [REQUIRES_GRAD]

Only a call has `REQUIRES_GRAD`, and its `MEMORY` is the number of an input. In an answer that is the
number of an output; a tensor that lies in an input is a `view`, and one with no elements is `empty`.
An answer is `returned`, `threw` or `bad-call`, and then a value. It is a stranger's text.
"""

import struct
import sys
from collections.abc import Callable, Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from ._errors import Failed
from ._strided import span_of
from ._tensor import TORCH_DTYPES

DTYPES = (
    "bool", "u8", "i8", "i16", "i32", "i64", "u16", "u32", "u64", "f16", "bf16", "f32", "f64",
    "f8e4m3", "f8e5m2",
)  # fmt: skip
"""In the order of `at::ScalarType`."""
_FROM_TORCH = {f"torch.{TORCH_DTYPES[name]}": number for number, name in enumerate(DTYPES)}
_MAX_RANK = 32
_MAX_DEPTH = 32
_MAX_ANSWER_LETTERS = 1 << 20
"""An answer is read after its call's deadline has ended."""
_MAX_REPEATED_ELEMENTS = 1 << 32
"""Strides of 0 let a tensor claim more elements than its memory has."""

Word = str | int


class Placement(NamedTuple):
    """Where a tensor lies. The offset and the strides count elements."""

    kind: str
    memory: int
    is_cuda: bool
    dtype: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def words(self) -> list[Word]:
        head: list[Word] = [self.kind, self.memory, int(self.is_cuda), DTYPES.index(self.dtype)]
        dimensions = [it for pair in zip(self.shape, self.strides, strict=True) for it in pair]
        return [*head, self.offset, len(self.shape), *dimensions]


class Array(NamedTuple):
    """Stands among the words for those of an array, until it is known where that lies."""

    name: str
    array: object


def words_of(name: str, given: object) -> Iterator[Word | Array]:
    if isinstance(given, np.generic):
        given = given.item()
    torch = sys.modules.get("torch")
    if given is None:
        yield "none"
    elif isinstance(given, bool):
        yield from ("bool", int(given))
    elif isinstance(given, int):
        if not -(2**63) <= given < 2**63:
            raise TypeError(f"{name} has more than 64 bits")
        yield from ("int", int(given))
    elif isinstance(given, float):
        yield from ("float", *struct.unpack("<q", struct.pack("<d", given)))
    elif isinstance(given, str):
        yield from ("text", "x" + given.encode().hex())
    elif isinstance(given, list | tuple):
        yield from ("list", len(given))
        for index, item in enumerate(given):
            yield from words_of(f"{name}[{index}]", item)
    elif torch and isinstance(given, torch.dtype) and str(given) in _FROM_TORCH:
        yield from ("dtype", _FROM_TORCH[str(given)])
    elif torch and isinstance(given, torch.device):
        yield from ("device", int(given.type == "cuda"))
    else:
        yield Array(name, given)


def malformed(reason: object) -> Failed:
    return Failed("failed", f"the extension's answer makes no sense: {reason}")


def read_answer(text: object, make_tensor: Callable[[Placement], object]) -> tuple[str, object]:
    """Gives how the call ended, and the value."""
    if not isinstance(text, str) or len(text) > _MAX_ANSWER_LETTERS:
        raise malformed(f"it is no text of at most {_MAX_ANSWER_LETTERS} letters")
    words = iter(text.split())
    try:
        ending, value = next(words), _Reader(words, make_tensor).value(0)
    # PyTorch raises the last three for a tensor that it cannot make.
    except (
        StopIteration, LookupError, ValueError, struct.error, RuntimeError, OverflowError, BufferError
    ) as cause:  # fmt: skip
        raise malformed(repr(cause)[:200]) from None
    if ending != "returned" and not (ending in ("threw", "bad-call") and isinstance(value, str)):
        raise malformed("it neither returned nor gave a reason")
    return ending, value


class _Reader:
    def __init__(self, words: Iterator[str], make_tensor: Callable[[Placement], object]) -> None:
        self._words, self._make_tensor = words, make_tensor

    def _integer(self, least: int = 0, most: int = 2**63 - 1) -> int:
        if not least <= (number := int(next(self._words)[:32])) <= most:
            raise ValueError(f"{number} is out of range")
        return number

    def value(self, depth: int) -> object:
        match next(self._words):
            case "none":
                return None
            case "bool":
                return bool(self._integer())
            case "int":
                return self._integer(-(2**63))
            case "float":
                return struct.unpack("<d", struct.pack("<q", self._integer(-(2**63))))[0]
            case "text":
                return bytes.fromhex(next(self._words)[1:]).decode(errors="replace")
            case "dtype":
                name, torch = DTYPES[self._integer()], sys.modules.get("torch")
                return getattr(torch, TORCH_DTYPES[name]) if torch else name
            case "list" | "tuple" as kind if depth < _MAX_DEPTH:
                items = [self.value(depth + 1) for _ in range(self._integer())]
                return items if kind == "list" else tuple(items)
            case "tensor" | "view" | "empty" as kind:
                return self._make_tensor(self._placement(kind))
            case other:
                raise ValueError(f"no value begins with {other!r} here")

    def _placement(self, kind: str) -> Placement:
        memory, is_cuda, dtype = self._integer(), bool(self._integer()), DTYPES[self._integer()]
        offset, rank = self._integer(), self._integer(0, _MAX_RANK)
        numbers = tuple([self._integer() for _ in range(2 * rank)])
        shape, strides = numbers[::2], numbers[1::2]
        if prod(filter(None, shape)) > max(span_of(shape, strides), _MAX_REPEATED_ELEMENTS):
            raise ValueError("a tensor repeats too many elements")
        return Placement(kind, memory, is_cuda, dtype, offset, shape, strides)
