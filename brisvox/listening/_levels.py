"""Loudness, as mean amplitude on the 16-bit scale."""

from brisvox.audio import PCM_16K, level_meter
from brisvox.audio._level import NoiseFloor

FRAME = 0.02


level = level_meter(PCM_16K)
"""Of PCM16 at any rate."""


class NoiseGate:
    """Passes frames that stand out from the quietest of the last two seconds."""

    MARGIN = 2.2
    MUTED = 10  # digital silence, from a muted line or the echo guard, says nothing about the line's noise
    LOUD = 1200  # passes however steady it is

    def __init__(self) -> None:
        self._noise = NoiseFloor()

    def passes(self, level: float) -> bool:
        if level < self.MUTED:
            return False
        noise = self._noise.update(level, FRAME)
        return level > self.LOUD or level > self.MARGIN * noise
