"""A worker of the `warpcell` command. Its first argument is the native module's file."""

import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec

if __name__ == "__main__":
    loader = ExtensionFileLoader("_native", sys.argv[1])
    native = loader.create_module(ModuleSpec("_native", loader, origin=sys.argv[1]))
    loader.exec_module(native)
    native.serve_if_asked()
