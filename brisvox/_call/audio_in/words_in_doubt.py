"""Which of the words that a service sent without an id may be the late transcript of the turn before."""

_LATEST = 5.0  # seconds after a turn's end in which its transcript may still come
_TOGETHER = 0.1  # seconds within which two messages count as sent at once


class WordsInDoubt:
    """The opening of a turn's transcript, when the turn before it ended at ``earlier_end`` and lacks its own."""

    def __init__(self, earlier_end: float) -> None:
        self.text = ""
        self._until = earlier_end + _LATEST
        self._grew_at = earlier_end
        self._before_that = ""

    def grew(self, text: str, now: float) -> None:
        if now > self._until:
            return
        if now - self._grew_at > _TOGETHER:
            self._before_that = self.text
        self.text, self._grew_at = text, now

    def turn_ended(self, now: float) -> None:
        """Words that come with a turn's end are its own."""
        if now - self._grew_at <= _TOGETHER:
            self.text = self._before_that
