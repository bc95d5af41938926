"""Which response is owed, asked for, and under way. No I/O: it is given the time."""

from math import inf

import attrs

from brisvox._types.commands import RequestResponse
from brisvox._types.tools import ToolCall

_RETRY_PAUSE = 0.25
_CANCEL_WAIT = 2.0  # some services never confirm the end of a cancelled response


@attrs.frozen
class Want:
    """A response that the caller should get."""

    instructions: str = ""
    tools: bool = True


@attrs.define
class Response:
    id: str
    want: Want
    progress_at: float
    live: bool
    """Its output is still wanted."""
    request_id: int | None = None
    spoke: bool = False
    calls: list[ToolCall] = attrs.Factory(list)


@attrs.define
class _Awaited:
    request_id: int | None  # None: the provider is to start by itself
    want: Want
    since: float


class Responses:
    def __init__(self) -> None:
        self.active: Response | None = None
        self.owed: Want | None = None
        self.failures = 0
        self._awaited: _Awaited | None = None
        self._not_before = -inf
        self._requests = self._cancelled_up_to = 0

    @property
    def in_flight(self) -> bool:
        return self.active is not None or self._awaited is not None

    @property
    def wanted(self) -> bool:
        """A response that the caller should hear is owed, awaited or under way."""
        return self.owed is not None or self._awaited is not None or (self.active is not None and self.active.live)

    def owe(self, want: Want) -> None:
        other = self.owed or want
        self.owed = Want(want.instructions or other.instructions, want.tools and other.tools)

    def expect(self, now: float) -> None:
        """The provider is about to respond by itself, which covers all that is owed so far."""
        self._awaited, self.owed = _Awaited(None, Want(), now), None

    def request(self, now: float) -> RequestResponse | None:
        if self.owed is None or self.in_flight or now < self._not_before:
            return None
        self._requests += 1
        want, self.owed = self.owed, None
        self._awaited = _Awaited(self._requests, want, now)
        return RequestResponse(self._requests, want.instructions, want.tools)

    def refused(self, request_id: int, now: float) -> bool:
        """Returns whether that was the request we were waiting on. It is owed again."""
        if (active := self.active) is not None and active.live and active.request_id == request_id:
            # The service began this one by itself, and a codec that cannot tell whose it is took it for ours.
            self.owe(active.want)
            active.request_id, active.want = None, Want()
            return True
        if self._awaited is None or self._awaited.request_id != request_id:
            return False
        self.owe(self._awaited.want)
        self._awaited = None
        if self.active is None:
            self._not_before = now + _RETRY_PAUSE
        return True

    def start(self, response_id: str, request_id: int | None, now: float, *, welcome: bool) -> Response:
        live = welcome and (request_id is None or request_id > self._cancelled_up_to)
        want = Want()
        if live and self._awaited is not None and self._awaited.request_id in (None, request_id):
            want, self._awaited = self._awaited.want, None
        elif live and self._awaited is None and self.owed is not None and not self.owed.instructions:
            want, self.owed = self.owed, None
        self.active = Response(response_id, want, now, live, request_id)
        return self.active

    def finish(self, now: float) -> None:
        self.active = None
        if self._awaited is not None:
            self._awaited.since = now

    def abandon(self, now: float, *, cancel: bool) -> Want | None:
        """Stop wanting what is awaited or under way, and return it. ``cancel``: the provider is being told so."""
        want = None if self._awaited is None else self._awaited.want
        if self.active is not None and self.active.live:
            want = want or self.active.want
            self.active.live, self.active.progress_at = False, now
        self._awaited = None
        if cancel:
            self._cancelled_up_to = self._requests
        return want

    def retry(self, want: Want, now: float) -> None:
        self.owe(want)
        self._not_before = now + _RETRY_PAUSE * self.failures

    def overdue_at(self, timeout: float) -> float:
        if self.active is not None:
            return self.active.progress_at + (timeout if self.active.live else min(timeout, _CANCEL_WAIT))
        return inf if self._awaited is None else self._awaited.since + timeout

    def next_request_at(self, now: float) -> float:
        return self._not_before if self.owed is not None and self._not_before > now else inf
