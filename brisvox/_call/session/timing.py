"""The arithmetic of reconnecting and rotating."""

import random
from math import inf

import attrs

_MAX_PAUSE = 5.0


@attrs.define
class Budget:
    """Counts attempts since the provider last proved itself."""

    backoff: float
    spent: int = 0

    def spend(self) -> float:
        """The pause before the next attempt: none at first, then doubling, with jitter so that calls spread out."""
        self.spent += 1
        if self.spent == 1:
            return 0.0
        return min(_MAX_PAUSE, self.backoff * 2.0 ** min(self.spent - 2, 30)) * random.uniform(0.5, 1.0)

    def restore(self) -> None:
        self.spent = 0


@attrs.frozen
class Lifetime:
    """From ``replace_at``, a replacement is opened and the switch waits for a quiet moment."""

    replace_at: float
    ends_at: float

    @classmethod
    def of(cls, now: float, limit: float | None, margin: float) -> "Lifetime":
        return cls(inf, inf) if limit is None else cls(now + limit - min(margin, limit / 2), now + limit)

    def ending(self, now: float, seconds: float) -> "Lifetime":
        return Lifetime(min(self.replace_at, now), min(self.ends_at, now + seconds))

    @property
    def pressed_at(self) -> float:
        """From here, any moment without a response under way will do."""
        return self.ends_at - min(30.0, (self.ends_at - self.replace_at) / 2)

    @property
    def forced_at(self) -> float:
        return self.ends_at - min(5.0, (self.ends_at - self.replace_at) / 4)
