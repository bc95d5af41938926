"""The model's responses: asking for one, playing it, running its tool calls, and what to do when it fails."""

from math import inf

import attrs

from brisvox._call.audio_in.caller_turns import CallerTurns
from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.conversation.activity import Activity
from brisvox._call.conversation.responses import ActiveResponse, ResponseRequest, ResponseTracker
from brisvox._call.conversation.state import ConversationState
from brisvox._call.conversation.texts import TextQueue
from brisvox._call.conversation.tool_bridge import ToolBridge
from brisvox._call.session.manager import SessionManager
from brisvox._call.shared.current_session import CurrentSession
from brisvox._call.shared.reporter import Reporter
from brisvox._types import signals
from brisvox._types.commands import CancelResponse
from brisvox._types.options import CallOptions
from brisvox.tools._runner import RoundAnswered, ToolRunner

AgentOutput = signals.AgentAudio | signals.AgentText | signals.AgentAudioDone
_MAX_CALLS = 256  # of one response; the tool limits refuse far fewer, but every one of these gets an answer


@attrs.define(kw_only=True, eq=False)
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

    @property
    def timeout(self) -> float:
        """The longest that a response which is due may show no progress."""
        return self._options.response_timeout or self._session.capabilities.response_timeout

    def interrupt(self, now: float, *, cancel: bool) -> None:
        """Stop all that the agent is doing. ``cancel``: the provider does not know, so it has to be told."""
        if self._activity.agent_busy:
            self._reporter.count("barge_ins")
        if self._responses.abandon(now, cancel=cancel) is not None and cancel:
            self._session.send(CancelResponse())
        self._responses.turn_interrupted()
        self._speech.cut(now)
        self._speech.time_answer_from(None)
        self._runner.interrupt()

    # What the provider sends

    def started(self, signal: signals.ResponseStarted, now: float) -> None:
        if (previous := self._responses.active) is not None:
            if previous.id == signal.response_id:
                return
            previous.abandon(now)
            self._finish(previous, "cancelled", "", now)
        welcome = self._state.caller_quiet and (self._responses.wanted or not self._state.closing)
        if not self._responses.start(signal.response_id, signal.request_id, now, welcome=welcome):
            self._reporter.count("stale_responses")
            self._session.send(CancelResponse())

    def output(self, signal: AgentOutput, now: float) -> None:
        response = self._progress(signal.response_id, now)
        if isinstance(signal, signals.AgentText):
            self._speech.add_text(signal.item_id, signal.text)
        elif isinstance(signal, signals.AgentAudioDone):
            if response is not None and response.wanted:
                self._speech.item_done(signal.item_id, now)
        elif not signal.audio:
            return
        elif response is not None and response.wanted:
            self._play(response, signal, now)
        else:
            self._speech.drop_audio(signal.item_id, signal.audio)

    def caller_transcribed(self, signal: signals.CallerText) -> None:
        self._caller_turns.transcribed(signal.item_id, signal.text, final=signal.final)
        if (response := self._responses.active) is not None and response.speaking:
            self._caller_turns.answer_began()

    def refused(self, signal: signals.RequestRefused, now: float) -> None:
        if self._responses.refused(signal.request_id, now):
            self._failed(ResponseRequest(), "response_refused", "", now)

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
            self._finish(response, signal.status, signal.reason, now)

    def session_lost(self, now: float) -> None:
        if (response := self._responses.active) is not None:
            self._tools.refuse(response.calls)
        self._responses.session_lost(now)
        self._tools.session_lost()
        self._speech.session_lost(now)

    # What the tools send

    def round_answered(self, round: RoundAnswered, now: float, *, greeting_follows: bool) -> None:
        """The answers need no response of their own if a greeting will serve, or the goodbye has been said."""
        announced = self._tools.send_answers(round.answers, now)
        if round.follow_up != "nothing" and not (greeting_follows or (announced and self._state.closing)):
            self._responses.owe(ResponseRequest(tools=round.follow_up == "reply"))

    # Rules. Each returns whether it did anything.

    def expire(self, now: float) -> bool:
        if now < self._responses.overdue_at(self.timeout):
            return False
        if (response := self._responses.active) is not None and not response.wanted:
            self._finish(response, "cancelled", "", now)
        else:
            self.time_out(now)
        return True

    def deliver_texts(self, now: float) -> bool:
        """A text must not come between a tool call and its answer, or in the middle of a response."""
        if self._activity.generating:
            return False
        self._tools.forget_withdrawn()
        if self._texts.has_turn or (self._runner.has_late_results and not self._state.closing):
            self._responses.owe(ResponseRequest())
        return self._texts.deliver(self._runner.take_notes(), now)

    def request_response(self, now: float) -> bool:
        if self._activity.generating or not (self._session.connected and self._state.caller_quiet):
            return False
        if self._speech.ahead_of_session or (request := self._responses.next_request(now)) is None:
            return False
        self._session.send(request)
        return True

    def confirm_side_effects(self, now: float) -> bool:
        """Once the caller has heard a whole reply, a later call of the same tool is a new request."""
        if not (self._activity.between_turns and self._responses.take_final_reply()):
            return False
        self._runner.confirm()
        return True

    def deadline(self, now: float) -> float:
        return min(self._responses.overdue_at(self.timeout), self._responses.next_request_at(now))

    def time_out(self, now: float) -> None:
        """The provider has kept the caller waiting too long. It is asked once more, and then replaced."""
        self._failed(self._cancel(now), "responses_overdue", "no response in time", now, retries=1)

    def _progress(self, response_id: str, now: float) -> ActiveResponse | None:
        response = self._responses.active
        if response is None or response.id != response_id:
            return None
        response.progressed(now)
        return response

    def _play(self, response: ActiveResponse, signal: signals.AgentAudio, now: float) -> None:
        if not response.speaking:
            response.audio_arrived()
            self._caller_turns.answer_began()
            self._caller_turns.release_audio(speaking=False)
        if not self._speech.add_audio(signal.item_id, signal.audio, now):
            self._reporter.problem("answers_too_long", "the answer stops where the audio buffer filled")
            self._cancel(now)

    def _finish(self, response: ActiveResponse, status: signals.ResponseStatus, reason: str, now: float) -> None:
        completed = response.wanted and status == "completed"
        self._responses.finish(now)
        if response.speaking and status == "cancelled":  # the provider has disowned what is playing
            self._speech.cut(now)
        self._speech.response_done(now, whole=completed)
        if completed:
            self._tools.run(response.calls, announced=response.speaking)
        else:
            self._tools.refuse(response.calls)
        if response.wanted:
            self._judge(response, status, reason, now)

    def _judge(self, response: ActiveResponse, status: signals.ResponseStatus, reason: str, now: float) -> None:
        """Decide whether a response that has ended gave the caller their answer."""
        if status == "completed" and (response.speaking or response.calls or self._session.capabilities.may_decline):
            self._responses.record_success(response)
            self._sessions.response_completed()
            if not response.calls:
                self._caller_turns.answered()
        elif status == "incomplete" and response.speaking:
            self._caller_turns.answered()
            self._reporter.problem("responses_incomplete", reason)
        else:
            reason = reason or ("no output" if status == "completed" else status)
            self._failed(response.request, "responses_failed", reason, now)

    def _cancel(self, now: float) -> ResponseRequest:
        request = self._responses.abandon(now, cancel=True)
        self._session.send(CancelResponse())
        self._speech.response_done(now, whole=False)
        return request or ResponseRequest()

    def _failed(self, request: ResponseRequest, kind: str, reason: str, now: float, *, retries: float = inf) -> None:
        self._reporter.problem(kind, reason)
        self._responses.record_failure(request, now)
        if self._responses.failures > min(self._options.response_retries, retries):
            self._sessions.give_up(f"its responses keep failing ({reason or kind})", now)
