"""What the loudness of the caller's audio says, without any model."""

from math import inf

from brisvox.audio._level import NoiseFloor

# A level has changed when it differs from the usual one by this factor and this margin.
_CHANGE = 1.25
_MARGIN = 10.0
# For this long after a rise or a fall, a provider's VAD may be deciding whether speech has started or ended.
_AFTER_RISE = 0.4
_AFTER_FALL = 1.2
_ALWAYS_LOUD = 500.0


class LevelTracker:
    """Levels are mean amplitudes on the 16-bit scale."""

    def __init__(self) -> None:
        self.loud_at = -inf
        """When the audio was last clearly above its own noise, or loud by any standard."""
        self.loud_seconds = 0.0
        """The total time for which it has been loud by any standard."""
        self._usual = 0.0
        self._noise = NoiseFloor()
        self._changing_until = -inf

    def update(self, level: float, seconds: float, now: float) -> bool:
        """Take the next frame. Returns whether the level is steady, so that no VAD is waiting for this audio."""
        usual = self._usual
        if level > usual * _CHANGE + _MARGIN:
            self._usual = level
            self._changing_until = max(self._changing_until, now + _AFTER_RISE)
        elif usual > level * _CHANGE + _MARGIN:
            self._usual = level
            self._changing_until = now + _AFTER_FALL
        else:
            self._usual += (level - usual) * 0.05
        if level >= _ALWAYS_LOUD:
            self.loud_at = now
            self.loud_seconds += seconds
        elif level > 2 * self._noise.update(level, seconds) + 40:
            self.loud_at = now
        return now >= self._changing_until
