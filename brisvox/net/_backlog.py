"""What waits for a peer that is not keeping up, and when to give up on that peer."""

import math
from collections import deque
from typing import Generic, TypeVar

MAX_AGE = 10.0
MAX_BYTES = 16 * 2**20
_ITEM_COST = 128  # what Python spends on an entry, so that empty messages cannot pile up for free

T = TypeVar("T")


class Backlog(deque[tuple[T, int, float]], Generic[T]):
    """Entries of item, cost and time, oldest first. A deque, so that asking whether it is empty costs no call."""

    size = 0

    @property
    def since(self) -> float:
        """When the oldest item came."""
        return self[0][2] if self else math.inf

    @property
    def deadline(self) -> float:
        """When the oldest item will have waited too long."""
        return self.since + MAX_AGE

    @property
    def first(self) -> T:
        """The oldest item. After a partial write, set it to what remains: it keeps its age."""
        return self[0][0]

    @first.setter
    def first(self, rest: T) -> None:
        self[0] = (rest, *self[0][1:])

    def offer(self, item: T, size: int, now: float) -> bool:
        """Add ``item``, unless the backlog is too old or would be too large. A lone item may be of any size."""
        cost = size + _ITEM_COST
        if self and (now >= self.deadline or self.size + cost > MAX_BYTES):
            return False
        self.append((item, cost, now))
        self.size += cost
        return True

    def take(self) -> T:
        item, cost, _ = self.popleft()
        self.size -= cost
        return item

    def clear(self) -> None:
        super().clear()
        self.size = 0
