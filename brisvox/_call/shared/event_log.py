"""The call's latest events, which any number of readers follow at their own pace."""

from collections import deque
from collections.abc import AsyncIterator
from weakref import WeakKeyDictionary

import trio

from brisvox._types.events import CallEnded, CallEvent, EventsLost

MAX_EVENTS = 256


class EventLog:
    """A *position* counts the events before it. The oldest events go, so a slow reader never holds up the call."""

    def __init__(self) -> None:
        self._events = deque[CallEvent](maxlen=MAX_EVENTS)
        self._end = 0
        self.has_had_reader = False
        self._waiting = trio.lowlevel.ParkingLot()
        self._read_up_to = WeakKeyDictionary[trio.lowlevel.Task, int]()

    def append(self, event: CallEvent) -> None:
        self._events.append(event)
        self._end += 1
        if self._waiting:
            self._waiting.unpark_all()

    def reader(self) -> AsyncIterator[CallEvent]:
        """Begins where the calling task last stopped reading, so that its second loop carries on from its first."""
        self.has_had_reader = True
        return _Reader(self, self._read_up_to.get(trio.lowlevel.current_task(), 0))

    async def read(self, position: int) -> tuple[CallEvent, int]:
        """The event at ``position``, and the position of the next. ``StopAsyncIteration`` after ``CallEnded``."""
        await trio.lowlevel.checkpoint()
        while position == self._end:
            if self._events and isinstance(self._events[-1], CallEnded):
                raise StopAsyncIteration
            await self._waiting.park()
        start = self._end - len(self._events)
        event = EventsLost(start - position) if position < start else self._events[position - start]
        position = max(start, position + 1)
        self._read_up_to[trio.lowlevel.current_task()] = position
        return event, position


class _Reader(AsyncIterator[CallEvent]):
    def __init__(self, log: EventLog, position: int) -> None:
        self._log = log
        self._position = position

    async def __anext__(self) -> CallEvent:
        event, self._position = await self._log.read(self._position)
        return event
