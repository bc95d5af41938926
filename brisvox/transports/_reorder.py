"""Putting numbered chunks back in order."""

from collections import Counter

_DEPTH = 4  # at 20 ms a chunk, a lost one holds the rest up for 80 ms
_RESTART = 100  # a number this far back is a new sequence, not a late chunk


class ReorderBuffer:
    """A chunk that arrives in order passes at once. One that is early waits, until a few more have arrived."""

    def __init__(self, counters: Counter[str]) -> None:
        self._counters = counters
        self._next: int | None = None
        self._early: dict[int, bytes] = {}

    def push(self, number: int, chunk: bytes) -> bytes:
        """Take one chunk, and return all that can now be played."""
        if self._next is None or number < self._next - _RESTART:
            self._next = number
            self._early.clear()
        if number < self._next or number in self._early:
            self._counters["late_chunks"] += 1
            return b""
        if number == self._next and self._early:
            self._counters["reordered_chunks"] += 1
        self._early[number] = chunk
        if self._next not in self._early and len(self._early) > _DEPTH:
            self._counters["chunk_gaps"] += 1
            self._next = min(self._early)
        ready = b""
        while self._next in self._early:
            ready += self._early.pop(self._next)
            self._next += 1
        return ready
