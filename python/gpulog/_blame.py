"""Decides which test caused a kernel failure.

A launch returns before its kernel runs. Unless the plugin waits after each test, the test that launched a failing
kernel passes, and the next test that uses the GPU fails.
"""

from dataclasses import dataclass

from . import _printer, _waiting
from ._events import KernelError, error_of
from ._native import Shim, wait_at_most

# How many seconds to wait for a test's kernels. A kernel may be meant to run until a later test stops it.
PATIENCE = 10.0


@dataclass(frozen=True)
class Failure:
    error: KernelError
    test: str
    """The test that had just ended when the failure was detected."""
    was_raised: bool
    """Whether the test itself got an exception for the failure, from gpulog or from its framework."""
    other_suspect: str | None
    """An earlier test whose kernels were still running."""

    def report(self) -> str:
        if self.other_suspect is None or self.error.hardware_error is not None:
            return str(self.error)
        return f"{self.error}\nThe kernel may be from {self.other_suspect}, which left kernels running."

    def note_for_later_tests(self) -> str:
        suspects = self.test if self.other_suspect is None else f"{self.test} or {self.other_suspect}"
        cause = f"a kernel failed earlier, in {suspects}"
        if self.error.hardware_error is not None:
            cause = f"the GPU had a hardware error earlier, which was found after {self.test}"
        return (
            f"This test may not be the cause: {cause}.\nThis process can't use that GPU again.\n{self.error._summary()}"
        )


class Blame:
    def __init__(self, shim: Shim) -> None:
        self._shim = shim
        # The failures that destroyed a CUDA context, by GPU.
        self.sticky: dict[int | None, Failure] = {}
        self._left_running: str | None = None
        self._last_seen: bytes | None = None

    def settle(self, test: str) -> Failure | None:
        """Waits for the kernels launched so far. Returns their failure, unless an earlier call returned it."""
        # The shim records a failure only during a synchronization. If the framework made that call, it raised.
        was_raised = self._shim.last_error() not in (self._last_seen, _waiting.unraised_error, None)
        other_suspect = self._left_running if self._left_running != test else None
        # Only the first test waits for a long-running kernel.
        has_ended = wait_at_most(self._shim, PATIENCE if self._left_running is None else 0.0)
        self._left_running = None if has_ended else self._left_running or test
        _printer.flush()
        seen_before, self._last_seen = self._last_seen, self._shim.last_error()
        error = error_of(self._shim.take_error())
        if error is None and self._last_seen != seen_before and (raised := error_of(self._last_seen)) is not None:
            # The context survived, and the test already received the only error for this failure.
            return None if raised.sticky else Failure(raised, test, True, other_suspect)
        if error is None or error.device in self.sticky:
            return None
        # A failure that destroyed its context reappears after every flush, and fails every later CUDA call.
        self._shim.flush()
        is_sticky = self._shim.take_error() is not None
        failure = Failure(error, test, is_sticky and was_raised, other_suspect)
        if is_sticky:
            self.sticky[error.device] = failure
        return failure
