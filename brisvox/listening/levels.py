"""Loudness, as mean amplitude on the 16-bit scale."""

from array import array
from collections import deque

FRAME = 0.02


def level(pcm: bytes) -> float:
    """Of every sample: unlike ``audio.level_meter``, it neither saturates nor misses tones of certain pitches."""
    samples = array("h", pcm)
    return sum(map(abs, samples)) / len(samples)


class NoiseGate:
    """Passes frames that stand out from the quietest of the last two seconds."""

    MARGIN = 2.2
    MUTED = 10  # digital silence, from a muted line or the echo guard, says nothing about the line's noise
    LOUD = 1200  # passes however steady it is

    def __init__(self) -> None:
        self._levels: deque[float] = deque(maxlen=round(2 / FRAME))

    def passes(self, level: float) -> bool:
        if level < self.MUTED:
            return False
        self._levels.append(level)
        return level > self.LOUD or level > self.MARGIN * min(self._levels)
