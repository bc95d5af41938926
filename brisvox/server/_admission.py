"""Whether the server can take one more call."""

import logging
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import trio

from brisvox.net._http import Refused
from brisvox.net._load import loop_load
from brisvox.server._headroom import SAMPLE_EVERY, Headroom, Sample
from brisvox.server._metrics import Metrics
from brisvox.server._options import ServerOptions

logger = logging.getLogger(__name__)

_FILES_PER_CALL = 3  # the caller, the provider, and a recording or a session that is being replaced
_SPARE_FILES = 64


class Admission:
    """Refuses new calls while the server is draining, full, or short of time for the calls that it has."""

    def __init__(self, max_calls: int, max_lag: float) -> None:
        self.calls = 0
        self.ended = 0
        self.draining = False
        self._max_calls = max_calls
        self._headroom = Headroom(max_lag)

    def note(self, sample: Sample) -> None:
        self._headroom.note(sample, self.calls)

    @property
    def refusal(self) -> Refused | None:
        """Why a new call would be refused now, or None if it would be admitted."""
        if self.draining:
            return Refused(503, "draining", "the server is shutting down")
        if self.calls >= self._max_calls:
            return Refused(503, "full", "the server is carrying as many calls as it may (max_calls)")
        if not self._headroom.has_room(self.calls):
            return Refused(503, "overloaded", "the server is overloaded (max_lag)")
        return None

    def check(self) -> None:
        if refusal := self.refusal:
            raise refusal

    @contextmanager
    def slot(self) -> Iterator[None]:
        """Count one call as running for the length of the block, or raise ``Refused``."""
        self.check()
        self.calls += 1
        try:
            yield
        finally:
            self.calls -= 1
            self.ended += 1


async def watch_lag(admission: Admission, metrics: Metrics, other_loop: Callable[[], Awaitable[None]]) -> None:
    """Measure how late the event loop wakes a sleeper or reads a socket, until cancelled."""
    load = loop_load()
    while True:
        due = trio.current_time() + SAMPLE_EVERY
        await trio.sleep_until(due)
        await other_loop()
        now = trio.current_time()
        lag = max(now - due, load.take_longest_round() / 2)  # on average, a frame waits for half a round
        admission.note(Sample(now, lag, load.reading, load.reading_urgent, load.pacing))
        metrics.observe("loop_lag_seconds", lag)


def call_limit(options: ServerOptions) -> int:
    """``max_calls``, or fewer if the process may not open enough files: a running call must be able to reconnect."""
    if sys.platform == "win32":
        return options.max_calls
    import resource

    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    affordable = max(1, (files - _SPARE_FILES - options.max_handshakes) // _FILES_PER_CALL)
    if files == resource.RLIM_INFINITY or affordable >= options.max_calls:
        return options.max_calls
    logger.warning("a limit of %d open files leaves room for %d calls: raise it with ulimit -n", files, affordable)
    return affordable
