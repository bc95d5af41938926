"""Who has the floor: barge-in, when to ask for a response, and what to do when none comes.

Each start of caller speech begins a new epoch. Nothing carries its number: whatever belongs to the old one (audio, the
active response, a request, a tool round) is ended at that instant, in one synchronous step.
"""

from collections.abc import Callable
from math import inf

import attrs

from brisvox._call.audio_in.caller_turns import Hearing
from brisvox._call.audio_in.uplink import Uplink
from brisvox._call.audio_out.agent_speech import Voice
from brisvox._call.conversation.responses import Response, Responses, Want
from brisvox._call.conversation.tool_bridge import Desk
from brisvox._call.shared.current_session import Serving
from brisvox._call.shared.reporter import Reporter
from brisvox._types import signals
from brisvox._types.commands import CancelResponse
from brisvox._types.events import CallerStarted, CallerStopped
from brisvox._types.options import CallOptions

_MAX_CALLS = 256  # of one response; the tool limits refuse far fewer, but every one of these gets an answer


@attrs.define(eq=False)
class Turns:
    serving: Serving
    responses: Responses
    voice: Voice
    hearing: Hearing
    uplink: Uplink
    desk: Desk
    reporter: Reporter
    options: CallOptions
    wake: Callable[[], None]
    session_works: Callable[[], None]
    give_up_session: Callable[[str], None]
    epoch: int = 0
    speaking_since: float | None = None
    _replied: bool = False  # this epoch's last response was speech, complete, and called no tool

    @property
    def agent_busy(self) -> bool:
        return self.voice.pump.playing or self.responses.wanted or self.desk.runner.busy

    @property
    def generating(self) -> bool:
        return self.responses.in_flight or self.desk.runner.busy

    @property
    def idle(self) -> bool:
        return self.speaking_since is None and not self.agent_busy and not self.desk.reply_due

    @property
    def response_timeout(self) -> float:
        return self.options.response_timeout or self.serving.capabilities.response_timeout

    def signal(self, signal: signals.Signal, now: float) -> None:
        match signal:
            case signals.AgentAudio():
                self._agent_audio(signal, now)
                return
            case signals.AgentText():
                self._progress(signal.response_id, now)
                self.voice.text(signal.item_id, signal.text)
                return
            case signals.AgentAudioDone():
                if (response := self._progress(signal.response_id, now)) is not None and response.live:
                    self.voice.item_done(signal.item_id, now)
                return
            case signals.SpeechStarted() if self.serving.capabilities.server_vad and self.speaking_since is None:
                self.caller_started(now, now)
            case signals.SpeechStopped() if self.serving.capabilities.server_vad:
                self.hearing.stopped()  # also for a turn whose end we had stopped waiting for
                self.caller_stopped(self._last_sound(now), now)
            case signals.TurnCommitted():
                self.hearing.committed(signal.item_id, now)
            case signals.CallerText():
                self.hearing.text(signal.item_id, signal.text, final=signal.final)
                if (response := self.responses.active) is not None and response.live and response.spoke:
                    self.hearing.answer_began()
            case signals.ResponseStarted():
                self._response_started(signal, now)
            case signals.RequestRefused():
                if self.responses.refused(signal.request_id, now) and self.responses.active is None:
                    self._failed(Want(), "response_refused", "", now)
            case signals.ToolCalled():
                self._tool_called(signal, now)
            case signals.ToolCallsWithdrawn():
                self._withdraw(signal.call_ids)
            case signals.ResponseDone():
                if (response := self._progress(signal.response_id, now)) is not None:
                    self._response_done(response, signal.status, signal.reason, now)
            case _:
                return
        self.hearing.release_audio(speaking=self.speaking_since is not None)
        self.wake()

    def caller_started(self, at: float, now: float) -> None:
        server_vad, barge_in = self.serving.capabilities.server_vad, self.agent_busy
        self.speaking_since = now
        self.interrupt(now, cancel=not server_vad)
        if server_vad:
            self.hearing.drop_uncommitted()
        self.hearing.started(at)
        self.reporter.emit(CallerStarted(barge_in))

    def caller_stopped(self, at: float, now: float) -> None:
        if self.speaking_since is None:
            return
        self.speaking_since, self.voice.answering_since = None, at
        self.hearing.stopped()
        if self.serving.capabilities.server_vad and self.responses.active is None:
            self.responses.expect(now)
        else:
            self.responses.owe(Want())
        self.reporter.emit(CallerStopped())
        self.wake()

    def interrupt(self, now: float, *, cancel: bool) -> None:
        """Begin a new epoch. ``cancel``: the provider does not know, so it has to be told to stop."""
        if self.agent_busy:
            self.reporter.count("barge_ins")
        self.epoch += 1
        if self.responses.abandon(now, cancel=cancel) is not None and cancel:
            self.serving.send(CancelResponse())
        self.voice.pump.cut(now)
        self.desk.runner.new_turn()
        self.responses.owed, self.responses.failures = None, 0
        self.voice.answering_since, self._replied = None, False
        self.wake()

    def session_lost(self, now: float) -> None:
        response = self.responses.active
        if (want := self.responses.abandon(now, cancel=True)) is not None:
            self.responses.owe(want)
        self.responses.finish(now)
        self.responses.failures = 0
        if response is not None:
            self.desk.take(response, run=False)
        self.desk.session_lost()
        self.voice.session_lost(now)
        self.uplink.session_lost()
        if self.serving.capabilities.server_vad:
            self.caller_stopped(now, now)  # the next session hears this speech again, and reports it again
            self.responses.abandon(now, cancel=True)

    def session_changed(self, now: float) -> None:
        """A new session has its history. It gets the audio that the history lacks, and answers that by itself."""
        self.hearing.session_changed()
        self.uplink.replay()
        if self.serving.capabilities.server_vad and self.hearing.has_open_turn:
            self.speaking_since = None
            self.responses.expect(now)

    def advance(self, now: float) -> float:
        """Act on what is due. Returns when to look again."""
        if now >= self._overdue_at():
            self._overdue(now)
        if not self.generating:
            self.desk.deliver(now)
            ready = self.serving.session is not None and self.speaking_since is None
            if ready and not self.voice.ahead_of_session and (request := self.responses.request(now)):
                self._replied = False
                self.serving.send(request)
        if self._replied and self.idle:
            self._replied = False
            self.desk.runner.confirm()
        return min(self._overdue_at(), self.responses.next_request_at(now))

    def _progress(self, response_id: str, now: float) -> Response | None:
        response = self.responses.active
        if response is None or response.id != response_id:
            return None
        if response.live:
            response.progress_at = now
        return response

    def _response_started(self, signal: signals.ResponseStarted, now: float) -> None:
        if (previous := self.responses.active) is not None:
            if previous.id == signal.response_id:
                return
            previous.live = False
            self._response_done(previous, "cancelled", "", now)
        welcome = self.speaking_since is None and (self.responses.wanted or not self.desk.winding_down)
        if not self.responses.start(signal.response_id, signal.request_id, now, welcome=welcome).live:
            self.reporter.count("stale_responses")
            self.serving.send(CancelResponse())

    def _agent_audio(self, signal: signals.AgentAudio, now: float) -> None:
        if not signal.audio:
            return
        response = self._progress(signal.response_id, now)
        if response is None or not response.live:
            self.voice.audio(signal.item_id, signal.audio, now, wanted=False)
            return
        if not response.spoke:
            response.spoke = True
            self.hearing.answer_began()
            self.hearing.release_audio(speaking=False)
        if not self.voice.audio(signal.item_id, signal.audio, now, wanted=True):
            self.reporter.problem("answers_too_long", "the answer stops where the audio buffer filled")
            self._cancel(now)

    def _tool_called(self, signal: signals.ToolCalled, now: float) -> None:
        response = self._progress(signal.response_id, now)
        if response is not None and len(response.calls) >= _MAX_CALLS:
            self.reporter.count("tool_calls_dropped")
        elif not self.desk.runner.admit(signal.call):
            return
        elif response is not None:
            response.calls.append(signal.call)
        else:
            self.desk.take(Response(signal.response_id, Want(), now, live=False, calls=[signal.call]), run=False)

    def _withdraw(self, call_ids: tuple[str, ...]) -> None:
        if (response := self.responses.active) is not None:
            response.calls = [call for call in response.calls if call.call_id not in call_ids]
        self.desk.runner.withdraw(call_ids)

    def _response_done(self, response: Response, status: signals.ResponseStatus, reason: str, now: float) -> None:
        completed = response.live and status == "completed"
        self.responses.finish(now)
        if response.live and response.spoke and status == "cancelled":  # the provider has disowned what is playing
            self.voice.pump.cut(now)
        self.voice.response_done(now, whole=completed)
        self.desk.take(response, run=completed)
        if not response.live:
            return
        if completed and (response.spoke or response.calls or self.serving.capabilities.may_decline):
            self.responses.failures, self._replied = 0, response.spoke and not response.calls
            if not response.calls:
                self.hearing.answered()
            self.session_works()
        elif status == "incomplete" and response.spoke:
            self.hearing.answered()
            self.reporter.problem("responses_incomplete", reason)
        else:
            self._failed(response.want, "responses_failed", reason or ("no output" if completed else status), now)

    def _cancel(self, now: float) -> Want:
        want = self.responses.abandon(now, cancel=True)
        self.serving.send(CancelResponse())
        self.voice.response_done(now, whole=False)
        self.wake()
        return want or Want()

    def _failed(self, want: Want, kind: str, reason: str, now: float, *, retries: int | None = None) -> None:
        self.reporter.problem(kind, reason)
        self.responses.failures += 1
        self.responses.retry(want, now)
        if self.responses.failures > min(self.options.response_retries, inf if retries is None else retries):
            self.give_up_session(f"its responses keep failing ({reason or kind})")

    def _overdue_at(self) -> float:
        timeout = self.response_timeout
        due = self.responses.overdue_at(timeout)
        if self.speaking_since is not None and self.serving.capabilities.server_vad:
            # The provider owes us the end of a turn that sounds over. Semantic VADs wait long, hence the margin.
            due = min(due, max(self.speaking_since, self.uplink.line.loud_at) + timeout * 1.25)
        return due

    def _overdue(self, now: float) -> None:
        response = self.responses.active
        if response is not None and not response.live:
            self._response_done(response, "cancelled", "", now)
            return
        self.caller_stopped(self._last_sound(now), now)
        self._failed(self._cancel(now), "responses_overdue", "no response in time", now, retries=1)

    def _last_sound(self, now: float) -> float:
        """A provider reports the end of speech some time after it; the line's level tells when it really was."""
        loud_at = self.uplink.line.loud_at
        return loud_at if self.speaking_since is not None and loud_at > self.speaking_since - 1 else now
