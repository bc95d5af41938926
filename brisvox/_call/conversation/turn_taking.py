"""The caller's turns, spoken or typed: what begins with one, and what it interrupts."""

from collections.abc import Callable
from math import inf

import attrs

from brisvox._call.audio_in.caller_turns import CallerTurns, Content
from brisvox._call.audio_in.ignored_speech import IgnoredSpeechDetector
from brisvox._call.audio_in.levels import LevelTracker, PauseClock
from brisvox._call.audio_in.uplink import Uplink
from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.conversation.activity import Activity
from brisvox._call.conversation.false_interruptions import FalseInterruptions
from brisvox._call.conversation.presence import Presence
from brisvox._call.conversation.prompts import PromptQueue
from brisvox._call.conversation.responder import Responder
from brisvox._call.conversation.responses import ResponseTracker
from brisvox._call.conversation.state import Caller, ConversationState
from brisvox._call.conversation.texts import TextQueue
from brisvox._call.conversation.turn_policy import Source, TurnPolicy
from brisvox._call.inputs import Input, UndetectedAudio
from brisvox._call.requests import Prompt
from brisvox._call.shared.current_session import CurrentSession
from brisvox._call.shared.reporter import Reporter
from brisvox._types.events import CallerStarted, CallerStopped
from brisvox._types.provider import ProviderCapabilities, Session
from brisvox._types.signals import CallerText, CallerTextInDoubt, Delegation, ResponseDone, ResponseStarted

_LONGEST_TURN = 30.0
_TURN_END_MARGIN = 1.25  # of the response timeout; a semantic VAD waits long


@attrs.define(kw_only=True, eq=False, repr=False)
class TurnTaking:
    _policy_for: Callable[[ProviderCapabilities], TurnPolicy]
    _state: ConversationState
    _activity: Activity
    _responder: Responder
    _responses: ResponseTracker
    _false_interruptions: FalseInterruptions
    _presence: Presence
    _prompts: PromptQueue
    _texts: TextQueue
    _speech: AgentSpeech
    _caller_turns: CallerTurns
    _uplink: Uplink
    _levels: LevelTracker
    _ignored_speech: IgnoredSpeechDetector
    _session: CurrentSession
    _reporter: Reporter
    _post: Callable[[Input], None]

    _policy: TurnPolicy = attrs.field(init=False)
    _pauses: PauseClock | None = attrs.field(init=False, default=None)
    """Those of the present turn, in the present session."""
    _split_at: float = attrs.field(init=False, default=inf)
    _replaying: bool = attrs.field(init=False, default=False)
    """The session is hearing a turn that may have ended long ago, so its reports do not say when the caller spoke."""

    def __attrs_post_init__(self) -> None:
        self._policy = self._policy_for(self._session.capabilities)

    @property
    def provider_listens(self) -> bool:
        return self._policy.provider_listens

    def caller_started(self, source: Source, ago: float, now: float) -> None:
        """A barge-in is this function and what it calls."""
        is_new_turn = self._state.caller_quiet
        if source is not self._policy.source or not self._state.caller_started(now):
            return
        if is_new_turn:
            barge_in = self._activity.agent_busy
            interrupted = self._policy.interrupt(now)
            self._false_interruptions.remember(interrupted, self._begin_turn(now, spoken=True))
            self._reporter.emit(CallerStarted(barge_in))
        self._policy.turn_started(ago, now)
        self._ignored_speech.reset()
        self._levels.turn_reported(True)
        self._pauses = PauseClock(self._levels, now)
        self._split_at = now + _LONGEST_TURN

    def caller_paused(self, paused: bool) -> None:
        if self._policy.source is Source.DETECTOR and self._session.capabilities.drafts:
            self._uplink.pause_turn(paused)

    def caller_stopped(self, source: Source, ago: float | None, now: float) -> None:
        """``ago`` is when the speech really ended, if the source says. It counts audio, which may come in bursts."""
        if source is not self._policy.source:
            return
        lasted = now - self._state.speaking_since
        if self._end_turn(min(self._last_sound(now), now - (ago or 0.0))):
            self._policy.turn_ended(now)
            if self._presence.only_noise(now):  # should words come after all, they are answered then
                self._policy.turn_was_noise(now)
            self._presence.turn_ended(lasted, now)
            self._await_answer(self._state.spoke_until)
        self._caller_turns.stopped(self._uplink.end_of_turn(now, lasted))  # also for a turn that we gave up on

    def turn_committed(self, item_id: str, now: float) -> None:
        if self._state.caller is Caller.AWAITING_REPLAY:  # some providers report neither start nor end
            self.caller_stopped(Source.PROVIDER, None, now)
        if self._caller_turns.committed(item_id, now):
            self._ignored_speech.reset()
            if not self._session.capabilities.transcribes:
                self._presence.confirm()

    def transcribed(self, signal: CallerText, now: float) -> None:
        content = self._caller_turns.transcribed(signal.item_id, signal.text, final=signal.final, failed=signal.failed)
        if content is Content.WORDS:
            self._presence.confirm()
        elif content is Content.ONLY_SOUND and not self._caller_turns.awaits_transcript:
            self._presence.turns_were_wordless(now)
        if self._responses.speaking:
            self._caller_turns.answer_began()

    def transcribed_in_doubt(self, signal: CallerTextInDoubt, now: float) -> None:
        self._caller_turns.may_have_said(signal.item_id, signal.text, now)

    def response_started(self, signal: ResponseStarted, now: float) -> None:
        self._policy.response_started(signal, now)

    def response_done(self, signal: ResponseDone, now: float) -> None:
        self._policy.response_done(signal, now)

    def delegated(self, signal: Delegation, now: float) -> None:
        self._policy.delegated(signal, now)

    def provider_responded(self) -> None:
        """The provider is alive, so it has heard the audio that it was sent a while ago, unless it ignored that."""
        self._caller_turns.release_audio(speaking=self._ignored_speech.suspects or not self._state.caller_quiet)

    def detect(self, audio: bytes) -> None:
        if rest := self._uplink.detect(audio):
            self._post(UndetectedAudio(rest))

    def typing(self) -> None:
        self._presence.confirm()

    def typed(self, text: str, now: float) -> None:
        """A turn in writing interrupts as speech would. While the caller is muted, it is held."""
        self._presence.confirm()
        self._reporter.add_typed_turn()
        self._false_interruptions.forget()
        held = self._activity.muted
        if not held:
            self.interrupt_without_speech(now)
        self._texts.add_turn(text, now, held=held)

    def interrupt_without_speech(self, now: float) -> None:
        self._responder.interrupt(now, cancel=True)
        self._false_interruptions.forget()
        self._begin_turn(now)
        self._await_answer(now)

    def session_lost(self) -> None:
        self._uplink.detach()
        self._caller_turns.session_lost()
        self._policy.session_lost()

    def session_changed(self, session: Session, now: float) -> None:
        self._pauses = PauseClock(self._levels, now)
        self._caller_turns.session_changed()
        self._replaying = self._caller_turns.has_open_turn
        self._uplink.attach(session, self._session.config.input_format)
        self._policy = self._policy_for(self._session.capabilities)
        self._policy.session_changed(now)

    def stop_listening(self, now: float) -> None:
        """No provider will hear the caller again."""
        self._end_turn(now)
        self._uplink.detach()
        self._caller_turns.call_ended()
        self._false_interruptions.forget()
        self._ignored_speech.reset()
        self._texts.release_held()

    # Rules. Each returns whether it did anything.

    def begin_held_turn(self, now: float) -> bool:
        if not self._texts.has_held_turn or self._activity.agent_busy or self._prompts.protected:
            return False
        if not self._state.talking:
            return False
        self._begin_turn(now)
        self._texts.release_held()
        return True

    def expire(self, now: float) -> bool:
        self._uplink.advance(now)
        if now >= self._turn_end_due():  # the provider has not reported the end of a turn that sounds over
            self.caller_stopped(self._policy.source, None, now)
            self._responder.time_out(now)
        elif now >= self._split_due():
            self._split_at = now + _LONGEST_TURN
            self._policy.split_turn()
        else:
            return self._policy.advance(now)
        return True

    def deadline(self, now: float) -> float:
        return min(self._turn_end_due(), self._split_due(), self._uplink.deadline, self._policy.deadline())

    def _begin_turn(self, now: float, *, spoken: bool = False) -> list[Prompt]:
        """Returns the openings that the turn has made pointless."""
        self._state.begin_turn(self._last_sound(now) if spoken and self._replaying else now)
        return self._policy.take_turn(now, spoken=spoken)

    def _await_answer(self, spoke_until: float) -> None:
        self._speech.time_answer_from(spoke_until)
        self._reporter.begin_wait(spoke_until, connected=self._session.connected)

    def _end_turn(self, at: float) -> bool:
        if not self._state.caller_stopped(at):
            return False
        self._replaying = False
        self._levels.turn_reported(False)
        self._reporter.emit(CallerStopped())
        return True

    def _turn_end_due(self) -> float:
        if self._pauses is None or not (self._policy.provider_owes_turn_end and self._session.connected):
            return inf
        return self._pauses.reaches(self._responder.timeout * _TURN_END_MARGIN)

    def _split_due(self) -> float:
        return self._split_at if self._state.caller is Caller.SPEAKING and self._session.connected else inf

    def _last_sound(self, now: float) -> float:
        """A provider reports the end of speech some time after it; the audio's level tells when it really was."""
        loud_at = self._levels.loud_at
        if self._replaying:
            return max(loud_at, self._state.spoke_until)
        return loud_at if loud_at > self._state.speaking_since - 1 else now
