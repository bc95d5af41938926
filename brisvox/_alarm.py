"""One deadline, moved cheaply from synchronous code."""

from collections.abc import Callable
from math import inf
from typing import NoReturn

import trio


class Alarm:
    """Calls a function when it is due. Waking early is harmless, because that function works from timestamps."""

    __slots__ = ("_due", "_scope", "_sleeper")

    def __init__(self) -> None:
        self._due = inf
        self._scope = trio.CancelScope()
        self._sleeper: trio.lowlevel.Task | None = None

    def ring_by(self, due: float) -> None:
        """Bring the deadline forward to ``due``, unless it is earlier already."""
        if due < self._due:
            self.move_to(due)

    def move_to(self, due: float) -> None:
        if due != self._due:
            self._due = due
            if (sleeper := self._sleeper) is None:
                return
            if due == -inf:  # far cheaper than cancelling the scope, and making another
                self._sleeper = None
                trio.lowlevel.reschedule(sleeper)
            else:
                self._scope.deadline = due

    def ring(self) -> None:
        """Call the function as soon as the running task yields."""
        self.ring_by(-inf)

    async def run(self, advance: Callable[[float], float]) -> NoReturn:
        """Call ``advance`` now and whenever it is due. It takes the time, and returns when it next needs to run."""
        while True:
            with trio.CancelScope() as self._scope:
                while True:
                    self._due = inf
                    self.ring_by(advance(trio.current_time()))
                    if self._scope.deadline != self._due:
                        self._scope.deadline = self._due
                    self._sleeper = trio.lowlevel.current_task()
                    await trio.lowlevel.wait_task_rescheduled(self._abort)

    def _abort(self, raise_cancel: object) -> trio.lowlevel.Abort:
        self._sleeper = None
        return trio.lowlevel.Abort.SUCCEEDED
