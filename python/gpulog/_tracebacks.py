"""Prints a summary of a kernel failure below the traceback of the framework's own exception."""

import re
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from . import _printer
from ._events import KernelError, remark
from ._native import Shim
from ._waiting import flush, last_error

_CUDA_WORDS = re.compile("cuda|cublas|cudnn|cusparse|cusolver|cufft|nccl", re.IGNORECASE)
_ASSERT_WORDS = re.compile("device-side assert|error_?assert|error 710", re.IGNORECASE)

_is_installed = False


def _chain(exception: BaseException | None) -> Iterator[BaseException]:
    """Yields the exception and its causes. Stops at a KernelError, whose message already is the report."""
    seen: set[int] = set()
    while exception is not None and id(exception) not in seen and not isinstance(exception, KernelError):
        yield exception
        seen.add(id(exception))
        exception = exception.__cause__ or exception.__context__


def cause_of(exception: BaseException | None) -> KernelError | None:
    """Returns the last kernel failure, if the exception or one of its causes is a framework's error for it."""
    texts = (f"{type(link).__module__} {type(link).__name__} {link.args!r}" for link in _chain(exception))
    cuda_texts = list(filter(_CUDA_WORDS.search, texts))
    if not cuda_texts or (error := last_error()) is None:
        return None
    # If the process continued after the assertion, a later CUDA error may be unrelated to the assertion.
    has_gone_on = error.kind == "assertion" and not error.sticky
    return None if has_gone_on and not any(map(_ASSERT_WORDS.search, cuda_texts)) else error


def _has_shown_a_note(exception: BaseException) -> bool:
    """Returns True if a traceback has read the shim's note. Before Python 3.11, tracebacks never read notes."""
    notes = vars(exception).get("__notes__")
    return isinstance(notes, list) and any(isinstance(note, str) and note.startswith("gpulog: ") for note in notes)


def _explain(exception: BaseException | None) -> None:
    """Repeats the start of the report, because the full report was printed earlier and may have scrolled away."""
    has_summary = any(map(_has_shown_a_note, _chain(exception)))
    if (error := cause_of(exception)) is None:
        return
    if text := error._source_in_memory() if has_summary else error._summary():
        print(remark(text), end="", file=sys.stderr, flush=True)


def _around(hook: Callable[..., object], exception_in: Callable[..., BaseException | None]) -> Callable[..., None]:
    def hook_and_explain(*arguments: Any) -> None:
        _printer.flush()
        hook(*arguments)
        _explain(exception_in(*arguments))

    return hook_and_explain


def shell() -> Any:
    """Returns the running IPython shell, or None outside IPython."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def _after_cell(result: Any) -> None:
    if (shim := Shim.find()) is not None:
        flush(shim)
    _explain(getattr(result, "error_in_exec", None))


def install() -> None:
    global _is_installed
    if not _is_installed:
        _is_installed = True
        sys.excepthook = _around(sys.excepthook, lambda _kind, exception, _traceback: exception)
        threading.excepthook = _around(threading.excepthook, lambda arguments: arguments.exc_value)
    if shell() is not None and _after_cell not in shell().events.callbacks["post_run_cell"]:
        shell().events.register("pre_run_cell", lambda _cell: _printer.restart_thread())
        shell().events.register("post_run_cell", _after_cell)
