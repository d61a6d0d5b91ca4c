"""One `warpcell batch`, which is given a parcel at a time in a folder of its own."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from ._errors import Error, of_status
from ._parcel import Json


class Batch:
    """It ends with this process, when its input closes."""

    def __init__(self, options: Sequence[str], policy_file: bytes) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="warpcell-")
        self._root = Path(self._folder.name)
        (self._root / "policy.toml").write_bytes(policy_file)
        start = (
            "import sys; sys.path[0] = sys.argv.pop(1); import warpcell.__main__ as it; it.main()"
        )
        command = [sys.executable, "-c", start, str(Path(__file__).parents[1])]
        command += "batch - --workers 1 --json --policy policy.toml".split()
        self._process = subprocess.Popen(
            [*command, *options],
            cwd=self._root,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        assert self._process.stdin and self._process.stdout
        self._jobs, self._verdicts = (
            self._process.stdin,
            open(self._process.stdout.fileno(), "rb", closefd=False),
        )
        self._count = 0

    def run(
        self, job: Json, files: Mapping[str, bytes], written: Sequence[str]
    ) -> tuple[Json, dict[str, bytes]]:
        self._count += 1
        folders = {(self._root / name).parent for name in [*files, *written]}
        try:
            for folder in folders:
                folder.mkdir()
            for name, contents in files.items():
                (self._root / name).write_bytes(contents)
            verdict = self._ask(job | {"id": self._count})
            saved = written if verdict["status"] == "ok" else []
            return verdict, {name: (self._root / name).read_bytes() for name in saved}
        finally:
            for folder in folders:
                shutil.rmtree(folder, ignore_errors=True)

    def _ask(self, job: Json) -> Json:
        try:
            self._jobs.write(json.dumps(job, default=str).encode() + b"\n")
        except BrokenPipeError:
            pass  # It has ended, and its last line may say why.
        if not (line := self._verdicts.readline()):
            raise Error("worker-lost", "`warpcell batch` ended before its verdict")
        verdict: Json = json.loads(line)
        if "id" not in verdict:
            raise of_status(verdict["status"], verdict["code"], verdict["message"], [], [])
        return verdict

    def close(self) -> None:
        self._process.communicate()
        self._folder.cleanup()
