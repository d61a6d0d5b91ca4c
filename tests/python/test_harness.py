"""The sanitizer, traces and page counts, and the plugin for pytest."""

import json
import subprocess
import sys

import numpy as np
import pytest
from conftest import FROZEN, PLUGINS, load

import warpcell

GRID = {"grid": np.ones((64, 64), np.float32)}


def test_a_call_is_counted_and_traced(runtime, tmp_path):
    seen = warpcell.Harness(trace=True).call(load(runtime, "heat"), inputs=GRID)
    assert seen.error is None and seen.result["grid"].shape == (64, 64)
    assert seen.counts["kernel"] == 100
    assert 2 * GRID["grid"].nbytes <= seen.peak_bytes["device"] < 1 << 20
    assert any(it.time and it.time[0] < it.time[1] for it in seen.operations)
    seen.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert any(event["ph"] == "X" for event in events)


def test_a_prefetch_saves_page_faults():
    heat = load(warpcell.Runtime("cpu:gh200"), "heat")
    late, early = (
        warpcell.Harness().call(heat, inputs=GRID, params={"prefetch": it}) for it in (False, True)
    )
    assert late.page_faults > early.page_faults == 0 and early.pages_migrated > 0
    with pytest.raises(ValueError, match="trace=True"):
        early.save_trace("unwritten.json")


def test_a_failure_is_injected_and_kept(runtime):
    seen = warpcell.Harness(fail_allocation=2).call(load(runtime, "heat"), inputs=GRID)
    assert (seen.result, seen.error.code) == (None, "out-of-memory")


def test_a_plugins_tests_run_under_the_sanitizer():
    plugin = load(warpcell.Runtime("cpu"), "planted-bugs")
    bug, mended = (name for name in sorted(plugin.tests()) if "staging_reused" in name)
    harness = warpcell.Harness(sanitize=True)
    assert harness.test(plugin, bug).error.code == "data-race"
    assert harness.test(plugin, mended).error is None


def test_a_launch_is_sanitized_by_its_harness_or_its_runtime():
    racy = """.version 8.0 .target sm_80 .address_size 64
    .entry racy(.param .u64 out) { .reg .u64 %a; .reg .u32 %r;
        ld.param.u64 %a, [out]; mov.u32 %r, %ctaid.x; st.global.u32 [%a], %r; ret; }"""
    launch = (warpcell.Kernel(racy, "racy"), [warpcell.writable(np.zeros(1, np.uint32))])
    sizes, plain = {"grid": 2, "block": 1}, warpcell.Runtime("cpu")
    assert warpcell.Harness().launch(plain, *launch, **sizes).counts["kernel"] == 1
    assert warpcell.Harness(sanitize=True).launch(plain, *launch, **sizes).error.code == "data-race"
    with pytest.raises(warpcell.Fault, match="data-race"):
        warpcell.Runtime(sanitize=True).launch(*launch, **sizes)


def test_a_plain_kernel_warns_of_a_repacked_array(runtime):
    saxpy = warpcell.Kernel((FROZEN / "saxpy.ptx").read_text(), "saxpy")
    x, y = np.arange(4, dtype=np.float32).reshape(2, 2).T, np.zeros(4, np.float32)
    arguments = [warpcell.writable(y), x, np.float32(1), np.uint64(4)]
    with pytest.warns(UserWarning, match="argument 2"):
        runtime.launch(saxpy, arguments, grid=1, block=4)
    assert y.tolist() == [0, 2, 1, 3]


def test_pytest_gets_a_runtime_and_skips_what_is_waived(tmp_path):
    (tmp_path / "test_own.py").write_text(
        f"def test_it(runtime): runtime.load({str(PLUGINS / 'managed-ops.wasm')!r}).call()"
    )
    for device, ending in [("cpu:h100", "1 passed"), ("cpu:wsl", "1 skipped")]:
        command = [sys.executable, "-m", "pytest", f"--warpcell-device={device}"]
        assert ending in subprocess.check_output(command, cwd=tmp_path, text=True)


def test_counters_name_each_kernel():
    heat = load(warpcell.Runtime("cpu"), "heat")
    seen = warpcell.Harness(counters=True).call(heat, inputs=GRID, params={"steps": 2})
    [jacobi] = seen.counters
    assert (jacobi["kernel"], jacobi["launches"]) == ("jacobi", 2)
    assert jacobi["total"]["sectors"] * 32 >= jacobi["total"]["bytes_asked"] > GRID["grid"].nbytes


def test_a_scalar_of_the_wrong_kind_is_warned_of(runtime):
    saxpy = warpcell.Kernel((FROZEN / "saxpy.ptx").read_text(), "saxpy")
    x = np.ones(4, np.float32)
    arguments = [warpcell.writable(x.copy()), x, np.int32(2), np.uint64(4)]
    with pytest.warns(UserWarning, match="argument 3 is an integer, and its parameter is a float"):
        runtime.launch(saxpy, arguments, grid=1, block=4)
