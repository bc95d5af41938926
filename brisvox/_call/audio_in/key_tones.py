"""Takes keypad tones out of the caller's audio. A carrier may leave them in, and anyone can read digits from them."""

import math
from array import array
from functools import cache

from brisvox.audio import AudioFormat, Converter, level_meter, pcm16
from brisvox.audio._keys import COLUMNS, ROWS

_BLOCK = 0.01
_SILENT = 100.0  # a frame or a block below this level holds too little of any tone to read
_LONGEST_FRAME = 0.1  # a longer one must be that much quieter
_EACH = 0.12  # of a block's energy, the share that each pitch must hold
_TOGETHER = 0.75
_FEWEST_CYCLES = 5  # in a block. The lowest pitch has seven
_SIGN = b"+" * 128 + b"-" * 128  # by a sample's high byte


class KeyToneFilter:
    """Silences each block that is a tone, and its neighbours, which may hold the tone's start and end.

    So a loud block is held back until the next has been judged.
    """

    __slots__ = (
        "_decoder", "_format", "_level_of", "_longest", "_previous", "_previous_was_tone", "_size", "_stride",
        "_unjudged", "holding",
    )  # fmt: skip

    def __init__(self, format: AudioFormat) -> None:
        self.holding = False
        self._format = format
        self._size = format.size(_BLOCK)
        self._longest = format.size(_LONGEST_FRAME)
        self._level_of = level_meter(format)
        self._decoder = Converter(format, pcm16(format.rate))
        self._stride = max(1, format.rate // 8000)  # these pitches need no more samples than a phone has
        self._unjudged = b""
        self._previous = b""
        self._previous_was_tone = False

    def filter(self, audio: bytes) -> bytes:
        if not self.holding and self._is_silent(audio):
            return audio
        audio = self._unjudged + audio
        whole = len(audio) - len(audio) % self._size
        self._unjudged = audio[whole:]
        passed = b"".join(self._next(audio[start : start + self._size]) for start in range(0, whole, self._size))
        self.holding = True
        if self._previous and not self._previous_was_tone and self._level_of(audio[-self._size :]) < _SILENT:
            return passed + self.flush()
        return passed

    def flush(self) -> bytes:
        held = self._previous + self._unjudged
        if self._previous_was_tone:
            held = self._format.silence(len(held))
        self._previous = self._unjudged = b""
        self._previous_was_tone = self.holding = False
        return held

    def _is_silent(self, audio: bytes) -> bool:
        """A long frame's average could hide a whole tone, or the start of one at its end."""
        if self._level_of(audio) * max(1, len(audio) / self._longest) >= _SILENT:
            return False
        return len(audio) <= 2 * self._size or self._level_of(audio[-2 * self._size :]) < _SILENT

    def _next(self, block: bytes) -> bytes:
        """Take a block, and return the one before it."""
        is_tone = self._is_tone(block)
        previous = self._format.silence(len(self._previous)) if is_tone else self._previous
        self._previous = self._format.silence(len(block)) if is_tone or self._previous_was_tone else block
        self._previous_was_tone = is_tone
        return previous

    def _is_tone(self, block: bytes) -> bool:
        if self._level_of(block) < _SILENT:
            return False
        pcm = self._decoder.convert(block)
        if pcm[1::2].translate(_SIGN).count(b"-+") < _FEWEST_CYCLES:  # as most speech is, and this is far cheaper
            return False
        samples = tuple(map(float, array("h", pcm)[:: self._stride]))
        squares = math.hypot(*samples) ** 2
        energy = squares * len(samples) / 2
        rate = self._format.rate / self._stride
        row = max(_power(samples, squares, pitch, rate) for pitch in ROWS)
        if row < _EACH * energy:
            return False
        column = max(_power(samples, squares, pitch, rate) for pitch in COLUMNS)
        return column >= _EACH * energy and row + column >= _TOGETHER * energy


def _power(samples: tuple[float, ...], squares: float, pitch: int, rate: float) -> float:
    """Each dot product is found from a distance, which ``math`` computes several times as fast."""
    power = 0.0
    for wave, wave_squares in _waves(pitch, rate, len(samples)):
        power += ((squares + wave_squares - math.dist(samples, wave) ** 2) / 2) ** 2
    return power


@cache
def _waves(pitch: int, rate: float, count: int) -> list[tuple[tuple[float, ...], float]]:
    """The sine and the cosine, each with the sum of its squares."""
    angles = [math.tau * pitch * number / rate for number in range(count)]
    waves = tuple(map(math.sin, angles)), tuple(map(math.cos, angles))
    return [(wave, math.hypot(*wave) ** 2) for wave in waves]
