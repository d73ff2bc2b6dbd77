"""Noting the line of the user's that each thread is at, for the launches that it makes."""

import os
import sys
import sysconfig
import threading

from ._native import LineNoter, Shim

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
# The names of code that has no file, and that the user has typed.
_TYPED = ("<stdin", "<string>", "<python-input", "<ipython-input")

_is_started = False


def _is_users(file: str) -> bool:
    if file.startswith("<"):
        return file.startswith(_TYPED)
    folders = file.split(os.sep)
    is_generated = any(folder.startswith("torchinductor_") for folder in folders)
    is_installed = not _LIBRARY_FOLDERS.isdisjoint(folders) or file.startswith(
        (_STANDARD_LIBRARY, os.path.dirname(__file__) + os.sep)
    )
    return not (is_generated or is_installed)


if sys.version_info >= (3, 12):

    def _watch(shim: Shim) -> None:
        monitoring, events = sys.monitoring, sys.monitoring.events
        # The others are kept for debuggers, coverage, profilers and optimizers.
        tool = next((tool for tool in (3, 4) if monitoring.get_tool(tool) is None), None)
        if tool is None:
            raise RuntimeError("sys.monitoring has no tool ID to spare")
        monitoring.use_tool_id(tool, "gpulog")
        noter = LineNoter(shim, _is_users, monitoring.DISABLE)
        monitoring.register_callback(tool, events.LINE, noter.on_line)
        monitoring.register_callback(tool, events.PY_RESUME, noter.on_resume)
        monitoring.register_callback(tool, events.PY_RETURN, noter.on_leave)
        monitoring.register_callback(tool, events.PY_YIELD, noter.on_leave)
        monitoring.register_callback(tool, events.PY_UNWIND, noter.on_unwind)
        monitoring.set_events(
            tool, events.LINE | events.PY_RESUME | events.PY_RETURN | events.PY_YIELD | events.PY_UNWIND
        )

else:

    def _watch(shim: Shim) -> None:
        if sys.gettrace() is not None:
            raise RuntimeError("a debugger or coverage has sys.settrace, which it needs before Python 3.12")
        noter = LineNoter(shim, _is_users, None)
        threading.settrace(noter)
        sys.settrace(noter)
        # The frames that are running have no tracer yet.
        frame = sys._getframe().f_back
        while frame is not None:
            frame.f_trace = noter if _is_users(frame.f_code.co_filename) else None
            frame = frame.f_back


def start_if_asked(shim: Shim) -> None:
    """Raises RuntimeError if lines can't be noted."""
    global _is_started
    if not _is_started and shim.is_on("stacks"):
        _watch(shim)
        _is_started = True
