"""Prints events from Python instead of from the shim: to a notebook cell, to `logging`, or with tensors as arrays."""

import atexit
import codecs
import contextlib
import logging
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable
from typing import Protocol

from ._events import KernelError, Lost, OtherEvent, other_event, remark
from ._native import Batch, Lines, Message, Shim, Tensors
from ._tensors import Tensor, tensor_of

_LEVELS = {"error": logging.ERROR, "warn": logging.WARNING, "info": logging.INFO, "debug": logging.DEBUG, "trace": 5}
# After this many seconds with no event, unfinished lines and arrays are printed as they are.
_QUIET = 0.2
# While events keep arriving, the arrays of earlier launches are printed at this interval, in seconds.
_ARRAYS_EVERY = 2.0
# The shim delivers a backlog from disk in portions. Every portion except the last has more batches than this.
_FULL_PORTION = 1000


class Destination(Protocol):
    def lines(self, pieces: list[tuple[Message, bytes]]) -> None: ...
    def tensor(self, tensor: Tensor) -> None: ...
    def other(self, event: OtherEvent) -> None: ...


class Streams:
    """Writes to the current `sys.stdout` and `sys.stderr`, which the program may replace at any time."""

    def __init__(self) -> None:
        # The bytes of one UTF-8 character may be split across messages.
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def lines(self, pieces: list[tuple[Message, bytes]]) -> None:
        usual = b"".join(text for message, text in pieces if _LEVELS[message.level] < logging.WARNING)
        urgent = b"".join(text for message, text in pieces if _LEVELS[message.level] >= logging.WARNING)
        if usual:
            print(self._decoder.decode(usual), end="", flush=True)
        if urgent:
            print(urgent.decode(errors="backslashreplace"), end="", file=sys.stderr, flush=True)

    def tensor(self, tensor: Tensor) -> None:
        print(tensor, flush=True)

    def other(self, event: OtherEvent) -> None:
        print(remark(str(event)), end="", file=sys.stderr, flush=True)


class Logging:
    """Emits a log record for each line. The record's `gpu` attribute is the message, tensor or other event."""

    def __init__(self, logger: logging.Logger) -> None:
        self._logger = logger

    def _log(self, level: int, text: str, event: object) -> None:
        if self._logger.isEnabledFor(level):
            file, line = getattr(event, "file", None) or "(kernel)", getattr(event, "line", None) or 0
            kernel = getattr(event, "kernel", None)
            self._logger.handle(
                self._logger.makeRecord(self._logger.name, level, file, line, text, (), None, kernel, {"gpu": event})
            )

    def lines(self, pieces: list[tuple[Message, bytes]]) -> None:
        for message, text in pieces:
            self._log(_LEVELS[message.level], text.decode(errors="backslashreplace").removesuffix("\n"), message)

    def tensor(self, tensor: Tensor) -> None:
        self._log(logging.INFO, str(tensor), tensor)

    def other(self, event: OtherEvent) -> None:
        self._log(logging.ERROR if isinstance(event, KernelError) else logging.WARNING, str(event), event)


class Printer:
    """Replaces the shim's console output until `stop` is called."""

    def __init__(self, shim: Shim, destination: Destination, format: str, *, shows_arrays: bool) -> None:
        self._destination, self._lines = destination, Lines(format, shows_arrays)
        self._tensors = Tensors() if shows_arrays else None
        self._is_doubtful, self._arrays_at = shim.is_filtered(), time.monotonic()
        # A batch is removed only after it is written, so that Ctrl-C loses no batch.
        self._unwritten: deque[Batch] = deque()
        self._lock = threading.RLock()
        self._listener = shim.listen("printer")
        self._thread: threading.Thread | None = None
        self.restart_thread()

    def restart_thread(self) -> None:
        """Starts a new printer thread, because a notebook sends a thread's output to the cell that started it."""
        self._thread = threading.Thread(target=self._run, name="gpulog-printer", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        while self._thread is threading.current_thread():
            self._listener.wait(_QUIET)
            with self._lock:
                if self._thread is threading.current_thread():
                    batches = self._listener.take()
                    self._write(batches, is_last=not batches)

    def _write(self, batches: Iterable[Batch], *, is_last: bool) -> None:
        self._unwritten += batches
        try:
            while self._unwritten:
                self._write_batch(self._unwritten[0])
                self._unwritten.popleft()
            self._write_open(is_last=is_last)
        except Exception as error:
            self._give_up(error)

    def _write_batch(self, batch: Batch) -> None:
        if (event := other_event(batch)) is None:
            self._destination.lines(self._lines.add(batch))
            if self._tensors is not None:
                self._tensors.add(batch)
        else:
            self._is_doubtful |= isinstance(event, KernelError | Lost)
            self._write_open(is_last=isinstance(event, KernelError))
            self._destination.other(event)

    def _write_open(self, *, is_last: bool) -> None:
        if is_last:
            self._destination.lines(self._lines.finish())
        if self._tensors is not None and (is_last or time.monotonic() - self._arrays_at >= _ARRAYS_EVERY):
            self._arrays_at = time.monotonic()
            for array in self._tensors.take() if is_last else self._tensors.take_older():
                self._destination.tensor(tensor_of(array, is_doubtful=self._is_doubtful))

    def _give_up(self, error: Exception) -> None:
        self._thread = None
        lost = sum(map(len, [*self._unwritten, *self._listener.stop()]))
        self._unwritten.clear()
        with contextlib.suppress(OSError):
            notice = (
                f"printing from Python failed with {error!r} and lost up to {lost:,} messages; "
                "later messages go directly to stdout"
            )
            os.write(2, remark(notice).encode(errors="backslashreplace"))

    def write(self, batch: Batch) -> None:
        """Writes a batch that does not come from the shim."""
        with self._lock:
            self._write([batch], is_last=False)

    def flush(self) -> None:
        """Writes every event that the shim has delivered so far."""
        with self._lock:
            while len(batches := self._listener.take()) > _FULL_PORTION:
                self._write(batches, is_last=False)
            self._write(batches, is_last=True)

    def stop(self) -> None:
        """Writes the remaining events, and returns later output to the shim's console."""
        with self._lock:
            self._thread = None
            self._write(self._listener.stop(), is_last=True)


_current: Printer | None = None


def stop() -> None:
    global _current
    old, _current = _current, None
    if old is not None:
        old.stop()


def start(shim: Shim, destination: Destination, format: str, *, shows_arrays: bool) -> None:
    global _current
    stop()
    _current = Printer(shim, destination, format, shows_arrays=shows_arrays)


def write(batch: Batch) -> None:
    """Writes a batch that does not come from the shim, in the console's format."""
    if _current is not None and _current._thread is not None:
        _current.write(batch)
    else:
        shim = Shim.find()
        Streams().lines(Lines((shim and shim.get("format")) or "raw", False).add(batch))


def flush() -> None:
    if _current is not None:
        _current.flush()


def restart_thread() -> None:
    if _current is not None and _current._thread is not None:
        _current.restart_thread()


def _forget() -> None:
    """Returns output to the console in a forked child, where the printer thread is gone and its lock may be held."""
    global _current
    _current = None


os.register_at_fork(after_in_child=_forget)
# After this hook runs, kernel output goes to the shim's console.
atexit.register(stop)
