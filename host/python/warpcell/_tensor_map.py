"""A tensor map among the arguments of a kernel."""

import operator
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

from . import _arrays
from ._errors import Refused


class MapRequest(NamedTuple):
    loan: _arrays.Loan
    box_shape: list[int]
    shape: list[int] | None
    strides: list[int] | None
    element: str | None
    swizzle: int
    promotion: int
    nan_fill: bool


@dataclass(frozen=True)
class TensorMap:
    """A `CUtensorMap` of an array, or of a `writable` one. One copy moves a `box` of it.

    `swizzle` is 0, 32, 64 or 128 bytes, and `promotion` 0, 64, 128 or 256. With `nan_fill`, what
    lies outside the tensor is read as NaN and not as zero. `shape`, `strides` and `element` replace
    the array's own: the bytes between indices in each dimension but the last, and a type such as
    `tf32`.
    """

    array: object
    box: Sequence[int]
    _: KW_ONLY
    swizzle: int = 0
    promotion: int = 0
    nan_fill: bool = False
    shape: Sequence[int] | None = None
    strides: Sequence[int] | None = None
    element: str | None = None

    def _request(self, name: str, loan: _arrays.Loan) -> MapRequest:
        def unsigned(numbers: Sequence[int], bits: int) -> list[int]:
            listed = list(map(operator.index, numbers))
            if not all(0 <= number < 2**bits for number in listed):
                raise Refused("invalid-argument", f"{name}: a number of {listed} is out of range")
            return listed

        swizzle, promotion = unsigned([self.swizzle, self.promotion], 32)
        return MapRequest(
            loan,
            unsigned(self.box, 32),
            None if self.shape is None else unsigned(self.shape, 64),
            None if self.strides is None else unsigned(self.strides, 64),
            self.element,
            swizzle,
            promotion,
            bool(self.nan_fill),
        )
