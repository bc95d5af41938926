"""Notices a provider that keeps its socket alive but has stopped hearing the caller."""

from math import inf

from brisvox._call.audio_in.levels import LevelTracker

_SHORTEST_SPEECH = 0.2
_PAUSE = 1.0


class IgnoredSpeechDetector:
    """Sound that got no reaction may only have been noise, so each false alarm doubles what the next one takes."""

    def __init__(self, levels: LevelTracker) -> None:
        self._levels = levels
        self._enough = _SHORTEST_SPEECH
        self._accounted_for = 0.0  # of the tracker's loud seconds
        self._ignored_since = inf

    def speech_reported(self) -> None:
        self._enough = _SHORTEST_SPEECH

    def reset(self) -> None:
        """The sound so far needs no reaction: it has had one, or it may have been the agent's echo."""
        self._accounted_for = self._levels.loud_seconds
        self._ignored_since = inf

    def check(self, now: float, timeout: float) -> bool:
        """Whether enough sound has gone without a reaction for ``timeout``, and the caller has paused."""
        loud_at = self._levels.loud_at
        if self._levels.loud_seconds - self._accounted_for >= self._enough:
            self._ignored_since = min(self._ignored_since, loud_at)
        if now < self._ignored_since + timeout or now < loud_at + _PAUSE:
            return False
        self._enough *= 2
        self.reset()
        return True
