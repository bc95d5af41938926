"""One of Trio's deadlines for all alarms. Each of Trio's own is dear to move, and to let pass."""

from collections.abc import Callable
from heapq import heapify, heappop, heappush, heapreplace
from itertools import count
from math import inf

import trio

_DEAD_EACH = 4  # cancelled timers for each user, before they are swept out


class Timer:
    """``check`` takes the time, and returns the later time when it is next due, or ``inf`` to end the timer.

    It may be asked early. Set it to None to cancel the timer.
    """

    __slots__ = ("check",)

    def __init__(self, check: Callable[[float], float]) -> None:
        self.check: Callable[[float], float] | None = check


class Timers:
    """Lives from the first user's joining to the last one's leaving. A system task, as it belongs to no call."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Timer]] = []
        self._numbers = count()
        self._users = 0
        self._sleeping = trio.CancelScope()
        self._stopped = trio.Event()
        trio.lowlevel.spawn_system_task(self._run, name="brisvox timers")

    @classmethod
    def join(cls) -> "Timers":
        timers = _current.get() or cls()
        timers._users += 1
        _current.set(timers)
        return timers

    async def leave(self) -> None:
        self._users -= 1
        if not self._users:
            _current.set(None)
            self._sleeping.cancel()
            with trio.CancelScope(shield=True):
                await self._stopped.wait()

    def add(self, timer: Timer, due: float) -> None:
        heap = self._heap
        if len(heap) > (1 + _DEAD_EACH) * self._users:
            heap[:] = [entry for entry in heap if entry[2].check]
            heapify(heap)
        if due < self._sleeping.deadline:
            self._sleeping.deadline = due
        heappush(heap, (due, next(self._numbers), timer))

    async def _run(self) -> None:
        try:
            while self._users:
                with trio.CancelScope(deadline=self._check(trio.current_time())) as self._sleeping:
                    await trio.sleep_forever()
        finally:
            self._stopped.set()

    def _check(self, now: float) -> float:
        """Check the timers in order, up to the first that is still to come and has not moved. Returns its time."""
        heap = self._heap
        while heap:
            was_due, number, timer = heap[0]
            due = timer.check(now) if timer.check else inf
            if due == inf:
                heappop(heap)
            elif due == was_due:
                return due
            else:
                heapreplace(heap, (due, number, timer))
        return inf


_current = trio.lowlevel.RunVar[Timers | None]("timers", default=None)
