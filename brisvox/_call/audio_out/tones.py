"""The engine's own sounds. They are made in plain Python, so that a G.711 call still needs no numpy."""

import math
from array import array
from functools import cache

from brisvox.audio import AudioFormat, Clip, _g711 as g711

_NOTE = 0.22
_ATTACK = 0.01


@cache
def waiting_sound(format: AudioFormat) -> Clip:
    """Two soft, rising notes: far below speech, so that their echo does not pass for the caller's."""
    return _notes(format, (523, 659), peak=1200)


@cache
def closing_tone(format: AudioFormat) -> Clip:
    """Three falling notes."""
    return _notes(format, (659, 523, 392), peak=4000)


def _notes(format: AudioFormat, pitches: tuple[int, ...], peak: int) -> Clip:
    times = [number / format.rate for number in range(round(_NOTE * format.rate))]
    levels = [peak * min(time / _ATTACK, (1 - time / _NOTE) ** 1.5) for time in times]
    samples = [
        round(level * math.sin(math.tau * pitch * time))
        for pitch in pitches
        for time, level in zip(times, levels, strict=True)
    ]
    if format.encoding == "pcm16":
        return Clip(array("h", samples).tobytes(), format)
    return Clip(g711.encode_few(samples, format.encoding), format)
