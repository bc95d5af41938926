"""What the level of the caller's line says, without any model."""

from math import inf

_CHANGE, _MARGIN = 1.25, 10.0
_AFTER_RISE, _AFTER_FALL = 0.4, 1.2  # longer than a provider's VAD takes to call a start, and an end
_ALWAYS_LOUD = 500.0


class Line:
    """Levels are mean amplitudes on the 16-bit scale."""

    def __init__(self) -> None:
        self.loud_at = -inf
        """When the line was last clearly above its own noise, or loud by any standard."""
        self.loud_seconds = 0.0
        """The total time for which it has been loud by any standard."""
        self._usual = 0.0
        self._noise = _ALWAYS_LOUD
        self._changing_until = -inf

    def hear(self, level: float, seconds: float, now: float) -> bool:
        """Take the next frame. Returns whether the line is steady, so that no VAD is waiting for this audio."""
        usual, noise = self._usual, self._noise
        if level > usual * _CHANGE + _MARGIN:
            self._usual, self._changing_until = level, max(self._changing_until, now + _AFTER_RISE)
        elif usual > level * _CHANGE + _MARGIN:
            self._usual, self._changing_until = level, now + _AFTER_FALL
        else:
            self._usual += (level - usual) * 0.05
        if level < noise:
            self._noise += (level - noise) * 0.3
        else:
            self._noise += (noise * 0.3 + 10) * seconds
            if level > 2 * noise + 40:
                self.loud_at = now
        if level >= _ALWAYS_LOUD:
            self.loud_at = now
            self.loud_seconds += seconds
        return now >= self._changing_until
