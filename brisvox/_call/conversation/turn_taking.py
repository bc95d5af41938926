"""The caller's turns, spoken or typed: what begins with one, and what it interrupts."""

from collections.abc import Callable
from math import inf

import attrs

from brisvox._call.audio_in.caller_turns import CallerTurns
from brisvox._call.audio_in.ignored_speech import IgnoredSpeechDetector
from brisvox._call.audio_in.levels import LevelTracker
from brisvox._call.audio_in.uplink import Uplink
from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.conversation.activity import Activity
from brisvox._call.conversation.prompts import PromptQueue
from brisvox._call.conversation.responder import Responder
from brisvox._call.conversation.state import Caller, ConversationState
from brisvox._call.conversation.texts import TextQueue
from brisvox._call.conversation.turn_policy import Source, TurnPolicy
from brisvox._call.inputs import Input, UndetectedAudio
from brisvox._call.shared.current_session import CurrentSession
from brisvox._call.shared.reporter import Reporter
from brisvox._types.events import CallerStarted, CallerStopped
from brisvox._types.provider import ProviderCapabilities, Session
from brisvox.tools._runner import ToolRunner

_TURN_END_MARGIN = 1.25  # of the response timeout; a semantic VAD waits long


@attrs.define(kw_only=True, eq=False)
class TurnTaking:
    _policy_for: Callable[[ProviderCapabilities], TurnPolicy]
    _state: ConversationState
    _activity: Activity
    _responder: Responder
    _prompts: PromptQueue
    _texts: TextQueue
    _runner: ToolRunner
    _speech: AgentSpeech
    _caller_turns: CallerTurns
    _uplink: Uplink
    _levels: LevelTracker
    _ignored_speech: IgnoredSpeechDetector
    _session: CurrentSession
    _reporter: Reporter
    _post: Callable[[Input], None]

    _policy: TurnPolicy = attrs.field(init=False)
    _session_since: float = attrs.field(init=False, default=-inf)

    def __attrs_post_init__(self) -> None:
        self._policy = self._policy_for(self._session.capabilities)

    def caller_started(self, source: Source, ago: float, now: float) -> None:
        """A barge-in is this function and what it calls."""
        is_new_turn = self._state.caller_quiet
        if source is not self._policy.source or not self._state.caller_started(now):
            return
        if is_new_turn:
            barge_in = self._activity.agent_busy
            self._policy.interrupt(now)
            self._begin_turn()
            self._reporter.emit(CallerStarted(barge_in))
        self._policy.turn_started(ago, now)

    def caller_stopped(self, source: Source, ago: float | None, now: float) -> None:
        """``ago`` is None if the source does not say when the speech really ended."""
        if source is not self._policy.source:
            return
        if self._state.caller_stopped():
            self._policy.turn_ended(now)
            self._speech.time_answer_from(self._last_sound(now) if ago is None else now - ago)
            self._reporter.emit(CallerStopped())
        self._caller_turns.stopped()  # also for a turn whose end we had stopped waiting for

    def turn_committed(self, item_id: str, now: float) -> None:
        if self._state.caller is Caller.AWAITING_REPLAY:  # some providers report neither start nor end
            self.caller_stopped(Source.PROVIDER, None, now)
        self._ignored_speech.speech_reported()
        self._caller_turns.committed(item_id, now)

    def provider_responded(self) -> None:
        """The provider is alive, so it has heard the audio that it was sent a while ago."""
        self._caller_turns.release_audio(speaking=not self._state.caller_quiet)

    def detect(self, audio: bytes) -> None:
        if rest := self._uplink.detect(audio):
            self._post(UndetectedAudio(rest))

    def typed(self, text: str, now: float) -> None:
        """A turn in writing interrupts as speech would. While the caller is muted, it is held."""
        held = self._activity.muted
        if not held:
            self._responder.interrupt(now, cancel=True)
            self._begin_turn()
            self._speech.time_answer_from(now)
        self._texts.add_turn(text, now, held=held)

    def session_lost(self) -> None:
        self._uplink.detach()
        self._policy.session_lost()

    def session_changed(self, session: Session, now: float) -> None:
        self._session_since = now
        self._caller_turns.session_changed()
        self._uplink.attach(session, self._session.config.input_format)
        self._policy = self._policy_for(self._session.capabilities)
        self._policy.session_changed(now)

    def call_ended(self) -> None:
        if self._state.caller_stopped():
            self._reporter.emit(CallerStopped())
        self._uplink.detach()
        self._caller_turns.call_ended()
        self._texts.release_held()

    # Rules. Each returns whether it did anything.

    def begin_held_turn(self, now: float) -> bool:
        if not self._texts.has_held_turn or self._activity.agent_busy or self._prompts.protected:
            return False
        self._begin_turn()
        self._texts.release_held()
        return True

    def expire(self, now: float) -> bool:
        """The provider has not reported the end of a turn that sounds over."""
        if now < self._turn_end_due():
            return False
        self.caller_stopped(self._policy.source, None, now)
        self._responder.time_out(now)
        return True

    def watch(self, now: float) -> bool:
        self._uplink.advance(now)
        return self._policy.watch(now)

    def deadline(self, now: float) -> float:
        return min(self._turn_end_due(), self._policy.deadline(now), self._uplink.deadline)

    def _begin_turn(self) -> None:
        self._runner.begin_turn(self._state.begin_turn())
        self._prompts.caller_took_turn()

    def _turn_end_due(self) -> float:
        if not (self._policy.provider_owes_turn_end and self._session.connected):
            return inf
        latest = max(self._state.speaking_since, self._session_since, self._levels.loud_at)
        return latest + self._responder.timeout * _TURN_END_MARGIN

    def _last_sound(self, now: float) -> float:
        """A provider reports the end of speech some time after it; the audio's level tells when it really was."""
        loud_at = self._levels.loud_at
        return loud_at if loud_at > self._state.speaking_since - 1 else now
