"""The arithmetic of reconnecting and rotating."""

import random
from math import inf

import attrs

_MAX_PAUSE = 5.0


@attrs.define
class Backoff:
    """Counts the attempts since the provider last worked, and spaces them out."""

    first_pause: float
    attempts: int = 0

    def next_pause(self) -> float:
        """None after the first failure, as a dropped connection usually opens again at once. Then the pause doubles,
        with jitter so that calls spread out.
        """
        self.attempts += 1
        if self.attempts == 1:
            return 0.0
        return min(_MAX_PAUSE, self.first_pause * 2.0 ** min(self.attempts - 2, 30)) * random.uniform(0.5, 1.0)

    def reset(self) -> None:
        self.attempts = 0


@attrs.frozen
class Lifetime:
    """When a session ends. From ``replace_at`` a replacement is opened, and the switch waits for a quiet moment."""

    replace_at: float
    ends_at: float

    @classmethod
    def of(cls, now: float, limit: float | None, margin: float) -> "Lifetime":
        return cls(inf, inf) if limit is None else cls(now + limit - min(margin, limit / 2), now + limit)

    def ending(self, now: float, seconds: float) -> "Lifetime":
        return Lifetime(min(self.replace_at, now), min(self.ends_at, now + seconds))

    @property
    def urgent_at(self) -> float:
        """From here, the switch takes any moment without a response under way."""
        return self.ends_at - min(30.0, (self.ends_at - self.replace_at) / 2)

    @property
    def forced_at(self) -> float:
        """From here, the switch waits for nothing."""
        return self.ends_at - min(5.0, (self.ends_at - self.replace_at) / 4)
