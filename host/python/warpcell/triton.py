"""Runs Triton's own `kernel[grid](...)` fenced, or with no GPU on the CPU device.

Triton's source is Python, and compiling it runs that unconfined. Only the kernels are fenced.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from ._runtime import Runtime
from ._triton_driver import installed
from ._triton_launch import Session

__all__ = ["Session", "use"]


@contextmanager
def use(runtime: Runtime, *, writable_gaps: bool = False) -> Iterator[Session]:
    """Within this block, every Triton kernel of the process runs on the runtime, torch.compile's too.

    A process is in one such block at a time. Its threads may all launch there.

    On a GPU a launch is queued on PyTorch's current stream. A fault is raised by a later launch, by
    `wait`, or on leaving the block, which waits. On the CPU device each launch runs at once.

    A kernel may write its arguments, but for read-only NumPy arrays and tensors that autograd is
    following. It works on a copy of an array with gaps, unless `writable_gaps` lets it change those.
    """
    session = Session(runtime, writable_gaps)
    with installed(session):
        try:
            yield session
        finally:
            session.wait()
