"""The `warpcell` command."""

import sys
from pathlib import Path

from . import _native


def main() -> None:
    # Without the environment and `site`, so that a worker starts quickly and runs nothing else.
    worker = [sys.executable, "-I", "-S", str(Path(__file__).with_name("_worker.py"))]
    _native.main(["warpcell", *sys.argv[1:]], [*worker, _native.__file__])


if __name__ == "__main__":
    main()
