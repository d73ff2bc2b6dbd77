"""Delivers events to an `async for` loop as they arrive."""

from __future__ import annotations

from collections import deque

from . import _enable
from ._events import OtherEvent, other_event
from ._native import Batch, Message

Event = Message | OtherEvent

# How many seconds to sleep between polls while no event is waiting.
_PAUSE = 0.005


class Events:
    """An asynchronous iterator over every event since the iterator was created. Create it with `events()`.

    Cancelling a task that is waiting for the next event loses no event.
    """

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
            # Yield between batches too. Otherwise a flood of messages would starve other tasks.
            await asyncio.sleep(0 if self._batches else _PAUSE)
            if self._batches:
                batch = self._batches.popleft()
                self._ready += batch.messages() if (event := other_event(batch)) is None else [event]
            elif self._listener is not None:
                self._batches += self._listener.take()
        return self._ready.popleft()

    def close(self) -> None:
        """Stops listening. The iterator still yields the events that have already arrived, and then ends."""
        if self._listener is not None:
            listener, self._listener = self._listener, None
            self._batches += listener.stop()


def events() -> Events:
    """Returns an asynchronous iterator over all kernel events from now on.

        async for event in gpulog.events():
            print(event)

    Each event is a `Message`, `KernelError`, `Lost`, `Notice` or `FirstNan`. The events are still printed as usual.
    This function calls `enable()` if the program has not called it.

    If the loop falls behind, gpulog queues up to 4 GiB of events, mostly in a temporary file. Beyond that limit, a
    `Lost` event counts the messages that the loop missed.
    """
    return Events()
