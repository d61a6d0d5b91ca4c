"""A job with its files, so that a machine which shares no folder with the caller can run it."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ._errors import Error, Refused

Json = dict[str, Any]


class Parcel:
    """`job` has each path in a folder of its own. What is malformed stays, for `batch` to refuse."""

    def __init__(self, job: Mapping[str, Any]) -> None:
        self._paths: dict[str, str] = {}
        self.read: dict[str, Path] = {}
        self.written: dict[str, Path] = {}
        self.job: Json = {**job, "id": 0}
        for key in job.keys() & {"plugin", "source"}:
            self.job[key] = self._move(job[key], self.read)
        for key, files in (("inputs", self.read), ("expect", self.read), ("outputs", self.written)):
            if isinstance(job.get(key), Mapping):
                self.job[key] = {name: self._move(path, files) for name, path in job[key].items()}
        if isinstance(job.get("args"), list | tuple):
            self.job["args"] = [self._move_argument(argument) for argument in job["args"]]
            # A kernel's outputs are named by their files.
            if isinstance(expected := self.job.get("expect"), Mapping):
                self.job["expect"] = {self._paths.get(str(k), k): v for k, v in expected.items()}
        if job.get("save") is False:
            self.written = {}

    def _move(self, path: object, *kinds: dict[str, Path]) -> object:
        if not isinstance(path, str | os.PathLike) or not (text := os.fspath(path)):
            return path
        moved = self._paths.setdefault(text, f"@{len(self._paths)}@/_{Path(text).name}")
        for files in kinds:
            files[moved] = Path(text)
        return moved

    def _move_argument(self, argument: object) -> object:
        kind, _, value = str(argument).partition("=")
        if kind == "out" and value.count(":") >= 2:
            path, dtype, shape = value.rsplit(":", 2)
            return f"out={self._move(path, self.written)}:{dtype}:{shape}"
        kinds = {"in": [self.read], "inout": [self.read, self.written]}
        return f"{kind}={self._move(value, *kinds[kind])}" if kind in kinds else argument

    def load(self, fetch: Callable[[Path], Any]) -> dict[str, Any]:
        """Also refuses a job that cannot be sent or saved, before work is spent on it."""
        try:
            self.job = json.loads(json.dumps(self.job, default=str))
            self._check_outputs()
            return {moved: fetch(path) for moved, path in self.read.items()}
        except (OSError, RecursionError, TypeError, ValueError) as cause:
            code = "not-found" if isinstance(cause, FileNotFoundError) else "bad-input"
            raise Refused(code, str(cause)) from None

    def _check_outputs(self) -> None:
        targets = set()
        for text, moved in self._paths.items():
            if moved not in self.written or (target := Path(text).resolve()) == Path(os.devnull):
                continue
            if text.endswith(os.sep) or (target.exists() and not target.is_file()):
                raise OSError(f"cannot write {text}: it does not name a regular file")
            if not target.parent.is_dir():
                raise FileNotFoundError(f"cannot write {text}: there is no folder {target.parent}")
            if target in targets:
                raise Refused("usage", f"two outputs go to one file: {text}")
            targets.add(target)

    def save(self, contents: Mapping[str, bytes]) -> None:
        """Each goes to a temporary file, and when all are whole they are renamed into place."""
        staged: dict[Path, Path] = {}
        try:
            for moved, path in self.written.items():
                if (target := path.resolve()) == Path(os.devnull):
                    continue
                staged[target] = target.with_name(f".warpcell-{uuid.uuid4().hex}")
                staged[target].touch()
                if target.exists():
                    shutil.copymode(target, staged[target])
                staged[target].write_bytes(contents[moved])
            for target, temporary in staged.items():
                temporary.replace(target)
        except OSError as cause:
            raise Error("io", f"cannot write an output: {cause}") from None
        finally:
            for temporary in staged.values():
                with suppress(OSError):
                    temporary.unlink()

    def restore(self, value: Any) -> Any:
        """Puts the caller's own paths back into a verdict."""
        if isinstance(value, dict):
            return {key: self.restore(item) for key, item in value.items()}
        if isinstance(value, str):
            for path, moved in self._paths.items():
                value = value.replace(moved, path)
        return value
