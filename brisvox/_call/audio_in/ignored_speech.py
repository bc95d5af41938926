"""Keeps count of the caller's sound that no provider has reacted to."""

from math import inf

from brisvox._call.audio_in.levels import LevelTracker

_SHORTEST_SPEECH = 0.2


class IgnoredSpeechDetector:
    """Ignored sound may only have been noise, so each false alarm doubles what the next one takes."""

    def __init__(self, levels: LevelTracker) -> None:
        self.in_all = 0.0
        """The seconds ignored since a provider last reported speech, false alarms included."""
        self._levels = levels
        self._enough = _SHORTEST_SPEECH
        self._seconds = 0.0
        self._counted_up_to = 0.0  # of the tracker's clear seconds
        self._counting = False

    @property
    def suspects(self) -> bool:
        """Enough has been ignored that the caller may be waiting for an answer."""
        return self._seconds >= self._enough - 1e-6

    def update(self, *, counting: bool) -> None:
        """Account for the sound so far, and say whether what follows counts. An echo of the agent must not."""
        if self._counting:
            self._seconds += self._levels.clear_seconds - self._counted_up_to
            self.in_all += self._levels.clear_seconds - self._counted_up_to
        self._counted_up_to = self._levels.clear_seconds
        self._counting = counting
        self._levels.wake_after(self._enough - self._seconds if counting and not self.suspects else inf)

    def reset(self) -> None:
        """The provider has heard the caller."""
        self._counted_up_to = self._levels.clear_seconds
        self._seconds = self.in_all = 0.0
        self._enough = _SHORTEST_SPEECH

    def false_alarm(self) -> None:
        self._seconds = 0.0
        self._enough *= 2
