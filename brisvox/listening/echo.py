"""Telling the agent's echo from the caller, by loudness.

An echo is a weaker copy of something played a moment ago. So whatever its delay and colour, a frame can be echo only
if it is no louder than the loudest audio lately played, times the line's gain. That holds from the first frame, with
nothing to converge. The gain starts at the worst that we allow for, and falls as the line shows that it returns less.
"""

from collections import deque
from collections.abc import Iterator

from brisvox.audio import AudioFormat, Converter, pcm16
from brisvox.listening.levels import FRAME, NoiseGate, level

_REACH = 0.8  # 600 ms of delay, and some reverberation and jitter
_WORST_GAIN = 0.55
_LEAST_GAIN = 0.05
_MARGIN = 2.0  # a line returns some pitches better than others
_SAMPLE = 0.5  # the agent's audio behind one measurement of the gain
_SAMPLE_EVERY = 0.2
_AUDIBLE = 500  # the echo of anything quieter is lost in the line's noise
_ONSET = 0.05  # the caller is speaking, not clicking, once they have stood out for this long
_HOLD = 0.2  # and then their softer sounds pass too


class _Envelope:
    """The level of one side's recent frames, by the time at which each starts."""

    def __init__(self, format: AudioFormat) -> None:
        self._format = pcm16(format.rate)
        self._decode = Converter(format, self._format).convert
        self._frames: deque[tuple[float, float]] = deque(maxlen=1000)

    def add(self, audio: bytes, at: float) -> float:
        """Returns its loudest frame's level."""
        frames = list(self._measure(self._decode(audio), at))
        self._frames.extend(frames)
        return max((level for _, level in frames), default=0.0)

    def _measure(self, pcm: bytes, at: float) -> Iterator[tuple[float, float]]:
        size = self._format.size(FRAME)
        for offset in range(0, len(pcm), size):
            yield at + self._format.seconds(offset), level(pcm[offset : offset + size])

    def peak(self, start: float, end: float) -> float:
        return max([level for at, level in self._frames if start <= at <= end], default=0.0)

    def forget_before(self, time: float) -> None:
        while self._frames and self._frames[0][0] < time:
            self._frames.popleft()

    def forget_after(self, time: float) -> None:
        while self._frames and self._frames[-1][0] > time:
            self._frames.pop()


class _LineGain:
    """How much of what we play comes back, at most."""

    def __init__(self) -> None:
        self.value = _WORST_GAIN
        self._bounds: deque[float] = deque(maxlen=12)
        self._next = float("-inf")

    def learn(self, played: _Envelope, heard: _Envelope, now: float) -> None:
        if now < self._next:
            return
        self._next = now + _SAMPLE_EVERY
        start = now - _REACH - _SAMPLE
        sent = played.peak(start, start + _SAMPLE)
        if sent > _AUDIBLE:
            # Its echo has arrived by now. The caller's own voice can only raise the ratio, so trust the low ones.
            self._bounds.append(heard.peak(start, now) / sent)
            bound = sorted(self._bounds)[len(self._bounds) // 4]
            self.value = min(_WORST_GAIN, max(_LEAST_GAIN, _MARGIN * bound))
        played.forget_before(start)
        heard.forget_before(start)


class EchoGuard:
    """Implements ``EchoFilter``."""

    def __init__(self, caller: AudioFormat, agent: AudioFormat) -> None:
        self._caller = caller
        self._played, self._heard = _Envelope(agent), _Envelope(caller)
        self._gain, self._gate = _LineGain(), NoiseGate()
        self._stood_out = self._hold = 0.0

    def played(self, audio: bytes, at: float) -> None:
        self._played.add(audio, at)

    def cleared(self, at: float) -> None:
        self._played.forget_after(at + FRAME)

    def is_echo(self, audio: bytes, now: float) -> bool:
        seconds = self._caller.seconds(len(audio))
        heard = self._heard.add(audio, now - seconds)
        self._gain.learn(self._played, self._heard, now)
        could_be_echo = heard < self._gain.value * self._played.peak(now - seconds - _REACH, now + FRAME)
        self._stood_out = self._stood_out + seconds if self._gate.passes(heard) and not could_be_echo else 0.0
        self._hold = _HOLD if self._stood_out > _ONSET else self._hold - seconds
        return could_be_echo and self._hold <= 0
