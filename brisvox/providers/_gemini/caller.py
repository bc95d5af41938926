"""The caller's turns, for which the Live protocol has no ids and, on some models, no start or end."""

from collections.abc import Callable
from enum import Enum, auto

from brisvox._types.signals import CallerText, Signal, SpeechStarted, SpeechStopped, TurnCommitted

MAX_TEXT = 16_000
"""The characters of one turn's transcript that are kept."""


class _Speech(Enum):
    NONE = auto()
    REPORTED = auto()
    INFERRED = auto()  # from an interruption; its end must be inferred too


class CallerTurns:
    """Gathers transcript fragments into turns. Those that come before their turn is committed wait for it."""

    def __init__(self, emit: Callable[[Signal], None], *, server_vad: bool) -> None:
        self._emit, self._server_vad = emit, server_vad
        self.bounded = not server_vad
        """We are told where turns start and end, by the engine or by ``voiceActivity``."""
        self._speech = _Speech.NONE
        self._count = 0
        self._item: str | None = None  # the committed turn to which fragments still belong
        self._text = ""
        self._final = False

    @property
    def speaking(self) -> bool:
        return self._speech is _Speech.REPORTED

    @property
    def uncommitted(self) -> bool:
        """There are signs of a turn whose end nobody will report."""
        return self._speech is _Speech.INFERRED or (not self.bounded and self._item is None and bool(self._text))

    def started(self) -> None:
        self.bounded = True
        self._begin()
        self._speech = _Speech.REPORTED

    def interrupted(self) -> None:
        if self._server_vad and self._speech is _Speech.NONE:
            self._begin()
            self._speech = _Speech.INFERRED

    def _begin(self) -> None:
        if self._speech is _Speech.NONE:
            self.close()
            if self._server_vad:
                self._emit(SpeechStarted())

    def commit(self) -> None:
        if self._server_vad and self._speech is not _Speech.NONE:
            self._emit(SpeechStopped())
        self.close()
        self._speech, self._final = _Speech.NONE, False
        self._count += 1
        self._item = f"caller-{self._count}"
        self._emit(TurnCommitted(self._item))
        self._report()

    def transcribed(self, fragment: str) -> None:
        if fragment and len(self._text) < MAX_TEXT:
            self._text = (self._text + fragment)[:MAX_TEXT]
            self._report()

    def finish(self) -> None:
        """The committed turn's transcript should be whole. A straggler is still added."""
        if not self._final:
            self._final = True
            self._report()

    def close(self) -> None:
        """Further fragments belong to the next turn."""
        if self._item is not None:
            self.finish()
            self._item, self._text = None, ""

    def _report(self) -> None:
        if self._item is not None and (text := self._text.strip()):
            self._emit(CallerText(self._item, text, self._final))
