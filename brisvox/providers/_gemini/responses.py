"""Finds responses in the Live protocol's stream. ``state.py`` explains the states, and the terms used here."""

from collections import deque
from collections.abc import Iterable

from brisvox._types import signals
from brisvox._types.signals import ResponseStatus
from brisvox._types.tools import ToolCall
from brisvox.providers._gemini.caller import MAX_TEXT, CallerTracker
from brisvox.providers._gemini.state import (
    Event,
    Expected,
    History,
    Interrupter,
    Latest,
    Output,
    Overlap,
    ResponseState,
)

NO_AUDIO = "no_audio"
"""The reason given for an answer that had words and no audio."""


class _HeldWords:
    """Words of the agent's that may trail the last response's audio, lead the next one's, or never be spoken."""

    def __init__(self) -> None:
        self.count = 0
        self._transcript = ""

    def add(self, text: str, *, transcript: bool) -> None:
        self.count += len(text.split())
        if transcript:
            self._transcript = (self._transcript + text)[:MAX_TEXT]

    def take(self) -> str:
        """Forget the words, and return those that are transcript."""
        transcript = self._transcript
        self.count = 0
        self._transcript = ""
        return transcript


class ResponseTracker:
    """Turns commands and messages into events for a ``ResponseState``, and queues the signals on ``outbox``."""

    __slots__ = ("_caller", "_held", "_item_id", "_outbox", "_request_id", "_response_id", "_responses", "_state")

    def __init__(self, outbox: deque[signals.Signal], *, server_vad: bool, transcribes: bool) -> None:
        self._outbox = outbox
        self._state = ResponseState()
        self._caller = CallerTracker(outbox, server_vad=server_vad, transcribes=transcribes)
        self._request_id = 0  # of the latest request, which waits for its answer only in Expected.REQUESTED
        self._responses = 0
        self._response_id = ""  # of the latest response
        self._item_id = ""
        self._held = _HeldWords()

    @property
    def active(self) -> bool:
        """A response has started and not ended."""
        return self._state.output is Output.STREAMING

    @property
    def needs_prompt(self) -> bool:
        """A request now gets no answer of its own unless we send a prompt."""
        return self._state.expected is not Expected.AUTOMATIC

    @property
    def caller_in_turn(self) -> bool:
        return self._caller.in_reported_turn or self._caller.in_inferred_turn

    @property
    def last_answer_unspoken(self) -> bool:
        """The model takes the caller for answered, but its words had no audio."""
        return self._state.latest is Latest.UNSPOKEN

    @property
    def at_rest(self) -> bool:
        """Gemini has all that was said and sent, and owes no answer."""
        state = self._state
        settled = state.expected is Expected.NOTHING and state.history is History.READ
        return settled and self._between_answers and not self.caller_in_turn

    # What the engine did.

    def requested(self, request_id: int) -> None:
        """Give the next answer to this request."""
        self._drop_stray_text()
        self._request_id = request_id
        if not self.needs_prompt:
            self._state.apply(Event.REQUEST_JOINED)
        elif self._state.expected is Expected.UNWANTED:
            self._state.apply(Event.PROMPT_CROSSED)
        else:
            self._state.apply(Event.PROMPT_SENT)
        if self._caller.in_reported_turn:  # the report of the turn's end was lost, and the engine has stopped waiting
            self._caller.commit()

    def cancelled(self) -> None:
        if self.active:
            self._report_done("cancelled")
            self._state.apply(Event.RESPONSE_DROPPED)
        if self._state.answer_due:
            self._held.take()
        self._state.apply(Event.CANCELLED)

    def history_added(self, *, typed_by_caller: bool, may_interrupt: bool) -> None:
        self._state.apply(Event.TEXT_SENT)
        over_answer = self._state.in_model_turn or self._state.expected is not Expected.NOTHING
        # While the caller speaks, whatever is cut off is cut off by them.
        if may_interrupt and over_answer and not self.caller_in_turn:
            self._state.apply(Event.TEXT_SENT_OVER_ANSWER)
        if typed_by_caller:
            self._state.apply(Event.CALLER_TYPED)

    def tools_answered(self) -> None:
        self._state.apply(Event.TOOLS_ANSWERED)

    # What the caller did.

    def caller_started(self) -> None:
        self._drop_stray_text()
        self._caller.start_reported()
        self._state.apply(Event.CALLER_STARTED)

    def caller_stopped(self) -> None:
        self._refuse_waiting_request()
        self._caller.commit()
        self._state.apply(Event.CALLER_CROSSED if self._state.answer_due else Event.CALLER_STOPPED)

    def caller_transcribed(self, fragment: str, *, finished: bool) -> None:
        self._caller.add_fragment(fragment)
        if finished:
            if self._caller.in_inferred_turn and not self.active:
                self.caller_stopped()
            self._caller.finish_transcript()

    # What Gemini did.

    def audio(self, audio: bytes) -> None:
        if self._state.output is not Output.STREAMING:
            self._route_new_output()
            if not self.active:
                return
            self._state.apply(Event.AUDIO_BEGAN)
        self._outbox.append(signals.AgentAudio(self._response_id, self._item_id, audio))

    def text(self, text: str, *, transcript: bool) -> None:
        """Words from the transcript, or from a text part. Only the transcript says what the audio holds."""
        state = self._state
        if not self.active and (state.output is Output.DISCARDING or self._unwanted_answer_is_next):
            return
        trails_audio = state.latest is Latest.SPOKEN and state.expected is Expected.NOTHING
        if not (self.active or trails_audio):
            self._held.add(text, transcript=transcript)
        elif transcript:
            self._report_text(text)

    def tools_called(self, calls: Iterable[ToolCall]) -> None:
        """Report the calls, and end their response so that the engine runs them."""
        self._route_new_output()
        status: ResponseStatus = "completed"
        if self._state.output is Output.DISCARDING:
            # The engine must see even these calls, because one left unanswered stalls the session for good.
            self._open_response(request_id=None)
            self._state.apply(Event.RESPONSE_DROPPED)
            status = "cancelled"
        self._outbox.extend(signals.ToolCalled(self._response_id, call) for call in calls)
        self._report_done(status)
        self._state.apply(Event.GENERATION_ENDED)

    def generation_complete(self) -> None:
        self._report_done("completed")
        self._state.apply(Event.GENERATION_ENDED)

    def interrupted(self) -> None:
        if self._state.interrupter is Interrupter.NOBODY:
            return
        self._flush_held_text()
        if self._state.interrupter is Interrupter.CALLER:
            self._caller.start_inferred()
            if self.caller_in_turn:
                self._refuse_waiting_request()
                self._state.apply(Event.BARGED_IN)
        elif self._state.overlap is Overlap.POSSIBLE:
            self._state.apply(Event.WRONG_ANSWER_INTERRUPTED)
        self._report_done("cancelled")
        self._state.apply(Event.INTERRUPTED)

    def turn_complete(self, status: ResponseStatus, reason: str, *, in_progress: bool, tools_pending: bool) -> None:
        """``in_progress`` means that Gemini says it has more to send for the same prompt."""
        state = self._state
        if status == "completed" and not (in_progress or tools_pending) and self._holds_unspoken_answer:
            self._answer_was_unspoken()
        # A normal ``turnComplete`` during a model turn is only the held-back end of output that we have seen.
        elif status != "completed" or not (state.in_model_turn or in_progress):
            self._answer_was_empty()
        if reason and not self.active:
            self._outbox.append(signals.ProviderWarning(reason))
        self._report_done(status, reason)
        if state.in_model_turn:
            self._flush_held_text()
        state.apply(Event.MODEL_TURN_PAUSED if in_progress else Event.MODEL_TURN_ENDED)
        if state.expected is Expected.NOTHING:
            state.apply(Event.SETTLED)
            if not (self._caller.boundaries_reported or tools_pending or in_progress):
                self._caller.close_transcript()

    # The steps that those share.

    @property
    def _between_answers(self) -> bool:
        return self._state.output in (Output.IDLE, Output.ENDED)

    @property
    def _unwanted_answer_is_next(self) -> bool:
        # If the caller has spoken since the cancel, the next answer is to them, and is wanted.
        return self._state.expected is Expected.UNWANTED and not self._caller.in_inferred_turn

    @property
    def _holds_unspoken_answer(self) -> bool:
        """The held words trail no response, and the caller is waiting for them."""
        if not self._held.count or self._state.latest in (Latest.SPOKEN, Latest.DROPPED):
            return False
        return self._between_answers and not (self._caller.in_reported_turn or self._unwanted_answer_is_next)

    def _route_new_output(self) -> None:
        """If this output is the first of an answer, begin to stream or to discard that answer."""
        if not self._between_answers:
            return
        if self._unwanted_answer_is_next:
            self._state.apply(Event.UNWANTED_ANSWER_BEGAN)
        else:
            self._begin_answer()

    def _answer_was_empty(self) -> None:
        """If the engine is waiting for an answer, open a response, so that it can be told how the answer ended."""
        awaited = self._state.answer_due or self._caller.in_inferred_turn
        if awaited and self._between_answers and not self._caller.in_reported_turn:
            self._begin_answer()
        else:
            self._state.apply(Event.ANSWER_WAS_EMPTY)

    def _answer_was_unspoken(self) -> None:
        self._held.take()  # nobody heard these words
        self._begin_answer()
        self._report_done("failed", NO_AUDIO)
        self._state.apply(Event.GENERATION_ENDED)
        self._state.apply(Event.ANSWER_WAS_UNSPOKEN)

    def _begin_answer(self) -> None:
        state = self._state
        # On a model that reports no turns, an answer out of nowhere is to a turn whose transcript has yet to come.
        unprompted = state.expected is Expected.NOTHING and not state.in_model_turn
        if self._caller.in_inferred_turn or (unprompted and not self._caller.boundaries_reported):
            self._caller.commit()
        requested = state.expected is Expected.REQUESTED
        self._open_response(self._request_id if requested else None)
        uncertain = requested and state.overlap is Overlap.POSSIBLE
        state.apply(Event.UNCERTAIN_ANSWER_BEGAN if uncertain else Event.ANSWER_BEGAN)
        self._report_text(self._held.take())

    def _open_response(self, request_id: int | None) -> None:
        self._responses += 1
        self._response_id = f"response-{self._responses}"
        self._item_id = f"{self._response_id}-audio"
        self._outbox.append(signals.ResponseStarted(self._response_id, request_id))
        self._state.apply(Event.RESPONSE_OPENED)

    def _report_done(self, status: ResponseStatus, reason: str = "") -> None:
        """Signal the end of the open response, if there is one. An event that leaves ``STREAMING`` must follow."""
        if self.active:
            self._caller.finish_transcript()
            self._outbox.append(signals.ResponseDone(self._response_id, status, reason))

    def _refuse_waiting_request(self) -> None:
        """The caller has spoken since the engine asked, so the next answer is to them and not to the request."""
        if self._state.expected is Expected.REQUESTED:
            self._outbox.append(signals.RequestRefused(self._request_id))

    def _flush_held_text(self) -> None:
        """No audio followed the held text in this model turn, so it trailed the last response."""
        text = self._held.take()
        if self._state.latest is Latest.SPOKEN:
            self._report_text(text)

    def _drop_stray_text(self) -> None:
        """Drop text that came after a model turn and led to no audio: the caller may never have heard those words."""
        if self._state.expected is Expected.NOTHING:
            self._held.take()

    def _report_text(self, text: str) -> None:
        if text:
            self._outbox.append(signals.AgentText(self._response_id, self._item_id, text))
