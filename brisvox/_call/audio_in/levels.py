"""What the loudness of the caller's audio says, without any model."""

from collections.abc import Callable
from math import inf

from brisvox.audio._level import NoiseFloor

# A level has changed when it differs from the usual one by this factor and this margin.
_CHANGE = 1.25
_MARGIN = 10.0
# For this long after a rise or a fall, a provider's VAD may be deciding whether speech has started or ended.
_AFTER_RISE = 0.4
_AFTER_FALL = 1.2
_DIP = 0.07  # once a VAD has reported speech, it decides nothing this soon after a sound that stands well out
_WELL_OUT = 4.0
_CLEAR = 500.0  # a level that needs no comparing with the noise
_STEADY_NOISE = 15.0  # unless it has not dipped for this long, which no speech does
_LONG_PAUSE = 1.5
_FLOOR_EVERY = 0.5  # how often the noise floor may rise. It falls at once


class LevelTracker:
    """Levels are mean amplitudes on the 16-bit scale. ``wake`` is called when ``wake_after`` says."""

    __slots__ = (
        "_dip", "_dipped_at", "_fall_until", "_floor", "_floor_due", "_in_turn", "_noise", "_quietest", "_rise_until",
        "_usual", "_wake", "_wake_above", "clear_seconds", "loud_at", "paused_seconds",
    )  # fmt: skip

    def __init__(self, now: float, wake: Callable[[], None]) -> None:
        self.loud_at = now - _STEADY_NOISE
        """When the audio last stood out from its own noise."""
        self.clear_seconds = 0.0
        """The total time for which it has done so at the level of ordinary speech."""
        self.paused_seconds = 0.0
        """The total of the long pauses that have ended."""
        self._wake = wake
        self._wake_above = inf
        self._usual = 0.0
        self._noise = NoiseFloor()
        self._floor = self._quietest = inf
        self._floor_due = now
        self._dipped_at = now
        self._in_turn = False
        self._rise_until = self._fall_until = -inf
        self._dip = inf  # the seconds of audio in this turn since a sound last stood well out

    @property
    def threshold(self) -> float:
        """The level above which a frame now counts as loud."""
        return min(_CLEAR, 2 * self._floor + 40)

    def is_calm(self, now: float) -> bool:
        """No VAD is in a turn, or may be about to report one."""
        settled = now >= self._rise_until and now >= self._fall_until
        return settled and not self._in_turn and now >= self.loud_at + _AFTER_RISE

    def noise_range(self) -> tuple[float, float]:
        """The levels that would be only more of the line's noise. ``update`` needs no more than a few such frames."""
        return self._floor, min(self.threshold, self._usual * _CHANGE + _MARGIN)

    def turn_reported(self, in_turn: bool) -> None:
        """While a VAD takes the sound for speech, it is not noise, however steady."""
        self._in_turn = in_turn
        self._dip = inf
        self._fall_until = -inf  # it has decided

    def wake_after(self, seconds: float) -> None:
        """Call ``wake`` once, when there has been this much more clear sound."""
        self._wake_above = self.clear_seconds + seconds

    def update(self, level: float, seconds: float, now: float, filler: bool = False) -> bool:
        """Take the next frame. Returns whether it may wait for a batch, because no VAD is about to decide anything.

        A ``filler`` stands for audio that did not come, and says nothing about the line's noise.
        """
        usual = self._usual
        if level > usual * _CHANGE + _MARGIN:
            self._usual = level
            self._rise_until = now + _AFTER_RISE
        elif usual > level * _CHANGE + _MARGIN:
            self._usual = level
            self._fall_until = now + _AFTER_FALL
        else:
            self._usual += (level - usual) * 0.05
        if self._in_turn:
            if level > _WELL_OUT * (self._floor + _MARGIN):
                may_wait = self._dip < _DIP
                self._dip = 0.0
            else:
                self._dip += seconds
                may_wait = self._dip < _DIP
        else:
            may_wait = now >= self._rise_until and now >= self._fall_until
        if filler:
            self._dipped_at = now
            return may_wait
        if level < self._quietest:
            self._quietest = level
            if level < self._floor:
                self._floor = level
        if now >= self._floor_due:
            self._floor = self._noise.update(self._quietest, _FLOOR_EVERY)
            self._floor_due = now + _FLOOR_EVERY
            self._quietest = inf
        if level < _CLEAR:
            self._dipped_at = now
            if level > 2 * self._floor + 40:
                self._loud(now)
        elif self._in_turn or now < self._dipped_at + _STEADY_NOISE or level > 2 * self._floor:
            self._loud(now)
            self.clear_seconds += seconds
            if self.clear_seconds >= self._wake_above:
                self._wake_above = inf
                self._wake()
        return may_wait

    def _loud(self, now: float) -> None:
        if now - self.loud_at >= _LONG_PAUSE:
            self.paused_seconds += now - self.loud_at
        self.loud_at = now


class PauseClock:
    """Counts the time, from its making, that the caller has spent in long pauses.

    A caller who says "Hello?" every few seconds stops this clock while they speak, but does not set it back.
    """

    def __init__(self, levels: LevelTracker, now: float) -> None:
        self._levels = levels
        self._started = now
        self._paused_before = levels.paused_seconds + (now - levels.loud_at)

    def reaches(self, seconds: float) -> float:
        """When it will show ``seconds``, and the caller be in a long pause, if they make no more sound."""
        counted = max(0.0, self._levels.paused_seconds - self._paused_before)
        return max(self._levels.loud_at, self._started) + max(seconds - counted, min(seconds, _LONG_PAUSE))
