"""The `warpcell` command."""

import sys

from . import _native, _worker


def main() -> None:
    _native.main(["warpcell", *sys.argv[1:]], _worker.command(_native.__file__))


if __name__ == "__main__":
    main()
