"""The arguments of a program's host function."""

import ctypes
import struct
from typing import TypeAlias

import numpy as np

from . import _arrays, _native
from ._errors import Refused

Argument: TypeAlias = _arrays.Loan | tuple[str, bytes]
"""A loan, or a value's kind and bytes."""


def convert(runtime: _native.Runtime, name: str, given: object) -> Argument:
    if isinstance(given, ctypes._SimpleCData):
        given = np.frombuffer(bytes(given), np.dtype(type(given)))[0]
    if given is None:
        return "null", bytes(8)
    if isinstance(given, np.generic):
        return _arrays.dtype_name(given.dtype) or "bytes", given.tobytes()
    if isinstance(given, bytes | ctypes.Structure):
        return "bytes", bytes(given)
    if isinstance(given, float):
        return "any-f64", struct.pack("<d", given)
    if isinstance(given, int):
        if not -(2**63) <= given < 2**64:
            raise Refused("bad-input", f"{name} has more than 64 bits")
        return "any-i64" if given < 0 else "any-u64", given.to_bytes(8, "little", signed=given < 0)
    return _arrays.lend(runtime, name, given)
