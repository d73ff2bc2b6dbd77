"""Ring files and recordings."""

import json
import os
from dataclasses import dataclass
from typing import Any

from . import _native
from ._log import Log
from ._native import Batch


@dataclass(frozen=True)
class WarpGroup:
    """The warps of one launch whose last messages are from one place."""

    warps: int
    kernel: str | None
    launch: int
    file: str | None
    line: int | None
    examples: list[dict[str, Any]]
    """The first few, each with its "block", "warp", "thread" and "text"."""


@dataclass(frozen=True)
class Whereabouts:
    """Where each warp was last heard from. `str` gives the report of `gpulog dump --where`."""

    groups: list[WarpGroup]
    """The newest launch's first, and within a launch the smallest first."""
    complete: bool
    """False if messages were overwritten or lost, so that the culprit may be missing."""
    report: str

    def __str__(self) -> str:
        return self.report


class LogFile(Log):
    """A ring file or a recording, as it stood when it was opened. `str` gives the verdict of `gpulog dump`."""

    def __init__(self, file: _native.File) -> None:
        super().__init__()
        self._file, self._is_read = file, False

    def _all_batches(self) -> list[Batch]:
        if not self._is_read:
            self._batches, self._is_read = self._file.batches(), True
        return self._batches

    def _is_partial(self) -> bool:
        return self._file.overwritten() != 0 or self.state != "exited"

    @property
    def state(self) -> str:
        """What became of the process: "running", "exited", "faulted", "killed", "abandoned" or "unknown"."""
        return self._file.state()

    def where(self) -> Whereabouts:
        """Each warp's last message, by its place. In a hang, the warp that stands apart is the suspect."""
        report, text = self._file.whereabouts()
        event = json.loads(text)
        groups = [
            WarpGroup(
                one["warps"], one["kernel"], one["launch"], one["file"] or None, one["line"] or None, one["examples"]
            )
            for one in event["groups"]
        ]
        return Whereabouts(groups, event["complete"], report)

    def __str__(self) -> str:
        return self._file.verdict()


def open(path: str | bytes | os.PathLike[str] | os.PathLike[bytes]) -> LogFile:
    """Reads a ring file, dead or live, or a recording. It needs no GPU.

    Raises OSError if there is no such file, and ValueError if it is no log that this release can read.
    """
    name = os.fsdecode(path)
    os.stat(name)
    return LogFile(_native.File(name))
