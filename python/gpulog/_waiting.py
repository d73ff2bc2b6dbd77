"""Waiting for kernels, and their errors."""

from . import _printer
from ._events import KernelError, error_of
from ._native import Shim

# The failure that `wait` was the first to find, until it is raised.
unraised_error: bytes | None = None


def flush(shim: Shim) -> None:
    """Writes what kernels have printed so far."""
    shim.flush()
    _printer.flush()


def wait(shim: Shim) -> None:
    """The same once they have ended."""
    global unraised_error
    before = shim.last_error()
    shim.synchronize()
    if (after := shim.last_error()) != before:
        unraised_error = after
    _printer.flush()


def raise_pending(shim: Shim) -> None:
    global unraised_error
    unraised_error = None
    if (error := error_of(shim.take_error())) is not None:
        raise error


def synchronize() -> None:
    """Waits for every kernel that was launched, writes their messages, and raises their KernelError.

    Ctrl-C ends the wait, and leaves the kernels running. Raises RuntimeError if `enable` has not taken effect, since
    then no kernel is known.
    """
    if (shim := Shim.find()) is None:
        raise RuntimeError(
            "gpulog.synchronize() needs gpulog.enable() or `gpulog run`, on a machine with NVIDIA's driver"
        )
    wait(shim)
    raise_pending(shim)


def last_error() -> KernelError | None:
    """The kernels' latest failure in this process, whether or not it was raised. It waits for no kernel."""
    if (shim := Shim.find()) is None:
        return None
    flush(shim)
    return error_of(shim.last_error())
