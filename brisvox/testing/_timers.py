"""Timers and waits for the fakes, which are synchronous objects that one task drives."""

import heapq
import math
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import NoReturn

import trio
from trio.testing import MockClock

from brisvox._tasks import threads_inline


def inline_threads_on_mock_clock() -> None:
    """On the mock clock, run work meant for a thread inline. The clock would jump ahead while a thread ran."""
    with suppress(RuntimeError):  # a fake may be made before Trio runs; it asks again when it is used
        if isinstance(trio.lowlevel.current_clock(), MockClock):
            threads_inline.set(True)


class Timers:
    """Runs actions at their times. Actions that are due together run in the order in which they were added."""

    def __init__(self) -> None:
        self._due: list[tuple[float, int, Callable[[], object]]] = []
        self._order = count()
        self._sleep = trio.CancelScope()

    def at(self, time: float, action: Callable[[], object]) -> None:
        if time < math.inf:
            heapq.heappush(self._due, (time, next(self._order), action))
            self._sleep.deadline = self._due[0][0]

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        self.at(trio.current_time() + seconds, action)

    async def run(self) -> NoReturn:
        """Run the actions until cancelled, or until one raises."""
        try:
            while True:
                with trio.CancelScope(deadline=self._due[0][0] if self._due else math.inf) as self._sleep:
                    await trio.sleep_forever()
                now = trio.current_time()
                newest = next(self._order)
                # An action that these actions add waits for the next pass, so an endless chain can be cancelled.
                while self._due and self._due[0][0] <= now and self._due[0][1] < newest:
                    _, _, action = heapq.heappop(self._due)
                    action()
        finally:
            self._due.clear()


class ChangeNotifier:
    """Lets tasks wait for a condition on an object that says when it has changed."""

    def __init__(self) -> None:
        self._waiting = trio.lowlevel.ParkingLot()

    def announce(self) -> None:
        self._waiting.unpark_all()

    async def next(self) -> None:
        await self._waiting.park()

    async def until(self, condition: Callable[[], object], within: float) -> bool:
        """Whether ``condition`` came true in time."""
        await trio.lowlevel.checkpoint()
        with trio.move_on_after(within):
            while not condition():
                await self.next()
        return bool(condition())
