"""Waits for kernels, and raises their failures."""

from . import _printer
from ._events import KernelError, error_of
from ._native import Shim

# A failure that `wait` detected before the framework did, and that has not been raised yet.
unraised_error: bytes | None = None


def flush(shim: Shim) -> None:
    """Writes the messages that kernels have printed so far, without waiting for the kernels."""
    shim.flush()
    _printer.flush()


def wait(shim: Shim) -> None:
    """Waits for all launched kernels, and then writes their messages."""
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
    """Waits for every kernel that this process has launched, and writes the kernels' messages.

    Ctrl-C interrupts the wait, and leaves the kernels running.

    Raises:
        KernelError: A kernel failed.
        RuntimeError: gpulog is not active in this process, because neither `enable()` nor `gpulog run` turned it on.
    """
    if (shim := Shim.find()) is None:
        raise RuntimeError(
            "gpulog.synchronize() needs gpulog.enable() or `gpulog run`, on a machine with NVIDIA's driver"
        )
    wait(shim)
    raise_pending(shim)


def last_error() -> KernelError | None:
    """Returns the latest kernel failure in this process, or None if there was none. Does not wait for kernels.

    The failure is returned even if it has already been raised. Call this function after you catch a framework's CUDA
    error, to get the details.
    """
    if (shim := Shim.find()) is None:
        return None
    flush(shim)
    return error_of(shim.last_error())
