import json
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import FROZEN, PLUGINS

import warpcell

ray = pytest.importorskip("ray")
pytest.importorskip("warpcell.ray")
POLICY = {"workers.confine": False}


@pytest.fixture(scope="module", autouse=True)
def cluster():
    ray.init(
        address="local",
        num_cpus=2,
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
        object_store_memory=100 << 20,
    )
    yield
    ray.shutdown()


def actors():
    """The processes of this cluster's live actors."""
    table = ray._private.state.actors().values()
    return [actor["Pid"] for actor in table if actor["State"] == "ALIVE"]


def test_no_job_is_lost_with_its_actor(tmp_path):
    def job(number):
        np.save(tmp_path / f"in{number}.npy", np.full(2, number, np.float32))
        return {
            "id": number,
            "plugin": PLUGINS / "borrower.wasm",
            "entry": "adds-late",
            "params": {"milliseconds": 100},
            "inputs": {"x": tmp_path / f"in{number}.npy"},
            "outputs": {"x": tmp_path / f"out{number}.npy"},
        }

    verdicts, killed = [], []
    for verdict in warpcell.ray.map(map(job, range(30)), device="cpu", policy=POLICY):
        verdicts.append(verdict)
        if len(verdicts) in (5, 15):
            killed.append(actors()[0])
            os.kill(killed[-1], signal.SIGKILL)
    assert len(killed) == 2
    assert sorted((it["id"], it["status"]) for it in verdicts) == [(n, "ok") for n in range(30)]
    assert all(np.load(tmp_path / f"out{n}.npy").tolist() == [n + 1, n] for n in range(30))
    deadline = time.monotonic() + 60
    while actors():
        assert time.monotonic() < deadline, "an actor was left running"
        time.sleep(0.1)


def test_the_verdicts_are_those_of_a_batch(runtime, tmp_path, monkeypatch):
    for file in FROZEN.glob("*.*"):
        (tmp_path / file.name).write_bytes(file.read_bytes())
    monkeypatch.chdir(tmp_path)
    verdicts = warpcell.ray.map("jobs.jsonl", device=runtime.device, policy="policy.toml")
    expected = map(json.loads, Path("results.jsonl").read_text().splitlines())
    keys = ("id", "status", "code", "values", "outputs", "mismatch", "line")
    for now, then in zip(sorted(verdicts, key=lambda it: it["line"]), expected, strict=True):
        assert [now.get(key) for key in keys] == [then.get(key) for key in keys]


def test_a_bad_job_fails_alone_and_files_are_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("private.npy").touch(0o600)
    good = {"plugin": PLUGINS / "borrower.wasm", "entry": "makes", "params": {"len": 1}}
    cases = [
        ({"outputs": {"y": "private.npy/y.npy"}}, "not-found"),
        ({"outputs": {"y": "new/"}}, "bad-input"),
        ({"outputs": {"y": "a.npy", "z": "./a.npy"}}, "usage"),
        ({"params": {(1, 2): 3}}, "bad-input"),
        ({"inputs": 5}, "bad-input"),
        ({"outputs": {"y": os.devnull}}, None),
        ({"outputs": {"y": "private.npy"}}, None),
    ]
    jobs = [good | more | {"id": at} for at, (more, _) in enumerate(cases)]
    codes = {it["id"]: it.get("code") for it in warpcell.ray.map(jobs, device="cpu", policy=POLICY)}
    assert codes == dict(enumerate(code for _, code in cases))
    assert os.listdir() == ["private.npy"] and np.load("private.npy").tolist() == [7]
    assert Path("private.npy").stat().st_mode & 0o777 == 0o600


def test_a_bad_policy_stops_the_map():
    with pytest.raises(warpcell.Refused, match="bad-policy"):
        list(warpcell.ray.map([{"id": 0}], device="cpu", policy={"timeuot": 1}))


def makes(number):
    plugin = PLUGINS / "borrower.wasm"
    return {"id": number, "plugin": plugin, "entry": "makes", "params": {"len": 1}}


def test_no_job_waits_for_a_cpu_that_another_holds():
    @ray.remote(num_cpus=1)
    class Squatter:
        def sit(self):
            return True

    squatter = Squatter.remote()
    assert ray.get(squatter.sit.remote())
    try:
        verdicts = warpcell.ray.map(map(makes, range(4)), device="cpu", policy=POLICY)
        assert sorted((it["id"], it["status"]) for it in verdicts) == [(n, "ok") for n in range(4)]
    finally:
        ray.kill(squatter)


def test_an_actor_that_ray_kills_for_memory_costs_only_its_job(monkeypatch):
    get = ray.get

    def get_or_run_out(reply):
        result = get(reply)
        if isinstance(result, tuple) and result[0]["id"] == 1:
            raise ray.exceptions.OutOfMemoryError("the node is low on memory")
        return result

    monkeypatch.setattr(ray, "get", get_or_run_out)
    verdicts = warpcell.ray.map(map(makes, range(3)), device="cpu", policy=POLICY)
    assert {it["id"]: it.get("code") for it in verdicts} == {0: None, 1: "worker-lost", 2: None}


def test_ids_text_and_archives_travel_whole(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.ones(2, np.float32), other=np.arange(3))
    job = {
        "id": 10**22 + 1,
        "plugin": PLUGINS / "conformance.wasm",
        "entry": "echo",
        "params": {"text": "@0@/_a.npz \x01"},
        "inputs": {"x": f"{tmp_path}/a.npz:x"},
        "outputs": {"x": f"{tmp_path}/a.npz:copy"},
    }
    (verdict,) = warpcell.ray.map([job], device="cpu", policy=POLICY)
    assert (verdict["id"], verdict["values"]["text"]) == (job["id"], job["params"]["text"])
    saved = {name: array.tolist() for name, array in np.load(tmp_path / "a.npz").items()}
    assert saved == {"x": [1, 1], "other": [0, 1, 2], "copy": [1, 1]}


@pytest.mark.skipif("WARPCELL_TOOLCHAIN" not in os.environ, reason="no toolchain is named")
def test_programs_and_functions_are_built_and_graded(tmp_path):
    (tmp_path / "a.c").write_text(
        '#include "a.h"\nint main() { puts("hi"); }\nvoid idle(int* y) {}'
    )
    (tmp_path / "a.h").write_text("#include <stdio.h>")
    np.save(tmp_path / "zero.npy", np.zeros(1, np.int32))
    program = {"program": [tmp_path / "a.c", tmp_path / "a.h"]}
    function = {"function": "idle", "args": ["out=y:i32:1"], "expect": {"y": tmp_path / "zero.npy"}}
    jobs = [{"id": 0, "expect_stdout": "hi", **program}, {"id": 1, **program, **function}]
    verdicts = {it["id"]: it for it in warpcell.ray.map(jobs, device="cpu", policy=POLICY)}
    assert (verdicts[0]["status"], verdicts[0]["stdout"]) == ("ok", "hi\n")
    assert verdicts[1]["code"] == "mismatch"


def test_a_matrix_is_swept_and_its_files_come_back(tmp_path):
    np.save(tmp_path / "in.npy", np.ones((64, 64), np.float32))
    job = {
        "id": "sweep",
        "plugin": PLUGINS / "heat.wasm",
        "inputs": {"grid": tmp_path / "in.npy"},
        "outputs": {"grid": tmp_path / "{params.steps}-{device}.npy"},
        "trace": tmp_path / "{params.steps}-{device}.json",
        "matrix": {"params.steps": [1, 2], "device": ["cpu:h100", "cpu:gh200"]},
    }
    verdicts = list(warpcell.ray.map([job], device="cpu", policy=POLICY))
    assert len(verdicts) == 4
    for verdict in verdicts:
        steps, device = verdict["matrix"].values()
        assert (verdict["device"], verdict["operations"]["kernel"]) == (device, steps)
        assert np.load(tmp_path / f"{steps}-{device}.npy").shape == (64, 64)
        events = json.loads((tmp_path / f"{steps}-{device}.json").read_text())["traceEvents"]
        assert [event.get("cat") for event in events].count("kernel") == steps
