"""Voice activity detection: the interface, and the two detectors that need no model."""

from collections.abc import Callable, Iterator
from typing import Protocol

import _webrtcvad  # the package's Python wrapper only adds a slow look-up of its own version
import attrs

from brisvox._loading import load_module
from brisvox._types.checks import between
from brisvox.audio import PCM_8K, PCM_16K, AudioFormat, Converter, pcm16
from brisvox.listening._levels import FRAME, NoiseGate, level

FrameCallback = Callable[[float, float, bool], None]
"""Takes each frame in order: its start and end, in seconds from the start of the stream, and whether it is voiced."""
CountCallback = Callable[[str], None]
"""Adds one to the named counter in the call's report."""


class VadStream(Protocol):
    """One call's use of a ``Vad``. It may judge frames in ``feed``, or later in ``run``."""

    def feed(self, audio: bytes) -> None:
        """Take more of the caller's audio: whole samples, in chunks of any size. Never blocks."""

    async def run(self) -> None:
        """Do the work that ``feed`` leaves, until cancelled, or return if there is none. Raising fails the call."""


class Vad(Protocol):
    """A voice activity detector. Give it as ``Listening(vad=...)``. One object serves every call."""

    async def prepare(self) -> None:
        """Do any slow loading, off the event loop. It is awaited before each call, so repeats must return at once."""

    def stream(self, format: AudioFormat, on_frame: FrameCallback, count: CountCallback) -> VadStream:
        """A new stream for one call, whose audio is in ``format``.

        The stream cuts the audio into frames of a few tens of milliseconds, and calls ``on_frame(start, end, voiced)``
        for each, in order, on the event loop. The times are seconds from the start of the audio. ``count(name)`` adds
        one to a counter in the call's report.
        """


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

    def __init__(self, framer: Framer, is_voiced: Callable[[bytes], bool], on_frame: FrameCallback) -> None:
        self._framer = framer
        self._is_voiced = is_voiced
        self._on_frame = on_frame

    def feed(self, audio: bytes) -> None:
        for start, frame in self._framer.cut(audio):
            self._on_frame(start, start + self._framer.seconds, self._is_voiced(frame))

    async def run(self) -> None:
        pass


@attrs.frozen
class LevelVad:
    """A ``Vad`` for tests, which takes any frame louder than ``threshold`` for speech.

    ``threshold`` is a mean amplitude on the 16-bit scale, from 16 to 32767. The default is 200.
    """

    threshold: float = attrs.field(default=200, validator=between(16, 32767))

    async def prepare(self) -> None:
        """Return at once: there is nothing to load."""

    def stream(self, format: AudioFormat, on_frame: FrameCallback, count: CountCallback) -> VadStream:
        """A new stream that judges one call's audio in 20 ms frames, as it is fed."""
        framer = Framer(format, pcm16(format.rate), FRAME)
        return InlineStream(framer, lambda frame: level(frame) > self.threshold, on_frame)


@attrs.frozen
class WebRtcVad:
    """The default ``Vad``: WebRTC's, behind a noise gate. It needs no download.

    A higher ``aggressiveness`` (0 to 3, default 2) takes fewer sounds for speech. The gate keeps out steady noise and
    clicks, but coughs and most knocks still pass.
    """

    aggressiveness: int = attrs.field(default=2, validator=between(0, 3))

    async def prepare(self) -> None:
        """Import the resampler in a thread. Repeats return at once."""
        await load_module("brisvox.audio._resample")

    def stream(self, format: AudioFormat, on_frame: FrameCallback, count: CountCallback) -> VadStream:
        """A new stream that judges one call's audio in 20 ms frames, as it is fed."""
        target = PCM_16K if format.rate == 16_000 else PCM_8K  # the VAD itself works at 8 kHz
        vad = _webrtcvad.create()
        gate = NoiseGate()
        _webrtcvad.init(vad)
        _webrtcvad.set_mode(vad, round(self.aggressiveness))

        def is_voiced(frame: bytes) -> bool:
            voiced = _webrtcvad.process(vad, target.rate, frame, len(frame) // 2)
            return gate.passes(level(frame)) and voiced

        return InlineStream(Framer(format, target, FRAME), is_voiced, on_frame)
