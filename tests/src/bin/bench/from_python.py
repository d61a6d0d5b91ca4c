"""Times small calls from Python on a GPU, and prints JSON: `from_python.py SAXPY EXTENSION`.

The arguments are two plugins. All arrays are PyTorch's, but for those of CuPy's own launch.
"""

import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl

import warpcell
import warpcell.torch
import warpcell.triton

CALLS = 2000
ROUNDS = 7
LENGTH = 256
SOURCE = """
extern "C" __global__ void axpy(float* y, const float* x, float a, int n) {
    if (threadIdx.x < n) y[threadIdx.x] += a * x[threadIdx.x];
}
"""


@triton.jit  # type: ignore[misc]
def axpy(y: tl.tensor, x: tl.tensor, a: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    index = tl.arange(0, BLOCK)
    total = tl.load(y + index, index < n) + a * tl.load(x + index, index < n)
    tl.store(y + index, total, index < n)


class Contender(NamedTuple):
    call: Callable[[], object]
    setting: Callable[[], AbstractContextManager[object]] = nullcontext

    def seconds_a_call(self) -> float:
        start = time.perf_counter()
        with self.setting():
            for _ in range(CALLS):
                self.call()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / CALLS


def race(work: str, ours: Contender, baseline: Contender) -> dict[str, object]:
    """They take turns, and the first turn warms up."""
    rounds = [(ours.seconds_a_call(), baseline.seconds_a_call()) for _ in range(1 + ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds[1:], strict=True)]
    return {"work": work, "ours": medians[0], "baseline": medians[1]}


def cupys_launch_and_wait() -> Contender:
    cupy = importlib.import_module("cupy")
    kernel, stream = cupy.RawKernel(SOURCE, "axpy"), cupy.cuda.get_current_stream()
    y, x = (cupy.zeros(LENGTH, np.float32) for _ in range(2))

    def launch() -> None:
        kernel((1,), (LENGTH,), (y, x, np.float32(2), np.int32(LENGTH)))
        stream.synchronize()

    return Contender(launch)


def main(saxpy_path: str, extension_path: str) -> None:
    runtime, cupys = warpcell.Runtime("cuda"), cupys_launch_and_wait()
    y, x = (torch.zeros(LENGTH, device="cuda") for _ in range(2))
    kernel = warpcell.Kernel(runtime.compile_cuda(SOURCE), "axpy")
    instance = runtime.load(saxpy_path).instantiate()
    extension = warpcell.torch.load_built(extension_path, runtime=runtime)

    def launch() -> None:
        arguments = [warpcell.writable(y), x, np.float32(2), np.int32(LENGTH)]
        runtime.launch(kernel, arguments, grid=1, block=LENGTH)

    def call() -> None:
        instance.call(inputs={"x": x, "y": warpcell.writable(y)})

    tritons = Contender(lambda: axpy[(1,)](y, x, 2.0, LENGTH, BLOCK=LENGTH))
    fenced = tritons._replace(setting=lambda: warpcell.triton.use(runtime))
    timings = [
        race("Runtime.launch, beside CuPy's launch and wait", Contender(launch), cupys),
        race("a call of an instance, beside the same", Contender(call), cupys),
        race("an extension's call, beside the same", Contender(lambda: extension.scale(x)), cupys),
        race("a Triton launch that does not wait", fenced, tritons),
    ]
    print(json.dumps(timings))


if __name__ == "__main__":
    main(*sys.argv[1:])
