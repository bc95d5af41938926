"""In full duplex: the work of the model's backend, from its start until the caller has been told the answer."""

from math import inf

import attrs

from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.conversation.confirmations import Confirmations
from brisvox._call.conversation.responder import Responder
from brisvox._call.conversation.responses import ResponseRequest, ResponseTracker
from brisvox._call.conversation.state import ConversationState
from brisvox._call.conversation.tool_bridge import ToolBridge
from brisvox._types import signals
from brisvox._types.speech import IN_ITS_LANGUAGE
from brisvox.tools._runner import ToolRunner

_TIME_TO_SPEAK = 2.5  # of quiet on both sides
_LONGEST_HOLDING_PHRASE = 3.0
_TELL = "Tell the caller the outcome of what they asked for." + IN_ITS_LANGUAGE


@attrs.define(kw_only=True, eq=False, repr=False)
class Delegations:
    """The model may put an answer in words of its own. So it also counts as told when the model has said more than a
    holding phrase since. That is enough not to ask again, though not to confirm a side effect.
    """

    _state: ConversationState
    _responder: Responder
    _responses: ResponseTracker
    _speech: AgentSpeech
    _runner: ToolRunner
    _tools: ToolBridge
    _confirmations: Confirmations

    _answered_at: float = attrs.field(init=False, default=inf)
    """When the backend gave an answer that has not been found in the model's words."""
    _quiet_since: float = attrs.field(init=False, default=inf)
    _speeches: int = attrs.field(init=False, default=0)
    """How many have begun since the delegation did."""
    _said_more: bool = attrs.field(init=False, default=False)
    _spoke_in_turn: int = attrs.field(init=False, default=-1)
    _announced: bool = attrs.field(init=False, default=False)
    """The model spoke before it delegated. A holding phrase comes after, and is no goodbye."""
    _retry: ResponseRequest | None = attrs.field(init=False, default=None)

    @property
    def answer_due(self) -> bool:
        return self._answered_at < inf

    @property
    def under_way(self) -> bool:
        return self.answer_due or self._runner.busy

    def handle(self, signal: signals.Delegation, now: float) -> None:
        match signal:
            case signals.DelegationStarted(first):
                self._started(now, first=first)
            case signals.DelegationCalled(calls):
                request = self._responses.end_delegation() or ResponseRequest()
                admitted = [call for call in calls if self._runner.admit(call)]
                self._responses.record_output()
                self._confirmations.tools_called()
                self._tools.run(admitted, request.withheld, announced=self._announced)
            case signals.DelegationDone():
                self._done(signal, now)
            case signals.DelegationSpoken(response_id):
                self._confirmations.answer_found(response_id)
                self.drop_answer()

    def speech_started(self) -> None:
        self._said_more |= self.answer_due and self._speeches > 0
        self._speeches += 1
        if self._state.caller_quiet:
            self._spoke_in_turn = self._state.turn
        if self._retry is not None and not self._responses.required:  # a late holding phrase was taken for the retry
            self._responses.owe(self._retry)
        self._retry = None

    def went_quiet(self, now: float) -> None:
        self._quiet_since = now

    def drop_answer(self) -> None:
        self._answered_at = inf

    def advance(self, now: float) -> bool:
        """A rule. Returns whether it did anything."""
        if now < self.deadline():
            return False
        told = self._said_more or self._speech.ends_at > self._answered_at + _LONGEST_HOLDING_PHRASE
        self.drop_answer()
        if not told:
            self._responses.set_expected(False, now)
            self._responder.unanswered(ResponseRequest(_TELL), "the answer was not spoken", None, now)
        return True

    def deadline(self) -> float:
        if not (self.answer_due and self._state.caller_quiet) or self._responses.active is not None:
            return inf
        return self._quiet_since + _TIME_TO_SPEAK

    def _started(self, now: float, *, first: bool) -> None:
        if first:
            self._confirmations.delegated()
            self._announced = self._spoke_in_turn == self._state.turn
            self._speeches = 0
        self._retry = None
        self.drop_answer()
        if self._responses.required or not self._state.closing:  # else the goodbye has been said
            self._responses.await_delegation(now)

    def _done(self, done: signals.DelegationDone, now: float) -> None:
        if (request := self._responses.end_delegation()) is None:
            return
        if done.failure:
            self._retry = None if self._speeches else request
            self._responder.unanswered(request, done.failure, done.retry_after, now)
        else:
            self._answered_at = self._quiet_since = now
            self._said_more = False
            self._responses.set_expected(True, now)
