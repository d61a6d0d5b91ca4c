"""Calls of a PyTorch extension that has been built into a plugin."""

import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _arrays, _native, _stand_in, _strided, _words
from ._errors import Error, Failed, Refused, printable
from ._plugin import CallRequest, Plugin, pass_on_warnings
from ._runtime import LOGGER
from ._strided import Strided
from ._tensor import ITEM_SIZES, TORCH_DTYPES, Tensor
from ._words import Placement

if TYPE_CHECKING:
    from ._native import _Reply

ENTRY = "warpcell_extension"
_DEFAULT_STREAM = 0


class CheckFailed(Failed, RuntimeError):
    """The extension threw an exception, as `TORCH_CHECK` does. PyTorch raises a `RuntimeError`."""


class Extension:
    """It keeps one instance, and so its variables, until a fault or a deadline ends that."""

    def __init__(self, plugin: Plugin, writable_gaps: bool) -> None:
        self._plugin, self._runtime, self._writable_gaps = plugin, plugin._runtime, writable_gaps
        self._instance: _native.Instance | None = plugin._native.instantiate()
        self._turn, self._is_running = threading.RLock(), False
        if ENTRY not in self._instance.entries:
            raise Refused("not-found", "an extension needs `functions`, or a `PYBIND11_MODULE`")

    def describe(self) -> tuple[str, dict[str, str]]:
        """The module's doc, and that of each function by its name."""
        match self._call([("call", "none")], _Arguments(self._runtime, [])):
            case (str(doc), list(functions)) if all(map(_is_two_texts, functions)):
                return doc, dict(functions)
        raise _words.malformed("it does not list its functions")

    def call(self, function: str, unnamed: Sequence[object], named: Mapping[str, object]) -> object:
        given = [*((f"argument {at}", it) for at, it in enumerate(unnamed, 1)), *named.items()]
        words: list[_words.Word | _words.Array] = ["list", 3, *_words.words_of("", function)]
        words += ["list", len(given), *(word for it in given for word in _words.words_of(*it))]
        words += _words.words_of("", list(named))
        arrays = [word for word in words if isinstance(word, _words.Array)]
        arguments = _Arguments(self._runtime, [self._describe(*array) for array in arrays])
        placed = iter(arguments.words())
        text = " ".join(next(placed) if isinstance(it, _words.Array) else str(it) for it in words)
        return self._call([("call", text), *arguments.params()], arguments)

    def _describe(self, name: str, given: object) -> Strided:
        if isinstance(given, _arrays.Writable):
            with _arrays.naming(name):
                _arrays.check_gradient(given.array)
            return _strided.describe(self._runtime, name, given.array, True, given.gaps)
        is_writable = _strided.may_change(given)
        return _strided.describe(self._runtime, name, given, is_writable, self._writable_gaps)

    def _call(self, params: list[tuple[str, str]], arguments: "_Arguments") -> object:
        reply = self._send(CallRequest(ENTRY, params, arguments.loans()))
        _stand_in.copy_back(arguments.stand_ins)
        results = _Results(self._runtime, arguments, dict(reply["tensors"]))
        ending, value = _words.read_answer(dict(reply["values"]).get("answer"), results.tensor)
        if ending == "bad-call":
            raise TypeError(printable(str(value)))
        if ending != "returned":
            raise CheckFailed("failed", str(value), log=reply["log"])
        return value

    def _send(self, request: CallRequest) -> "_Reply":
        with self._turn:
            if self._is_running:
                raise RuntimeError("a signal's handler cannot call an extension that is running")
            instance, self._instance = self._instance or self._plugin._native.instantiate(), None
            try:
                self._is_running = True
                # Its arguments are the caller's, and what it prints is a program's.
                reply = instance.call(request._replace(argv=()), (None, None, None))
            except Error as error:
                _show(error.stdout, error.log)
                raise
            finally:
                self._is_running = False
                pass_on_warnings(self._runtime)
            self._instance = instance
        _show(reply["stdout"], reply["log"])
        return reply


def _is_two_texts(value: object) -> bool:
    return isinstance(value, tuple) and list(map(type, value)) == [str, str]


def _show(stdout: str, log: Sequence[str]) -> None:
    sys.stdout.write(printable(stdout))
    for line in log:
        LOGGER.warning("%s", printable(line))


class _Input(NamedTuple):
    """One loan: the memory that some arguments whose spans overlap cover together."""

    positions: list[int]
    start: int
    size: int


class _Arguments:
    """The arrays of one call."""

    def __init__(self, runtime: _native.Runtime, arrays: list[Strided]) -> None:
        self._runtime, self.arrays = runtime, arrays
        self.are_torchs = any(array.is_torchs for array in arrays)
        self.are_on_gpu = any(array.is_on_gpu for array in arrays)
        self._lent, self.stand_ins = _stand_in.guard(runtime, arrays, are_lent_together=True)
        self.inputs = [self._input(group) for group in sorted(_strided.overlapping(arrays))]

    def _input(self, positions: list[int]) -> _Input:
        members = [self.arrays[position] for position in positions]
        start = min(array.address for array in members)
        if any((array.address - start) % array.item_size for array in members):
            raise Refused(
                "bad-input", f"`{members[0].name}` overlaps an array in part of an element"
            )
        return _Input(positions, start, max(array.end for array in members) - start)

    def words(self) -> list[str]:
        """Those of each array. With none on a GPU, all are CUDA tensors to the extension."""
        texts = [""] * len(self.arrays)
        for number, (positions, start, _) in enumerate(self.inputs):
            for position in positions:
                array = self.arrays[position]
                is_cuda = array.is_on_gpu or not self.are_on_gpu
                offset = (array.address - start) // array.item_size
                placement = Placement(
                    "tensor", number, is_cuda, array.dtype, offset, array.shape, array.strides
                )
                requires_grad = int(array.is_torchs and array.owner.requires_grad)
                texts[position] = " ".join(map(str, [*placement.words(), requires_grad]))
        return texts

    def params(self) -> list[tuple[str, str]]:
        names = [self.arrays[it.positions[0]].name for it in self.inputs]
        params = [(f"input.{number}", name) for number, name in enumerate(names)]
        return params if self.are_torchs else [*params, ("packs", "")]

    def loans(self) -> list[_arrays.Loan]:
        _strided.follow_torch(self._runtime, self.arrays)
        loans = []
        for positions, _, size in self.inputs:
            members = [self._lent[position] for position in positions]
            start, first = min(array.address for array in members), members[0]
            is_writable = any(array.is_writable for array in members)
            whole = Strided(
                first.name, members, first.place, start, "u8", (size,), (1,), is_writable
            )
            loans.append(whole.lend(self._runtime))
        return loans


class _Results:
    """Makes the tensors of an answer, each only of memory that the extension could reach."""

    def __init__(
        self, runtime: _native.Runtime, arguments: _Arguments, outputs: dict[str, _native.Tensor]
    ) -> None:
        self._runtime, self._arguments, self._outputs = runtime, arguments, outputs
        self._storages: dict[tuple[str, int], Any] = {}
        self._downloads: dict[int, _native.Tensor] = {}

    def tensor(self, placement: Placement) -> object:
        span, item_size = (
            _strided.span_of(placement.shape, placement.strides),
            ITEM_SIZES[placement.dtype],
        )
        if placement.kind == "empty":
            return self._empty(placement, span)
        first, end = placement.offset * item_size, (placement.offset + span) * item_size
        if placement.kind == "view":
            return self._view(placement, self._arguments.inputs[placement.memory], first, end)
        output = self._outputs[str(placement.memory)]
        if output.dtype() != "u8" or output.shape() < [end] or len(output.shape()) != 1:
            raise ValueError("a tensor passes its memory")
        if self._arguments.are_torchs:
            return _torch_tensor(self._storage(placement, lambda: output), first, placement)
        if self._runtime.gpu is not None and not placement.is_cuda:
            if placement.memory not in self._downloads:
                self._downloads[placement.memory] = output.copy_to(False)
            output = self._downloads[placement.memory]
        address, is_read_only = output.data()
        return self._own_tensor(output.place(), (address + first, is_read_only), placement, output)

    def _is_on_gpu(self, placement: Placement) -> bool:
        return placement.is_cuda and self._arguments.are_on_gpu

    def _empty(self, placement: Placement, span: int) -> object:
        if span:
            raise ValueError("an empty tensor has elements")
        if not self._arguments.are_torchs:
            place = "device" if placement.is_cuda and self._runtime.gpu is not None else "host"
            return self._own_tensor(place, (0, False), placement, None)
        torch = sys.modules["torch"]
        device = self._runtime.device() if self._is_on_gpu(placement) else "cpu"
        return torch.empty(placement.shape, dtype=_torch_dtype(placement), device=device)

    def _view(self, placement: Placement, lent: _Input, first: int, end: int) -> object:
        arrays = [self._arguments.arrays[position] for position in lent.positions]
        address, stop = lent.start + first, lent.start + end
        if end > lent.size:
            raise ValueError("a view passes its argument")
        may_change = all(array.is_writable and not array.has_guarded_gaps for array in arrays)
        if not self._arguments.are_torchs:
            return self._own_tensor(arrays[0].place, (address, not may_change), placement, arrays)
        layout = (address, placement.dtype, placement.shape, placement.strides)
        torchs = [array for array in arrays if array.is_torchs]
        for array in torchs:
            if (array.address, array.dtype, array.shape, array.strides) == layout:
                return array.owner
        for storage in (array.owner.untyped_storage() for array in torchs if may_change):
            if storage.data_ptr() <= address and stop <= storage.data_ptr() + storage.nbytes():
                return _torch_tensor(storage, address - storage.data_ptr(), placement)
        # PyTorch has no read-only tensors, so the view is of a copy.
        whole = Strided("", arrays, arrays[0].place, lent.start, "u8", (lent.size,), (1,), False)
        placement = placement._replace(is_cuda=whole.is_on_gpu)
        storage = self._storage(
            placement, lambda: whole.lend(self._runtime)[1].copy_to(whole.is_on_gpu)
        )
        return _torch_tensor(storage, first, placement)

    def _storage(self, placement: Placement, get_memory: Callable[[], _native.Tensor]) -> Any:
        """PyTorch's. Tensors that lie in one output, or in the copy of one input, share this."""
        key = (placement.kind, placement.memory)
        if key not in self._storages:
            torch, memory = sys.modules["torch"], Tensor(get_memory())
            if not self._is_on_gpu(placement):
                flat = torch.from_numpy(np.require(memory.numpy(), requirements="W"))
            else:
                flat = torch.from_dlpack(memory.__dlpack__())
                # Its memory is reused in the default stream's order, and PyTorch's in the current's.
                if _strided.torchs_stream(self._runtime) != _DEFAULT_STREAM:
                    own, flat = flat, flat.clone()
                    torch.cuda.current_stream(own.device).synchronize()
            self._storages[key] = flat.untyped_storage()
        return self._storages[key]

    def _own_tensor(
        self, place: str, data: tuple[int, bool], placement: Placement, owner: object
    ) -> Tensor:
        """In C order, so it must cover just as many elements as it has."""
        dtype, shape = placement.dtype, placement.shape
        if _strided.span_of(shape, _arrays.compact(shape, 1)) != _strided.span_of(
            shape, placement.strides
        ):
            raise ValueError("a tensor is not in C order")
        return Tensor(_native.Tensor.from_address(self._runtime, place, data, dtype, shape, owner))


def _torch_dtype(placement: Placement) -> Any:
    return getattr(sys.modules["torch"], TORCH_DTYPES[placement.dtype])


def _torch_tensor(storage: Any, first_byte: int, placement: Placement) -> Any:
    """It is no view to autograd, as the result of PyTorch's own factories is none."""
    offset, remainder = divmod(first_byte, ITEM_SIZES[placement.dtype])
    if remainder:
        raise ValueError("a tensor is not aligned")
    tensor = sys.modules["torch"].empty(0, dtype=_torch_dtype(placement), device=storage.device)
    return tensor.set_(storage, offset, placement.shape, placement.strides)
