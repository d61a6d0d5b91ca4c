import ctypes

import numpy as np
import pytest
from conftest import PLUGINS, load, needs_toolchain

import warpcell

pytestmark = pytest.mark.skipif(
    not (PLUGINS / "program-functions.wasm").exists(), reason="the programs are not built"
)


class Pair(ctypes.Structure):
    _fields_ = (("first", ctypes.c_int), ("second", ctypes.c_short))


def test_a_function_takes_arrays_and_plain_numbers(runtime):
    program = load(runtime, "program-functions")
    x, y = np.arange(3, dtype=np.float32), np.zeros(3, np.float32)
    program.call_function("scale", [x, warpcell.writable(y), 2, 3])
    assert y.tolist() == [0, 2, 4]
    values = [-1, np.uint16(20), ctypes.c_long(300), Pair(1000, 10000), np.float64(0.5).tobytes()]
    output = program.call_function("add_up", [*values, True, 1, None])
    assert (output.values, output.stdout) == ({"result": 11320.5}, "adding")
    assert program.call_function("widen", [np.float16(1.5), None]).values["result"] == 1.5


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (-1, "outside the range"),
        (1.5, "is a fraction"),
        (2**64, "more than 64 bits"),
        (np.int32(1), "is i32"),
        (np.zeros(1, np.uint64), "is an array"),
    ],
)
def test_a_wrong_argument_is_refused(runtime, given, words):
    with pytest.raises(warpcell.Refused, match=words):
        load(runtime, "program-functions").call_function("same", [given])


def test_main_gives_its_stdout_and_status(runtime):
    assert load(runtime, "program-scale").run([1024]).stdout == "2046\n"
    with pytest.raises(warpcell.Failed) as caught:
        load(runtime, "program-bugs").run(["status"])
    assert (caught.value.exit_code, caught.value.stdout) == (3, "before\n")


@needs_toolchain
@pytest.mark.parametrize("isolate", [False, True])
def test_texts_are_built(tmp_path, isolate):
    source = '#include <stdio.h>\nint main(int n, char** v) { fprintf(fopen(v[1], "w"), TEXT); }'
    options = {"isolate": isolate, "policy": {"workers.confine": False}}
    wasm = warpcell.build({"a.c": source}, define={"TEXT": '"hi"'}, **options)
    warpcell.Runtime("cpu").load(wasm).run([tmp_path / "out"], writable_folders=[tmp_path])
    assert (tmp_path / "out").read_text() == "hi"
    with pytest.raises(warpcell.Refused, match=r"a\.c:2"):
        warpcell.build({"a.c": source}, **options)
