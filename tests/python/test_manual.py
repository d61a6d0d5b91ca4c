"""The manual's Python runs, its job lines succeed, and its other code is that of tested files.

Its host code in Rust runs as doctests.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import FROZEN, PLUGINS

ROOT = Path(__file__).parents[2]
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if page.exists()]
GUEST_CODE = ("guests/**/*", "host/cli/templates/**/*", "tests/programs/*")
pytestmark = pytest.mark.skipif(not PAGES, reason="the GPU bundle has no manual")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def without_indents(text):
    return "\n".join(line.strip() for line in text.splitlines())


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "target").mkdir()
    (tmp_path / "target/plugins").symlink_to(PLUGINS)
    for name in ("saxpy.wasm", "saxpy.ptx"):
        shutil.copy(FROZEN / name, tmp_path)
    np.save(tmp_path / "x.npy", np.ones(64, np.float32))
    np.save(tmp_path / "want.npy", np.full(64, 3, np.float32))
    (tmp_path / "jobs.jsonl").write_text(blocks(ROOT / "docs/jobs.md", "json")[0])
    return tmp_path


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_python_runs(page, folder):
    code = "\n".join(blocks(ROOT / page, "python"))
    for package in re.findall(r"^import (?:warpcell\.)?(ray|triton)$", code, re.M):
        pytest.importorskip(package)
    # Triton reads a kernel's source from its file.
    (folder / "manual.py").write_text(code)
    printed = subprocess.check_output([sys.executable, "manual.py"], cwd=folder, text=True)
    assert code
    for shown in blocks(ROOT / page, "text") if page != "README.md" else []:
        assert all(" ".join(part.split()) in printed for part in shown.split("..."))


def test_the_jobs_succeed(folder):
    command = [sys.executable, "-m", "warpcell", "batch", "jobs.jsonl", "--isolate", "none"]
    lines = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE).stdout.splitlines()
    assert [json.loads(line)["status"] for line in lines] == ["ok", "ok"]


def test_guest_code_is_quoted_from_tested_files():
    files = [
        it
        for pattern in GUEST_CODE
        for it in ROOT.glob(pattern)
        if it.suffix in (".rs", ".c", ".cu", ".py")
    ]
    known = "\n".join(without_indents(file.read_text()) for file in files)
    quotes = [it for page in PAGES for it in blocks(page, "(?:rust,ignore|c|cpp)")]
    quotes += blocks(ROOT / "docs/plugins.md", "python")
    assert quotes and [quote for quote in quotes if without_indents(quote) not in known] == []


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
        for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                slugs = [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in titles]
                assert anchor in slugs, f"{page.name}: {path}#{anchor}"
