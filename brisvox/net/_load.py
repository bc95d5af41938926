"""Whether the event loop is short of time."""

import time

import trio

_WINDOW = 0.25
# These are far apart because a busy loop batches its audio, which lowers the share.
_BUSY_ABOVE = 0.6
_CALM_BELOW = 0.3


class LoopLoad:
    """The share of recent time that the loop's thread spent computing."""

    def __init__(self) -> None:
        self.busy = False
        self._since = time.monotonic()
        self._cpu = time.thread_time()

    def sample(self) -> None:
        """Update ``busy``. Cheap enough to call on every round of reading."""
        now = time.monotonic()
        if now - self._since >= _WINDOW:
            cpu = time.thread_time()
            self.busy = (cpu - self._cpu) / (now - self._since) > (_CALM_BELOW if self.busy else _BUSY_ABOVE)
            self._since = now
            self._cpu = cpu


_load = trio.lowlevel.RunVar[LoopLoad]("loop_load")


def loop_load() -> LoopLoad:
    """The running loop's load. Real sockets sample it as they read; in-memory ones leave it calm."""
    try:
        return _load.get()
    except LookupError:
        _load.set(LoopLoad())
        return _load.get()
