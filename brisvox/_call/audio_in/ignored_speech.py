"""Notices a provider that keeps its socket alive but has stopped hearing the caller."""

from math import inf

from brisvox._call.audio_in.levels import Line

CHECK_EVERY = 2.0
_SPEECH, _PAUSE = 0.2, 1.0


class Deafness:
    """Sound that got no reaction may only have been noise, so each false alarm doubles what the next one takes."""

    def __init__(self, line: Line) -> None:
        self._line = line
        self._enough = _SPEECH
        self._accounted_for = 0.0
        self._since = inf

    def speech_reported(self) -> None:
        self._enough = _SPEECH

    def excuse(self) -> None:
        """The sound so far needs no reaction: it has had one, or it may have been the agent's echo."""
        self._accounted_for, self._since = self._line.loud_seconds, inf

    def suspected(self, now: float, timeout: float) -> bool:
        line = self._line
        if line.loud_seconds - self._accounted_for >= self._enough:
            self._since = min(self._since, line.loud_at)
        if now < self._since + timeout or now < line.loud_at + _PAUSE:
            return False
        self._enough *= 2
        self.excuse()
        return True
