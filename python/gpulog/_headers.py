"""Building kernels that use gpulog's own macros."""

import ctypes
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_LIBRARY = _PACKAGE / "lib" / "libgpulog.so.1"


def include_dir() -> str:
    """The folder that has `gpulog/gpulog.hpp`.

    It also loads the library which that header calls, so an extension that this process builds and loads needs no
    linker flag.
    """
    ctypes.CDLL(str(_LIBRARY), ctypes.RTLD_GLOBAL)
    return str(_PACKAGE / "include")


def link_flags() -> list[str]:
    """The linker's flags for an extension that is built ahead of time."""
    # Host code refers to the library only weakly, and `--as-needed` would drop it.
    library = ["-Wl,--push-state", "-Wl,--no-as-needed", f"-l:{_LIBRARY.name}", "-Wl,--pop-state"]
    return [f"-L{_LIBRARY.parent}", *library, f"-Wl,-rpath,{_LIBRARY.parent}"]
