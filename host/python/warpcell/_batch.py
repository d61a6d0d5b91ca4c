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

_START = "import sys; sys.path[0] = sys.argv.pop(1); import warpcell.__main__ as it; it.main()"
_THEN_CLEAN_UP = 'trap : TERM; "$@"; cd /; rm -rf -- "$0"'


class Batch:
    """It ends when its input closes, as with this process, and then its folder is removed."""

    def __init__(self, options: Sequence[str], policy_file: bytes) -> None:
        self._root = Path(tempfile.mkdtemp(prefix="warpcell-"))
        (self._root / "policy.toml").write_bytes(policy_file)
        command = [sys.executable, "-c", _START, str(Path(__file__).parents[1])]
        command += "batch - --workers 1 --json --policy policy.toml".split()
        self._process = subprocess.Popen(
            ["sh", "-c", _THEN_CLEAN_UP, self._root, *command, *options],
            cwd=self._root,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        assert self._process.stdin and self._process.stdout
        self._jobs = self._process.stdin
        self._verdicts = open(self._process.stdout.fileno(), "rb", closefd=False)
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
        except FileNotFoundError:
            # Its folder went with it, and its last line may say why.
            return self._ask({}), {}
        finally:
            for folder in folders:
                shutil.rmtree(folder, ignore_errors=True)

    def _ask(self, job: Json) -> Json:
        try:
            self._jobs.write(json.dumps(job).encode() + b"\n")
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
