"""The observer of `src/lib.rs`."""

import ctypes
import json
import os
from collections.abc import Callable
from typing import Any

Event = dict[str, Any]

library = ctypes.CDLL(os.environ["PROBE"])
library.take.restype = library.take_bad_values.restype = ctypes.c_char_p
library.running.restype = ctypes.c_char_p


def take() -> list[Event]:
    events: list[Event] = json.loads(library.take())
    return events


def events_of(work: Callable[[], object]) -> list[Event]:
    """In the order in which the calls have ended."""
    take()
    work()
    return take()


def event_of(name: str, work: Callable[[], object]) -> Event:
    """The last call of this name to end, which is the outermost."""
    return [event for event in events_of(work) if event["name"] == name][-1]
