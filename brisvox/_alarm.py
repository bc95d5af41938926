"""One deadline, moved cheaply from synchronous code."""

from collections.abc import Callable
from math import inf
from typing import NoReturn

import trio

from brisvox._timers import Timer, Timers


class Alarm:
    """Calls a function when it is due. Moving it later costs nothing until the earlier time comes."""

    __slots__ = ("_due", "_sleeper", "_timer", "_timer_due", "_timers")

    def __init__(self) -> None:
        self._due = inf
        self._timer_due = inf
        self._timer: Timer | None = None
        self._sleeper: trio.lowlevel.Task | None = None

    def ring_by(self, due: float) -> None:
        """Bring the deadline forward to ``due``, unless it is earlier already."""
        if due < self._due:
            self.move_to(due)

    def move_to(self, due: float) -> None:
        self._due = due
        if due < self._timer_due and self._sleeper is not None:
            if due == -inf:
                self._wake()
            else:
                self._set_timer()

    def ring(self) -> None:
        """Call the function as soon as the running task yields."""
        self.ring_by(-inf)

    async def run(self, advance: Callable[[float], float]) -> NoReturn:
        """Call ``advance`` now and whenever it is due. It takes the time, and returns when it next needs to run."""
        self._timers = Timers.join()
        try:
            while True:
                self._due = inf
                self.ring_by(advance(trio.current_time()))
                if self._due < self._timer_due:
                    self._set_timer()
                self._sleeper = trio.lowlevel.current_task()
                await trio.lowlevel.wait_task_rescheduled(self._abort)
        finally:
            self._cancel_timer()
            await self._timers.leave()

    def _set_timer(self) -> None:
        self._cancel_timer()
        self._timer = Timer(self._check)
        self._timer_due = self._due
        self._timers.add(self._timer, self._due)

    def _cancel_timer(self) -> None:
        self._timer_due = inf
        if self._timer is not None:
            self._timer.check = None

    def _check(self, now: float) -> float:
        if self._due <= now:
            self._timer_due = inf
            self._wake()
        else:
            self._timer_due = self._due
        return self._timer_due

    def _wake(self) -> None:
        if (sleeper := self._sleeper) is not None:
            self._sleeper = None
            trio.lowlevel.reschedule(sleeper)

    def _abort(self, raise_cancel: object) -> trio.lowlevel.Abort:
        self._sleeper = None
        return trio.lowlevel.Abort.SUCCEEDED
