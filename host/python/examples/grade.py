"""Grades two softmax kernels against PyTorch, one in Triton and one in CUDA C++. It needs a GPU.

Both are fenced: a kernel that strays is reported, and the next is graded in the same process.
"""

from collections.abc import Callable

import numpy as np
import torch
import triton
import triton.language as tl

import warpcell

ROWS, COLUMNS = 4096, 1000
CUDA_SOURCE = """
// A warp for each row.
extern "C" __global__ void softmax(float* y, const float* x, int columns) {
    x += (size_t)blockIdx.x * columns, y += (size_t)blockIdx.x * columns;
    float top = -3.4e38f, sum = 0;
    for (int i = threadIdx.x; i < columns; i += 32) top = fmaxf(top, x[i]);
    for (int step = 16; step; step /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, step));
    for (int i = threadIdx.x; i < columns; i += 32) sum += expf(x[i] - top);
    for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    for (int i = threadIdx.x; i < columns; i += 32) y[i] = expf(x[i] - top) / sum;
}
"""


@triton.jit  # type: ignore[misc]
def softmax(y: tl.tensor, x: tl.tensor, columns: tl.tensor, BLOCK: tl.constexpr) -> None:
    within = tl.arange(0, BLOCK)
    at, is_inside = tl.program_id(0) * columns + within, within < columns
    row = tl.load(x + at, mask=is_inside, other=-float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(y + at, powers / tl.sum(powers), mask=is_inside)


def main() -> None:
    runtime = warpcell.Runtime("cuda", {"timeout": "10s"})
    x = torch.randn(ROWS, COLUMNS, device="cuda")

    def grade(name: str, launch: Callable[[warpcell.Writable], warpcell.Launched]) -> None:
        y = torch.zeros_like(x)
        try:
            time = launch(warpcell.writable(y)).kernel_time
        except warpcell.Error as error:
            print(f"{name}: {error}")
        else:
            is_right = torch.allclose(y, torch.softmax(x, dim=1), rtol=1e-4, atol=1e-7)
            print(f"{name}: {'right' if is_right else 'wrong'}, {time * 1e6:.1f} us")

    def in_cuda(source: str) -> Callable[[warpcell.Writable], warpcell.Launched]:
        kernel = warpcell.Kernel(runtime.compile_cuda(source), "softmax")
        columns = np.int32(COLUMNS)
        return lambda y: runtime.launch(kernel, [y, x, columns], grid=ROWS, block=32, repeat=20)

    grade("one too far", in_cuda(CUDA_SOURCE.replace("i < columns", "i <= columns")))
    grade("cuda", in_cuda(CUDA_SOURCE))
    kernel = warpcell.Kernel.from_triton(softmax.warmup(x, x, COLUMNS, BLOCK=1024, grid=(ROWS,)))
    grade("triton", lambda y: runtime.launch(kernel, [y, x, COLUMNS], grid=ROWS, repeat=20))


if __name__ == "__main__":
    main()
