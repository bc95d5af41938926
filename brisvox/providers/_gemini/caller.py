"""Finds the caller's turns in the Live protocol's stream. ``state.py`` explains the states."""

from collections import deque

from brisvox._types.signals import CallerText, CallerTextInDoubt, Signal, SpeechStarted, SpeechStopped, TurnCommitted
from brisvox.providers._gemini.state import Boundaries, CallerEvent, CallerState, Speech, Transcript

MAX_TEXT = 16_000
"""The characters of one turn's transcript that are kept."""


class CallerTracker:
    """Gives the caller's turns ids, gathers their transcripts, and queues the signals for both on ``outbox``.

    Newer models transcribe the caller unasked. Unless ``transcribes``, that text only shows that the caller has spoken.
    """

    def __init__(self, outbox: deque[Signal], *, server_vad: bool, transcribes: bool) -> None:
        self._outbox = outbox
        self._server_vad = server_vad
        self._transcribes = transcribes
        self._state = CallerState(Boundaries.INFERRED if server_vad else Boundaries.REPORTED)
        self._turns = 0
        self._text = ""
        self._text_at_commit = ""
        self._latest_lacks_text = False  # it has none, or only what may be the late text of a turn that lacked its own

    @property
    def boundaries_reported(self) -> bool:
        """We are told where turns start and end, by the engine or by Gemini."""
        return self._state.boundaries is Boundaries.REPORTED

    @property
    def in_reported_turn(self) -> bool:
        """The caller is speaking, and we will be told when they stop."""
        return self._state.speech is Speech.REPORTED

    @property
    def in_inferred_turn(self) -> bool:
        """An interruption or a transcript shows that the caller has spoken, and nobody will report the turn's end."""
        if self._state.speech is Speech.INFERRED:
            return True
        return not self.boundaries_reported and self._state.transcript is Transcript.WAITING and bool(self._text)

    def start_reported(self) -> None:
        self._start(CallerEvent.START_REPORTED)

    def start_inferred(self) -> None:
        if self._server_vad:  # otherwise only the engine starts turns
            self._start(CallerEvent.START_INFERRED)

    def commit(self) -> None:
        """End the turn, and give it the fragments that were waiting."""
        if self._server_vad and self._state.speech is not Speech.QUIET:
            self._outbox.append(SpeechStopped())
        self.close_transcript()
        self._state.apply(CallerEvent.COMMITTED)
        self._text_at_commit = self._text
        self._turns += 1
        self._outbox.append(TurnCommitted(self._item_id))
        self._report_text()

    def add_fragment(self, fragment: str) -> None:
        if fragment and len(self._text) < MAX_TEXT:
            self._text = (self._text + fragment)[:MAX_TEXT]
            self._report_text()

    def finish_transcript(self) -> None:
        """Report the committed turn's text as final."""
        if self._state.transcript is Transcript.PARTIAL:
            self._state.apply(CallerEvent.TRANSCRIPT_FINISHED)
            self._report_text()

    def close_transcript(self) -> None:
        """Finish the committed turn's text, and keep any further fragments for the next turn."""
        if self._state.transcript is not Transcript.WAITING:
            self.finish_transcript()
            self._state.apply(CallerEvent.TRANSCRIPT_CLOSED)
            may_be_late = self._latest_lacks_text and self._text == self._text_at_commit
            self._latest_lacks_text = may_be_late or not self._text.strip()
            self._text = ""

    @property
    def _item_id(self) -> str:
        return f"caller-{self._turns}"

    def _start(self, event: CallerEvent) -> None:
        if self._state.speech is Speech.QUIET:
            self.close_transcript()
            if self._server_vad:
                self._outbox.append(SpeechStarted())
        self._state.apply(event)

    def _report_text(self) -> None:
        transcript = self._state.transcript
        text = self._text.strip()
        if not (text and self._transcribes):
            return
        if transcript is not Transcript.WAITING:
            self._outbox.append(CallerText(self._item_id, text, final=transcript is Transcript.FINAL))
        elif self._latest_lacks_text:
            self._outbox.append(CallerTextInDoubt(self._item_id, text))
