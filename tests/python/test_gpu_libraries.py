"""With real CuPy, PyTorch and Triton."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import FROZEN, load

import warpcell
from warpcell import writable

cupy, torch, triton = map(pytest.importorskip, ["cupy", "torch", "triton"])
SPIN_CYCLES = 200_000_000  # About a tenth of a second.


def by_interface(array):
    return SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__, keeps=array)


def add_one(gpu, x, **options):
    output = load(gpu, "borrower").call(inputs={"x": writable(x)}, **options)
    assert output.usage.uploaded_bytes == output.usage.downloaded_bytes == 0
    return output["x"]


def managed_zeros(count):
    array = cupy.ndarray(count, np.float32, cupy.cuda.malloc_managed(4 * count))
    array[:] = 0
    return array


@pytest.mark.parametrize(
    "make, place",
    [
        (lambda: cupy.zeros(4, np.float32), "device"),
        (lambda: torch.zeros(4, device="cuda"), "device"),
        (lambda: torch.zeros(4, pin_memory=True), "pinned"),
        (lambda: managed_zeros(4), "managed"),
    ],
)
def test_an_array_is_changed_in_place(gpu, make, place):
    x = make()
    assert add_one(gpu, x[1:3]).place == place
    if place != "pinned":
        add_one(gpu, by_interface(x), stream=0)
    assert x.tolist() == ([0, 1, 1, 0] if place == "pinned" else [1, 2, 2, 1])
    with pytest.raises(warpcell.Refused, match="has gaps"):
        add_one(gpu, x[::2])


@pytest.mark.parametrize("memory", ["device", "managed", "pinned"])
def test_a_result_is_taken_with_no_copy(gpu, memory):
    y = load(gpu, "borrower").call("makes", params={"len": 4, "memory": memory})["y"]
    address = y.__cuda_array_interface__["data"][0]
    takers = [cupy.asarray, lambda it: torch.as_tensor(it, device="cuda")]
    takers += {"device": [cupy.from_dlpack, torch.from_dlpack], "managed": [cupy.from_dlpack]}.get(
        memory, []
    )
    takers += [lambda it: torch.from_dlpack(it.__dlpack__(dl_device=(2, 0)))]
    for take in takers:
        taken = take(y)
        assert taken.__cuda_array_interface__["data"][0] == address and taken.tolist() == [7] * 4
    assert y.place == memory and (y.numpy().ctypes.data == address) == (memory != "device")
    assert np.from_dlpack(y, device="cpu").tolist() == [7] * 4


def test_a_call_waits_for_the_arrays_stream(gpu):
    x, stream = torch.zeros(4, device="cuda"), torch.cuda.Stream()
    add_one(gpu, x)

    def fill_late(value):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(SPIN_CYCLES)
            x.fill_(value)

    named = by_interface(x)
    named.__cuda_array_interface__ |= {"version": 3, "stream": stream.cuda_stream}
    for value, given, options in [
        (10, named, {}),
        (20, by_interface(x), {"stream": stream}),
        (30, x, {}),
    ]:
        fill_late(value)
        with torch.cuda.stream(stream):
            add_one(gpu, given, **options)
        stream.synchronize()
        assert x.tolist() == [value + 1] * 4


def test_a_dropped_result_waits_for_the_default_stream(gpu):
    plugin, sizes = load(gpu, "borrower"), {"len": 1 << 18}
    plugin.call("makes", params=sizes)["y"].numpy()
    torch.zeros(1 << 18, device="cuda").add_(1).sum().item()
    y = torch.from_dlpack(plugin.call("makes", params=sizes)["y"])
    torch.cuda._sleep(5 * SPIN_CYCLES)
    y.add_(1)
    del y
    following = plugin.call("makes", params=sizes)["y"]
    torch.cuda.synchronize()
    assert (following.numpy() == 7).all()


def test_dtypes_that_numpy_lacks_go_there_and_back(gpu):
    for dtype in (torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2, torch.bool):
        x = torch.ones(3, device="cuda").to(dtype)
        back = torch.from_dlpack(load(gpu, "conformance").call("echo", inputs={"x": x})["x"])
        assert (back.dtype, back.data_ptr()) == (dtype, x.data_ptr())


def test_a_tensor_that_requires_a_gradient_is_only_read(gpu):
    x = torch.ones(3, device="cuda", requires_grad=True)
    back = load(gpu, "conformance").call("echo", inputs={"x": x * 2, "leaf": x})
    assert back["x"].numpy().tolist() == [2] * 3
    with pytest.raises(warpcell.Refused, match="`x`: it requires a gradient"):
        add_one(gpu, x)


def test_a_gpus_array_is_refused_on_the_cpu_device(gpu):
    x = cupy.zeros(1, np.float32)
    for given in (x, by_interface(x)):
        with pytest.raises(warpcell.Refused, match="cpu:h100"):
            load(warpcell.Runtime("cpu"), "borrower").call(inputs={"x": given})


def test_a_kernel_makes_its_own_tensor_map(gpu):
    if torch.cuda.get_device_capability()[0] < 9:
        pytest.skip("this GPU has no tensor maps")

    @triton.jit
    def square(y, x):
        tile = triton.language.make_tensor_descriptor(x, [64, 64], [64, 1], [64, 64]).load([0, 0])
        at = triton.language.arange(0, 64)
        triton.language.store(y + 64 * at[:, None] + at[None, :], triton.language.dot(tile, tile))

    x, y = torch.ones(64, 64, device="cuda").half(), torch.zeros(64, 64, device="cuda")
    kernel = warpcell.Kernel.from_triton(square.warmup(y, x, grid=(1,)))
    gpu.launch(kernel, [writable(y), x], grid=1)
    assert "tensormap" in kernel.ptx and (y == 64).all()


def test_the_example_grades_three_kernels(gpu):
    example = Path(__file__).parents[2] / "host/python/examples/grade.py"
    shown = subprocess.run([sys.executable, example], stdout=subprocess.PIPE, text=True).stdout
    print(shown)
    assert all(
        words in shown for words in ("too far: out-of-bounds", "cuda: right", "triton: right")
    )


def test_a_plain_kernel_takes_pytorchs_tensors(gpu):
    # A runtime whose own stream has never waited follows PyTorch's directly.
    gpu = warpcell.Runtime(gpu.device)
    saxpy = warpcell.Kernel((FROZEN / "saxpy.ptx").read_text(), "saxpy")
    x, y = torch.zeros(2, 4, device="cuda"), torch.zeros(8, device="cuda")

    def launch(target, count=8):
        return gpu.launch(saxpy, (target, x, np.float32(2), np.uint64(count)), grid=1, block=32)

    launch(writable(y))
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(SPIN_CYCLES)
        x.fill_(3)
        assert 0 < launch(writable(y)).kernel_time < 0.01
    assert y.tolist() == [6] * 8
    with pytest.raises(warpcell.Fault, match="read-only.*`argument 1`"):
        launch(y)
    with pytest.raises(warpcell.Fault, match="out-of-bounds"):
        launch(writable(y), 9)
    with pytest.raises(warpcell.Refused, match="requires a gradient"):
        launch(writable(y.requires_grad_()))
