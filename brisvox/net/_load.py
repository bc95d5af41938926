"""Where the event loop's time goes."""

import time
from math import inf

import trio

_WINDOW = 0.25
# These are far apart because a busy loop batches its audio, which lowers the share.
_BUSY_ABOVE = 0.1
_CALM_BELOW = 0.04
_FRAME = 0.02
_BEHIND_FOR = 1.0


class LoopLoad:
    """The poller writes this. Times are by the wall clock, so they include waiting for a core that is shared."""

    def __init__(self) -> None:
        self.busy = False
        """The loop's thread has lately computed for enough of the time that batching is worth while."""
        self.behind = False
        """A recent round took longer than a frame lasts."""
        self.lateness = 0.0
        """While ``behind``, how long the latest long round took. What has arrived may wait that long to be read."""
        self.reading = 0.0
        """The seconds spent so far on what sockets have brought."""
        self.reading_urgent = 0.0
        """The part of those for urgent sockets, which are providers'."""
        self.pacing = 0.0
        """The seconds spent so far on sending packets that are each due at their own time, as RTP's are."""
        self._since = time.monotonic()
        self._cpu = time.thread_time()
        self._round_began = inf
        self._longest_round = 0.0
        self._behind_until = -inf

    def sample(self, now: float) -> None:
        """Update ``busy`` and ``behind``. Cheap enough to call on every round of reading."""
        if now - self._since >= _WINDOW:
            cpu = time.thread_time()
            self.busy = (cpu - self._cpu) / (now - self._since) > (_CALM_BELOW if self.busy else _BUSY_ABOVE)
            self.behind = now < self._behind_until
            self.lateness *= self.behind
            self._since = now
            self._cpu = cpu

    def long_round_began(self) -> None:
        self._round_began = time.monotonic()

    def long_round_ended(self) -> None:
        self._longest_round = self.take_longest_round()
        if (now := time.monotonic()) > self._round_began + _FRAME:
            self._behind_until = now + _BEHIND_FOR
            self.lateness = now - self._round_began
        self._round_began = inf

    def take_longest_round(self) -> float:
        """The seconds of the longest round since this was last asked, also if it is still going on."""
        longest = max(self._longest_round, time.monotonic() - self._round_began)
        self._longest_round = 0.0
        return longest


_load = trio.lowlevel.RunVar[LoopLoad]("loop_load")


def loop_load() -> LoopLoad:
    """The running loop's load. Real sockets sample it as they read; in-memory ones leave it calm."""
    try:
        return _load.get()
    except LookupError:
        _load.set(LoopLoad())
        return _load.get()
