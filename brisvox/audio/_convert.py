"""From one audio format to another, by the cheapest route."""

from collections.abc import Callable

from brisvox._loading import load_module
from brisvox.audio import _g711 as g711
from brisvox.audio._formats import AudioFormat, Clip


async def load_resampler() -> None:
    """Import numpy off the event loop, where it would stall every call. A G.711 server never needs it."""
    await load_module("brisvox.audio._resample")


class Converter:
    """Converts one stream of audio from the format ``source`` to ``target``.

    The result does not depend on how the stream is cut into chunks. The first converter that changes a rate or encodes
    G.711 imports numpy, which blocks for a moment.
    """

    def __init__(self, source: AudioFormat, target: AudioFormat) -> None:
        self.source = source
        self.target = target
        self._spare = b""
        self._convert: Callable[[bytes], bytes] = bytes
        self._flush: Callable[[], bytes] = bytes
        if source == target:
            return
        if source.rate == target.rate and target.encoding == "pcm16":
            self._convert = g711.decoder(source.encoding)
        else:
            from brisvox.audio._resample import Resampler  # loads numpy

            resampler = Resampler(source, target)
            self._convert = resampler.convert
            self._flush = resampler.flush

    def convert(self, audio: bytes) -> bytes:
        """Convert a chunk of any size. Half a sample, and a few milliseconds if the rate changes, are held back."""
        if self._spare:
            audio = self._spare + audio
            self._spare = b""
        if len(audio) % self.source.width:
            self._spare = audio[-1:]
            audio = audio[:-1]
        return self._convert(audio) if audio else b""

    def flush(self) -> bytes:
        """End the stream: return what the resampler held back, and forget half a sample."""
        self._spare = b""
        return self._flush()


def convert_clip(clip: Clip, target: AudioFormat) -> Clip:
    converter = Converter(clip.format, target)
    return Clip(converter.convert(clip.audio) + converter.flush(), target)
