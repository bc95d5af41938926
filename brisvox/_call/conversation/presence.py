"""Whether a person is on the call. Only words and keys show that: hold music and coughs make turns too."""

from math import inf

_ONLY_NOISE = 20.0  # seconds of turns without a word
_TRANSCRIPT_WAIT = 10.0  # some providers send no transcript at all for a turn without words


class Presence:
    def __init__(self) -> None:
        self.signs = 0
        """How often the caller has shown that they are there."""
        self.only_noise_from = inf
        """From when their sound counts as noise, unless words come first."""
        self._wordless_seconds = 0.0

    def only_noise(self, now: float) -> bool:
        return now >= self.only_noise_from

    def confirm(self) -> None:
        self.signs += 1
        self.only_noise_from = inf
        self._wordless_seconds = 0.0

    def turn_ended(self, seconds: float, now: float) -> None:
        """The turn counts as wordless until ``confirm`` says otherwise."""
        self._wordless_seconds += seconds
        self.turns_were_wordless(now + _TRANSCRIPT_WAIT)

    def turns_were_wordless(self, known_at: float) -> None:
        if self._wordless_seconds >= _ONLY_NOISE:
            self.only_noise_from = min(self.only_noise_from, known_at)
