"""Voice activity detection: the interface, and the two detectors that need no model."""

from collections.abc import Callable, Iterator
from typing import Protocol

import _webrtcvad  # the package's Python wrapper only adds a slow look-up of its own version
import attrs

from brisvox._loading import load_module
from brisvox._types.checks import between
from brisvox.audio import PCM_8K, PCM_16K, AudioFormat, Converter, pcm16
from brisvox.listening._levels import FRAME, NoiseGate, level

Judged = Callable[[float, float, bool], None]
"""Takes each frame in order: its start and end, in seconds from the start of the stream, and whether it is voiced."""
Count = Callable[[str], None]


class VadStream(Protocol):
    """One call's share of a VAD. It may judge frames in ``feed`` or later."""

    def feed(self, audio: bytes) -> None: ...

    async def run(self) -> None:
        """Do the work that ``feed`` leaves, if any, until cancelled."""


class Vad(Protocol):
    """Shared by calls."""

    async def prepare(self) -> None: ...

    def stream(self, format: AudioFormat, judged: Judged, count: Count) -> VadStream: ...


class Framer:
    """Converts a stream and cuts it into equal frames."""

    def __init__(self, source: AudioFormat, target: AudioFormat, seconds: float) -> None:
        self._converter = Converter(source, target)
        self._size = target.size(seconds)
        self._spare = b""
        self._frames = 0
        self.seconds = target.seconds(self._size)

    def cut(self, audio: bytes) -> Iterator[tuple[float, bytes]]:
        """Each frame that is now whole, with the time of its start."""
        audio = self._spare + self._converter.convert(audio)
        whole = len(audio) - len(audio) % self._size
        self._spare = audio[whole:]
        for offset in range(0, whole, self._size):
            self._frames += 1
            yield (self._frames - 1) * self.seconds, audio[offset : offset + self._size]


class InlineStream:
    """For a VAD that is quick enough to run in ``feed``."""

    def __init__(self, framer: Framer, is_voiced: Callable[[bytes], bool], judged: Judged) -> None:
        self._framer, self._is_voiced, self._judged = framer, is_voiced, judged

    def feed(self, audio: bytes) -> None:
        for start, frame in self._framer.cut(audio):
            self._judged(start, start + self._framer.seconds, self._is_voiced(frame))

    async def run(self) -> None:
        pass


@attrs.frozen
class LevelVad:
    """Takes anything louder than ``threshold``, a mean amplitude on the 16-bit scale, for speech. For tests."""

    threshold: float = attrs.field(default=200, validator=between(16, 32767))

    async def prepare(self) -> None:
        pass

    def stream(self, format: AudioFormat, judged: Judged, count: Count) -> VadStream:
        framer = Framer(format, pcm16(format.rate), FRAME)
        return InlineStream(framer, lambda frame: level(frame) > self.threshold, judged)


@attrs.frozen
class WebRtcVad:
    """WebRTC's VAD behind a noise gate. A higher ``aggressiveness`` (0 to 3) takes less for speech.

    Without the gate, it takes steady noise for speech and draws a click out to the length of a word.
    """

    aggressiveness: int = attrs.field(default=2, validator=between(0, 3))

    async def prepare(self) -> None:
        await load_module("brisvox.audio._resample")

    def stream(self, format: AudioFormat, judged: Judged, count: Count) -> VadStream:
        target = PCM_16K if format.rate == 16_000 else PCM_8K  # the VAD itself works at 8 kHz
        vad, gate = _webrtcvad.create(), NoiseGate()
        _webrtcvad.init(vad)
        _webrtcvad.set_mode(vad, round(self.aggressiveness))

        def is_voiced(frame: bytes) -> bool:
            voiced = _webrtcvad.process(vad, target.rate, frame, len(frame) // 2)
            return gate.passes(level(frame)) and voiced

        return InlineStream(Framer(format, target, FRAME), is_voiced, judged)
