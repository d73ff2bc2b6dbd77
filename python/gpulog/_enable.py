"""`enable`: its arguments, and what it sets up."""

import atexit
import contextlib
import logging
import os
import warnings
from typing import Literal

from . import _printer, _shim, _stacks, _tracebacks
from ._native import Shim, check_settings, wait_at_most

Output = Literal["auto", "console", "python", "logging"] | logging.Logger
StrPath = str | os.PathLike[str]

_OUTPUTS = ("auto", "console", "python", "logging")
# The frames from a warning up to the caller of `enable`.
_CALLER = 3
# As long as a `Logger` waits at its end.
_SECONDS_AT_EXIT = 5

_is_enabled = False


def _wait_for_kernels(shim: Shim, pid: int) -> None:
    """The shim alone would not, since it takes a program for one that has not asked for gpulog."""
    # A forked child has this hook too, but none of the kernels.
    if os.getpid() == pid:
        with contextlib.suppress(KeyboardInterrupt):
            wait_at_most(shim, _SECONDS_AT_EXIT)


def _checked(name: str, value: object, *kinds: type) -> object:
    if value is not None and (not isinstance(value, kinds) or (isinstance(value, bool) and bool not in kinds)):
        raise TypeError(f"{name} must be {' or '.join(kind.__name__ for kind in kinds)}, not {type(value).__name__}")
    return value


def _flags(
    texts: dict[str, object], paths: dict[str, StrPath | None], switches: dict[str, object], capacity: object
) -> dict[str, str]:
    """The arguments that were given, as `gpulog run` takes them."""
    flags = {name: str(text) for name, text in texts.items() if _checked(name, text, str) is not None}
    if _checked("capacity", capacity, int, str) is not None:
        flags["capacity"] = str(capacity)
    for name, path in paths.items():
        _checked(name, path, str, os.PathLike)
        if path is not None:
            # The program may change its folder.
            flags[name] = os.path.abspath(path)
    flags |= {
        name: "on" if is_on else "off" for name, is_on in switches.items() if _checked(name, is_on, bool) is not None
    }
    return {name.replace("_", "-"): value for name, value in flags.items()}


def _set(shim: Shim, flag: str, value: str) -> None:
    if (variable := shim.set(flag, value)) is not None:
        os.environ[variable] = value


def _apply(shim: Shim, flags: dict[str, str]) -> None:
    for flag, value in flags.items():
        try:
            _set(shim, flag, value)
        except RuntimeError as error:
            warnings.warn(f"gpulog: {flag.replace('-', '_')} stays as it was, since {error}", RuntimeWarning, _CALLER)
    try:
        _stacks.start_if_asked(shim)
    except RuntimeError as error:
        warnings.warn(f"gpulog: launches get no line of Python, since {error}", RuntimeWarning, _CALLER)


def _route(shim: Shim, output: Output, *, tensors: bool) -> None:
    format = shim.get("format")
    if isinstance(output, logging.Logger) or output == "logging":
        logger = output if isinstance(output, logging.Logger) else logging.getLogger("gpulog")
        # A record is a line, so the pieces of one must be joined.
        format = "plain" if format is None or format.strip().lower() == "raw" else format
        _printer.start(shim, _printer.Logging(logger), format, shows_arrays=tensors)
    elif output == "python" or tensors or (output == "auto" and hasattr(_tracebacks.shell(), "kernel")):
        _printer.start(shim, _printer.Streams(), format or "raw", shows_arrays=tensors)
    else:
        _printer.stop()


def enable(
    *,
    filter: str | None = None,
    format: str | None = None,
    output: Output = "auto",
    tensors: bool = False,
    stacks: bool | None = None,
    markers: bool | None = None,
    capacity: int | str | None = None,
    when_full: str | None = None,
    on_throw: str | None = None,
    dir: StrPath | None = None,
    record: StrPath | None = None,
    save: StrPath | None = None,
    otlp: bool | None = None,
) -> None:
    """Captures every kernel's `printf` and `assert`, in this process and in those that it starts later.

    It must come before the imports that load CUDA's driver, or it raises RuntimeError. Under `gpulog run` it may come
    anywhere, and that command's flags win. With no NVIDIA driver it warns, and the program runs unchanged.

    Args:
        filter: Which messages to take, as in "block=0,thread=0..4,text=loss,limit=100".
        format: "raw" for printf's own text, "text", "plain", "full" or "json".
        output: "console" is descriptors 1 and 2, "python" is `sys.stdout` and `sys.stderr`, and "logging" is the
            logger "gpulog"; or give a Logger. "auto" is "python" in a notebook, and otherwise "console".
        tensors: Whether Triton's `device_print` is shown as arrays. It needs NumPy.
        stacks: Whether a report has the line of Python that made the launch.
        markers: Whether launches are followed, so that a fault or a message can name its kernel. They are by default.
        capacity, when_full, on_throw, dir, record, save, otlp: As the flags of `gpulog run`.

    A setting that is left out comes from its `GPULOG_` variable. Once CUDA has started, only `output` and `tensors`
    can change.
    """
    global _is_enabled
    texts: dict[str, object] = {"filter": filter, "format": format, "when_full": when_full, "on_throw": on_throw}
    switches: dict[str, object] = {"stacks": stacks, "markers": markers, "otlp": otlp}
    flags = _flags(texts, {"dir": dir, "record": record, "save": save}, switches, capacity)
    check_settings(flags)
    _checked("tensors", tensors, bool)
    if isinstance(_checked("output", output, str, logging.Logger), str) and output not in _OUTPUTS:
        raise ValueError(f"output={output!r}: use a logging.Logger, or one of {', '.join(_OUTPUTS)}")
    if tensors:
        # Now, since its absence would otherwise show only on the printer's thread.
        import numpy  # noqa: F401

    try:
        shim = _shim.find_or_load()
    except _shim.Unavailable as why:
        warnings.warn(f"gpulog: the program runs unchanged: {why}", RuntimeWarning, stacklevel=2)
    else:
        _apply(shim, flags)
        _route(shim, output, tensors=tensors)
        _tracebacks.install()
        if not _is_enabled:
            atexit.register(_wait_for_kernels, shim, os.getpid())
    _is_enabled = True


def shim() -> Shim | None:
    """The process's, after a call of `enable` if there has been none. None if there can be none."""
    if not _is_enabled:
        enable()
    return Shim.find()
