"""Following the events as they come."""

from __future__ import annotations

from collections import deque

from . import _enable
from ._events import OtherEvent, other_event
from ._native import Batch, Message

Event = Message | OtherEvent

# The seconds between two looks while there is nothing.
_PAUSE = 0.005


class Events:
    """An asynchronous iterator over every event from its making on. Cancelling a step loses nothing."""

    def __init__(self) -> None:
        shim = _enable.shim()
        self._listener = None if shim is None else shim.listen("watcher")
        self._batches: deque[Batch] = deque()
        self._ready: deque[Event] = deque()

    def __aiter__(self) -> Events:
        return self

    async def __anext__(self) -> Event:
        import asyncio

        while not self._ready:
            if not self._batches and self._listener is None:
                raise StopAsyncIteration
            # Also between batches, or a flood would keep other tasks from running.
            await asyncio.sleep(0 if self._batches else _PAUSE)
            if self._batches:
                batch = self._batches.popleft()
                self._ready += batch.messages() if (event := other_event(batch)) is None else [event]
            elif self._listener is not None:
                self._batches += self._listener.take()
        return self._ready.popleft()

    def close(self) -> None:
        """Ends it, behind the events that have arrived."""
        if self._listener is not None:
            listener, self._listener = self._listener, None
            self._batches += listener.stop()


def events() -> Events:
    """For `async for`: each Message, KernelError, Lost, Notice and FirstNan from now on. They are still printed too.

    Up to 4 GiB wait for the loop, most in a temporary file, and past that a Lost counts what it has missed. If `enable`
    was not called, it calls that.
    """
    return Events()
