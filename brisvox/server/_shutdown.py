"""When a server that is stopping asks its calls to say goodbye, and when it cancels them."""

from collections.abc import Iterator
from contextlib import contextmanager

import trio

from brisvox._types.transport import Transport

DRAIN_GOODBYE = 20.0
"""The end of a drain that is kept for goodbyes: enough to finish an answer and say one more sentence."""
STOP_GOODBYE = 8.0
"""The time for goodbyes when someone is waiting for the server to stop."""


class Shutdown:
    """The two deadlines only ever come closer. The server runs in ``scope``, which the later one cancels."""

    def __init__(self) -> None:
        self.scope = trio.CancelScope()
        self._before_goodbyes = trio.CancelScope()
        self._transports: set[Transport] = set()

    def drain(self, timeout: float) -> None:
        """End every call within ``timeout``, of which at most half goes to goodbyes."""
        self._end_within(timeout, goodbye=min(DRAIN_GOODBYE, timeout / 2))

    def stop(self) -> None:
        """Begin the goodbyes now."""
        self._end_within(STOP_GOODBYE, goodbye=STOP_GOODBYE)

    def _end_within(self, seconds: float, *, goodbye: float) -> None:
        end = trio.current_time() + seconds
        self.scope.deadline = min(self.scope.deadline, end)
        self._before_goodbyes.deadline = min(self._before_goodbyes.deadline, end - goodbye)

    @contextmanager
    def covering(self, transport: Transport) -> Iterator[None]:
        """Have the call on ``transport`` say goodbye if that is due, or comes due during the block."""
        if self._before_goodbyes.cancelled_caught:
            transport.request_goodbye()
        self._transports.add(transport)
        try:
            yield
        finally:
            self._transports.remove(transport)

    async def request_goodbyes_when_due(self) -> None:
        with self._before_goodbyes:
            await trio.sleep_forever()
        for transport in list(self._transports):
            transport.request_goodbye()
