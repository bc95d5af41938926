"""Limits on handshakes: connections that are not yet calls."""

from collections.abc import Iterator
from contextlib import contextmanager

import trio

from brisvox.net._http import Refused


class HandshakeLimiter:
    """Gives each handshake one of ``size`` slots, for at most ``timeout`` seconds.

    When all slots are taken, a new connection evicts the oldest one of the address that holds the most. Refusing the
    new one instead would let a few hundred idle connections lock every caller out. A real caller needs its slot for
    about one round trip.
    """

    def __init__(self, size: int, timeout: float) -> None:
        self._size = size
        self._timeout = timeout
        self._waiting: dict[str, dict[trio.CancelScope, None]] = {}
        self.count = 0

    @contextmanager
    def slot(self, address: str) -> Iterator[None]:
        """Hold a slot for the block. It is cut short with ``Refused`` if it takes too long or is evicted."""
        if self.count >= self._size:
            self.evict_one()
        with trio.move_on_after(self._timeout) as scope:
            self._waiting.setdefault(address, {})[scope] = None
            self.count += 1
            try:
                yield
            finally:
                had_slot = self._release(address, scope)
        if scope.cancelled_caught and had_slot:
            raise Refused(408, "slow", f"the request took more than {self._timeout:g} s (handshake_timeout)")
        if scope.cancelled_caught:
            raise Refused(503, "crowded", "too many connections are waiting (max_handshakes)")

    def evict_one(self) -> None:
        """Cancel the oldest handshake of the address that has the most."""
        if self._waiting:
            address = max(self._waiting, key=lambda address: len(self._waiting[address]))
            oldest = next(iter(self._waiting[address]))
            self._release(address, oldest)
            oldest.cancel()

    def _release(self, address: str, scope: trio.CancelScope) -> bool:
        """Free a slot. Return False if eviction has already freed it."""
        if scope not in self._waiting.get(address, ()):
            return False
        del self._waiting[address][scope]
        if not self._waiting[address]:
            del self._waiting[address]
        self.count -= 1
        return True
