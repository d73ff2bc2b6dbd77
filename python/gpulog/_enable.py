"""`enable`: its arguments, and what it sets up."""

import atexit
import contextlib
import logging
import os
import warnings
from typing import Any, Literal

from . import _printer, _shim, _tracebacks
from ._native import Shim, check_settings, setting_kinds, wait_at_most

Output = Literal["auto", "console", "python", "logging"] | logging.Logger
StrPath = str | os.PathLike[str]

_OUTPUTS = ("auto", "console", "python", "logging")
_TYPES_OF_KIND: dict[str, tuple[type, ...]] = {
    "text": (str,),
    "size": (int, str),
    "time": (int, float, str),
    "path": (str, os.PathLike),
    "switch": (bool,),
}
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


def _flags(arguments: dict[str, Any]) -> dict[str, str]:
    """The settings that were given among `arguments`, with their values as `gpulog run` takes them."""
    flags, kinds = {}, setting_kinds()
    for name, value in arguments.items():
        if name not in kinds or value is None:
            continue
        _checked(name, value, *_TYPES_OF_KIND[kinds[name]])
        if kinds[name] == "path":
            # The program may change its folder.
            flags[name] = os.path.abspath(value)
        elif kinds[name] == "switch":
            flags[name] = "on" if value else "off"
        else:
            flags[name] = str(value)
    return flags


def _set(shim: Shim, flag: str, value: str) -> None:
    if (variable := shim.set(flag, value)) is not None:
        os.environ[variable] = value


def _apply(shim: Shim, flags: dict[str, str]) -> None:
    for flag, value in flags.items():
        try:
            _set(shim, flag, value)
        except RuntimeError as error:
            warnings.warn(f"gpulog: {flag} stays as it was, since {error}", RuntimeWarning, _CALLER)


def _watch(shim: Shim) -> None:
    if any(shim.get(flag) is not None for flag in ("hang_after", "idle_after", "cores")):
        try:
            _shim.begin_watch()
        except _shim.Unavailable as why:
            warnings.warn(f"gpulog: hang_after, idle_after and cores have no effect: {why}", RuntimeWarning, _CALLER)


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
    output: Output = "auto",
    tensors: bool = False,
    # The rest are generated from settings/src/definitions.rs.
    filter: str | None = None,
    format: str | None = None,
    capacity: int | str | None = None,
    when_full: str | None = None,
    on_throw: str | None = None,
    dir: StrPath | None = None,
    record: StrPath | None = None,
    save: StrPath | None = None,
    otlp: bool | None = None,
    markers: bool | None = None,
    stacks: bool | None = None,
    on_assert: str | None = None,
    hang_after: float | str | None = None,
    idle_after: float | str | None = None,
    kill: bool | None = None,
    cores: bool | None = None,
    operators: bool | None = None,
    nans: bool | None = None,
) -> None:
    """Captures every kernel's `printf` and `assert`, in this process and in those that it starts later.

    It must come before the imports that load CUDA's driver, or it raises RuntimeError. Under `gpulog run` it may come
    anywhere, and that command's flags win. With no NVIDIA driver it warns, and the program runs unchanged.

    Args:
        output: "console" is descriptors 1 and 2, "python" is `sys.stdout` and `sys.stderr`, and "logging" is the
            logger "gpulog"; or give a Logger. "auto" is "python" in a notebook, and otherwise "console".
        tensors: Whether Triton's `device_print` is shown as arrays. It needs NumPy.

    Settings:
        filter: Which messages to take, as in debug,block=3,thread=0..4,text=loss,limit=100.
        format: How lines are written: raw (printf's own bytes), text, plain, full or json.
        capacity: The size of each GPU's ring, from 4K to 16G.
        when_full: What a thread does when the ring is full: wait, drop or overwrite.
        on_throw: What a failure in gpulog's own macros does: trap or exit.
        dir: Where the ring files go, in a tmpfs.
        record: Record every event in this file; %p is the process, %r the rank and %h the host.
        save: Save the ring in this folder after a fault or a hang.
        otlp: Also send events to the OpenTelemetry collector that the OTEL_ variables name.
        markers: Mark each launch and graph node, so that a fault or a message can name its kernel. On by default.
        stacks: Note the stack of each launch, allocation and free, so that a report can show it. On by default.
        on_assert: What threads do that fail CUDA's assert: trap, or exit so that the process keeps its GPU.
        hang_after: Report a stream that has launches pending, and finishes none for this long, as in 30s.
        idle_after: Report a process that has used the GPU, and then launches nothing for this long, as in 5min.
        kill: End the program after the report of a hang or of an idle process.
        cores: Give the source line of a fault or a hang, from a core dump; that ends the process.
        operators: Name the PyTorch operator and module of a failure, and the value that failed an assertion.
        nans: Report the first PyTorch operator that makes a NaN.

    A setting that is left out comes from its `GPULOG_` variable. Once CUDA has started, only `output` and `tensors`
    can change.
    """
    global _is_enabled
    flags = _flags(locals())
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
        _watch(shim)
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
