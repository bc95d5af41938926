"""What a scripted caller's loudspeaker really plays, and when. Times are on Trio's clock."""

import math

import attrs

from brisvox.audio import AudioFormat, Clip
from brisvox.testing._speech import transcribe

_INAUDIBLE = 0.0005


@attrs.frozen
class Chunk:
    """One piece of agent audio that reached a ``ScriptedCaller``.

    Attributes:
        at: When it arrived.
        due: When it was due to start playing. A clear may have dropped it before then.
        seconds: Its length.
    """

    at: float
    due: float
    seconds: float


@attrs.define
class Stretch:
    """A run of one side's speech with no long pause in it.

    Attributes:
        start: When it began, on Trio's clock.
        format: The format of ``audio``.
        audio: What played, with silence where the buffer ran dry.
        gaps: The length in seconds of each such silence.
        cut: Whether a clear, or the end of the call, dropped some of it.
    """

    start: float
    format: AudioFormat = attrs.field(repr=False)
    audio: bytearray = attrs.field(factory=bytearray, repr=False)
    gaps: list[float] = attrs.Factory(list)
    cut: bool = False

    @property
    def end(self) -> float:
        """When its audio ends, on Trio's clock."""
        return self.start + self.format.seconds(len(self.audio))

    @property
    def clip(self) -> Clip:
        """A copy of its audio."""
        return Clip(bytes(self.audio), self.format)

    @property
    def words(self) -> str:
        """Its text, if it is test speech."""
        return transcribe(self.clip)

    def until(self, time: float) -> "Stretch":
        """The part of it that had played by ``time``."""
        return self if time >= self.end else attrs.evolve(self, audio=self.audio[: self.format.size(time - self.start)])


class PlaybackBuffer:
    """Audio starts ``delay`` after it arrives, or when the audio before it ends. A clear acts at once."""

    def __init__(self, format: AudioFormat, delay: float, pause: float) -> None:
        self.format = format
        self.delay = delay
        self.pause = pause
        self.stretches: list[Stretch] = []
        """These include audio that is queued and has not played yet."""
        self.chunks: list[Chunk] = []

    @property
    def end(self) -> float:
        return self.stretches[-1].end if self.stretches else -math.inf

    def add(self, audio: bytes, now: float) -> None:
        starts_anew = not self.stretches or self.stretches[-1].cut
        due = now + self.delay if starts_anew or self.end + _INAUDIBLE <= now else self.end
        gap = due - self.end
        if starts_anew or gap >= self.pause:
            self.stretches.append(Stretch(due, self.format))
        elif gap:
            self.stretches[-1].gaps.append(gap)
            self.stretches[-1].audio += self.format.silence(self.format.size(gap))
        self.stretches[-1].audio += audio
        self.chunks.append(Chunk(now, due, self.format.seconds(len(audio))))

    def clear(self, now: float) -> None:
        if self.end <= now:
            return
        if self.stretches[-1].start >= now:
            self.stretches.pop()
        else:
            self.stretches[-1] = attrs.evolve(self.stretches[-1].until(now), cut=True)

    def over_at(self, index: int) -> float:
        """When the stretch at ``index`` counts as finished, unless more audio comes first."""
        if index >= len(self.stretches):
            return -math.inf
        stretch = self.stretches[index]
        return stretch.end + (0 if stretch.cut else self.pause)


def excerpt(stretches: list[Stretch], format: AudioFormat, start: float, seconds: float) -> Clip:
    """What was heard for ``seconds`` from ``start``, with silence where nothing played."""
    audio = bytearray(format.silence(format.size(seconds)))
    for stretch in reversed(stretches):
        if stretch.end <= start:
            break
        offset = format.size(stretch.start - start)
        if offset < len(audio):
            piece = stretch.audio[max(0, -offset) : len(audio) - offset]
            audio[max(0, offset) : max(0, offset) + len(piece)] = piece
    return Clip(bytes(audio), format)
