"""Imported by `gpulog.pth` as an interpreter starts, if its settings ask for `--stacks`."""

import sys

from . import _stacks, _tracebacks
from ._native import Shim

if (_shim := Shim.find()) is not None:
    try:
        _stacks.start_if_asked(_shim)
    except RuntimeError as error:
        print(f"gpulog: launches get no line of Python: {error}", file=sys.stderr)
    _tracebacks.install()
