"""The states of a conversation, and every transition between them.

Theory of operation
===================

A conversation is four small state machines and a counter.

The **call** is in a ``Phase``. It is live until somebody asks to hang up or to transfer; it then waits for the agent
to finish speaking, and ends. A transfer wins over a hang-up, but does not erase it: the hang-up is kept, and takes
effect if the transfer fails. When every provider has failed, the call hangs up in the same way, so an apology can play
and a transfer can still be made. A caller who has had no last words from the agent gets a closing tone.

The **caller** is quiet or speaking, as reported by whoever finds the turns (see ``turn_policy.py``). The hard case is
a provider that reported the start of a turn and is then replaced. Nobody is left to report the end, yet the caller is
still in mid-sentence. The caller is then *awaiting replay*: the next session hears the same audio, and when it reports
the start again, that is the same turn going on. Only a quiet caller leaves the agent free to speak.

On an outbound call the far end is first a **callee**, who may be ringing, saying "Hello" or a machine. The model hears
them only once they are *talking*, which an inbound caller is from the start. ``pickup.py`` makes these transitions.

The provider's active **response** is at a ``Stage``. An abandoned one is still being generated, but its audio is
dropped and its tool calls do not run.

The **turn** counter rises once for each turn of the caller's, whether spoken, typed or keyed. It is the only notion of
"a new turn": tool budgets, idempotency keys and silence prompts all follow it.

Besides whether we are on hold, nothing else is stored. Whether the call is idle, or the caller muted, is worked out
in ``activity.py`` from these states and from what is playing, owed or running.

How the states change
---------------------

Everything that can happen is an *input* (``../inputs.py``), and ``Conversation.handle`` takes them one at a time. It
calls downwards only. When a part below has news for the conversation, such as a tool round that a barge-in has just
answered, it posts another input, which waits until the present one has run to completion. The queue is emptied before
the socket's handler returns, so a barge-in is still one synchronous step.

Handling an input only records what happened and does what cannot wait. Whatever begins something new (asking for a
response, starting a prompt, hanging up, replacing a session) is a *rule*. After any input, and at any deadline,
``Conversation.advance`` applies the rules until none has anything to do. So no handler has to foresee what its change
makes possible.

An event that a table does not list for the present state changes nothing. That is deliberate: providers repeat
themselves, and an application may ask for anything at any time.
"""

import enum
from math import inf

import attrs

from brisvox._call.inputs import Failed, HangUp
from brisvox._types.report import EndReason
from brisvox._types.transfer import Transfer

_MAX_TRANSFERS = 3


class Phase(enum.Enum):
    STARTING = enum.auto()  # the application has not yielded yet, so what it asks to say comes before the greeting
    LIVE = enum.auto()
    HANGING_UP = enum.auto()  # waiting for the agent to finish
    TRANSFER_WAITING = enum.auto()  # likewise
    TRANSFERRING = enum.auto()  # waiting for the carrier
    CLOSING_TONE = enum.auto()  # the conversation is over, and the caller is about to be hung up on
    ENDED = enum.auto()


class _CallEvent(enum.Enum):
    START = enum.auto()
    HANG_UP = enum.auto()
    TRANSFER = enum.auto()
    DIAL = enum.auto()
    TRANSFER_FAILED = enum.auto()
    TONE = enum.auto()
    END = enum.auto()


_NEXT_PHASE: dict[Phase, dict[_CallEvent, Phase]] = {
    Phase.STARTING: {
        _CallEvent.START: Phase.LIVE,
        _CallEvent.HANG_UP: Phase.HANGING_UP,
        _CallEvent.TRANSFER: Phase.TRANSFER_WAITING,
        _CallEvent.END: Phase.ENDED,
    },
    Phase.LIVE: {
        _CallEvent.HANG_UP: Phase.HANGING_UP,
        _CallEvent.TRANSFER: Phase.TRANSFER_WAITING,
        _CallEvent.END: Phase.ENDED,
    },
    Phase.HANGING_UP: {
        _CallEvent.TRANSFER: Phase.TRANSFER_WAITING,
        _CallEvent.TONE: Phase.CLOSING_TONE,
        _CallEvent.END: Phase.ENDED,
    },
    Phase.TRANSFER_WAITING: {_CallEvent.DIAL: Phase.TRANSFERRING, _CallEvent.END: Phase.ENDED},
    Phase.TRANSFERRING: {_CallEvent.TRANSFER_FAILED: Phase.LIVE, _CallEvent.END: Phase.ENDED},
    Phase.CLOSING_TONE: {_CallEvent.END: Phase.ENDED},
    Phase.ENDED: {},
}


class Caller(enum.Enum):
    QUIET = enum.auto()
    SPEAKING = enum.auto()
    AWAITING_REPLAY = enum.auto()


class _CallerEvent(enum.Enum):
    STARTED = enum.auto()
    STOPPED = enum.auto()
    LISTENER_LOST = enum.auto()  # whoever reported the start will not report the end


_NEXT_CALLER: dict[Caller, dict[_CallerEvent, Caller]] = {
    Caller.QUIET: {_CallerEvent.STARTED: Caller.SPEAKING},
    Caller.SPEAKING: {_CallerEvent.STOPPED: Caller.QUIET, _CallerEvent.LISTENER_LOST: Caller.AWAITING_REPLAY},
    Caller.AWAITING_REPLAY: {_CallerEvent.STARTED: Caller.SPEAKING, _CallerEvent.STOPPED: Caller.QUIET},
}


class Callee(enum.Enum):
    RINGING = enum.auto()
    PICKED_UP = enum.auto()  # we wait for their "Hello"
    GREETED = enum.auto()  # the greeting is about to play, and a second "Hello" must not cancel it
    REPLAYED = enum.auto()  # the model has been played their first words, and the greeting waits to see if it answers
    TALKING = enum.auto()
    MACHINE = enum.auto()  # we wait for the beep
    RECORDING = enum.auto()  # the message is being left


_NEXT_CALLEE: dict[Callee, set[Callee]] = {
    Callee.RINGING: {Callee.PICKED_UP},
    Callee.PICKED_UP: {Callee.GREETED, Callee.REPLAYED, Callee.MACHINE},
    Callee.GREETED: {Callee.TALKING, Callee.MACHINE},
    Callee.REPLAYED: {Callee.TALKING, Callee.MACHINE},
    Callee.TALKING: {Callee.MACHINE},
    Callee.MACHINE: {Callee.PICKED_UP, Callee.RECORDING},
    Callee.RECORDING: set(),
}


class Stage(enum.Enum):
    STARTED = enum.auto()
    SPEAKING = enum.auto()
    ABANDONED = enum.auto()


class ResponseEvent(enum.Enum):
    AUDIO = enum.auto()
    ABANDON = enum.auto()


_NEXT_STAGE: dict[Stage, dict[ResponseEvent, Stage]] = {
    Stage.STARTED: {ResponseEvent.AUDIO: Stage.SPEAKING, ResponseEvent.ABANDON: Stage.ABANDONED},
    Stage.SPEAKING: {ResponseEvent.ABANDON: Stage.ABANDONED},
    Stage.ABANDONED: {},
}


def next_stage(stage: Stage, event: ResponseEvent) -> Stage:
    return _NEXT_STAGE[stage].get(event, stage)


@attrs.frozen
class Ending:
    at: float
    reason: EndReason
    error: str | None


class ConversationState:
    """Each method that returns a bool says whether the event changed the state."""

    __slots__ = (
        "answered_at", "callee", "callee_since", "caller", "ending", "failure", "hang_up", "held", "phase",
        "phase_since", "speaking_since", "spoke_until", "transfer", "transfers_left", "turn",
    )  # fmt: skip

    def __init__(self, callee: Callee = Callee.TALKING) -> None:
        self.phase = Phase.STARTING
        self.phase_since = -inf
        self.caller = Caller.QUIET
        self.speaking_since = inf
        """When the caller's present or latest turn was first reported."""
        self.spoke_until = -inf
        """When their latest turn really ended, which is some time before that was reported."""
        self.turn = 0
        self.hang_up: HangUp | None = None
        """The first request to hang up. It stands until the call ends."""
        self.transfer: Transfer | None = None
        """The latest request to transfer."""
        self.transfers_left = _MAX_TRANSFERS
        self.callee = callee
        self.callee_since = -inf
        self.answered_at = inf if callee is Callee.RINGING else -inf
        self.held = False
        self.failure: Failed | None = None
        self.ending: Ending | None = None

    @property
    def caller_quiet(self) -> bool:
        return self.caller is Caller.QUIET

    @property
    def transferring(self) -> bool:
        return self.phase in (Phase.TRANSFER_WAITING, Phase.TRANSFERRING)

    @property
    def closing(self) -> bool:
        """The call is about to be hung up or transferred."""
        return self.phase is Phase.HANGING_UP or self.transferring

    @property
    def over(self) -> bool:
        """Nothing more will be said, though the closing tone may still be playing."""
        return self.phase is Phase.ENDED or self.phase is Phase.CLOSING_TONE

    @property
    def ended(self) -> bool:
        return self.phase is Phase.ENDED

    @property
    def talking(self) -> bool:
        """The model is to hear the far end, and to answer it."""
        return self.callee is Callee.TALKING or self.callee is Callee.REPLAYED

    @property
    def attended(self) -> bool:
        """Somebody, or a recorder, would hear the agent."""
        return not self.held and (self.talking or self.callee in (Callee.GREETED, Callee.RECORDING))

    @property
    def may_transfer(self) -> bool:
        return self.transfers_left > 0 and self.phase is not Phase.TRANSFERRING

    def start(self, now: float) -> bool:
        return self._move_call(_CallEvent.START, now)

    def request_hang_up(self, request: HangUp, now: float) -> bool:
        self.hang_up = self.hang_up or request
        return self._move_call(_CallEvent.HANG_UP, now)

    def take_goodbye(self) -> str | None:
        """The instructions for the goodbye, the first time that they are asked for."""
        if self.hang_up is None:
            return None
        goodbye = self.hang_up.goodbye
        self.hang_up = HangUp(self.hang_up.reason)
        return goodbye

    def request_transfer(self, request: Transfer, now: float) -> bool:
        if not self.may_transfer or not self._move_call(_CallEvent.TRANSFER, now):
            return False
        self.transfer = request
        return True

    def dial(self, now: float) -> bool:
        return self._move_call(_CallEvent.DIAL, now)

    def transfer_failed(self, now: float, *, final: bool) -> bool:
        self.transfers_left = 0 if final or self.failure is not None else self.transfers_left - 1
        return self._move_call(_CallEvent.TRANSFER_FAILED, now)

    def fail(self, failure: Failed) -> bool:
        is_first = self.failure is None
        self.failure = self.failure or failure
        return is_first

    def end(self, ending: Ending, *, tone: bool) -> None:
        """The first reason stands, and a failure comes before any.

        Only a transfer overrules them: a carrier may close the stream before it confirms one.
        """
        if ending.reason == "transferred" and (self.ending is None or self.ending.reason != "closed"):
            self.ending = ending
        elif self.ending is None and self.failure is not None:
            self.ending = Ending(ending.at, self.failure.reason, self.failure.error)
        elif self.ending is None:
            self.ending = ending
        elif not self.ended:
            self.ending = attrs.evolve(self.ending, at=ending.at)
        self._move_call(_CallEvent.TONE if tone else _CallEvent.END, ending.at)

    def move_callee(self, callee: Callee, now: float) -> bool:
        if callee not in _NEXT_CALLEE[self.callee]:
            return False
        self.callee = callee
        self.callee_since = now
        self.answered_at = min(self.answered_at, now)
        return True

    def hold(self, held: bool) -> None:
        self.held = held

    def begin_turn(self, now: float) -> int:
        self.turn += 1
        self.spoke_until = now
        return self.turn

    def caller_started(self, now: float) -> bool:
        if self.caller_quiet:
            self.speaking_since = now
        return self._move_caller(_CallerEvent.STARTED)

    def caller_stopped(self, at: float) -> bool:
        if not self.caller_quiet:
            self.spoke_until = at
        return self._move_caller(_CallerEvent.STOPPED)

    def listener_lost(self) -> bool:
        return self._move_caller(_CallerEvent.LISTENER_LOST)

    def _move_call(self, event: _CallEvent, now: float) -> bool:
        if (phase := _NEXT_PHASE[self.phase].get(event)) is None:
            return False
        self.phase = phase
        self.phase_since = now
        return True

    def _move_caller(self, event: _CallerEvent) -> bool:
        if (caller := _NEXT_CALLER[self.caller].get(event)) is None:
            return False
        self.caller = caller
        return True
