"""Finds out why clear sound from the caller has drawn no reaction from the provider.

The session may be dead, or alive but deaf, or the sound may have been a door. The steps go from the cheapest test to
the dearest, and none is audible or does harm if nothing was wrong:

1. Ask for a response that the caller will not hear. If none starts, the session has failed like any other.
2. If one starts, and there was enough sound for a sentence, play that sound to a new session.
3. If that ignores it too, play it to the next provider.
4. If nobody takes it for speech, it was noise, and the call goes back to the provider that it had.
"""

import enum
from math import inf

import attrs

from brisvox._call.audio_in.ignored_speech import IgnoredSpeechDetector
from brisvox._call.audio_in.levels import LevelTracker, PauseClock
from brisvox._call.conversation.activity import Activity
from brisvox._call.conversation.responder import Responder
from brisvox._call.conversation.responses import ResponseTracker
from brisvox._call.conversation.turn_taking import TurnTaking
from brisvox._call.session.manager import SessionManager
from brisvox._call.shared.current_session import CurrentSession
from brisvox._call.shared.reporter import Reporter
from brisvox._types.provider import Provider

# As shares of the response timeout:
_REACTION_TIME = 5 / 8
_PROBE_TIME = 1 / 2
_SENTENCE = 0.6
_PROBE = "This is a test of the connection, which the caller will not hear. Say only: OK."


class _Step(enum.Enum):
    LISTENING = enum.auto()
    PROBING = enum.auto()
    PROBE_ANSWERED = enum.auto()
    NEW_SESSION = enum.auto()
    NEXT_PROVIDER = enum.auto()


@attrs.define(kw_only=True, eq=False, repr=False)
class HearingCheck:
    _activity: Activity
    _turns: TurnTaking
    _responder: Responder
    _responses: ResponseTracker
    _ignored_speech: IgnoredSpeechDetector
    _levels: LevelTracker
    _sessions: SessionManager
    _session: CurrentSession
    _reporter: Reporter

    _step: _Step = attrs.field(init=False, default=_Step.LISTENING)
    _step_since: float = attrs.field(init=False, default=inf)
    _pauses: PauseClock | None = attrs.field(init=False, default=None)
    """Since the step began. None while nothing is suspected."""
    _first_provider: Provider | None = attrs.field(init=False, default=None)

    def response_started(self, now: float) -> None:
        if self._step is _Step.PROBING:
            self._begin(_Step.PROBE_ANSWERED, now)

    def session_changed(self, now: float) -> None:
        """The new session has just been played the sound, and gets the whole time to react."""
        if self._pauses is not None:
            self._begin(_Step.LISTENING if self._step in (_Step.PROBING, _Step.PROBE_ANSWERED) else self._step, now)

    def advance(self, now: float) -> bool:
        """A rule. Returns whether it did anything."""
        if self._ignored_speech.suspects and self._session.connected and not self._turns.provider_listens:
            self._ignored_speech.reset()  # the local detector has heard it, and has its own rules
            return True
        if not self._ignored_speech.suspects:
            self._step = _Step.LISTENING
            self._pauses = None
            return False
        if self._pauses is None:
            self._begin(_Step.LISTENING, now)
        if now < self.deadline(now):
            return False
        self._take_next_step(now)
        return True

    def deadline(self, now: float) -> float:
        if self._pauses is None or not (self._session.connected and self._activity.between_turns):
            return inf
        if self._step is _Step.PROBING:
            return self._step_since + self._responder.timeout * _PROBE_TIME
        if self._step is _Step.PROBE_ANSWERED:
            return self._step_since
        return self._pauses.reaches(self._responder.timeout * _REACTION_TIME)

    def _take_next_step(self, now: float) -> None:
        providers = self._sessions.providers
        match self._step:
            case _Step.LISTENING:
                self._reporter.count("sounds_ignored")
                self._session.send(self._responses.unheard_request(_PROBE))
                self._begin(_Step.PROBING, now)
            case _Step.PROBING:
                self._sessions.give_up("it does not react to the caller", now, slow=True)
                self._begin(_Step.LISTENING, now)
            case _Step.PROBE_ANSWERED if self._ignored_speech.in_all >= _SENTENCE:
                self._first_provider = providers[0]
                self._sessions.rotate_to(providers[0], now)
                self._begin(_Step.NEW_SESSION, now)
            case _Step.NEW_SESSION if len(providers) > 1:
                self._sessions.rotate_to(providers[1], now)
                self._begin(_Step.NEXT_PROVIDER, now)
            case _:
                if self._step is _Step.NEXT_PROVIDER and self._first_provider is not None:
                    self._sessions.rotate_to(self._first_provider, now)
                self._ignored_speech.false_alarm()

    def _begin(self, step: _Step, now: float) -> None:
        self._step = step
        self._step_since = now
        self._pauses = PauseClock(self._levels, now)
