"""Collects kernel messages instead of printing them."""

from __future__ import annotations

import os
from types import TracebackType

from . import _enable, _printer, _waiting
from ._log import Log, growing
from ._native import Batch, Listener, Shim

_running: list[Capture] = []
# A forked child must print its messages, because the parent never sees the child's copy of a capture.
os.register_at_fork(after_in_child=_running.clear)


class Capture(Log):
    """A `Log` of the kernel messages from one `with` block. Create it with `capture()`.

    You can also read it inside the block. Each such read first waits for the kernels launched so far.
    """

    def __init__(self) -> None:
        super().__init__()
        self._shim: Shim | None = None
        self._listener: Listener | None = None
        self._was_interrupted = False

    def _all_batches(self) -> list[Batch]:
        if self._shim is not None and (listener := self._listener) is not None:
            _waiting.wait(self._shim)
            with growing:
                self._batches += listener.take()
        return self._batches

    def _is_partial(self) -> bool:
        return self._was_interrupted or (self._shim is not None and self._shim.is_filtered())

    def __enter__(self) -> Capture:
        if self in _running:
            raise RuntimeError("this capture is already running")
        self._shim = _enable.shim()
        if self._shim is not None:
            # Keep the output of earlier kernels out of this capture.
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
            # Don't wait after Ctrl-C, which the user may have pressed because a kernel hangs.
            if exception is None or isinstance(exception, Exception):
                _waiting.wait(self._shim)
                self._was_interrupted = False
        finally:
            with growing:
                self._batches += self._listener.stop()
                self._listener = None
        if exception is None:
            _waiting.raise_pending(self._shim)


def deliver(batch: Batch) -> None:
    """Sends messages that were created on the host to the active captures, or prints them if there are none."""
    captures = _running.copy()
    for one in captures:
        one._batches.append(batch)
    if not captures:
        _printer.write(batch)


def capture() -> Capture:
    """Returns a context manager that collects kernel messages instead of printing them.

        with gpulog.capture() as log:
            kernel[grid](x)
        print(log.messages[0].text)

    The block waits for running kernels when it starts and when it ends. It collects the messages of every thread and
    GPU in this process. Kernel failures and warnings about lost messages are collected and also printed. Entering the
    block calls `enable()` if the program has not called it.

    Returns:
        A `Capture`, which you can read during and after the block.

    Raises:
        KernelError: At the end of the block, if a kernel failed and the block raised no other exception.
    """
    return Capture()
