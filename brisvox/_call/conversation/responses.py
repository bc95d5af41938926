"""Which response the model owes, which has been asked for, and which is under way.

A response is *owed* until it is requested, or until the provider is expected to start it unasked. It is then *awaited*
until it starts, and *active* until it is done. One can be awaited while an abandoned one is still active.
"""

from collections.abc import Collection
from math import inf

import attrs

from brisvox._call.conversation.state import ResponseEvent, Stage, next_stage
from brisvox._types.commands import RequestResponse
from brisvox._types.tools import ToolCall

_RETRY_PAUSE = 0.25
_CANCEL_WAIT = 2.0  # some services never confirm the end of a cancelled response


@attrs.frozen
class ResponseRequest:
    """A response that the caller should get."""

    instructions: str = ""
    tools: bool = True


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
        self.stage = next_stage(self.stage, ResponseEvent.AUDIO)

    def abandon(self, now: float) -> None:
        self.progressed(now)
        self.stage = next_stage(self.stage, ResponseEvent.ABANDON)

    def disown_request(self) -> None:
        self.request_id = None
        self.request = ResponseRequest()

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
    def __init__(self) -> None:
        self.active: ActiveResponse | None = None
        self.failures = 0
        """In a row, in this turn and this session."""
        self._owed: ResponseRequest | None = None
        self._awaited: _Awaited | None = None
        self._completed: ActiveResponse | None = None  # this turn's latest, until the next is requested
        self._not_before = -inf
        self._last_request_id = 0
        self._cancelled_up_to = 0  # a request id

    @property
    def in_flight(self) -> bool:
        return self.active is not None or self._awaited is not None

    @property
    def wanted(self) -> bool:
        """A response that the caller should hear is owed, awaited or under way."""
        return self._owed is not None or self._awaited is not None or (self.active is not None and self.active.wanted)

    def owe(self, request: ResponseRequest) -> None:
        """One response serves for all that is owed."""
        other = self._owed or request
        self._owed = ResponseRequest(request.instructions or other.instructions, request.tools and other.tools)

    def expect(self, now: float) -> None:
        """The provider is about to respond by itself, which covers all that is owed so far."""
        self._awaited = _Awaited(None, ResponseRequest(), now)
        self._owed = None

    def next_request(self, now: float) -> RequestResponse | None:
        """The command for the response that is owed, if it may be sent now. That response is then awaited."""
        if self._owed is None or self.in_flight or now < self._not_before:
            return None
        self._last_request_id += 1
        command = RequestResponse(self._last_request_id, self._owed.instructions, self._owed.tools)
        self._awaited = _Awaited(command.request_id, self._owed, now)
        self._owed = self._completed = None
        return command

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
        """Returns whether the response is wanted. It is not if it answers a request that was cancelled."""
        wanted = welcome and (request_id is None or request_id > self._cancelled_up_to)
        request = self._claim(request_id) if wanted else ResponseRequest()
        self.active = ActiveResponse(
            response_id, request, request_id, Stage.STARTED if wanted else Stage.ABANDONED, now
        )
        return wanted

    def finish(self, now: float) -> None:
        """The active response is over, so the wait for the next begins."""
        self.active = None
        if self._awaited is not None:
            self._awaited = attrs.evolve(self._awaited, since=now)

    def record_success(self, response: ActiveResponse) -> None:
        self.failures = 0
        self._completed = response

    def record_failure(self, request: ResponseRequest, now: float) -> None:
        """The response is owed again, after a pause."""
        self.failures += 1
        self.owe(request)
        self._not_before = now + _RETRY_PAUSE * self.failures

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

    def turn_interrupted(self) -> None:
        """Nothing is owed for the old turn any more."""
        self._owed = self._completed = None
        self.failures = 0

    def session_lost(self, now: float) -> None:
        """What was awaited or under way is owed by the next session."""
        if (request := self.abandon(now, cancel=True)) is not None:
            self.owe(request)
        self.active = None
        self.failures = 0

    def overdue_at(self, timeout: float) -> float:
        if self.active is not None:
            return self.active.progress_at + (timeout if self.active.wanted else min(timeout, _CANCEL_WAIT))
        return inf if self._awaited is None else self._awaited.since + timeout

    def next_request_at(self, now: float) -> float:
        return self._not_before if self._owed is not None and self._not_before > now else inf

    def _claim(self, request_id: int | None) -> ResponseRequest:
        """The request that a response which has just started fulfils."""
        request = ResponseRequest()
        if self._awaited is not None:
            if self._awaited.request_id in (None, request_id):
                request = self._awaited.request
                self._awaited = None
        elif self._owed is not None and not self._owed.instructions:
            request = self._owed
            self._owed = None
        return request
