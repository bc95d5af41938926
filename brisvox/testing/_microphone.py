"""What a scripted caller's microphone picks up."""

import attrs
import numpy as np

from brisvox.audio._samples import from_samples, to_samples
from brisvox.testing._playback import PlaybackBuffer, Stretch


@attrs.frozen
class Echo:
    """The agent's audio comes back ``delay`` seconds later, multiplied by ``gain`` (0.1 is 20 dB down)."""

    delay: float = 0.15
    gain: float = 0.1


class Microphone:
    """Mixes a ``ScriptedCaller``'s speech with echo and noise. It is the caller's ``microphone``.

    Attributes:
        echo: How the agent's audio comes back, or None. It may be changed at any time.
        noise: The RMS of background hiss, from 0 to 1. It may be changed at any time.
        waiting: The audio of speech that is queued and not yet sent.
        spoken: The speech that has been sent.
    """

    def __init__(self, playback: PlaybackBuffer, echo: Echo | None, noise: float) -> None:
        self.echo = echo
        self.noise = noise
        self.waiting = bytearray()
        self.spoken: list[Stretch] = []
        self._playback = playback
        self._format = playback.format
        self._random = np.random.default_rng(0)
        self._speaking = False

    def frame(self, start: float, seconds: float) -> bytes:
        """Take the next frame for the caller to send: ``seconds`` of sound that begin at the time ``start``."""
        audio = self._speech(start, self._format.size(seconds))
        if not (self.echo or self.noise):
            return audio
        samples = to_samples(audio, self._format.encoding)
        if self.echo:
            played = self._playback.excerpt(start - self.echo.delay, seconds)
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
