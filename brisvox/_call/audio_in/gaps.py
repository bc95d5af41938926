"""Fills gaps in the caller's audio with silence.

Many phones send nothing while nobody speaks. A VAD counts the audio that it is given and not the time, so it would
never find the end of the turn.
"""

from collections.abc import Callable
from math import inf
from typing import NoReturn

from brisvox._alarm import Alarm
from brisvox._call.audio_in.levels import LevelTracker
from brisvox.audio import AudioFormat
from brisvox.net._load import loop_load

_STEP = 0.1
_JITTER = 0.15  # how late a frame may be before it is missed
# A phone sends a little quiet before it stops. Audio that stops while loud is held up by the network, and will come.
_HELD_UP = 1.0
# Moving the alarm is dear, so it is set this much late. A VAD waits longer than the first, and a gap in a calm line is
# in no hurry.
_SLACK, _CALM_SLACK = 0.3, 2.0
_LONGEST = 10.0  # no VAD needs more


class GapFiller:
    """``send`` takes the silence and the time. Arrivals move one deadline now and then, and wake no task."""

    __slots__ = (
        "_alarm", "_arrived_at", "_calm_since", "_filled_to", "_format", "_frame_size", "_levels", "_move_alarm_at",
        "_send",
    )  # fmt: skip

    def __init__(self, format: AudioFormat, levels: LevelTracker, send: Callable[[bytes, float], None]) -> None:
        self._format = format
        self._levels = levels
        self._send = send
        self._alarm = Alarm()
        self._arrived_at = inf
        self._filled_to = -inf
        self._frame_size = 0
        self._move_alarm_at = -inf
        self._calm_since = inf

    async def run(self) -> NoReturn:
        await self._alarm.run(self._fill)

    def arrived(self, size: int, now: float) -> None:
        self._arrived_at = now
        if now >= self._move_alarm_at or self._levels.loud_at >= self._calm_since:
            calm = now > self._levels.loud_at + _CALM_SLACK
            slack = _CALM_SLACK if calm else _SLACK
            self._calm_since = now if calm else inf
            self._frame_size = size
            self._move_alarm_at = now + slack
            self._alarm.move_to(self._missed_at() + slack)

    def _missed_at(self) -> float:
        return self._arrived_at + self._format.seconds(self._frame_size) + _JITTER

    def _fill(self, now: float) -> float:
        begins = self._missed_at() + loop_load().lateness  # audio that we have yet to read is no gap
        if self._levels.loud_at >= self._arrived_at:
            begins += _HELD_UP
        if now < begins:
            return begins
        self._filled_to = max(self._filled_to, self._arrived_at)
        ends = min(now, self._arrived_at + _LONGEST)
        while self._filled_to + _STEP <= ends + 1e-6:
            self._filled_to += _STEP
            self._send(self._format.silence(self._format.size(_STEP)), now)
        self._move_alarm_at = -inf
        return self._filled_to + _STEP if ends == now else inf
