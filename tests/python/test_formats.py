"""Arrays as other libraries save them and hand them over."""

import ctypes
import subprocess
import sys

import numpy as np
import pytest
from conftest import PLUGINS, load

import warpcell
from warpcell import writable

SMALL_FLOATS = {"bf16": "bfloat16", "f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2"}


def echo(source, target):
    words = f"--entry echo --device cpu --input x={source} --output x={target}".split()
    command = [sys.executable, "-m", "warpcell", "run", PLUGINS / "conformance.wasm", *words]
    subprocess.run(command, check=True)


@pytest.mark.parametrize("ours, theirs", SMALL_FLOATS.items())
def test_ml_dtypes_go_there_and_back(runtime, ours, theirs):
    x = np.array([[1.5, -2], [3, 0]], getattr(pytest.importorskip("ml_dtypes"), theirs))
    back = load(runtime, "conformance").call("echo", inputs={"x": x.T})["x"]
    assert back.dtype == ours and back.numpy().dtype == x.dtype
    assert back.numpy().astype(float).tolist() == [[1.5, 3], [-2, 0]]


@pytest.mark.parametrize("name", SMALL_FLOATS.values())
def test_numpy_reads_the_small_floats_that_are_saved(tmp_path, name):
    x = np.array([1.5, -2], getattr(pytest.importorskip("ml_dtypes"), name))
    np.save(tmp_path / "in.npy", x)
    echo(tmp_path / "in.npy", tmp_path / "out.npy")
    assert np.load(tmp_path / "out.npy").view(x.dtype).astype(float).tolist() == [1.5, -2]


def test_numpy_and_safetensors_read_the_archives_that_are_saved(tmp_path):
    library = pytest.importorskip("safetensors.numpy")
    x = np.asfortranarray(np.arange(6, dtype=">i2").reshape(2, 3))
    np.savez_compressed(tmp_path / "a.npz", x, other=[1.0])
    library.save_file({"other": np.ones(1)}, tmp_path / "b.safetensors")
    echo(f"{tmp_path}/a.npz:arr_0", f"{tmp_path}/b.safetensors:x")
    echo(f"{tmp_path}/b.safetensors:x", f"{tmp_path}/a.npz:x")
    for saved in (library.load_file(tmp_path / "b.safetensors"), np.load(tmp_path / "a.npz")):
        assert (saved["x"].tolist(), saved["other"].tolist()) == (x.tolist(), [1.0])


def is_marked_as_copied(capsule):
    pointer_of = ctypes.pythonapi.PyCapsule_GetPointer
    pointer_of.argtypes, pointer_of.restype = [ctypes.py_object, ctypes.c_char_p], ctypes.c_void_p
    flags = ctypes.c_uint64.from_address(pointer_of(capsule, b"dltensor_versioned") + 24)
    return bool(flags.value & 2)


def test_a_copy_through_dlpack_is_marked_and_is_not_lent_for_writing(runtime):
    plugin = load(runtime, "borrower")
    y = plugin.call("makes", params={"len": 2})["y"]
    marks = [is_marked_as_copied(y.__dlpack__(max_version=(1, 1), copy=it)) for it in (None, True)]
    assert marks == [False, True]

    class Copier:
        def __dlpack_device__(self):
            return y.__dlpack_device__()

        def __dlpack__(self, **options):
            return y.__dlpack__(**options, copy=True)

    load(runtime, "conformance").call("echo", inputs={"x": Copier()})
    with pytest.raises(warpcell.Refused, match="`x`: .*changes would be lost"):
        plugin.call(inputs={"x": writable(Copier())})


def test_a_plugins_file_is_refused_by_its_size(tmp_path):
    with open(tmp_path / "huge.wasm", "wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(warpcell.Refused, match="limits.plugin"):
        warpcell.Runtime("cpu").load(tmp_path / "huge.wasm")
