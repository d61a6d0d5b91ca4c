"""`cargo xtask test` and the GPU bundle set WARPCELL_PLUGINS, and put the wheel on the path."""

import functools
import os
import signal
from pathlib import Path

import pytest

import warpcell

PLUGINS = Path(os.environ.get("WARPCELL_PLUGINS", Path(__file__).parents[2] / "target/plugins"))
FROZEN = Path(__file__).parents[1] / "releases/1.0.0"
# Never a cluster that is already running, and no report to anyone.
os.environ |= {"RAY_ADDRESS": "local", "RAY_USAGE_STATS_ENABLED": "0"}
# A shell starts a background job with SIGINT ignored, and the tests of Ctrl-C need it to arrive.
signal.signal(signal.SIGINT, signal.default_int_handler)


def open_runtime(device):
    try:
        return warpcell.Runtime(device)
    except warpcell.Error as error:
        if os.environ.get("WARPCELL_REQUIRE_GPU"):
            raise
        pytest.skip(error.message)


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def runtime(request):
    return open_runtime(request.param)


@pytest.fixture(scope="session")
def gpu():
    return open_runtime("cuda")


@functools.cache
def load(runtime, name):
    return runtime.load(PLUGINS / f"{name}.wasm")


def torch_device(runtime):
    """Where PyTorch keeps the tensors that a test gives to the runtime."""
    return "cpu" if runtime.device.startswith("cpu") else runtime.device


needs_toolchain = pytest.mark.skipif(
    "WARPCELL_TOOLCHAIN" not in os.environ, reason="no toolchain is named"
)
