"""Putting the shim in front of this process's driver, and of those that it starts."""

import atexit
import importlib.metadata
import os
import subprocess
import sys
from pathlib import Path

from ._native import Shim, is_any_shim_loaded, is_driver_loaded, preload_tensor_kernels

# The imports that load the driver, or may.
_LOADERS = ("torch", "cupy", "numba.cuda", "jax", "tensorflow", "triton", "pycuda", "cuda.bindings", "warp", "cudf")


class Unavailable(Exception):
    """Kernels can't be captured on this machine."""


def installed_command() -> Path:
    """The command that came with this package. Another release of it may be on the PATH."""
    recorded = [Path(str(file.locate())) for file in importlib.metadata.files("gpulog") or [] if file.name == "gpulog"]
    # `pip install --target` moves it after it has made its record.
    for path in [Path(__file__).parent.parent / "bin" / "gpulog", *recorded]:
        if path.is_file():
            return path
    raise Unavailable("the gpulog command was not installed with this package")


def _too_late() -> RuntimeError:
    first = next((name for name in list(sys.modules) if name in _LOADERS), None)
    place = f"`import {first}`" if first else "the first import or call that uses CUDA"
    return RuntimeError(
        f"gpulog.enable() must come before CUDA's driver is loaded: move it above {place}, "
        "or start the program with `gpulog run -- python ...`. In a notebook, restart the kernel first."
    )


def _end(command: Path, journal: str, pid: int) -> None:
    """A forked child has this hook too."""
    if os.getpid() == pid:
        subprocess.run([command, "end-inside", journal], stdin=subprocess.DEVNULL)


def find_or_load() -> Shim:
    """Raises RuntimeError if the driver or another shim is loaded, and Unavailable if there can be no shim."""
    if (found := Shim.find()) is not None:
        return found
    if is_any_shim_loaded():
        raise RuntimeError("this process runs under another release of gpulog: use the command of this package")
    if is_driver_loaded():
        raise _too_late()
    command = installed_command()
    # In another process, since finding the driver loads it.
    answer = subprocess.run([command, "begin-inside"], stdin=subprocess.DEVNULL, capture_output=True)
    if answer.returncode != 0 or not answer.stdout:
        raise Unavailable(os.fsdecode(answer.stderr).strip().removeprefix("gpulog: "))
    path, journal, *parts = os.fsdecode(answer.stdout).split("\0")[:-1]
    atexit.register(_end, command, journal, os.getpid())
    before = os.environ.copy()
    os.environ.update(zip(parts[::2], parts[1::2], strict=True))
    try:
        shim = Shim.load(path)
    except OSError as error:
        os.environ.clear()
        os.environ.update(before)
        raise Unavailable(str(error)) from None
    preload_tensor_kernels(shim)
    return shim


def begin_watch() -> None:
    """Hands this process's settings to the run's watcher. That is another process, so it needs no GIL."""
    # The run's own command, which under `gpulog run` may not be this package's.
    command = os.environ.get("GPULOG_RUN_COMMAND") or installed_command()
    variables = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    try:
        # The watcher inherits stderr, for its reports.
        answer = subprocess.run(
            [command, "begin-watch"], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=variables
        )
    except OSError as error:
        raise Unavailable(str(error)) from None
    if answer.returncode != 0:
        raise Unavailable("the gpulog command has failed, and has said why on stderr")
    parts = os.fsdecode(answer.stdout).split("\0")[:-1]
    for name, value in zip(parts[::2], parts[1::2], strict=True):
        if value:
            os.environ[name] = value
        else:
            os.environ.pop(name, None)
