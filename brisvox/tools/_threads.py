"""Running a plain function in a thread, which cannot be stopped."""

import atexit
import logging
import threading
import time
from collections.abc import Callable
from functools import partial

import trio

from brisvox._tasks import offload
from brisvox.tools._gil import CpuQueue, CpuUse
from brisvox.tools._logs import ToolLog

_unfinished: set["ToolThread"] = set()


class ToolThread:
    """The thread of one run of a tool. ``limiter`` is its call's own share, so that it cannot starve another call.

    A side effect has a ``log``. The process does not exit under it until ``lifetime`` seconds from now.
    """

    def __init__(
        self, limiter: trio.CapacityLimiter, cpu_queue: CpuQueue, use: CpuUse, log: ToolLog | None, lifetime: float
    ) -> None:
        self._limiter = limiter
        self._cpu_queue = cpu_queue
        self._use = use
        self._log = log
        self._deadline = time.monotonic() + lifetime
        self._abandoned = False
        self._finished = threading.Event()

    @classmethod
    def on_its_own(cls) -> "ToolThread":
        """For a tool that runs outside any call."""
        return cls(trio.CapacityLimiter(1), CpuQueue(), CpuUse("", read_only=True, patience=0.0), None, 0.0)

    async def run(self, function: Callable[[], object]) -> object:
        """Cancellation leaves the function running, if it has begun."""
        try:
            async with self._cpu_queue.take(self._use):
                # The list gets a coroutine, from a plain decorator around an async function, past Trio's check for one.
                [result] = await offload(partial(self._work, function), limiter=self._limiter, abandon=True)
        except trio.Cancelled:
            self._abandoned = True
            raise
        return result

    def join(self) -> None:
        """Block until the side effect has finished, or its lifetime is over."""
        assert self._log is not None
        seconds = min(max(0.0, self._deadline - time.monotonic()), threading.TIMEOUT_MAX)
        self._log.side_effect(f"is still running, so the process waits up to {seconds:.0f} s", logging.WARNING)
        if not self._finished.wait(seconds):
            self._log.side_effect("is cut off by the exit of the process; outcome: unknown", logging.ERROR)

    def _work(self, function: Callable[[], object]) -> list[object]:
        if self._log is not None:
            _unfinished.add(self)  # before the check below, so that either the exit waits or nothing runs
        try:
            if self._abandoned:
                return [None]
            with self._use.running():
                result = function()
        except BaseException as error:
            if self._abandoned and self._log is not None:
                self._log.raised(error, logging.ERROR)
            raise
        else:
            if self._abandoned and self._log is not None:
                self._log.side_effect("returned after it was given up; outcome: succeeded", logging.WARNING)
            return [result]
        finally:
            _unfinished.discard(self)
            self._finished.set()


@atexit.register
def wait_for_side_effects() -> None:
    """Block while a plain side effect is part way through. Trio's threads are daemons, which an exit would cut off."""
    for thread in _unfinished.copy():
        thread.join()
