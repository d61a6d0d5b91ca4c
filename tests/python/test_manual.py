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
from conftest import FROZEN, PLUGINS, needs_toolchain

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


def test_python_runs(folder):
    page = ROOT / "docs/python.md"
    code = "\n".join(blocks(page, "python"))
    for package in re.findall(r"^import (?:warpcell\.)?(ray|triton)$", code, re.M):
        pytest.importorskip(package)
    # Triton reads a kernel's source from its file.
    (folder / "manual.py").write_text(code)
    printed = subprocess.check_output([sys.executable, "manual.py"], cwd=folder, text=True)
    assert code
    for shown in blocks(page, "text"):
        assert all(" ".join(part.split()) in printed for part in shown.split("..."))


def in_a_shell(command, folder):
    """What it shows on a terminal, with single spaces and no times."""
    options = "--set workers.confine=false"
    function = f'warpcell() {{ "{sys.executable}" -m warpcell {options} "$@"; }}'
    words = ["bash", "-c", f"{function}; {{ {command}; }} 2>&1"]
    printed = subprocess.run(words, cwd=folder, stdout=subprocess.PIPE, text=True).stdout
    return comparable(re.sub(r".*(is not confined|warpcell: using).*\n", "", printed))


def comparable(text):
    return re.sub(r"\b[\d.]+m?s\b", "TIME", " ".join(text.split()))


@needs_toolchain
def test_the_tutorial_shows_what_its_commands_print(tmp_path):
    page = ROOT / "docs/tutorial.md"
    shutil.copy(ROOT / "tests/programs/smooth.cu", tmp_path)
    (tmp_path / "jobs.jsonl").write_text(blocks(page, "json")[0])
    steps = re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.M)[1:]
    assert steps
    for command, shown in (step.split("\n", 1) for step in steps):
        assert in_a_shell(command, tmp_path) == comparable(shown), command


@needs_toolchain
def test_the_readme_shows_what_its_program_prints():
    steps = re.split(r"^\$ ", blocks(ROOT / "README.md", "text")[0], flags=re.M)
    runs = [step.split("\n", 1) for step in steps if step.startswith("warpcell run")]
    assert runs
    for command, shown in runs:
        printed = in_a_shell(command, ROOT)
        assert all(comparable(part) in printed for part in shown.split("...")), printed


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
