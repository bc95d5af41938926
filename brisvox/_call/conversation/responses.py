"""Which response the model owes, which has been asked for, and which is under way.

A response is *owed* until it is requested, or until the provider is expected to start it unasked. It is then *awaited*
until it starts, and *active* until it is done. One can be awaited while an abandoned one is still active.

The deadline for a response belongs to the caller and not to the turn. If they give up waiting and speak again, the time
that they waited counts against the next response too. Only real output from the model sets it back.
"""

from collections.abc import Collection
from math import inf

import attrs

from brisvox._call.conversation.state import ResponseEvent, Stage, next_stage
from brisvox._types.commands import RequestResponse
from brisvox._types.tools import ToolCall

_RETRY_PAUSE = 0.25
_SHORTEST_WAIT = 1 / 8  # of the timeout. A caller who goes on sooner than this was not kept waiting
_TURN_END = 1.5  # the caller is waiting while the end of their turn is found, which takes this long at most
_DECLINE_WAIT = 3.0
_CANCEL_WAIT = 2.0  # some services never confirm the end of a cancelled response
_DELEGATION = -1  # in place of a request's id, so that no response is taken for the one that is awaited


@attrs.frozen
class ResponseRequest:
    """A response that the caller should get."""

    instructions: str = ""
    tools: bool = True
    withheld: frozenset[str] = frozenset()
    required: bool = True
    """False for the response to a spoken turn, which may have been only a sound."""

    def merged(self, other: "ResponseRequest") -> "ResponseRequest":
        """One response that serves for both."""
        return ResponseRequest(
            self.instructions or other.instructions,
            self.tools and other.tools,
            self.withheld | other.withheld,
            self.required or other.required,
        )


TO_SPOKEN_TURN = ResponseRequest(required=False)


@attrs.define
class ActiveResponse:
    id: str
    request: ResponseRequest
    request_id: int | None
    stage: Stage
    progress_at: float
    calls: list[ToolCall] = attrs.Factory(list)

    @property
    def wanted(self) -> bool:
        return self.stage is not Stage.ABANDONED

    @property
    def speaking(self) -> bool:
        return self.stage is Stage.SPEAKING

    def progressed(self, now: float) -> None:
        if self.wanted:
            self.progress_at = now

    def audio_arrived(self) -> None:
        """From here the caller is owed the rest of it, even if it answers only a sound."""
        self.stage = next_stage(self.stage, ResponseEvent.AUDIO)
        self.request = attrs.evolve(self.request, required=True)

    def abandon(self, now: float) -> None:
        self.progressed(now)
        self.stage = next_stage(self.stage, ResponseEvent.ABANDON)

    def disown_request(self) -> None:
        self.request_id = None
        self.request = TO_SPOKEN_TURN

    def add_call(self, call: ToolCall) -> None:
        self.calls.append(call)

    def remove_calls(self, call_ids: Collection[str]) -> None:
        self.calls = [call for call in self.calls if call.call_id not in call_ids]


@attrs.frozen
class _Awaited:
    request_id: int | None  # None: the provider is to start by itself
    request: ResponseRequest
    since: float


class ResponseTracker:
    """``timeout``, wherever it is given, is the longest that a response which is due may show no progress."""

    __slots__ = (
        "_awaited", "_cancelled_up_to", "_completed", "_declined_until", "_last_request_id", "_not_before", "_owed",
        "_waited", "active", "failures",
    )  # fmt: skip

    def __init__(self) -> None:
        self.active: ActiveResponse | None = None
        self.failures = 0
        """In a row, in this session."""
        self._owed: ResponseRequest | None = None
        self._awaited: _Awaited | None = None
        self._completed: ActiveResponse | None = None  # this turn's latest, until the next is requested
        self._waited = 0.0  # for earlier turns that were never answered
        self._not_before = -inf
        self._last_request_id = 0
        self._cancelled_up_to = 0  # a request id
        self._declined_until = -inf  # the provider is about to start a response by itself, which is not wanted

    @property
    def in_flight(self) -> bool:
        return self.active is not None or self._awaited is not None

    @property
    def wanted(self) -> bool:
        """A response that the caller should hear is owed, awaited or under way."""
        return self._owed is not None or self._awaited is not None or (self.active is not None and self.active.wanted)

    @property
    def speaking(self) -> bool:
        return self.active is not None and self.active.speaking

    @property
    def required(self) -> bool:
        """Besides the active response, one is owed, or awaited and not just expected."""
        return self._owed is not None or (self._awaited is not None and self._awaited.request_id is not None)

    def owe(self, request: ResponseRequest) -> None:
        self._owed = request if self._owed is None else request.merged(self._owed)

    def expect(self, now: float) -> None:
        """The provider is about to respond by itself, which covers all that is owed so far."""
        required = self._owed is not None and self._owed.required
        self._awaited = _Awaited(None, ResponseRequest(required=required), now)
        self._owed = None
        self._declined_until = -inf

    def set_expected(self, expected: bool, now: float) -> bool:
        """Say whether the provider may well speak by itself, if nothing is required. Returns whether that is news."""
        was_expected = self._awaited is not None and self._awaited.request_id is None
        if expected == was_expected or (expected and self.required):
            return False
        self._awaited = _Awaited(None, TO_SPOKEN_TURN, now) if expected else None
        return True

    def await_delegation(self, now: float) -> None:
        """A backend is at work, which covers what is awaited, and what is owed unless that has instructions."""
        request = TO_SPOKEN_TURN if self._awaited is None else self._awaited.request
        self._awaited = _Awaited(_DELEGATION, attrs.evolve(request, required=True), now)
        if self._owed is not None and not self._owed.instructions:
            self._owed = None

    def end_delegation(self) -> ResponseRequest | None:
        """Returns what the backend was working on, unless that is no longer wanted."""
        awaited = self._awaited
        if awaited is None or awaited.request_id != _DELEGATION:
            return None
        self._awaited = None
        return awaited.request

    def extend_wait(self, seconds: float, now: float) -> None:
        if self._awaited is not None:
            self._awaited = attrs.evolve(self._awaited, since=min(now, self._awaited.since + seconds))

    def next_request(self, now: float) -> RequestResponse | None:
        """The command for the response that is owed, if it may be sent now. That response is then awaited."""
        if self._owed is None or self.in_flight or now < max(self._not_before, self._declined_until):
            return None
        self._last_request_id += 1
        self._awaited = _Awaited(self._last_request_id, self._owed, now)
        command = RequestResponse(self._last_request_id, self._owed.instructions, self._owed.tools, self._owed.withheld)
        self._owed = self._completed = None
        return command

    def unheard_request(self, instructions: str) -> RequestResponse:
        """The command for a response that is abandoned as soon as it starts."""
        self._last_request_id += 1
        self._cancelled_up_to = self._last_request_id
        return RequestResponse(self._last_request_id, instructions, tools=False)

    def refused(self, request_id: int, now: float) -> bool:
        """The request is owed again, if it was ours. Returns whether that leaves the caller with no response at all."""
        if (active := self.active) is not None and active.wanted and active.request_id == request_id:
            # The service began this response by itself, and a codec that cannot tell whose it is took it for ours.
            self.owe(active.request)
            active.disown_request()
        elif self._awaited is not None and self._awaited.request_id == request_id:
            self.owe(self._awaited.request)
            self._awaited = None
            return active is None
        return False

    def start(self, response_id: str, request_id: int | None, now: float, *, welcome: bool) -> bool:
        """Returns whether the response is wanted. It is not if it was cancelled before it started."""
        cancelled = now < self._declined_until if request_id is None else request_id <= self._cancelled_up_to
        self._declined_until = -inf
        if cancelled or not welcome:
            self.active = ActiveResponse(response_id, TO_SPOKEN_TURN, request_id, Stage.ABANDONED, now)
            return False
        request, since = self._claim(request_id, now)
        self.active = ActiveResponse(response_id, request, request_id, Stage.STARTED, since)
        return True

    def finish(self, now: float) -> None:
        """The active response is over, so the wait for the next begins."""
        self.active = None
        if self._awaited is not None:
            self._awaited = attrs.evolve(self._awaited, since=now)

    def record_output(self) -> None:
        """The model has spoken or called a tool, so the caller's wait is over."""
        self._waited = 0.0

    def record_completion(self, response: ActiveResponse) -> None:
        self._completed = response
        self._waited = 0.0

    def record_success(self) -> None:
        self.failures = 0

    def record_failure(self, request: ResponseRequest, now: float) -> None:
        """The response is owed again, after a pause that doubles."""
        self.failures += 1
        self.postpone(request, now + _RETRY_PAUSE * 2 ** min(self.failures - 1, 4))

    def record_timeout(self, timeout: float) -> None:
        """The next try gets half the time, so that there is time left for another provider."""
        self._waited = timeout / 2

    def postpone(self, request: ResponseRequest, until: float) -> None:
        self.owe(request)
        self._not_before = until

    def take_final_reply(self) -> bool:
        """Whether this turn's latest response was speech that completed and called no tool. True once for each."""
        response = self._completed
        self._completed = None
        return response is not None and response.speaking and not response.calls

    def abandon(self, now: float, *, cancel: bool) -> ResponseRequest | None:
        """Stop wanting what is awaited or under way, and return it. ``cancel``: the provider is being told so."""
        request = None if self._awaited is None else self._awaited.request
        if (active := self.active) is not None and active.wanted:
            request = request or active.request
            active.abandon(now)
        self._awaited = None
        if cancel:
            self._cancelled_up_to = self._last_request_id
        return request

    def decline_turn(self, now: float) -> bool:
        """The latest turn is not to be answered. Returns whether the provider must be told to stop.

        A response that the provider has yet to start by itself is cancelled when it does. Until then nothing is
        requested, because the two would cross.
        """
        self._owed = None
        if self._awaited is not None and self._awaited.request_id is None:
            self._awaited = None
            self._declined_until = now + _DECLINE_WAIT
        return self.abandon(now, cancel=True) is not None

    def interrupt(
        self, now: float, timeout: float, spoke_until: float, *, cancel: bool
    ) -> tuple[bool, ResponseRequest | None]:
        """The caller began a turn. Returns whether a response was in flight, and what they will now not get."""
        if self.speaking:
            self.failures = 0
        elif (wait := now - self._waiting_since()) >= timeout * _SHORTEST_WAIT:
            self._waited += max(wait, min(now - spoke_until, wait + _TURN_END))
        in_flight = self.abandon(now, cancel=cancel)
        lost = in_flight if self._owed is None else self._owed.merged(in_flight or self._owed)
        self._owed = self._completed = None
        self._declined_until = -inf
        return in_flight is not None, lost

    def session_lost(self, now: float, *, planned: bool) -> None:
        """What was awaited or under way is owed by the next session.

        After a failure it gets the whole time for that. A ``planned`` change does not start the caller's wait afresh.
        """
        if (request := self.abandon(now, cancel=True)) is not None:
            self.owe(request)
        self.active = None
        self._declined_until = -inf
        self._not_before = -inf
        if not planned:
            self.failures = 0
            self._waited = 0.0

    def overdue_at(self, timeout: float) -> float:
        if self.active is not None and not self.active.wanted:
            return self.active.progress_at + min(timeout, _CANCEL_WAIT)
        return self._waiting_since() + max(timeout - self._waited, timeout * _SHORTEST_WAIT)

    def next_request_at(self, now: float) -> float:
        earliest = max(self._not_before, self._declined_until)
        return earliest if self._owed is not None and earliest > now else inf

    def _waiting_since(self) -> float:
        if self.active is not None and self.active.wanted:
            return self.active.progress_at
        return inf if self._awaited is None else self._awaited.since

    def _claim(self, request_id: int | None, now: float) -> tuple[ResponseRequest, float]:
        """The request that a response which has just started fulfils, and since when it has been waited for."""
        awaited = self._awaited
        owed = self._owed
        if awaited is not None and awaited.request_id in (None, request_id):
            self._awaited = None
            return awaited.request, awaited.since
        if awaited is None and owed is not None and not owed.instructions:
            self._owed = None
            return owed, now
        return TO_SPOKEN_TURN, now
