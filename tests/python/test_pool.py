"""Jobs in worker processes, with no Ray."""

import asyncio
import concurrent.futures

import numpy as np
import pytest
from conftest import FROZEN, PLUGINS, needs_toolchain

import warpcell

# The machine may be one that cannot confine a process.
POLICY = {"workers.confine": False}
ENDLESS = {"id": "endless", "plugin": PLUGINS / "runaway.wasm", "entry": "sleeps"}


@pytest.fixture(scope="module")
def pool(runtime):
    with warpcell.Pool(runtime.device, POLICY, workers=2) as pool:
        yield pool


@pytest.fixture
def job(tmp_path):
    """Launches saxpy, whose source is given as text, on `count` of 64 elements."""
    np.save(x := tmp_path / "x.npy", np.ones(64, np.float32))
    np.save(want := tmp_path / "want.npy", np.full(64, 3, np.float32))
    return lambda count: {
        "id": count,
        "source": "given.ptx",
        "texts": {"given.ptx": (FROZEN / "saxpy.ptx").read_text()},
        "kernel": "saxpy",
        "grid": 1,
        "block": 128,
        "args": [f"inout={x}", f"in={x}", "f32=2", f"u64={count}"],
        "save": False,
        "expect": {str(x): want},
    }


def codes(verdicts):
    return sorted((str(it["id"]), it.get("code") or it["status"]) for it in verdicts)


def test_every_job_gets_one_verdict(pool, job):
    jobs = [job(63), job(64), job(65), job(64), {"id": "bad", "plugin": "absent.wasm"}]
    assert codes(pool.map(jobs)) == [
        ("63", "mismatch"),
        ("64", "duplicate-id"),
        ("64", "ok"),
        ("65", "out-of-bounds"),
        ("bad", "not-found"),
    ]


def test_a_cancel_ends_one_job(pool, job):
    first, second, waiting = (pool.submit(ENDLESS) for _ in range(3))
    with pytest.raises(concurrent.futures.TimeoutError):
        first.result(timeout=0.5)
    waiting.cancel()
    first.cancel()
    assert codes(it.result(30) for it in (first, waiting)) == [("endless", "cancelled")] * 2
    assert pool.submit(job(64)).result(30)["status"] == "ok" and not second.done()
    second.cancel()
    assert second.result(30)["code"] == "cancelled"


def test_asyncio_awaits_and_cancels(pool, job):
    async def main():
        endless = pool.submit(ENDLESS)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(endless, 0.2)
        return [await endless] + [verdict async for verdict in pool.map_async(map(job, [1, 64]))]

    assert codes(asyncio.run(main())) == [("1", "mismatch"), ("64", "ok"), ("endless", "cancelled")]


def test_closing_cancels_what_is_not_done():
    with warpcell.Pool("cpu", POLICY) as pool:
        submissions = [pool.submit(ENDLESS) for _ in range(2)]
    assert [it.result(0)["code"] for it in submissions] == ["cancelled"] * 2


@needs_toolchain
def test_a_program_is_built_from_its_text_and_sanitized():
    text = """__global__ void racy(int* x) { *x = blockIdx.x; }
    int main() { int* x; cudaMalloc(&x, 4); racy<<<2, 1>>>(x); return cudaDeviceSynchronize(); }"""
    with warpcell.Pool(policy=POLICY, sanitize=True) as pool:
        verdict = pool.submit({"id": 1, "program": "a.cu", "texts": {"a.cu": text}}).result()
    assert verdict["code"] == "data-race"


def test_a_matrix_gives_a_verdict_for_each_combination(pool, job):
    swept = job("{n}") | {"matrix": {"n": [64, 65], "device": [None, "cpu:t4"]}}
    seen = {(it["matrix"]["n"], it["device"], it["status"]) for it in pool.map([swept])}
    devices = (pool.device, "cpu:t4")
    assert seen == {(n, on, status) for n, status in [(64, "ok"), (65, "fault")] for on in devices}
    with pytest.raises(ValueError, match="give it to `map`"):
        pool.submit(swept)
    assert len(list(pool.map(swept))) == 4


def test_an_array_is_not_taken_for_the_name_of_a_file(pool):
    array = np.ones(4, np.float32)
    for given in (array, warpcell.writable(array), b"bytes"):
        verdict = pool.submit({"id": 1, "plugin": "p.wasm", "inputs": {"x": given}}).result()
        assert verdict["code"] == "bad-input" and "as files" in verdict["message"]
