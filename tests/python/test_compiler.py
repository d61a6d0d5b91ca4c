"""`Runtime.compile_cuda`."""

import subprocess
import sys

import numpy as np
import pytest

import warpcell

SLOW_SOURCE = """
template <int Depth, int Seed> __device__ float wave(float x) {
    if constexpr (Depth == 0) return cosf(x * Seed);
    else return wave<Depth - 1, 2 * Seed>(x) * wave<Depth - 1, 2 * Seed + 1>(x + Seed);
}
__global__ void k(float* y) { *y = wave<16, 1>(*y); }
"""
INTERRUPTED = """
import os, signal, sys, threading, warpcell
runtime = warpcell.Runtime("cpu")
runtime.compile_cuda("")
sent = signal.Signals[sys.argv[2]]
signal.signal(sent, signal.default_int_handler)
threading.Timer(0.5, os.kill, (os.getpid(), sent)).start()
try:
    runtime.compile_cuda(sys.argv[1])
except KeyboardInterrupt:
    print("interrupted")
finally:
    print("finally")
sys.exit(7)
"""


@pytest.fixture(autouse=True)
def compiler():
    try:
        warpcell.Runtime("cpu").compile_cuda("")
    except warpcell.Error as error:
        pytest.skip(error.message)


def test_options_reach_the_compiler(runtime, tmp_path):
    (tmp_path / "base.h").write_text("#define BASE 1000")
    source = """#include <base.h>
        template <int N> __global__ void k(int* y) { *y = BASE + __CUDA_ARCH__ + TILE + FAST + N; }"""
    ptx = runtime.compile_cuda(
        source,
        include=[tmp_path],
        define={"TILE": 4, "FAST": None},
        arch="sm_75",
        instances=["k<20>"],
    )
    y = np.zeros(1, np.int32)
    runtime.launch(warpcell.Kernel(ptx, "k<20>"), [warpcell.writable(y)], grid=1, block=1)
    assert y[0] == 1775


@pytest.mark.parametrize("signal", ["SIGINT", "SIGTERM"])
def test_a_signal_interrupts_it_and_python_goes_on(signal):
    command = [sys.executable, "-c", INTERRUPTED, SLOW_SOURCE, signal]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (ended.stdout.split(), ended.returncode) == (["interrupted", "finally"], 7), ended.stderr
