"""Keeping the event loop going while plain functions compute.

The loop gives up the GIL at every system call, and gets it back one switch interval later for each thread that is
computing. At Python's usual 5 ms, four such threads leave it 50 system calls a second, which is less than one call
needs. So the interval is shortened, and a call's functions compute one at a time. Those that wait run side by side.
"""

import sys
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import attrs
import trio

from brisvox._tasks import threads_inline

SWITCH_INTERVAL = 1e-5
_FIRST_LOOK = 0.01
_LATER_LOOKS = 0.05
_COMPUTING = 0.1  # of a core; low, because a thread shares the GIL and the machine


class _QuickSwitching:
    """Shortens the switch interval while any plain function runs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads = 0
        self._usual = sys.getswitchinterval()

    @contextmanager
    def during(self) -> Iterator[None]:
        with self._lock:
            if not self._threads:
                self._usual = sys.getswitchinterval()
                sys.setswitchinterval(min(self._usual, SWITCH_INTERVAL))
            self._threads += 1
        try:
            yield
        finally:
            with self._lock:
                self._threads -= 1
                if not self._threads:
                    sys.setswitchinterval(self._usual + 1e-7)  # Python rounds down to a microsecond


_switching = _QuickSwitching()


@attrs.define(eq=False)
class CpuUse:
    """One run of a plain function, which waits for others that compute, for ``patience`` seconds at most.

    A read-only run waits for another of the same tool without that limit: side by side, neither would finish sooner.
    """

    tool: str
    read_only: bool
    patience: float
    _clock: tuple[int, float] | None = attrs.field(init=False, default=None)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Enter this in the function's thread."""
        if sys.platform == "linux":
            self._clock = time.pthread_getcpuclockid(threading.get_ident()), time.thread_time()
        with _switching.during():
            yield

    def cpu_seconds(self) -> float:
        """What the function has used so far. Only Linux tells that of another thread; elsewhere it is 0."""
        if sys.platform != "linux" or self._clock is None:
            return 0.0
        clock, at_start = self._clock
        try:
            return time.clock_gettime(clock) - at_start
        except OSError:  # the thread has gone
            return 0.0

    def yields_to(self, other: "CpuUse", waited: float) -> bool:
        return waited < self.patience or (self.read_only and self.tool == other.tool)


class CpuQueue:
    """The plain functions that one call is waiting for. One that was abandoned holds up no other."""

    def __init__(self) -> None:
        self._running: set[CpuUse] = set()

    @asynccontextmanager
    async def take(self, use: CpuUse) -> AsyncIterator[None]:
        if sys.platform == "linux" and not threads_inline.get():
            await self._wait(use)
        self._running.add(use)
        try:
            yield
        finally:
            self._running.remove(use)

    async def _wait(self, use: CpuUse) -> None:
        start = trio.current_time()
        look = _FIRST_LOOK
        while ahead := [other for other in self._running if use.yields_to(other, trio.current_time() - start)]:
            seen = set(self._running)
            before = {other: other.cpu_seconds() for other in ahead}
            await trio.sleep(look)
            used = [other.cpu_seconds() - before[other] for other in ahead if other in self._running]
            computing = max(used, default=0.0) > _COMPUTING * look
            if not computing and self._running <= seen:
                return
            look = _LATER_LOOKS if computing else _FIRST_LOOK
