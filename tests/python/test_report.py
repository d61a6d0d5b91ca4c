"""The page of `warpcell report`, in a real browser."""

import contextlib
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from conftest import PLUGINS

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on the path")
WARPCELL = [sys.executable, "-m", "warpcell"]


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


def write_lines(path, objects):
    path.write_text("".join(json.dumps(it) + "\n" for it in objects))


@contextlib.contextmanager
def opened(browser, folder):
    """The report of the folder's results. It must ask for nothing else, and raise no error."""
    subprocess.run([*WARPCELL, "report", "r.jsonl", "-o", "r.html"], cwd=folder, check=True)
    page, events, address = browser.new_page(), [], (folder / "r.html").as_uri()
    for name in ("console", "pageerror", "dialog"):
        page.on(name, lambda event: events.append(str(event)))
    page.on("request", lambda request: events.append(request.url))
    page.goto(address)
    yield page
    assert events == [address]
    page.close()


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_a_sweep_has_charts_a_timeline_and_its_failures(browser, tmp_path):
    np.save(tmp_path / "in.npy", np.ones((128, 128), np.float32))
    heat = {"plugin": str(PLUGINS / "heat.wasm"), "inputs": {"grid": "in.npy"}}
    matrix = {"params.prefetch": [False, True], "params.steps": [10, 2]}
    (tmp_path / "k.ptx").write_text(
        ".version 8.0\n.target sm_75\n.address_size 64\n.entry k() {\n  trap; // <here>\n}"
    )
    jobs = [
        {"id": "sweep", **heat, "trace": True, "counters": True, "matrix": matrix},
        {"id": "broken", "source": "k.ptx", "kernel": "k", "grid": 1, "block": 1},
    ]
    write_lines(tmp_path / "jobs.jsonl", jobs)
    batch = "batch jobs.jsonl --resume r.jsonl --device cpu --isolate none".split()
    subprocess.run([*WARPCELL, *batch], cwd=tmp_path, capture_output=True)

    with opened(browser, tmp_path) as page:
        assert texts(page, "#summary") == ["Verdicts: 4 ok, 1 fault, on cpu:h100."]
        assert texts(page, "#sweeps h3") == ["Over params.prefetch", "Over params.steps"]
        for figure in ("time", "page faults", "peak memory"):
            for key in matrix:
                chart = page.get_by_role("img", name=f"{figure} over {key}")
                assert chart.locator(".mark").count() == 4
        bars = page.get_by_role("img", name="page faults over params.prefetch").locator(".mark")
        assert [it.split()[-1] for it in bars.all_text_contents()] == ["32", "0", "32", "0"]
        heights = [bar.bounding_box()["height"] for bar in bars.all()]
        assert heights[0] == heights[2] > 50 * heights[1]

        lanes = "#timeline .lane > text"
        assert texts(page, lanes) == ["main stream", "faults: 32", "migrations: 32"]
        page.get_by_label("Run").select_option(index=2)
        assert texts(page, lanes) == ["main stream", "faults: 0", "migrations: 48"]

        assert texts(page, "#failures h4") == ["broken: fault (trap)"]
        assert texts(page, "#failures .source") == ["k.ptx:5  trap; // <here>"]

        page.locator("#verdicts tbody button").first.click()
        assert texts(page, "dialog h4") == ["Kernel jacobi", "Timeline"]
        page.get_by_role("button", name="Close").click()
        playwright.expect(page.locator("dialog")).to_have_count(0)


def test_ten_thousand_verdicts_can_be_ranked_sorted_and_filtered(browser, tmp_path):
    def verdict(number):
        who, case = f"s{number // 20}.cu", number % 20
        failure = {"status": "failed", "code": "mismatch", "message": f"wrong in {number}"}
        outcome = failure if number % 100 == 0 else {"status": "ok", "kernel_us": 10_000 - number}
        matrix = {"source": who, "case": case}
        return {"id": 1, "matrix": matrix, "submission": who, "device": "cuda:0", **outcome}

    write_lines(tmp_path / "r.jsonl", map(verdict, range(10_000)))
    with opened(browser, tmp_path) as page:
        assert page.locator("*").count() < 6_000
        assert texts(page, "#ranking tbody tr:first-child td")[:3] == ["1", "s499.cu", "20 of 20"]
        assert page.locator("#failures article").count() == 10

        first_row = "#verdicts tbody tr:first-child td"
        verdicts = page.locator("#verdicts")
        verdicts.get_by_role("button", name="Next").click()
        assert texts(page, first_row)[1:3] == ["s2.cu", "10"]
        verdicts.get_by_role("button", name="time").click()
        assert texts(page, first_row) == ["1", "s499.cu", "19", "ok", "1 µs"]
        page.get_by_label("Filter").fill("MISMATCH s495")
        assert texts(page, "#verdicts tbody td") == ["1", "s495.cu", "0", "failed (mismatch)", "–"]


def test_text_from_a_job_stays_text(browser, tmp_path):
    markup = "</script><!--<script><img src=x onerror=alert(1)>&amp;"
    text = markup + "\u202e"
    span = dict.fromkeys(["track", "kind", "name"], text) | {"start_us": 0, "end_us": 1}
    span |= dict.fromkeys(["count", "bytes", "page_faults", "pages_migrated"], 1)
    kernel = {"kernel": text, "launches": 1, "cycles": 1, "occupancy": 1, "occupancy_limit": text}
    kernel |= {"total": {text: 1}, "worst": {text: [{"line": text, "count": 1}]}}
    common = {"id": text, "device": text, "warnings": [text], "counters": [kernel]}
    common |= {"timeline": {"spans": [span], "left_out": 0}}
    failure = {"status": "failed", "code": text, "message": text, "log": text}
    failure |= {"source_lines": [{"file": text, "line": 1, "text": text}]}
    write_lines(
        tmp_path / "r.jsonl",
        [
            common | outcome | {"matrix": {text: name, "__proto__": name}, "submission": name}
            for name, outcome in [
                (text, failure),
                ("constructor", {"status": "ok", "values": {text: 1}}),
                ("__proto__", {"status": "ok", "values": {text: 2}}),
            ]
        ],
    )
    with opened(browser, tmp_path) as page:
        page.locator("#verdicts tbody button").first.click()
        assert page.locator("img").count() == 0 and page.locator("script").count() == 2
        for part in ("#ranking", "#sweeps", "#timeline", "#failures", "#verdicts", "dialog"):
            [shown] = texts(page, part)
            assert markup + "\\u{202e}" in shown and "\u202e" not in shown, part
