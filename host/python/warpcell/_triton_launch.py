"""The launches of Triton's kernels within `warpcell.triton.use`."""

import sys
from math import prod
from typing import Any

from . import _arrays, _kernel, _native, _stand_in, _strided, _triton
from ._errors import printable
from ._kernel import Kernel, Three
from ._plugin import pass_on_warnings
from ._runtime import Runtime

_THREADS_OWN_STREAM = 2
"""The handle of a stream that no other thread can name."""
_MAX_UNCHECKED = 256
"""Each queued launch on a copy keeps a flag on the GPU, until a wait looks at it."""


class Compiled:
    """One compiled kernel of Triton's, ready for any session."""

    def __init__(self, compiled: Any) -> None:
        self.kernel = Kernel.from_triton(compiled)
        assert self.kernel._triton is not None
        self.layout = self.kernel._triton
        self.signature = self._signature()

    def _signature(self) -> _native.Signature | None:
        """What the quick way needs to know. It takes no tuples, descriptors or scratch memory."""
        declared = []
        for parameter in self.layout.parameters:
            path, name, kind, divisor = parameter
            if len(path) > 1 or (kind != "constexpr" and (not parameter.dtype or "<" in kind)):
                return None
            star = "*" if kind.startswith("*") else ""
            declared.append(
                (name, "constant" if kind == "constexpr" else f"{star}{parameter.dtype}", divisor)
            )
        if any(self.layout.scratch_sizes) or len(declared) != len(self.layout.names):
            return None
        sizes, hidden = self.kernel._sizes(1), len(self.layout.scratch_sizes)
        return _native.Signature(self.kernel._code, sizes, declared, hidden)


class Session:
    """What `use` gives."""

    def __init__(self, runtime: Runtime, writable_gaps: bool) -> None:
        self._runtime, self._writable_gaps = runtime._native, writable_gaps
        self._queue = None if self._runtime.gpu is None else _native.Queue(self._runtime)
        self._unchecked: list[_stand_in.Trespass] = []

    def wait(self) -> None:
        """Waits for the launches so far, shows what they printed, and raises their first fault."""
        if self._queue is None:
            return
        unchecked, self._unchecked = self._unchecked, []
        try:
            self._queue.wait()
        finally:
            _show(self._queue.take_lines())
        if unchecked:
            # Their flags may have been made on any stream.
            sys.modules["torch"].cuda.synchronize(self._runtime.gpu)
        for trespass in unchecked:
            trespass.check()

    def _launch(
        self, compiled: Compiled, programs: Three, stream: int, given: tuple[object, ...]
    ) -> None:
        if 0 in programs:
            return
        queue = None if stream == _THREADS_OWN_STREAM else self._queue
        if (
            queue
            and compiled.signature
            and queue.launch_usual(compiled.signature, programs, stream, given)
        ):
            return
        parts = [(name, self._with_rights(part)) for name, part in compiled.layout.bind(given)]
        arguments = _kernel.TritonArguments(self._runtime, compiled.kernel, parts)
        sizes = compiled.kernel._sizes(programs)
        scratch_sizes = [size * prod(sizes[0]) for size in compiled.layout.scratch_sizes]
        is_torchs = (array.place == "device" and array.is_torchs for array in arguments.arrays)
        if queue and arguments.arrays and all(is_torchs):
            scratch = [self._scratch(size) for size in scratch_sizes]
            queue.launch(compiled.kernel._code, sizes, stream, arguments.laid_out() + scratch)
            self._unchecked += [stand_in.copy_back() for stand_in in arguments.stand_ins]
            if len(self._unchecked) > _MAX_UNCHECKED:
                self.wait()
            return
        if self._queue:
            self.wait()
            self._runtime.follow(stream)
        laid_out = [*arguments.laid_out(), *(size or _kernel.NULL for size in scratch_sizes)]
        try:
            _, _, log = self._runtime.launch(compiled.kernel._code, sizes, 1, laid_out, (None,) * 3)
        finally:
            pass_on_warnings(self._runtime)
        _show(log)
        _stand_in.copy_back(arguments.stand_ins)

    def _with_rights(self, part: bytes | _triton.Pointer) -> bytes | _triton.Pointer:
        if isinstance(part, bytes) or not _strided.may_change(part.array):
            return part
        return part._replace(array=_arrays.Writable(part.array, self._writable_gaps))

    def _scratch(self, size: int) -> _kernel.Argument:
        """It is zeroed, since PyTorch's memory holds what other tensors have left."""
        if size == 0:
            return _kernel.NULL
        torch = sys.modules["torch"]
        zeros = torch.zeros(size, dtype=torch.uint8, device=self._runtime.device())
        return _arrays.lend(self._runtime, "scratch", _arrays.Writable(zeros))


def _show(lines: list[str]) -> None:
    for line in lines:
        print(printable(line))
