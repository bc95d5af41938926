"""How loud a frame is, cheaply enough to ask of every frame."""

from array import array
from collections.abc import Callable
from functools import cache

from brisvox.audio import _g711 as g711
from brisvox.audio._formats import AudioFormat

_STEP = 16  # G.711 magnitudes are summed as bytes in steps of this size, so they saturate near 4000


@cache
def level_meter(format: AudioFormat) -> Callable[[bytes], float]:
    """A function from whole samples (at least one) to their approximate mean amplitude on the 16-bit scale.

    It tells speech from a quiet line; it may read loud speech as no more than 4000.
    """
    if format.encoding == "pcm16":
        return lambda audio: sum(map(abs, array("h", audio))) * 2 / len(audio)
    magnitudes = bytes(min(255, round(abs(value) / _STEP)) for value in g711.values(format.encoding))
    return lambda audio: sum(audio.translate(magnitudes)) * _STEP / len(audio)
