"""Compiler and linker options for kernels that use gpulog's C++ macros."""

import ctypes
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_LIBRARY = _PACKAGE / "lib" / "libgpulog.so.1"


def include_dir() -> str:
    """Returns the include directory that contains `gpulog/gpulog.hpp`.

    The call also loads the shared library that the header depends on. An extension that this process builds and then
    loads, as `torch.utils.cpp_extension.load` does, therefore needs no linker flags.
    """
    ctypes.CDLL(str(_LIBRARY), ctypes.RTLD_GLOBAL)
    return str(_PACKAGE / "include")


def link_flags() -> list[str]:
    """Returns the linker flags for an extension that includes `gpulog/gpulog.hpp` and is built ahead of time."""
    # Host code has only weak references to the library, so `--as-needed` would drop the library.
    library = ["-Wl,--push-state", "-Wl,--no-as-needed", f"-l:{_LIBRARY.name}", "-Wl,--pop-state"]
    return [f"-L{_LIBRARY.parent}", *library, f"-Wl,-rpath,{_LIBRARY.parent}"]
