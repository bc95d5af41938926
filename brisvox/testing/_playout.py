"""What a far end with a playout buffer really plays, and when. Times are Trio's."""

import math

import attrs

from brisvox.audio import AudioFormat, Clip
from brisvox.testing._speech import transcribe

_INAUDIBLE = 0.0005


@attrs.frozen
class Chunk:
    """``seconds`` of audio that arrived ``at`` one time and were due to play at another."""

    at: float
    due: float
    seconds: float


@attrs.define
class Stretch:
    """Speech with no long pause in it. ``audio`` has silence where the buffer ran dry, for each of ``gaps`` seconds."""

    start: float
    format: AudioFormat = attrs.field(repr=False)
    audio: bytearray = attrs.field(factory=bytearray, repr=False)
    gaps: list[float] = attrs.Factory(list)
    cut: bool = False
    """A clear, or the end of the call, dropped some of it."""

    @property
    def end(self) -> float:
        return self.start + self.format.seconds(len(self.audio))

    @property
    def clip(self) -> Clip:
        return Clip(bytes(self.audio), self.format)

    @property
    def words(self) -> str:
        return transcribe(self.clip)

    def until(self, time: float) -> "Stretch":
        return self if time >= self.end else attrs.evolve(self, audio=self.audio[: self.format.size(time - self.start)])


class Playout:
    """Audio starts ``delay`` after it arrives, or when the audio before it ends. A clear acts at once."""

    def __init__(self, format: AudioFormat, delay: float, pause: float) -> None:
        self.format = format
        self.delay = delay
        self.pause = pause
        self.stretches: list[Stretch] = []
        """They include audio that is still queued."""
        self.chunks: list[Chunk] = []

    @property
    def end(self) -> float:
        return self.stretches[-1].end if self.stretches else -math.inf

    def add(self, audio: bytes, now: float) -> None:
        afresh = not self.stretches or self.stretches[-1].cut
        due = now + self.delay if afresh or self.end + _INAUDIBLE <= now else self.end
        gap = due - self.end
        if afresh or gap >= self.pause:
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
        """When a stretch will be known to have ended, unless more audio comes first."""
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
