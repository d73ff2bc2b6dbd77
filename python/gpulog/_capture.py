"""Collecting messages instead of printing them."""

from __future__ import annotations

import os
from types import TracebackType

from . import _enable, _printer, _waiting
from ._log import Log
from ._native import Batch, Listener, Shim

_running: list[Capture] = []
# What a forked child added to its copy of a capture would be lost.
os.register_at_fork(after_in_child=_running.clear)


class Capture(Log):
    """The messages of a `with` block. Within the block, reading it first waits for the kernels so far."""

    def __init__(self) -> None:
        super().__init__()
        self._shim: Shim | None = None
        self._listener: Listener | None = None
        self._was_interrupted = False

    def _all_batches(self) -> list[Batch]:
        if self._shim is not None and self._listener is not None:
            _waiting.wait(self._shim)
            self._batches += self._listener.take()
        return self._batches

    def _is_partial(self) -> bool:
        return self._was_interrupted or (self._shim is not None and self._shim.is_filtered())

    def __enter__(self) -> Capture:
        if self in _running:
            raise RuntimeError("this capture is running already")
        self._shim = _enable.shim()
        if self._shim is not None:
            # So that earlier kernels print where they were going to.
            _waiting.wait(self._shim)
            self._listener = self._shim.listen("collector")
        _running.append(self)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, exception: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self in _running:
            _running.remove(self)
        if self._shim is None or self._listener is None:
            return
        self._was_interrupted = True
        try:
            # Ctrl-C may be the user's answer to a kernel that hangs.
            if exception is None or isinstance(exception, Exception):
                _waiting.wait(self._shim)
                self._was_interrupted = False
        finally:
            listener, self._listener = self._listener, None
            self._batches += listener.stop()
        if exception is None:
            _waiting.raise_pending(self._shim)


def deliver(batch: Batch) -> None:
    """Collects or prints messages that come from this thread, and so are in no ring."""
    captures = _running.copy()
    for one in captures:
        one._batches.append(batch)
    if not captures:
        _printer.write(batch)


def capture() -> Capture:
    """For a `with` block, whose kernels' messages it collects instead of printing them.

    It waits for the kernels at both ends, and at the last raises their KernelError. It takes those of every thread and
    GPU of this process. Errors and losses are still printed too. If `enable` was not called, it calls that.
    """
    return Capture()
