"""Who finds the caller's turns, and what follows from that. Each provider session is served by one policy.

The rest of the engine never asks which policy it has. The two here take turns with the caller. The third, for a model
that listens while it speaks, is in ``full_duplex.py``.
"""

import enum
from collections.abc import Callable
from math import inf
from typing import ClassVar, Protocol

import attrs

from brisvox._call.audio_in.caller_turns import CallerTurns
from brisvox._call.audio_in.uplink import Uplink
from brisvox._call.conversation.prompts import PromptQueue
from brisvox._call.conversation.responder import Interrupted, Responder
from brisvox._call.conversation.responses import TO_SPOKEN_TURN, ResponseTracker
from brisvox._call.conversation.state import Caller, ConversationState
from brisvox._call.inputs import Input, UndetectedAudio
from brisvox._call.requests import Prompt
from brisvox._types.listening import TurnDetector
from brisvox._types.signals import Delegation, ResponseDone, ResponseStarted
from brisvox.tools._runner import ToolRunner

_PAUSE_THAT_ENDS_A_TURN = 2.0


class Source(enum.Enum):
    """Who reported the start or the end of speech."""

    PROVIDER = enum.auto()
    DETECTOR = enum.auto()


class TurnPolicy(Protocol):
    source: ClassVar[Source]
    """Reports from any other source are ignored."""
    provider_listens: ClassVar[bool]
    """The provider gets all the caller's audio, so clear sound should draw a reaction from it."""

    @property
    def provider_owes_turn_end(self) -> bool:
        """The caller is in a turn whose end will never be reported if the session has stopped working."""

    def interrupt(self, now: float) -> Interrupted:
        """The caller began a new turn: stop what the agent should not go on with."""

    def take_turn(self, now: float, *, spoken: bool) -> list[Prompt]:
        """Tell the tools and the prompts of a new turn. Returns the openings that it has made pointless."""

    def turn_started(self, ago: float, now: float) -> None:
        """A turn began ``ago`` seconds before ``now``, or a replayed one began again."""

    def turn_ended(self, now: float) -> None:
        """See that the turn gets a response."""

    def turn_was_noise(self, now: float) -> None:
        """The turn that has just ended follows many without a word."""

    def response_started(self, signal: ResponseStarted, now: float) -> None: ...

    def response_done(self, signal: ResponseDone, now: float) -> None: ...

    def delegated(self, signal: Delegation, now: float) -> None: ...

    def advance(self, now: float) -> bool:
        """A rule. Returns whether it did anything."""

    def deadline(self) -> float: ...

    def session_lost(self) -> None: ...

    def session_changed(self, now: float) -> None:
        """Send the new session the caller's audio that the history lacks."""

    def split_turn(self) -> None:
        """The turn has lasted long. End it without losing audio, so that its transcript shows whether it has words."""


@attrs.define(kw_only=True, eq=False, repr=False)
class _Alternating:
    """One side speaks at a time, and every turn gets a response."""

    _state: ConversationState
    _responder: Responder
    _responses: ResponseTracker
    _caller_turns: CallerTurns
    _uplink: Uplink
    _prompts: PromptQueue
    _runner: ToolRunner

    def take_turn(self, now: float, *, spoken: bool) -> list[Prompt]:
        self._runner.begin_turn(self._state.turn)
        return self._prompts.caller_took_turn(now)

    def turn_was_noise(self, now: float) -> None:
        self._responder.decline_turn(now)

    def response_started(self, signal: ResponseStarted, now: float) -> None:
        self._responder.started(signal, now, may_speak=self._state.caller_quiet, answers=True)

    def response_done(self, signal: ResponseDone, now: float) -> None:
        self._responder.done(signal, now)

    def delegated(self, signal: Delegation, now: float) -> None:
        pass

    def advance(self, now: float) -> bool:
        return False

    def deadline(self) -> float:
        return inf


@attrs.define(kw_only=True, eq=False, repr=False)
class ProviderVad(_Alternating):
    """The provider hears all the audio. It stops its response when the caller speaks, and answers a turn unasked."""

    source: ClassVar[Source] = Source.PROVIDER
    provider_listens: ClassVar[bool] = True

    @property
    def provider_owes_turn_end(self) -> bool:
        return not self._state.caller_quiet

    def interrupt(self, now: float) -> Interrupted:
        return self._responder.interrupt(now, cancel=False)

    def turn_started(self, ago: float, now: float) -> None:
        self._caller_turns.drop_uncommitted()
        self._caller_turns.started(now - ago)

    def turn_ended(self, now: float) -> None:
        if self._responses.active is None:
            self._responses.expect(now)
        else:  # a provider starts no response while another is active
            self._responses.owe(TO_SPOKEN_TURN)

    def session_lost(self) -> None:
        self._state.listener_lost()

    def session_changed(self, now: float) -> None:
        self._state.listener_lost()  # for a turn that the local detector began, before a fail-over
        self._uplink.stream_all()
        if not (self._state.caller_quiet and self._caller_turns.has_open_turn):
            return
        if self._uplink.replays_sound:
            self._responses.expect(now)
        else:  # the lost session reported a turn that had no sound, so this one will find none
            self._caller_turns.let_pass()

    def split_turn(self) -> None:
        self._uplink.insert_pause(_PAUSE_THAT_ENDS_A_TURN)


@attrs.define(kw_only=True, eq=False, repr=False)
class LocalListening(_Alternating):
    """The engine's own detector hears the audio. The provider is sent whole turns, and told when to stop or speak."""

    source: ClassVar[Source] = Source.DETECTOR
    provider_listens: ClassVar[bool] = False

    _detector: TurnDetector
    _post: Callable[[Input], None]

    @property
    def provider_owes_turn_end(self) -> bool:
        # The detector ends its own turns. But after a fail-over it may find no speech where the provider did.
        return self._state.caller is Caller.AWAITING_REPLAY

    def interrupt(self, now: float) -> Interrupted:
        return self._responder.interrupt(now, cancel=True)

    def turn_started(self, ago: float, now: float) -> None:
        self._caller_turns.started(now - ago)
        self._uplink.start_turn(ago)

    def turn_ended(self, now: float) -> None:
        self._uplink.commit_turn()
        self._responses.owe(TO_SPOKEN_TURN)

    def session_lost(self) -> None:
        pass

    def session_changed(self, now: float) -> None:
        if audio := self._uplink.send_turns(self._detector):
            self._caller_turns.drop_uncommitted()  # the detector will find them again
            self._post(UndetectedAudio(audio))

    def split_turn(self) -> None:
        pass  # the detector has a longest turn of its own
