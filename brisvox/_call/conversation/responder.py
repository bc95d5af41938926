"""The model's responses: asking for one, playing it, running its tool calls, and what to do when it fails."""

from math import inf

import attrs

from brisvox._call.audio_in.caller_turns import CallerTurns
from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.conversation.activity import Activity
from brisvox._call.conversation.responses import TO_SPOKEN_TURN, ActiveResponse, ResponseRequest, ResponseTracker
from brisvox._call.conversation.state import ConversationState
from brisvox._call.conversation.texts import TextQueue
from brisvox._call.conversation.tool_bridge import ToolBridge
from brisvox._call.session.manager import SessionManager
from brisvox._call.shared.current_session import CurrentSession
from brisvox._call.shared.reporter import Reporter
from brisvox._types import signals
from brisvox._types.commands import AddHistory, CancelResponse
from brisvox._types.entries import Note
from brisvox._types.options import CallOptions
from brisvox._types.report import CutBy
from brisvox.audio import Clip
from brisvox.tools._runner import RoundAnswered, ToolRunner

AgentOutput = signals.AgentAudio | signals.AgentText | signals.AgentTextTimed | signals.AgentAudioDone
_LATE_TRANSCRIPT = 1.5
_MAX_CALLS = 256  # of one response; the tool limits refuse far fewer, but every one of these gets an answer


@attrs.frozen
class Interrupted:
    """What a barge-in cost the caller."""

    unheard: list[tuple[Clip, str]]
    """The audio that had not played, with its words."""
    request: ResponseRequest | None
    """Set if the model had more to say or do."""


@attrs.define(kw_only=True, eq=False, repr=False)
class Responder:
    _state: ConversationState
    _activity: Activity
    _responses: ResponseTracker
    _speech: AgentSpeech
    _caller_turns: CallerTurns
    _runner: ToolRunner
    _tools: ToolBridge
    _texts: TextQueue
    _sessions: SessionManager
    _session: CurrentSession
    _reporter: Reporter
    _options: CallOptions

    _transcript_due: float = attrs.field(init=False, default=inf)
    """Until when a turn that the model gave no answer to stays open."""
    _answers_turns: bool = attrs.field(init=False, default=True)

    @property
    def timeout(self) -> float:
        """The longest that a response which is due may show no progress."""
        return self._options.response_timeout or self._session.capabilities.response_timeout

    def interrupt(self, now: float, *, cancel: bool) -> Interrupted:
        """Stop all that the agent is doing. ``cancel``: the provider does not know, so it has to be told."""
        if self._activity.agent_busy:
            self._reporter.count("barge_ins")
        if self._speech.playing:
            self._sessions.forget_resumption()  # it would bring back words that were not heard
        was_in_flight, request = self._responses.interrupt(now, self.timeout, self._state.spoke_until, cancel=cancel)
        if was_in_flight and cancel:
            self._session.send(CancelResponse())
        unchecked = self._speech.has_unchecked_words  # so the rest must not simply play on after a cough
        unheard = self._speech.cut("caller", now)
        self._speech.time_answer_from(None)
        if self._runner.busy or unchecked:
            request = ResponseRequest()
        self._runner.interrupt()
        return Interrupted(unheard, request if request is not None and request.required else None)

    def stop_generating(self, now: float) -> None:
        """What the model has made so far plays out, and its tool calls do not run."""
        self._responses.take_final_reply()  # it will not be heard whole
        if self._responses.abandon(now, cancel=True) is not None:
            self._session.send(CancelResponse())
        self._speech.response_done(now, whole=False)

    def stop_speaking(self, by: CutBy, now: float) -> None:
        """Stop what is playing. The tools go on, and so does a response that has yet to speak."""
        if self._responses.speaking:
            self._responses.abandon(now, cancel=True)
            self._session.send(CancelResponse())
            if self._answers_turns:
                self._caller_turns.close_all()
        if self._speech.model_is_playing:
            self._responses.take_final_reply()
            self._sessions.forget_resumption()
        self._speech.cut(by, now)

    def decline_turn(self, now: float) -> None:
        """The caller's latest turn was only a sound, and gets no response."""
        if self._responses.decline_turn(now):
            self._session.send(CancelResponse())

    # What the provider sends

    def started(self, signal: signals.ResponseStarted, now: float, *, may_speak: bool, answers: bool) -> None:
        """``answers``: its speech answers every turn so far, so none of them needs to be heard again."""
        self._answers_turns = answers
        if (previous := self._responses.active) is not None:
            if previous.id == signal.response_id:
                return
            previous.abandon(now)
            self._finish(previous, signals.ResponseDone(previous.id, "cancelled"), now)
        invited = self._state.talking and not self._state.closing
        welcome = may_speak and (self._responses.wanted or invited)
        if not self._responses.start(signal.response_id, signal.request_id, now, welcome=welcome):
            self._reporter.count("stale_responses")
            self._session.send(CancelResponse())

    def output(self, signal: AgentOutput, now: float) -> None:
        response = self._progress(signal.response_id, now)
        if isinstance(signal, signals.AgentAudio):
            if not signal.audio:
                return
            if response is not None and response.wanted:
                self._play(response, signal, now)
            else:
                self._speech.drop_audio(signal.item_id, signal.audio)
        elif isinstance(signal, signals.AgentText):
            self._speech.add_text(signal.item_id, signal.text, signal.ends_at)
        elif isinstance(signal, signals.AgentTextTimed):
            self._speech.add_timing(signal.item_id, signal.length, signal.seconds)
        elif response is not None and response.wanted:
            self._speech.item_done(signal.item_id, now)

    def refused(self, signal: signals.RequestRefused, now: float) -> None:
        if self._responses.refused(signal.request_id, now):
            self._failed(TO_SPOKEN_TURN, "response_refused", "", now)

    def tool_called(self, signal: signals.ToolCalled, now: float) -> None:
        response = self._progress(signal.response_id, now)
        if response is not None and len(response.calls) >= _MAX_CALLS:
            self._reporter.count("tool_calls_dropped")
        elif not self._runner.admit(signal.call):
            return
        elif response is not None:
            response.add_call(signal.call)
        else:
            self._tools.refuse([signal.call])

    def tools_withdrawn(self, signal: signals.ToolCallsWithdrawn) -> None:
        if (response := self._responses.active) is not None:
            response.remove_calls(signal.call_ids)
        self._runner.withdraw(signal.call_ids)

    def done(self, signal: signals.ResponseDone, now: float) -> None:
        if (response := self._progress(signal.response_id, now)) is not None:
            self._finish(response, signal, now)

    def speech_ended(self, response: ActiveResponse, now: float) -> None:
        """End a response that is only a stretch of speech, and so says nothing of which turns have been answered."""
        self._responses.finish(now)
        self._speech.response_done(now, whole=response.wanted)
        if response.wanted:
            self._responses.record_completion(response)
            if not (self._responses.required or self._runner.busy):  # else it was a holding phrase
                self._succeeded()

    def unanswered(self, request: ResponseRequest, reason: str, retry_after: float | None, now: float) -> None:
        """Work that was done outside any response has not given the caller their answer."""
        if retry_after is None:
            self._failed(request, "responses_failed", reason, now)
        else:
            self._rate_limited(request, signals.ResponseDone("", "failed", reason, retry_after), now)

    def session_lost(self, now: float, *, planned: bool) -> None:
        if (response := self._responses.active) is not None:
            self._tools.refuse(response.calls)
        self._responses.session_lost(now, planned=planned)
        self._tools.session_lost()
        self._speech.session_lost(now)

    def session_changed(self, now: float) -> None:
        """The new session hears an open turn again, and needs as long to transcribe it."""
        if self._transcript_due < inf:
            self._transcript_due = now + _LATE_TRANSCRIPT

    # What the tools send

    def round_answered(self, round: RoundAnswered, now: float, *, greeting_follows: bool) -> None:
        """The answers need no response of their own if a greeting will serve, or the goodbye has been said."""
        announced = self._tools.send_answers(round.answers, now)
        self._reporter.wait_for("model" if self._session.connected else "connecting")
        if round.follow_up == "reply":
            self._succeeded()
        if not round.answers and self._activity.between_turns:  # all were withdrawn, and not for a turn of the caller's
            self._responses.owe(ResponseRequest())
            self._responses.expect(now)
        if round.follow_up == "nothing" or greeting_follows or (announced and self._state.closing):
            return
        request = ResponseRequest(tools=round.follow_up == "reply")
        if round.follow_up == "stuck":
            self._failed(request, "responses_failed", "only tool calls", now)
        else:
            self._responses.owe(request)

    # Rules. Each returns whether it did anything.

    def expire(self, now: float) -> bool:
        if now < self._responses.overdue_at(self.timeout):
            return False
        if (response := self._responses.active) is not None and not response.wanted:
            self._finish(response, signals.ResponseDone(response.id, "cancelled"), now)
        else:
            self.time_out(now)
        return True

    def let_sound_pass(self, now: float) -> bool:
        """A turn that gets no answer was probably only a sound. But its transcript, or a new session, may follow."""
        turns = self._caller_turns
        undecided = turns.has_open_turn and not (turns.has_unanswered_words or self._responses.wanted)
        if not (undecided and self._state.caller_quiet):
            self._transcript_due = inf
        elif now >= self._pass_at():
            self._transcript_due = inf
            turns.let_pass()
        return self._activity.await_transcript(self._transcript_due < inf)

    def deliver_texts(self, now: float) -> bool:
        """A text must not come between a tool call and its answer, or in the middle of a response."""
        if self._activity.generating:
            return False
        self._tools.forget_withdrawn()
        if corrections := self._speech.take_corrections():
            self._session.send(AddHistory(tuple(map(Note, corrections))))
        if self._texts.has_turn or (self._runner.has_late_results and not self._state.closing):
            self._responses.owe(ResponseRequest())
        if notes := self._runner.take_notes():
            self._responses.take_final_reply()  # it was made without these results, so it cannot confirm them
        return self._texts.deliver(notes, now)

    def request_response(self, now: float) -> bool:
        if self._activity.generating or not (self._session.connected and self._state.caller_quiet):
            return False
        if self._speech.ahead_of_session or (request := self._responses.next_request(now)) is None:
            return False
        self._session.send(request)
        return True

    def answer_late_words(self, now: float) -> bool:
        """A turn that went unanswered because it seemed to be only a sound has turned out to have words."""
        if not self._caller_turns.has_unanswered_words or self._state.closing or not self._activity.between_turns:
            return False
        if not self._state.talking:
            return False
        self._responses.owe(ResponseRequest())
        return True

    def drop_responses(self, now: float) -> bool:
        """With no provider left, nothing that is owed can be had."""
        if self._state.failure is None or not self._responses.wanted:
            return False
        self._responses.decline_turn(now)
        return True

    def confirm_side_effects(self, now: float) -> bool:
        """Once the caller has heard a whole reply, a later call of the same tool is a new request."""
        if not (self._activity.between_turns and self._responses.take_final_reply()):
            return False
        self._runner.confirm()
        return True

    def deadline(self, now: float) -> float:
        return min(self._responses.overdue_at(self.timeout), self._responses.next_request_at(now), self._pass_at())

    def time_out(self, now: float) -> None:
        """The provider has kept the caller waiting too long. It is asked once more, and then replaced."""
        self._responses.record_timeout(self.timeout)
        self._failed(self._cancel(now), "responses_overdue", "no response in time", now, slow=True)

    def _pass_at(self) -> float:
        """With no session, the turn stays open for the next one to hear."""
        return self._transcript_due if self._session.connected else inf

    def _progress(self, response_id: str, now: float) -> ActiveResponse | None:
        response = self._responses.active
        if response is None or response.id != response_id:
            return None
        response.progressed(now)
        return response

    def _play(self, response: ActiveResponse, signal: signals.AgentAudio, now: float) -> None:
        if not response.speaking:
            response.audio_arrived()
            self._responses.record_output()
            self._caller_turns.answer_began()
            self._caller_turns.release_audio(speaking=False)
        if not self._speech.add_audio(signal.item_id, signal.audio, now):
            self._reporter.problem("answers_too_long", "the answer stops where the audio buffer filled")
            self._cancel(now)

    def _finish(self, response: ActiveResponse, done: signals.ResponseDone, now: float) -> None:
        completed = response.wanted and done.status == "completed"
        self._responses.finish(now)
        if response.speaking and done.status == "cancelled":  # the provider has disowned what is playing
            self._speech.cut("provider", now)
        elif response.speaking and done.status == "incomplete":
            self._speech.stopped_at_limit()
        self._speech.response_done(now, whole=completed)
        if completed:
            self._tools.run(response.calls, response.request.withheld, announced=response.speaking)
        else:
            self._tools.refuse(response.calls)
        if response.wanted:
            self._judge(response, done, now)

    def _judge(self, response: ActiveResponse, done: signals.ResponseDone, now: float) -> None:
        """Decide whether a response that has ended gave the caller their answer."""
        if done.retry_after is not None:
            self._rate_limited(response.request, done, now)
        elif done.status == "completed" and (response.speaking or response.calls or self._may_decline(response)):
            self._responses.record_completion(response)
            if response.calls:
                self._caller_turns.mark_answered()
                return
            if response.speaking:
                self._caller_turns.close_all()
            else:
                self._transcript_due = now + _LATE_TRANSCRIPT
            self._succeeded()
        elif done.status == "incomplete" and response.speaking:
            self._caller_turns.close_all()
            self._reporter.problem("responses_incomplete", done.reason)
            self._succeeded()
        else:
            reason = done.reason or ("no output" if done.status == "completed" else done.status)
            self._failed(response.request, "responses_failed", reason, now)

    def _may_decline(self, response: ActiveResponse) -> bool:
        owed = response.request.required or self._caller_turns.has_unanswered_words
        return self._session.capabilities.may_decline and not owed

    def _succeeded(self) -> None:
        self._responses.record_success()
        self._sessions.response_completed()

    def _rate_limited(self, request: ResponseRequest, done: signals.ResponseDone, now: float) -> None:
        """A new session would meet the same limit, so this one is kept, unless another provider takes over."""
        self._reporter.problem("rate_limited", done.reason)
        self._responses.postpone(request, self._sessions.rate_limited(done.reason, done.retry_after or 0.0, now))

    def _cancel(self, now: float) -> ResponseRequest:
        request = self._responses.abandon(now, cancel=True) or TO_SPOKEN_TURN
        self._session.send(CancelResponse())
        self._speech.response_done(now, whole=False)
        return request

    def _failed(self, request: ResponseRequest, kind: str, reason: str, now: float, *, slow: bool = False) -> None:
        """A ``slow`` failure has cost the caller seconds, so it is retried once at most."""
        self._reporter.problem(kind, reason)
        self._responses.record_failure(request, now)
        slow_retries = 1 if self._sessions.worth_waiting_for else 0
        if self._responses.failures > min(self._options.response_retries, slow_retries if slow else inf):
            self._sessions.give_up(f"its responses keep failing ({reason or kind})", now, slow=slow)
