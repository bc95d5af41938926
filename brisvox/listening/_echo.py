"""Telling the agent's echo from the caller, by loudness.

An echo is a weaker copy of something played a moment ago. The *gain* is the share of the loudness that comes back.
Whatever the echo's delay and tone, a frame can be echo only if it is no louder than the loudest recent agent audio
times the gain. This test works from the first frame, with no filter to train. The gain for each delay starts at the
worst that we allow for, and falls as measurements show that less comes back.
"""

from collections import deque
from collections.abc import Iterator

from brisvox.audio import AudioFormat, Converter, pcm16
from brisvox.listening._levels import FRAME, NoiseGate, level

_STEP = 0.1  # seconds of delay that share one gain
_STEPS = 8  # enough for 600 ms of delay, and some reverberation and jitter
_WORST_GAIN = 0.55
_LEAST_GAIN = 0.05
_MARGIN = 2.0  # some pitches come back louder than others
_REMEMBERED = 16  # measurements of each gain
_AUDIBLE = 500  # the echo of anything quieter is lost in background noise
_ONSET = 0.05  # the caller is speaking, not clicking, once they have stood out for this long
_HOLD = 0.2  # for this long after the caller has spoken, their softer sounds pass too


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

    def between(self, start: float, end: float) -> list[tuple[float, float]]:
        return [frame for frame in self._frames if start < frame[0] <= end]

    def peak(self, start: float, end: float) -> float:
        return max([level for _, level in self.between(start, end)], default=0.0)

    def forget_before(self, time: float) -> None:
        while self._frames and self._frames[0][0] < time:
            self._frames.popleft()

    def forget_after(self, time: float) -> None:
        while self._frames and self._frames[-1][0] > time:
            self._frames.pop()


class _EchoPath:
    """How much of what we play comes back, at most, for each step of delay."""

    def __init__(self, played: _Envelope, heard: _Envelope) -> None:
        self._played = played
        self._heard = heard
        self._gains = [_WORST_GAIN] * _STEPS
        self._ratios: list[deque[float]] = [deque(maxlen=_REMEMBERED) for _ in range(_STEPS)]
        self._next = float("-inf")

    def loudest_echo(self, now: float) -> float:
        levels = self._played.between(now - _STEPS * _STEP + FRAME, now + FRAME)
        return max([level * self._gains[int((now - at) / _STEP)] for at, level in levels], default=0.0)

    def learn(self, now: float) -> None:
        if now < self._next:
            return
        self._next = now + _STEP
        oldest = now - (_STEPS + 2) * _STEP
        self._played.forget_before(oldest)
        self._heard.forget_before(oldest)
        loud = max(_AUDIBLE, self._played.peak(oldest, now) / 2)
        heard = self._heard.peak(now - 3 * _STEP, now)
        for step, ratios in enumerate(self._ratios):
            # With about this delay, the echo of this much of the agent's audio lies within what was just heard.
            end = now - (step + 1.5) * _STEP
            if (sent := self._played.peak(end - _STEP, end)) > loud:
                ratios.append(heard / sent)
                low = sorted(ratios)[len(ratios) // 4]  # the caller's own voice can only raise a ratio
                self._gains[step] = min(_WORST_GAIN, max(_LEAST_GAIN, _MARGIN * low))


class EchoGuard:
    """Implements ``EchoFilter``."""

    def __init__(self, caller: AudioFormat, agent: AudioFormat) -> None:
        self._caller = caller
        self._played = _Envelope(agent)
        self._heard = _Envelope(caller)
        self._path = _EchoPath(self._played, self._heard)
        self._gate = NoiseGate()
        self._stood_out = 0.0
        self._hold = 0.0

    def played(self, audio: bytes, at: float) -> None:
        self._played.add(audio, at)

    def cleared(self, at: float) -> None:
        self._played.forget_after(at + FRAME)

    def is_echo(self, audio: bytes, now: float) -> bool:
        seconds = self._caller.seconds(len(audio))
        heard = self._heard.add(audio, now - seconds)
        self._path.learn(now)
        could_be_echo = heard < self._path.loudest_echo(now)
        self._stood_out = self._stood_out + seconds if self._gate.passes(heard) and not could_be_echo else 0.0
        self._hold = _HOLD if self._stood_out > _ONSET else self._hold - seconds
        return could_be_echo and self._hold <= 0
