"""Reads ring files and recordings."""

import json
import os
from dataclasses import dataclass
from typing import Any

from . import _native
from ._log import Log
from ._native import Batch


@dataclass(frozen=True)
class WarpGroup:
    """The warps of one kernel launch whose last message came from the same place in the source.

    Attributes:
        warps: The number of warps in the group.
        kernel: The kernel's name, or None if it is unknown.
        launch: The launch's number, as in `Message.launch`.
        file: The source file of the message, or None if it is unknown.
        line: The line number in `file`, or None if it is unknown.
        examples: The first few warps, each as a dict with the keys "block", "warp", "thread" and "text".
    """

    warps: int
    kernel: str | None
    launch: int
    file: str | None
    line: int | None
    examples: list[dict[str, Any]]


@dataclass(frozen=True)
class Whereabouts:
    """The last message of each warp, grouped by source location. `LogFile.where` returns it.

    Attributes:
        groups: The groups, newest launch first. Within a launch, the smallest group is first.
        complete: False if messages were overwritten or lost. The warp that hangs may then be missing.
        report: The text that `gpulog dump --where` prints. `str()` returns the same text.
    """

    groups: list[WarpGroup]
    complete: bool
    report: str

    def __str__(self) -> str:
        return self.report


class LogFile(Log):
    """A `Log` that was read from a ring file or a recording. Create it with `gpulog.open`.

    It shows the file as it was when it was opened. `str(log)` is the summary that `gpulog dump` prints: the program,
    its state, its errors and the number of messages.
    """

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
        """What happened to the process that wrote the file.

        "running": the process was still running. "exited": it closed the log normally. "faulted": a kernel trapped or
        faulted. "killed": the process ended without closing the log. "abandoned": the log was closed while a kernel
        may still have been running. "unknown": the file does not say.
        """
        return self._file.state()

    def where(self) -> Whereabouts:
        """Returns the last message of each warp, grouped by source location.

        Use it to diagnose a hang. A warp whose last message differs from that of the other warps is the likely cause.
        """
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
    """Reads a log from a file. Needs no GPU.

    Args:
        path: A recording, or a ring file, which is the buffer that gpulog keeps for each GPU, by default in /dev/shm.
            The process that wrote the file may still be running. The file may be compressed with gzip.

    Returns:
        A `LogFile` with the file's messages and errors.

    Raises:
        OSError: The file does not exist.
        ValueError: The file is not a log that this release of gpulog can read.
    """
    name = os.fsdecode(path)
    os.stat(name)
    return LogFile(_native.File(name))
