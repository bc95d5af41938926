"""One deadline, moved cheaply from synchronous code."""

from collections.abc import Callable
from math import inf
from typing import NoReturn

import trio


class Alarm:
    """Calls a function when it is due. Waking early is harmless, because that function works from timestamps."""

    __slots__ = ("_due", "_sleep")

    def __init__(self) -> None:
        self._due = inf
        self._sleep: trio.CancelScope | None = None

    def ring_by(self, due: float) -> None:
        """Bring the deadline forward to ``due``, unless it is earlier already."""
        if due < self._due:
            self.move_to(due)

    def move_to(self, due: float) -> None:
        if due != self._due:
            self._due = due
            if self._sleep is not None and due == -inf:
                self._sleep.cancel()
            elif self._sleep is not None:
                self._sleep.deadline = due

    def ring(self) -> None:
        """Call the function as soon as the running task yields."""
        self.ring_by(-inf)

    async def run(self, advance: Callable[[float], float]) -> NoReturn:
        """Call ``advance`` now and whenever it is due. It takes the time, and returns when it next needs to run."""
        while True:
            self._due = inf
            self.ring_by(advance(trio.current_time()))
            with trio.CancelScope(deadline=self._due) as self._sleep:
                await trio.sleep_forever()
            self._sleep = None
