"""Conversion that needs arithmetic: a change of rate, or encoding to G.711."""

import numpy as np
import samplerate

from brisvox.audio._formats import AudioFormat
from brisvox.audio._samples import from_samples, to_samples

_FLUSH_SECONDS = 0.02  # more than the filter holds back


class Resampler:
    """Converts a stream of whole samples. The result does not depend on how the stream is cut into chunks."""

    def __init__(self, source: AudioFormat, target: AudioFormat) -> None:
        self._source = source
        self._target = target
        self._ratio = target.rate / source.rate
        self._filter = samplerate.Resampler("sinc_fastest") if source.rate != target.rate else None
        self._taken = 0
        self._given = 0

    def convert(self, audio: bytes) -> bytes:
        samples = to_samples(audio, self._source.encoding)
        if self._filter is not None:
            self._taken += len(samples)
            samples = self._filter.process(samples, self._ratio)
            self._given += len(samples)
        return from_samples(samples, self._target.encoding)

    def flush(self) -> bytes:
        """The few milliseconds that the filter still holds. The next audio starts a new stream."""
        if self._filter is None or not self._taken:
            return b""
        # libsamplerate's own end-of-input flag does not release them, so push them out with silence.
        tail = self._filter.process(np.zeros(round(self._source.rate * _FLUSH_SECONDS), np.float32), self._ratio)
        owed = max(0, round(self._taken * self._ratio) - self._given)
        self._filter.reset()
        self._taken = 0
        self._given = 0
        return from_samples(tail[:owed], self._target.encoding)
