"""Builds and runs PyTorch extensions in the sandbox. It needs `warpcell setup`, and no PyTorch.

Only the C++ and the CUDA are confined. Python that comes with them runs as any other.
"""

import functools
import json
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from ._build import build
from ._errors import Refused, printable
from ._extension import Extension
from ._runtime import Runtime

__all__ = ["load_built", "load_inline"]

_PYTORCHS_MACROS = (
    "__CUDA_NO_HALF_OPERATORS__",
    "__CUDA_NO_HALF_CONVERSIONS__",
    "__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "__CUDA_NO_HALF2_OPERATORS__",
)
"""What PyTorch has nvcc define. Arithmetic on `at::Half` would be ambiguous without them."""

Texts = str | Sequence[str] | None


def load_inline(
    name: str,
    cpp_sources: Texts,
    cuda_sources: Texts = None,
    sycl_sources: Texts = None,
    functions: str | Sequence[str] | Mapping[str, str] | None = None,
    extra_cflags: Sequence[str] | None = None,
    extra_cuda_cflags: Sequence[str] | None = None,
    extra_sycl_cflags: Sequence[str] | None = None,
    extra_ldflags: Sequence[str] | None = None,
    extra_include_paths: Sequence[str | PathLike[str]] | None = None,
    build_directory: str | PathLike[str] | None = None,
    verbose: bool = False,
    with_cuda: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    with_pytorch_error_handling: bool = True,
    keep_intermediates: bool = True,
    use_pch: bool = False,
    no_implicit_headers: bool = False,
    *,
    runtime: Runtime | None = None,
    isolate: bool = False,
    writable_gaps: bool = False,
) -> ModuleType:
    """As `torch.utils.cpp_extension.load_inline`. The module's functions run on `runtime`.

    Of the flags, `-D`, `-U`, `-I`, `-std` and the architecture count; the others, and the arguments
    about PyTorch's own build, change nothing. `isolate` confines the compilers, as for `build`. A
    `build_directory` gets the plugin, as `NAME.wasm`, for `load_built`.

    A function may write its arguments, but for read-only NumPy arrays and tensors that autograd is
    following. It works on a copy of an array with gaps, unless `writable_gaps` lets it change those.
    """
    if sycl_sources or with_sycl or not is_python_module:
        raise Refused("bad-input", "SYCL, and a library that is no Python module, are not offered")
    runtime = runtime or _default_runtime()
    for_host, for_device = _read_flags(extra_cflags), _read_flags(extra_cuda_cflags)
    implicit = [] if no_implicit_headers else ["#include <torch/extension.h>"]
    named = [f"#define TORCH_EXTENSION_NAME {name}"]
    host_code = _source("main.cpp", named + for_host.directives + implicit, cpp_sources)
    sources = {"main.cpp": host_code + _module_definition(functions)}
    if cuda_sources:
        macros = [f"#define {macro} 1" for macro in _PYTORCHS_MACROS] + for_device.directives
        implicit = implicit and [*implicit, "#include <cuda.h>"]
        sources["cuda.cu"] = _source("cuda.cu", named + macros + implicit, cuda_sources)
    folders = [*(extra_include_paths or ()), *for_host.include, *for_device.include]
    wasm = build(
        sources,
        include=[folder for folder in folders if folder],
        arch=for_device.architecture,
        std="c++20" if for_host.is_cxx20 or for_device.is_cxx20 else "c++17",
        isolate=isolate,
        policy=dict(runtime._policy.settings()),
    )
    if build_directory:
        Path(build_directory, f"{name}.wasm").write_bytes(wasm)
    return _module_of(name, Extension(runtime.load(wasm), writable_gaps))


def load_built(
    path: str | PathLike[str], *, runtime: Runtime | None = None, writable_gaps: bool = False
) -> ModuleType:
    """Loads what `load_inline` has left in its `build_directory`. This needs no toolchain."""
    plugin = (runtime or _default_runtime()).load(path)
    return _module_of(Path(path).stem, Extension(plugin, writable_gaps))


@functools.cache
def _default_runtime() -> Runtime:
    return Runtime()


class _Flags(NamedTuple):
    directives: list[str]
    """For `-D` and `-U`, in their order."""
    include: list[str]
    architecture: str | None
    is_cxx20: bool


def _read_flags(flags: Iterable[str] | None) -> _Flags:
    # PyTorch joins them into one command of the shell.
    words, directives, include = iter(shlex.split(" ".join(flags or ()))), [], []
    others = ""
    for word in words:
        option, value = (
            word[:2],
            word[2:] or (next(words, "") if word in ("-D", "-U", "-I") else ""),
        )
        macro, has_value, definition = value.partition("=")
        if option in ("-D", "-U"):
            directives.append(f"#undef {macro.partition('(')[0]}")
        if option == "-D":
            directives.append(f"#define {macro} {definition if has_value else 1}")
        elif option == "-I":
            include.append(value)
        elif option != "-U":
            others += f" {word}"
    # Any other architecture is served by the build's own choice.
    architecture = "sm_90a" if re.search(r"(sm|compute)_90a\b", others) else None
    return _Flags(directives, include, architecture, bool(re.search(r"-std[= ]c\+\+20", others)))


def _source(file: str, preamble: list[str], texts: Texts) -> str:
    """A report counts its lines from the start of the caller's own text."""
    listed = [texts] if isinstance(texts, str) else texts or []
    return "\n".join([*preamble, f'#line 1 "{file}"', *listed, ""])


def _module_definition(functions: str | Sequence[str] | Mapping[str, str] | None) -> str:
    if functions is None:
        return ""
    names = [functions] if isinstance(functions, str) else functions
    docs = names if isinstance(names, Mapping) else {name: name for name in names}
    lines = [
        f'm.def("{name}", {name}, {json.dumps(doc, ensure_ascii=False)});'
        for name, doc in docs.items()
    ]
    return "\n".join(["PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {", *lines, "}", ""])


def _module_of(name: str, extension: Extension) -> ModuleType:
    doc, functions = extension.describe()
    module = ModuleType(name, printable(doc))
    for function, its_doc in functions.items():
        # A name such as `__getattr__` would have Python call the extension unasked.
        if not function.isidentifier() or function.startswith("__"):
            raise Refused("bad-plugin", f"an extension cannot have a function `{function}`")
        setattr(module, function, _function_of(extension, function, its_doc))
    return module


def _function_of(extension: Extension, name: str, doc: str) -> Callable[..., object]:
    def call(*arguments: object, **named: object) -> object:
        return extension.call(name, arguments, named)

    call.__name__ = call.__qualname__ = name
    call.__doc__ = printable(doc)
    return call
