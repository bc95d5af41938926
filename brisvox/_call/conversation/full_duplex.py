"""The turn policy for a model that listens while it speaks, and decides for itself when to speak and when to stop.

The caller's turns order the transcript and keep prompts from beginning. They stop nothing, and are owed nothing unless
no session was there to hear them. After one, an answer is only *expected* for a moment: nothing else begins meanwhile,
and if the session is lost, the next one owes it.
"""

from math import inf
from typing import ClassVar

import attrs

from brisvox._call.audio_in.caller_turns import CallerTurns
from brisvox._call.audio_in.ignored_speech import IgnoredSpeechDetector
from brisvox._call.audio_in.uplink import Uplink
from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.conversation.activity import Activity
from brisvox._call.conversation.confirmations import Confirmations
from brisvox._call.conversation.delegations import Delegations
from brisvox._call.conversation.prompts import PromptQueue
from brisvox._call.conversation.responder import Interrupted, Responder
from brisvox._call.conversation.responses import ResponseRequest, ResponseTracker
from brisvox._call.conversation.state import Caller, ConversationState
from brisvox._call.conversation.turn_policy import Source
from brisvox._call.requests import Prompt
from brisvox._call.shared.reporter import Reporter
from brisvox._types import signals
from brisvox._types.controls import Heard
from brisvox._types.speech import IN_ITS_LANGUAGE

_TIME_TO_ANSWER = 2.0  # with the pause that ends a turn, this is over before the waiting sound would begin
_LONGEST_QUEUE = 2.0  # the model's speech may wait this long behind a clip
_TIME_TO_FAIL = 6.0  # a session that is lost this soon after letting words pass was probably dead already
_EXCUSE_EVERY = 1.0
_BATCH = 0.04  # the model speaks as it hears, so a longer batch would use up the cushion against jitter
_LOOK_EVERY = 0.05
_SHORTEST_PAUSE = 0.15  # anything shorter may be a late frame
_SAY_AGAIN = (
    "The caller could not hear your last words, because a recording was playing. Say them again." + IN_ITS_LANGUAGE
)


@attrs.define(kw_only=True, eq=False, repr=False)
class FullDuplex:
    source: ClassVar[Source] = Source.PROVIDER
    provider_listens: ClassVar[bool] = True

    _state: ConversationState
    _activity: Activity
    _responder: Responder
    _responses: ResponseTracker
    _caller_turns: CallerTurns
    _uplink: Uplink
    _prompts: PromptQueue
    _speech: AgentSpeech
    _ignored_speech: IgnoredSpeechDetector
    _reporter: Reporter
    _confirmations: Confirmations
    _delegations: Delegations

    _expected_until: float = attrs.field(init=False, default=inf)
    _in_doubt_until: float = attrs.field(init=False, default=inf)
    _excuse_at: float = attrs.field(init=False, default=inf)
    """While the caller speaks, the model is right to wait, so its deadline is moved on."""
    _owes_words: bool = attrs.field(init=False, default=True)
    """The caller's words get an answer even if the model lets them pass, since they had to wait for a session."""
    _spoke_over_clip: bool = attrs.field(init=False, default=False)
    _spoke_over_model: bool = attrs.field(init=False, default=False)
    _outcome: Heard | None = attrs.field(init=False, default=None)
    """Of the speech that has just ended, until the last of it has played."""
    _look_at: float = attrs.field(init=False, default=inf)

    @property
    def provider_owes_turn_end(self) -> bool:
        return self._state.caller is Caller.AWAITING_REPLAY

    def interrupt(self, now: float) -> Interrupted:
        self._confirmations.caller_started(now)
        self._spoke_over_clip = self._speech.ahead_of_session
        self._spoke_over_model = self._speech.model_is_playing and now < self._speech.ends_at
        self._speech.time_answer_from(None)
        return Interrupted([], None)

    def take_turn(self, now: float, *, spoken: bool) -> list[Prompt]:
        if spoken:
            return self._prompts.withdraw_openings()
        self._expect_nothing()
        self._delegations.drop_answer()
        self._confirmations.catch_up()
        return self._prompts.caller_took_turn(now)

    def turn_started(self, ago: float, now: float) -> None:
        self._caller_turns.drop_uncommitted()
        self._caller_turns.started(now - ago)
        self._expect_nothing()
        self._excuse_at = now

    def turn_ended(self, now: float) -> None:
        self._excuse_at = inf
        self._delegations.went_quiet(now)
        self._expect_answer(now)

    def turn_was_noise(self, now: float) -> None:
        pass  # it may be the echo of the model, which must not be stopped for that

    def split_turn(self) -> None:
        pass  # silence would only delay what the model hears, and it gives words during a turn

    def response_started(self, signal: signals.ResponseStarted, now: float) -> None:
        """Speech that a long clip would delay is muted, unless it answers a caller who spoke over that clip."""
        if self._spoke_over_clip and self._speech.ahead_of_session:
            self._speech.cut("caller", now)
        self._spoke_over_clip = self._spoke_over_model = False
        collides = self._speech.ahead_of_session and self._speech.buffered > _LONGEST_QUEUE
        self._confirmations.speech_started(signal.response_id, now)
        self._responder.started(signal, now, may_speak=not collides, answers=False)
        if collides and self._delegations.answer_due:
            self._responses.owe(ResponseRequest(_SAY_AGAIN))
        self._expect_nothing()
        self._delegations.speech_started()

    def response_done(self, signal: signals.ResponseDone, now: float) -> None:
        response = self._responses.active
        if response is None or response.id != signal.response_id:
            return
        if not response.wanted:
            self._delegations.drop_answer()
        self._delegations.went_quiet(now)
        self._responder.speech_ended(response, now)
        self._outcome = "heard" if response.wanted else None
        if response.wanted and self._spoke_over_model and self._state.caller is Caller.SPEAKING:
            self._gave_way(now)

    def delegated(self, signal: signals.Delegation, now: float) -> None:
        if isinstance(signal, signals.DelegationStarted) and signal.first:
            self._expect_nothing()
            self._caller_turns.mark_answered()
        self._delegations.handle(signal, now)

    def session_lost(self) -> None:
        self._state.listener_lost()
        self._confirmations.catch_up()
        self._delegations.drop_answer()
        self._activity.pause_speech(False)
        if self._in_doubt_until < inf and self._caller_turns.latest_with_words == self._caller_turns.latest:
            self._responses.owe(ResponseRequest())
        self._expect_nothing()
        self._excuse_at = inf
        self._owes_words = True

    def session_changed(self, now: float) -> None:
        self._state.listener_lost()  # for a turn that the local detector began, before a fail-over
        self._uplink.stream_all(_BATCH, spare_vad=False)
        if self._state.caller_quiet and (self._caller_turns.has_open_turn or self._ignored_speech.suspects):
            self._expect_answer(now)

    def advance(self, now: float) -> bool:
        self._confirmations.advance()
        if now >= self._excuse_at:
            self._excuse_at = now + _EXCUSE_EVERY
            self._responses.extend_wait(_EXCUSE_EVERY, now)
        if now >= self._in_doubt_until:
            self._in_doubt_until = inf
        if now >= self._expected_until:
            self._expected_until = inf
            if self._responses.active is None:
                self._in_doubt_until = now + _TIME_TO_FAIL
            self._caller_turns.drop_uncommitted()  # a replayed turn in which this session found no speech
            if not (self._owes_words or self._responses.required):
                self._speech.time_answer_from(None)
        expected = self._expected_until < inf or self._delegations.answer_due
        if self._state.caller_quiet and not expected:
            self._let_words_pass()
        return (
            self._delegations.advance(now)
            or self._responses.set_expected(expected, now)
            or self._finish_reply(now)
            or self._unmute_in_pauses(now)
        )

    def deadline(self) -> float:
        own = min(self._expected_until, self._in_doubt_until, self._excuse_at, self._look_at)
        return min(own, self._delegations.deadline())

    def _expect_answer(self, now: float) -> None:
        self._expected_until = now + _TIME_TO_ANSWER
        self._responses.set_expected(True, now)

    def _expect_nothing(self) -> None:
        self._expected_until = self._in_doubt_until = inf

    def _let_words_pass(self) -> None:
        """Words that are left unanswered here get a response from ``Responder.answer_late_words``."""
        turns = self._caller_turns
        if not self._owes_words:
            turns.mark_answered()
        elif not (turns.has_open_turn or turns.has_unanswered_words or self._ignored_speech.suspects):
            self._owes_words = False

    def _gave_way(self, now: float) -> None:
        """The model has stopped for the caller. If playback is behind, as after a stall, the rest is stale."""
        self._reporter.count("barge_ins")
        if self._speech.buffered:
            self._speech.cut("caller", now)
        self._outcome = "cut"

    def _finish_reply(self, now: float) -> bool:
        """A prompt is over when it has played, even if the caller is speaking by then."""
        if (outcome := self._outcome) is None or self._speech.model_is_playing:
            return False
        self._outcome = None
        more_to_come = self._responses.required or self._delegations.under_way
        return not more_to_come and self._prompts.finish_reply(outcome, now)

    def _unmute_in_pauses(self, now: float) -> bool:
        """Speech is known to be over only after a long pause, by when the caller has begun to answer it."""
        watching = self._activity.protected and self._responses.active is not None
        pause_at = self._speech.ends_at + _SHORTEST_PAUSE
        paused = self._speech.model_is_playing and not self._speech.buffered and now >= pause_at
        self._look_at = max(now + _LOOK_EVERY, pause_at) if watching else inf
        return self._activity.pause_speech(paused and (watching or self._outcome is not None))
