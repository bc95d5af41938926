"""The bounds on connections that have not yet shown who they are."""

from collections.abc import Iterator
from contextlib import contextmanager

import trio

from brisvox.net._http import Refused


class Lobby:
    """When it is full, the oldest connection of the address that has the most makes way for the new one.

    Turning newcomers away instead would let a few hundred idle connections lock every caller out. A real caller
    needs its place for about one round trip.
    """

    def __init__(self, size: int, timeout: float) -> None:
        self._size = size
        self._timeout = timeout
        self._waiting: dict[str, dict[trio.CancelScope, None]] = {}
        self.count = 0

    @contextmanager
    def wait(self, address: str) -> Iterator[None]:
        """Run a block that is cut short with ``Refused`` if it takes too long or must make way."""
        if self.count >= self._size:
            self.make_way()
        with trio.move_on_after(self._timeout) as scope:
            self._waiting.setdefault(address, {})[scope] = None
            self.count += 1
            try:
                yield
            finally:
                had_place = self._leave(address, scope)
        if scope.cancelled_caught and had_place:
            raise Refused(408, "slow", f"the request took more than {self._timeout:g} s (handshake_timeout)")
        if scope.cancelled_caught:
            raise Refused(503, "crowded", "too many connections are waiting (max_handshakes)")

    def make_way(self) -> None:
        if self._waiting:
            address = max(self._waiting, key=lambda address: len(self._waiting[address]))
            oldest = next(iter(self._waiting[address]))
            self._leave(address, oldest)
            oldest.cancel()

    def _leave(self, address: str, scope: trio.CancelScope) -> bool:
        if scope not in self._waiting.get(address, ()):
            return False
        del self._waiting[address][scope]
        if not self._waiting[address]:
            del self._waiting[address]
        self.count -= 1
        return True
