"""`enable`: checks its arguments, and turns gpulog on in this process."""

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
# The `stacklevel` that attributes a helper's warning to the caller of `enable`.
_CALLER = 3
# The same time that a Rust `Logger` waits when it is dropped.
_SECONDS_AT_EXIT = 5

_is_enabled = False


def _wait_for_kernels(shim: Shim, pid: int) -> None:
    """Waits for kernels at exit. The shim does not, because it assumes that the program is unaware of gpulog."""
    # A forked child inherits this hook, but has no kernels to wait for.
    if os.getpid() == pid:
        with contextlib.suppress(KeyboardInterrupt):
            wait_at_most(shim, _SECONDS_AT_EXIT)


def _checked(name: str, value: object, *kinds: type) -> object:
    if value is not None and (not isinstance(value, kinds) or (isinstance(value, bool) and bool not in kinds)):
        raise TypeError(f"{name} must be {' or '.join(kind.__name__ for kind in kinds)}, not {type(value).__name__}")
    return value


def _flags(arguments: dict[str, Any]) -> dict[str, str]:
    """Returns the settings among `arguments`, with each value as the text that `gpulog run` would accept."""
    flags, kinds = {}, setting_kinds()
    for name, value in arguments.items():
        if name not in kinds or value is None:
            continue
        _checked(name, value, *_TYPES_OF_KIND[kinds[name]])
        if kinds[name] == "path":
            # The program may change its working directory later.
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
            warnings.warn(f"gpulog: {flag} was not changed, because {error}", RuntimeWarning, _CALLER)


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
        # Each log record must be a whole line, and the raw format does not join partial lines.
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
    """Turns gpulog on for this process and for the processes that it starts later.

    gpulog then captures the `printf` output of every kernel, and prints a report when a kernel fails an `assert` or
    faults. Kernel output reaches the host through a ring, which is a buffer in a shared-memory file.

    Call `enable` before any import that loads the CUDA driver, such as `import torch`. Under `gpulog run` you can call
    it anywhere, and the command's flags override the arguments. On a machine with no NVIDIA driver, `enable` issues a
    RuntimeWarning and the program runs unchanged.

    Args:
        output: Where kernel messages and reports go. "console" writes to file descriptors 1 and 2. "python" writes to
            `sys.stdout` and `sys.stderr`. "logging" uses the logger named "gpulog", and you can also pass your own
            `logging.Logger`. "auto" means "python" in a notebook, and "console" elsewhere.
        tensors: If True, the output of Triton's `device_print` is printed as arrays. Requires NumPy.

    Settings:
        filter: Which messages to keep, such as debug,block=3,thread=0..4,text=loss,limit=100.
        format: The format of each line: raw (exactly what printf would write), text, plain, full or json.
        capacity: The size of each GPU's ring buffer, from 4K to 16G.
        when_full: What a GPU thread does when the ring buffer is full: wait, drop or overwrite.
        on_throw: What a thread does when one of gpulog's own macros fails: trap, or exit and keep the CUDA context.
        dir: The folder for ring files, which must be in a tmpfs.
        record: Record every event in this file; %p is the process ID, %r the rank and %h the host.
        save: Save a copy of the ring file in this folder after a fault or a hang.
        otlp: Also send events to the OpenTelemetry collector that the OTEL_ variables name.
        markers: Track when launches and graph nodes finish. Reports need this to name the kernel. On by default.
        stacks: Record the host's stack trace at each launch, allocation and free. On by default.
        on_assert: What a thread does when CUDA's assert fails: trap, or exit and keep the CUDA context.
        hang_after: Report a hang if a stream with pending launches finishes none for this long, such as 30s.
        idle_after: Report a process that has used the GPU and then launches nothing for this long, such as 5min.
        kill: Terminate the program after reporting a hang or an idle process.
        cores: Find the kernel's source line for a fault or a hang from a GPU core dump, which ends the process.
        operators: Report the PyTorch operator and module that failed, and the value that failed an assertion.
        nans: Report the first PyTorch operator that produces a NaN.

    A setting that you omit is read from its environment variable, such as `GPULOG_WHEN_FULL`. After CUDA has been
    initialized, only `output` and `tensors` can change. Changing another argument then issues a RuntimeWarning.

    Raises:
        RuntimeError: The CUDA driver is already loaded, or the process runs under another release of gpulog.
        TypeError: An argument has the wrong type.
        ValueError: An argument or one of gpulog's environment variables has an invalid value.
        ImportError: `tensors` is True, and NumPy is not installed.
    """
    global _is_enabled
    flags = _flags(locals())
    check_settings(flags)
    _checked("tensors", tensors, bool)
    if isinstance(_checked("output", output, str, logging.Logger), str) and output not in _OUTPUTS:
        raise ValueError(f"output={output!r}: use a logging.Logger, or one of {', '.join(_OUTPUTS)}")
    if tensors:
        # Import NumPy now. Otherwise an ImportError would be raised later, on the printer's thread.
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
    """Returns this process's shim, or None if it is unavailable. Calls `enable` first if the program has not."""
    if not _is_enabled:
        enable()
    return Shim.find()
