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
        self.sounds: list[Stretch] = []
        """Audio that is not speech. It takes its turn in the same buffer."""
        self.chunks: list[Chunk] = []

    @property
    def end(self) -> float:
        return max(_end_of(self.stretches), _end_of(self.sounds))

    def add(self, audio: bytes, now: float, *, speech: bool = True) -> None:
        stretches = self.stretches if speech else self.sounds
        latest = max(self.stretches[-1:] + self.sounds[-1:], key=lambda stretch: stretch.end, default=None)
        is_empty = latest is None or latest.cut or latest.end + _INAUDIBLE <= now
        due = now + self.delay if is_empty else self.end
        gap = due - _end_of(stretches)
        if not stretches or stretches[-1].cut or gap >= self.pause:
            stretches.append(Stretch(due, self.format))
        elif gap:
            stretches[-1].gaps.append(gap)
            stretches[-1].audio += self.format.silence(self.format.size(gap))
        stretches[-1].audio += audio
        if speech:
            self.chunks.append(Chunk(now, due, self.format.seconds(len(audio))))

    def clear(self, now: float) -> None:
        for stretches in self.stretches, self.sounds:
            while stretches and stretches[-1].start >= now:
                stretches.pop()
            if _end_of(stretches) > now:
                stretches[-1] = attrs.evolve(stretches[-1].until(now), cut=True)

    def excerpt(self, start: float, seconds: float) -> Clip:
        """All that played for ``seconds`` from ``start``, speech or not."""
        played = self.stretches
        if _end_of(self.sounds) > start:
            played = sorted(self.sounds + self.stretches, key=lambda stretch: stretch.end)
        return excerpt(played, self.format, start, seconds)

    def over_at(self, index: int) -> float:
        """When the stretch at ``index`` counts as finished, unless more audio comes first."""
        if index >= len(self.stretches):
            return -math.inf
        stretch = self.stretches[index]
        return stretch.end + (0 if stretch.cut else self.pause)


def _end_of(stretches: list[Stretch]) -> float:
    return stretches[-1].end if stretches else -math.inf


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
