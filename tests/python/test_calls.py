import ctypes
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import FROZEN, PLUGINS, load, torch_device

import warpcell
from warpcell import writable

SAXPY = warpcell.Kernel((FROZEN / "saxpy.ptx").read_text(), "saxpy")


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OnlyLegacyDLPack:
    def __init__(self, array):
        self.__dlpack__ = lambda stream=None: array.__dlpack__()
        self.__dlpack_device__ = array.__dlpack_device__


def test_heat_agrees_with_numpy(runtime):
    grid = np.random.default_rng(1).random((33, 20), np.float32)
    output = load(runtime, "heat").call(inputs={"grid": grid}, params={"steps": 7})
    for _ in range(7):
        grid[1:-1, 1:-1] = (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]) / 4
    for result in (np.asarray(output["grid"]), np.from_dlpack(output["grid"])):
        np.testing.assert_allclose(result, grid, atol=1e-6)
    assert output.usage.launches == 7 and "grid" in output


@pytest.mark.parametrize("wrap", [lambda it: it, OnlyDLPack, OnlyLegacyDLPack])
def test_only_a_writable_array_is_changed(runtime, wrap):
    plugin, x = load(runtime, "borrower"), np.zeros((3, 2), np.float32)
    plugin.call(inputs={"x": writable(wrap(x[1]))})
    with pytest.raises(warpcell.Fault, match="read-only"):
        plugin.call(inputs={"x": wrap(x)})
    with pytest.raises(warpcell.Refused, match="`x`: .* has gaps"):
        plugin.call(inputs={"x": writable(wrap(x[:, 0]))})
    assert x.tolist() == [[0, 0], [1, 1], [0, 0]]


def test_a_frozen_array_is_never_written(runtime):
    frozen = np.frombuffer(bytes(8), np.float32)
    with pytest.raises(warpcell.Refused, match="read-only"):
        load(runtime, "borrower").call(inputs={"x": writable(frozen)})
    echoed = load(runtime, "conformance").call("echo", inputs={"x": frozen})
    assert not echoed["x"].numpy().flags.writeable


def test_every_layout_and_dtype_goes_there_and_back(runtime):
    base = np.arange(12).reshape(3, 4)
    arrays = [base.astype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 >f4".split()]
    arrays += [base.T, base[::-1, ::2], base[:0], np.array(5.0)]
    output = load(runtime, "conformance").call(
        "echo", inputs={str(at): it for at, it in enumerate(arrays)}
    )
    for at, array in enumerate(arrays):
        np.testing.assert_array_equal(
            output[str(at)].numpy(), array.astype(array.dtype.newbyteorder("=")), strict=True
        )
    assert output.values | {"device": ""} == {
        "calls": 1,
        "text": "",
        "half": 0.5,
        "true": True,
        "device": "",
    }
    for wrong in (np.zeros(1, complex), np.array(["text"]), np.array([None])):
        with pytest.raises(warpcell.Refused, match="cannot be lent"):
            load(runtime, "conformance").call("echo", inputs={"x": wrong})


def test_a_loan_lets_go_of_its_array(runtime):
    instance, x = load(runtime, "borrower").instantiate(), np.zeros(1, np.float32)
    instance.call("keeps", inputs={"x": writable(x)})
    output = instance.call(inputs={"x": writable(x)})
    output["x"].__dlpack__()  # A capsule that nobody takes.
    with pytest.raises(warpcell.Fault, match="stale-handle"):
        instance.call("uses-what-it-kept", params={"how": "executable"})
    alive = weakref.ref(x)
    del x, output
    load(runtime, "borrower").call("makes", params={"len": 1})
    gc.collect()
    assert alive() is None


def test_a_result_outlives_all_else_and_goes_to_the_next_call(runtime):
    result = runtime.load(PLUGINS / "borrower.wasm").call("makes", params={"len": 3})["y"]
    load(runtime, "borrower").call(inputs={"x": writable(result)})
    array = result.numpy()
    del result
    load(runtime, "borrower").call("makes", params={"len": 3})
    assert array.tolist() == [8, 8, 8]


def test_a_fault_has_its_code_and_report(runtime):
    with pytest.raises(warpcell.Fault) as caught:
        load(runtime, "borrower").call(
            inputs={"x": writable(np.zeros(2, np.float32))}, params={"more": 1}
        )
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.status, error.code) == ("fault", "out-of-bounds")
    assert "offset 8 of buffer `x` (length 8)" in error.message

    with pytest.raises(warpcell.Fault) as caught:
        load(runtime, "runaway").call("panics")
    assert "\x1b" in caught.value.message and "\x1b" not in str(caught.value)
    assert caught.value.log == ["started"]


def test_the_policy_and_the_pin_hold(tmp_path):
    (tmp_path / "policy.toml").write_text("memory.device = '1KiB'")
    for options in (
        {"policy": {"memory": {"device": 1024}}},
        {"policy": tmp_path / "policy.toml"},
        {"budget": 1024},
    ):
        with pytest.raises(warpcell.Limit, match="quota-exceeded"):
            load(warpcell.Runtime("cpu", **options), "borrower").call("makes", params={"len": 1000})
    with pytest.raises(warpcell.Refused, match="did you mean `timeout`"):
        warpcell.Runtime("cpu", {"timeuot": 1})
    with pytest.raises(warpcell.Refused, match="pinned"):
        warpcell.Runtime("cpu").load(PLUGINS / "heat.wasm", sha256="00")
    with pytest.warns(UserWarning, match="never read `lenn`"):
        load(warpcell.Runtime("cpu"), "borrower").call("makes", params={"len": 1, "lenn": 2})


def test_a_call_releases_the_gil_and_can_be_ended(runtime):
    plugin, cancel = load(runtime, "runaway"), threading.Event()
    with pytest.raises(warpcell.Limit, match="timeout"):
        plugin.call("loops", timeout=0.05)
    threading.Timer(0.1, cancel.set).start()
    with pytest.raises(warpcell.Error, match="cancelled"):
        plugin.call("loops", cancel=cancel)
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    instance = plugin.instantiate()
    with pytest.raises(KeyboardInterrupt):
        instance.call("loops")
    with pytest.raises(warpcell.Error, match="instance-ended.*cancelled"):
        instance.call("naps")


def test_threads_take_turns_on_an_instance(runtime):
    plugin, x = runtime.load(PLUGINS / "borrower.wasm"), np.zeros(2, np.float32)
    plugin.prepare(inputs={"x": writable(x)})
    instance = plugin.instantiate()
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: instance.call(inputs={"x": writable(x)}), range(99)))
    assert x.tolist() == [100, 100]


def test_a_kernel_is_launched_directly(runtime):
    x, y = np.ones(3, np.float32), np.zeros(3, np.float32)
    launched = runtime.launch(
        SAXPY, [writable(y), x, np.float32(2), ctypes.c_size_t(3)], grid=1, block=(32,), repeat=2
    )
    assert y.tolist() == [4, 4, 4] and launched.kernel_time > 0
    with pytest.raises(TypeError, match="argument 3: a number needs a type"):
        runtime.launch(SAXPY, [writable(y), x, 2.0, np.uint64(3)], grid=1, block=32)
    with pytest.raises(warpcell.Fault, match="argument 2"):
        runtime.launch(SAXPY, [writable(y), x[:2], np.float32(2), np.uint64(3)], grid=1, block=32)
    with pytest.raises(warpcell.Refused, match="positive"):
        runtime.launch(SAXPY, [], grid=-1, block=32)


def test_a_fork_is_refused():
    code = "import os, warpcell; warpcell.Runtime('cpu'); os.wait() if os.fork() else warpcell.Runtime('cpu')"
    assert (
        "after a fork"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


def test_the_package_carries_the_command(runtime):
    words = f"--device {runtime.device} --isolate process --set workers.confine=false".split()
    command = [sys.executable, "-m", "warpcell", "run", FROZEN / "explicit-graph.wasm", *words]
    assert subprocess.run(command).returncode == 0
    assert subprocess.run([*command, "--entry", "absent"]).returncode == 2


@pytest.mark.parametrize("caller", ["main", "other"])
def test_a_call_goes_on_while_another_thread_holds_the_gil(caller):
    plugin, outputs = load(warpcell.Runtime("cpu"), "borrower"), []
    plugin.call(inputs={"x": warpcell.writable(np.zeros(1, np.float32))})

    def call():
        inputs = {"x": warpcell.writable(np.zeros(1, np.float32))}
        params = {"milliseconds": 300}
        outputs.append(plugin.call("adds-late", inputs=inputs, params=params, timeout=2))

    def hold_the_gil():
        time.sleep(0.1)
        ctypes.PyDLL(None).usleep(2_500_000)

    own, other = (call, hold_the_gil) if caller == "main" else (hold_the_gil, call)
    thread = threading.Thread(target=other)
    thread.start()
    own()
    thread.join()
    assert outputs[0]["x"].numpy().tolist() == [1]


def test_autograd_knows_that_a_writable_loan_has_changed(runtime):
    torch = pytest.importorskip("torch")
    plugin = load(runtime, "saxpy")
    scalars = [np.float32(2), np.uint64(2)]
    for change in (
        lambda x, y: plugin.call(inputs={"x": x, "y": y}),
        lambda x, y: runtime.launch(SAXPY, [y, x, *scalars], grid=1, block=2),
    ):
        weights, x, y = (torch.ones(2, device=torch_device(runtime)) for _ in range(3))
        weights.requires_grad_()
        of_x, of_y = (weights * x).sum(), (weights * y).sum()
        change(x, writable(y))
        of_x.backward()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            of_y.backward()
