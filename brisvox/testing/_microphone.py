"""What a scripted caller's line picks up."""

import attrs
import numpy as np

from brisvox.audio._samples import from_samples, to_samples
from brisvox.testing._playout import Playout, Stretch, excerpt


@attrs.frozen
class Echo:
    """The agent's audio comes back ``delay`` seconds later, multiplied by ``gain`` (0.1 is 20 dB down)."""

    delay: float = 0.15
    gain: float = 0.1


class Microphone:
    """Mixes the caller's speech with the line's echo and noise."""

    def __init__(self, playout: Playout, echo: Echo | None, noise: float) -> None:
        self.echo = echo
        self.noise = noise
        self.waiting = bytearray()
        self.spoken: list[Stretch] = []
        self._playout = playout
        self._format = playout.format
        self._random = np.random.default_rng(0)
        self._speaking = False

    def frame(self, start: float, seconds: float) -> bytes:
        audio = self._speech(start, self._format.size(seconds))
        if not (self.echo or self.noise):
            return audio
        samples = to_samples(audio, self._format.encoding)
        if self.echo:
            played = excerpt(self._playout.stretches, self._format, start - self.echo.delay, seconds)
            samples += self.echo.gain * to_samples(played.audio, self._format.encoding)
        samples += self.noise * self._random.standard_normal(len(samples), np.float32)
        return from_samples(samples, self._format.encoding)

    def _speech(self, start: float, size: int) -> bytes:
        speech = bytes(self.waiting[:size])
        del self.waiting[:size]
        if speech:
            if not self._speaking:
                self.spoken.append(Stretch(start, self._format))
            self.spoken[-1].audio += speech
        self._speaking = bool(self.waiting)
        return speech + self._format.silence(size - len(speech))
