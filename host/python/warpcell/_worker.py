"""A worker's process. Run as a script, its first argument is the native module's file."""

import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec


def command(native_file: str) -> list[str]:
    """Without the environment and `site`, a worker starts quickly and runs nothing else."""
    return [sys.executable, "-I", "-S", __file__, native_file]


if __name__ == "__main__":
    loader = ExtensionFileLoader("_native", sys.argv[1])
    native = loader.create_module(ModuleSpec("_native", loader, origin=sys.argv[1]))
    loader.exec_module(native)
    native.serve_if_asked()
